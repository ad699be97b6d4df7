"""`sonoprism enhance`"""

from collections.abc import Callable
from typing import Annotated, Any

from sonoprism.cli import batch
from sonoprism.cli.batch import INPUT, OUTPUT, option

Channel = Annotated[str | None, option(INPUT, "A channel from 1. All are kept by default.", metavar="N")]
MaxAttenuation = Annotated[
    float | None,
    option(OUTPUT, "Turn the noise down by no more than this. No limit by default.", metavar="DB"),
]


def enhance(
    inputs: batch.Inputs,
    output: batch.Folder,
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
    """

    def load() -> Callable[..., Any]:
        from sonoprism import Enhancer

        enhancer = Enhancer.load(model, engine=engine, device=device, precision=precision, threads=threads)
        return enhancer.enhance_file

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
    batch.run_batch(
        inputs, output, load, sample_rate=input_rate, max_attenuation=max_attenuation, **reading, **writing
    )
