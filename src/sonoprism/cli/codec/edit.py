"""`codec edit`: move a pitch, and judge the file that was written."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from sonoprism.cli.batch import Stream, Threads, never_collected, progress_bar, say
from sonoprism.cli.codec.options import (
    AsJson,
    Bandwidth,
    CodecName,
    Device,
    Overwrite,
    Quantize,
    check_free,
    load,
)
from sonoprism.errors import SonoprismError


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
    check_free([output], overwrite)
    with never_collected():
        from sonoprism.codec.edit.editing import edit_pitch
    from sonoprism.devices import using_threads

    with using_threads(threads):
        loaded = load(codec, None, quantize, device, bandwidth=bandwidth)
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
        check_free([output], overwrite)  # another run may have written it meanwhile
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
