"""`sonoprism codec`: geometry, design, audit and edit."""

import json
import os
import sys
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from sonoprism.cli.batch import Stream, Threads, progress_bar, say
from sonoprism.errors import SonoprismError
from sonoprism.versions import CODEC_FIGURES

if TYPE_CHECKING:
    from sonoprism.codec import Codec

app = typer.Typer(
    help="Audit a neural codec, or edit pitch inside its latent.\n\nExample: sonoprism codec geometry mimi",
    no_args_is_help=True,
)

CODEC_HELP = (
    "mimi, encodec, dac, dac-24khz, dac-16khz, stable-audio, wav2vec2, stft or log-mel; "
    "a folder; a Hugging Face repository; or file.py:function."
)
CodecName = Annotated[str, Argument(metavar="CODEC", help=CODEC_HELP)]
SampleRate = Annotated[int | None, Option(help="In Hz, for an encoder that doesn't state its own.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
Quantize = Annotated[bool, Option(help="Decode through the codec's quantiser.")]
Bandwidth = Annotated[float | None, Option(help="Of the quantiser, in kbit/s. By default, its highest.")]
Device = Annotated[str, Option(help="cpu, cuda, mps or auto.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace existing results.")]


@app.callback()
def use_huge_pages() -> None:
    # On Linux, a third of an encoder's time otherwise goes on page faults. Torch reads this when it starts.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")


@app.command()
def geometry(
    codec: Annotated[str | None, Argument(metavar="[CODEC]", help=CODEC_HELP)] = None,
    sample_rate: SampleRate = None,
    layers: Annotated[
        str | None, Option(help="KERNEL:STRIDE or KERNEL:STRIDE:DILATION, with commas.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show hop, latent rate, receptive field and resolution bound, layer by layer.

    Example: sonoprism codec geometry --sample-rate 16000 --layers 10:5,3:2,3:1:4
    """
    from sonoprism.codec.geometry.layers import Geometry, parse_layers
    from sonoprism.codec.geometry.presets import find_preset

    if codec and layers is None:
        preset = find_preset(codec)
        known = preset and sample_rate in (None, preset.geometry.sample_rate)
        found = preset.geometry if preset and known else _load(codec, sample_rate).geometry
    elif layers is not None and sample_rate is not None and not codec:
        found = Geometry(sample_rate, parse_layers(layers))
    else:
        raise SonoprismError("Give either a codec, or both --sample-rate and --layers.")
    figures = found.to_dict()
    if as_json:
        print(json.dumps(figures, indent=2))
        return
    headings = ("layer", "kernel", "stride", "dilation", "hop", "rate (Hz)", "field", "bound (Hz)")
    keys = ("name", "kernel", "stride", "dilation", "hop", "latent_rate", "receptive_field", "resolution_hz")
    _print_table(headings, [[layer[key] for key in keys] for layer in figures["layers"]])
    print(
        f"\nAt {found.sample_rate} Hz: hop {found.hop}, latent rate {found.latent_rate:.2f} Hz, receptive "
        f"field {found.receptive_field} samples, resolution bound {found.resolution_hz:.2f} Hz.",
        *found.notes,
        sep="\n",
    )


@app.command()
def design(
    sample_rate: Annotated[int, Option(help="Of the audio, in Hz.")],
    family: Annotated[str, Option(help="Signals: notes, round, continuous, chords or scattered.")] = "notes",
    latent_rate: Annotated[float, Option(help="Frames a second to aim for.")] = 75.0,
    tolerance: Annotated[float, Option(help="How far from that rate, as a share of it.")] = 0.15,
    blocks: Annotated[int, Option(help="Number of downsampling blocks.")] = 4,
    style: Annotated[str, Option(help="Kernels: seanet (EnCodec, Mimi) or dac (DAC, Oobleck).")] = "seanet",
    causal: Annotated[bool, Option("--causal", help="Pad only the past, so there is no look-ahead.")] = False,
    top: Annotated[int, Option(min=1, help="Schedules to show.")] = 10,
    as_json: AsJson = False,
) -> None:
    """Rank stride schedules by the alias collapse that they would cause.

    Example: sonoprism codec design --sample-rate 48000 --family round --latent-rate 150
    """
    from sonoprism.codec.geometry.design import assumptions, rank_schedules
    from sonoprism.codec.geometry.signals import FAMILIES

    ranked = rank_schedules(
        sample_rate, family, latent_rate, tolerance=tolerance, blocks=blocks, style=style, causal=causal
    )
    if as_json:
        setting = {"sample_rate": sample_rate, "family": family, "assumptions": assumptions(style, causal)}
        print(
            json.dumps(
                {**CODEC_FIGURES.stamp(), **setting, "schedules": list(map(asdict, ranked[:top]))}, indent=2
            )
        )
        return
    headings = (
        "strides",
        "kernels",
        "hop",
        "rate (Hz)",
        "collapse",
        "bound (Hz)",
        "frame (ms)",
        "look-ahead (ms)",
    )
    rows = []
    for each in ranked[:top]:
        strides, kernels = (",".join(map(str, sizes)) for sizes in (each.strides, each.kernels))
        timing = (each.resolution_hz, each.frame_ms, each.look_ahead_ms)
        rows.append((strides, kernels, each.hop, each.latent_rate, f"{each.collapse:.1%}", *timing))
    _print_table(headings, rows)
    print(f"\nOf {len(ranked)} hops, the worst ({ranked[-1].hop}) collapses {ranked[-1].collapse:.1%}.")
    print(f"Signals: 3 to 8 {FAMILIES[family].description}.", assumptions(style, causal), sep="\n")


@app.command()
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
    from sonoprism.codec.audit.result import JSON, Audit, Comparison
    from sonoprism.codec.audit.running import audit_codec
    from sonoprism.codec.geometry.presets import find_preset
    from sonoprism.devices import using_threads
    from sonoprism.publishing import locked

    formats = [each.lower().lstrip(".") for each in plots or []]
    names = Audit.files(formats) if len(codecs) == 1 else Comparison.files(formats)
    _check_free([output / name for name in names], overwrite)
    with using_threads(threads):
        # Every name is checked before the first audit starts.
        sources = [
            Audit.load(name)
            if not find_preset(name) and Path(name, JSON).is_file() and not Path(name, "config.json").exists()
            else _load(
                name, sample_rate, quantize, device, random_weights, bandwidth, among_others=len(codecs) > 1
            )
            for name in codecs
        ]
        titles = [each.data["codec"] if isinstance(each, Audit) else each.name for each in sources]
        if len(sources) > 1:
            _check_free(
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


@app.command()
def edit(
    codec: CodecName,
    recording: Annotated[Path, Argument(metavar="INPUT", help="An audio file.")],
    output: Annotated[Path, Option("--output", "-o", help="A .wav, .flac, .mp3 or .opus file.")],
    to_pitch: Annotated[str, Option("--to", help="The new pitch, in Hz or as a note such as C#4.")],
    from_pitch: Annotated[
        str | None, Option("--from", help="The pitch to move. By default, the strongest.")
    ] = None,
    harmonic: Annotated[
        bool, Option("--harmonic/--partial", help="Move a whole note, or one partial.")
    ] = True,
    start: Annotated[float, Option(help="Edit only from this time, in seconds.")] = 0.0,
    end: Annotated[float | None, Option(help="Edit only up to this time.")] = None,
    stream: Stream = None,
    method: Annotated[
        str | None,
        Option(help="frames, signature or paper. By default, frames for a note and signature for a partial."),
    ] = None,
    splice: Annotated[
        bool, Option("--splice", help="Decode only the moved notes, and keep the input elsewhere.")
    ] = False,
    compare: Annotated[bool, Option(help="Also try the paper's method and a waveform shift.")] = True,
    trim: Annotated[bool, Option(help="Correct the levels after a first decode.")] = True,
    quantize: Quantize = True,
    bandwidth: Bandwidth = None,
    device: Device = "cpu",
    threads: Threads = None,
    as_json: AsJson = False,
    overwrite: Overwrite = False,
) -> None:
    """Move a note or one partial by editing the latent. Exits with 1 if the edit failed.

    Example: sonoprism codec edit mimi violin.wav -o moved.wav --from A4 --to C5
    """
    from sonoprism.audio.reader import AudioFile
    from sonoprism.audio.writer import find_format
    from sonoprism.codec.geometry.pitch import parse_pitch
    from sonoprism.outputs import Protected

    # Mistakes that can be seen at once are reported before the model loads.
    pitches = None if from_pitch is None else parse_pitch(from_pitch), parse_pitch(to_pitch)
    find_format(output.suffix[1:].lower(), AudioFile(recording, stream=stream).channels)
    if output in Protected([recording]):
        raise SonoprismError(f"{output} is the input. Give another name for the output.")
    _check_free([output], overwrite)
    from sonoprism.codec.edit.editing import edit_pitch
    from sonoprism.devices import using_threads

    with using_threads(threads):
        loaded = _load(codec, None, quantize, device, bandwidth=bandwidth)
        with progress_bar("Editing") as progress:
            result = edit_pitch(
                loaded,
                recording,
                *pitches,
                stream=stream,
                harmonic=harmonic,
                start=start,
                end=end,
                method=method,
                trim=trim,
                splice=splice,
                compare=compare,
                progress=progress,
            )
        _check_free([output], overwrite)  # another run may have written it meanwhile
        gain_db = result.save(output)
        result = result.as_written(output, gain_db)
        failed = result.outcome == "failed"
    for notice in result.notices:
        say(f"notice: {recording}: {notice}", sys.stderr)
    if as_json:
        print(json.dumps(result.to_dict() | {"gain_db": gain_db}, indent=2))
    else:
        print(result.summary())
        say(f"Wrote {output}" + f" (turned down {-gain_db:.1f} dB, not to clip)" * (gain_db < 0), sys.stdout)
    if failed:
        raise typer.Exit(1)


def _load(
    name: str,
    sample_rate: int | None,
    quantize: bool = True,
    device: str = "cpu",
    random_weights: bool = False,
    bandwidth: float | None = None,
    among_others: bool = False,
) -> Codec:
    """In a comparison, a published encoder ignores the options that can only be meant for the others."""
    from sonoprism.codec.adapters.loading import load_codec
    from sonoprism.codec.geometry.presets import find_preset
    from sonoprism.devices import resolve_device

    if among_others and (preset := find_preset(name)):
        sample_rate = None if preset.repository else sample_rate
        random_weights = random_weights and bool(preset.repository)
        bandwidth = bandwidth if preset.architecture in ("encodec", "dac", "mimi") else None
    where = str(resolve_device(device))
    return load_codec(
        name,
        sample_rate=sample_rate,
        quantize=quantize,
        random_weights=random_weights,
        device=where,
        bandwidth=bandwidth,
    )


def _check_free(paths: list[Path], overwrite: bool) -> None:
    for path in paths:
        if os.path.lexists(path) and not overwrite:
            raise SonoprismError(f"{path} exists. Give --overwrite to replace it.")


def _print_table(headings: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    cells = [
        [f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in row] for row in [headings, *rows]
    ]
    first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    for name, *figures in cells:
        print(name.ljust(first), *map(str.rjust, figures, widths, strict=True), sep="  ")
