"""`sonoprism enhance`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sonoprism.cli import batch, piping
from sonoprism.cli.batch import INPUT, OUTPUT, option

if TYPE_CHECKING:
    from sonoprism import Enhancer

Inputs = Annotated[
    list[Path],
    typer.Argument(
        help="Audio or video files, folders to search, or - for a pipe.", metavar="INPUT...", readable=False
    ),
]
Output = Annotated[
    Path, option(OUTPUT, "The folder for the results, or - for a pipe.", "--output", "-o", metavar="DIR")
]
Channel = Annotated[str | None, option(INPUT, "A channel from 1. All are kept by default.", metavar="N")]
MaxAttenuation = Annotated[
    float | None,
    option(OUTPUT, "Turn the noise down by no more than this. No limit by default.", metavar="DB"),
]


def enhance(
    inputs: Inputs,
    output: Output,
    max_attenuation: MaxAttenuation = None,
    format: batch.Format = "wav",
    loudness: batch.Loudness = None,
    residual: batch.Residual = False,
    report: batch.Report = False,
    overwrite: batch.Overwrite = False,
    start: batch.Start = 0.0,
    duration: batch.Duration = None,
    channel: Channel = None,
    stream: batch.Stream = None,
    input_rate: batch.InputRate = None,
    model: batch.Model = None,
    engine: batch.Engine = "fast",
    device: batch.Device = "auto",
    precision: batch.Precision = "float32",
    threads: batch.Threads = None,
) -> None:
    """Remove the noise from speech, and keep its channels.

    Example: sonoprism enhance street.m4a -o clean --max-attenuation 20

    Live: arecord -f S16_LE -r 16000 | sonoprism enhance - -o - | aplay
    """

    def load() -> Enhancer:
        from sonoprism import Enhancer

        return Enhancer.load(model, engine=engine, device=device, precision=precision, threads=threads)

    def load_work() -> batch.Work:
        enhancer = load()
        return batch.Work(enhancer.enhance_file, enhancer.runner.map)

    reading: dict[str, Any] = {
        "start": start,
        "duration": duration,
        "channel": batch.parse_channel(channel),
        "stream": stream,
    }
    writing: dict[str, Any] = {
        "format": format,
        "loudness": loudness,
        "residual": residual,
        "report": report,
        "overwrite": overwrite,
    }
    if piping.PIPE in (*inputs, output):
        piping.check_pipe(inputs, output, writing)
        piping.run_pipe(inputs[0], load, max_attenuation, sample_rate=input_rate, **reading)
    else:
        options = {"sample_rate": input_rate, "max_attenuation": max_attenuation, **reading, **writing}
        batch.run_batch(inputs, output, load_work, **options)
