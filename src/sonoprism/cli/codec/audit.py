"""`codec audit`: one codec, or several side by side."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from sonoprism.cli.batch import Stream, Threads, never_collected, progress_bar, say
from sonoprism.cli.codec.options import (
    CODEC_HELP,
    Bandwidth,
    Device,
    Overwrite,
    Quantize,
    SampleRate,
    check_free,
    load,
)


def audit(
    codecs: Annotated[
        list[str],
        Argument(
            metavar="CODEC...", help=f"{CODEC_HELP} Or the folder of an earlier audit. Several are compared."
        ),
    ],
    output: Annotated[
        Path, Option("--output", "-o", help="Folder for audit.html, audit.json and the tables.")
    ],
    audio: Annotated[
        list[Path] | None, Option(help="A recording or a folder of your own to audit on. Repeatable.")
    ] = None,
    stream: Stream = None,
    plots: Annotated[list[str] | None, Option(help="Also write each plot as svg or pdf. Repeatable.")] = None,
    full: Annotated[bool, Option("--full", help="650 signals and 70 edits, in place of 80 and 6.")] = False,
    random_weights: Annotated[
        bool, Option("--random-weights", help="Audit the untrained architecture, with no download.")
    ] = False,
    seed: Annotated[
        int, Option(min=0, max=2**32 - 1, help="Chooses the test signals and the random weights.")
    ] = 0,
    sample_rate: SampleRate = None,
    quantize: Quantize = True,
    bandwidth: Bandwidth = None,
    device: Device = "cpu",
    threads: Threads = None,
    overwrite: Overwrite = False,
) -> None:
    """Measure what an encoder confuses and blurs, and write one page about it.

    Example: sonoprism codec audit mimi wav2vec2 -o audit --audio violin.wav --plots pdf
    """
    from sonoprism.report.page import require_report

    require_report()
    with never_collected():
        from sonoprism.codec.audit.result import JSON, Audit, Comparison
        from sonoprism.codec.audit.running import audit_codec
    from sonoprism.codec.geometry.presets import find_preset
    from sonoprism.devices import using_threads
    from sonoprism.publishing import locked

    formats = [each.lower().lstrip(".") for each in plots or []]
    names = Audit.files(formats) if len(codecs) == 1 else Comparison.files(formats)
    check_free([output / name for name in names], overwrite)
    with using_threads(threads):
        # Every name is checked before the first audit starts.
        sources = [
            Audit.load(name)
            if not find_preset(name) and Path(name, JSON).is_file() and not Path(name, "config.json").exists()
            else load(
                name, sample_rate, quantize, device, random_weights, bandwidth, among_others=len(codecs) > 1
            )
            for name in codecs
        ]
        titles = [each.data["codec"] if isinstance(each, Audit) else each.name for each in sources]
        if len(sources) > 1:
            check_free(
                [
                    output / place / name
                    for place in Comparison.folders(titles)
                    for name in Audit.files(formats)
                ],
                overwrite,
            )
        with locked(output):
            audits = []
            for source in sources:
                if not isinstance(source, Audit):
                    with progress_bar("Auditing") as progress:
                        source = audit_codec(
                            source, full=full, seed=seed, audio=audio or (), stream=stream, progress=progress
                        )
                audits.append(source)
            result = audits[0] if len(audits) == 1 else Comparison(audits)
            page = result.save(output, formats)
    print(result.summary())
    say(f"Wrote {page}", sys.stdout)
