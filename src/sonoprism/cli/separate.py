"""`sonoprism separate`"""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from sonoprism.cli import batch
from sonoprism.cli.batch import INPUT, MODEL, OUTPUT, option
from sonoprism.errors import SonoprismError
from sonoprism.speakers import MOST_SPEAKERS, Count

PEOPLE = "People"

Channel = Annotated[
    str | None,
    option(INPUT, "A channel from 1, or `each` to separate them all. A downmix by default.", metavar="N"),
]
Speakers = Annotated[
    str | None,
    option(
        PEOPLE, f"How many speak, up to {MOST_SPEAKERS}. They are counted by default.", metavar="N|MIN-MAX"
    ),
]
Voices = Annotated[
    list[str] | None,
    option(PEOPLE, "Name a track from a sample of that voice. Repeatable.", "--voice", metavar="NAME=FILE"),
]
Turns = Annotated[
    Path | None,
    option(PEOPLE, "Follow these turns: RTTM, or Audacity's labels.", metavar="FILE", readable=False),
]
Gate = Annotated[bool, option(OUTPUT, "Mute each track outside its person's turns.", "--gate")]
Raw = Annotated[
    bool, option(OUTPUT, "The network's own output: one pass, at its rate, no gain fit.", "--raw")
]
Cascade = Annotated[
    bool, option(MODEL, "Run the model only where a smaller one hears voices overlap.", "--cascade")
]


def parse_voices(texts: list[str]) -> dict[str, Path]:
    voices = {}
    for text in texts:
        name, _, file = text.partition("=")
        if not name.strip() or not file.strip():
            raise SonoprismError(f"--voice takes NAME=FILE, such as host=host.wav, not {text!r}")
        if name in voices:
            raise SonoprismError(f"--voice names {name} twice; give one sample of each voice")
        voices[name] = Path(os.path.expanduser(file))  # noqa: PTH111 - a shell leaves ~ after = as it is
    return voices


def with_own_turns(process: Callable[..., Any], turns: Path | None, inputs: list[Path]) -> Callable[..., Any]:
    """In a batch, no recording takes another's turns."""
    from sonoprism.outputs.labels import read_turns, turns_of

    if turns is None or (len(inputs) == 1 and not inputs[0].is_dir()):
        return process
    labels = read_turns(turns)

    def checked(path: Path, **options: Any) -> Any:
        turns_of(labels, path.stem, strict=True)
        return process(path, **options)

    return checked


def separate(
    inputs: batch.Inputs,
    output: batch.Folder,
    speakers: Speakers = None,
    voices: Voices = None,
    turns: Turns = None,
    format: batch.Format = "wav",
    loudness: batch.Loudness = None,
    residual: batch.Residual = False,
    gate: Gate = False,
    raw: Raw = False,
    report: batch.Report = False,
    overwrite: batch.Overwrite = False,
    start: batch.Start = 0.0,
    duration: batch.Duration = None,
    channel: Channel = None,
    stream: batch.Stream = None,
    input_rate: batch.InputRate = None,
    model: batch.Model = None,
    cascade: Cascade = False,
    engine: batch.Engine = "fast",
    device: batch.Device = "auto",
    precision: batch.Precision = "float32",
    threads: batch.Threads = None,
) -> None:
    """Give each person in a recording a track of their own, and say who spoke when.

    Example: sonoprism separate interview.mp3 -o tracks
    """
    Count.of(speakers)
    samples = parse_voices(voices or [])

    def load() -> batch.Work:
        from sonoprism import Separator

        separator = Separator.load(
            model, engine=engine, device=device, precision=precision, threads=threads, cascade=cascade
        )
        return batch.Work(with_own_turns(separator.separate_file, turns, inputs), separator.runner.map)

    options: dict[str, Any] = {
        "speakers": speakers,
        "voices": samples,
        "turns": turns,
        "raw": raw,
        "gate": gate,
    }
    options |= {
        "start": start,
        "duration": duration,
        "channel": batch.parse_channel(channel),
        "stream": stream,
    }
    options |= {
        "format": format,
        "loudness": loudness,
        "residual": residual,
        "report": report,
        "overwrite": overwrite,
    }
    batch.run_batch(inputs, output, load, sample_rate=input_rate, **options)
