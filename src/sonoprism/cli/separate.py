"""`sonoprism separate`"""

from collections.abc import Callable
from typing import Annotated, Any

from sonoprism.cli import batch
from sonoprism.cli.batch import INPUT, OUTPUT, option

Channel = Annotated[
    str | None,
    option(
        INPUT, "A channel from 1, or `each` to separate them all. They are averaged by default.", metavar="N"
    ),
]
Gate = Annotated[bool, option(OUTPUT, "Mute each track while its voice is silent.", "--gate")]
Raw = Annotated[
    bool, option(OUTPUT, "The network's own output: one pass, at its rate, no gain fit.", "--raw")
]


def separate(
    inputs: batch.Inputs,
    output: batch.Folder,
    format: batch.Format = "wav",
    residual: batch.Residual = False,
    gate: Gate = False,
    raw: Raw = False,
    report: batch.Report = False,
    overwrite: batch.Overwrite = False,
    start: batch.Start = 0.0,
    duration: batch.Duration = None,
    channel: Channel = None,
    input_rate: batch.InputRate = None,
    model: batch.Model = None,
    engine: batch.Engine = "fast",
    device: batch.Device = "auto",
    precision: batch.Precision = "float32",
    threads: batch.Threads = None,
) -> None:
    """Put each voice of a recording on a track of its own, and say who spoke when.

    Example: sonoprism separate interview.mp3 -o tracks
    """

    def load() -> Callable[..., Any]:
        from sonoprism import Separator

        separator = Separator.load(model, engine=engine, device=device, precision=precision, threads=threads)
        return separator.separate_file

    reading = {"start": start, "duration": duration, "channel": batch.parse_channel(channel)}
    writing = {"format": format, "residual": residual, "report": report, "overwrite": overwrite}
    batch.run_batch(inputs, output, load, sample_rate=input_rate, raw=raw, gate=gate, **reading, **writing)
