"""`sonoprism transcribe`"""

from typing import Annotated, Any

from sonoprism.cli import batch
from sonoprism.cli.batch import INPUT, MODEL, option
from sonoprism.cli.separate import Speakers, Turns, Voices, parse_voices, with_own_turns
from sonoprism.speakers import Count
from sonoprism.transcribe import DEFAULT_ASR

Asr = Annotated[
    str,
    option(
        MODEL,
        "Whisper: tiny, base, small, medium, turbo, large-v3, a Hugging Face repository or a folder.",
        metavar="NAME|PATH",
    ),
]
Language = Annotated[
    str | None, option(INPUT, "Such as en or French. Detected for each person by default.", metavar="CODE")
]
Channel = Annotated[
    int | None, option(INPUT, "A channel from 1. They are averaged by default.", metavar="N", min=1)
]


def transcribe(
    inputs: batch.Inputs,
    output: batch.Folder,
    language: Language = None,
    speakers: Speakers = None,
    voices: Voices = None,
    turns: Turns = None,
    overwrite: batch.Overwrite = False,
    start: batch.Start = 0.0,
    duration: batch.Duration = None,
    channel: Channel = None,
    stream: batch.Stream = None,
    input_rate: batch.InputRate = None,
    asr: Asr = DEFAULT_ASR,
    model: batch.Model = None,
    engine: batch.Engine = "fast",
    device: batch.Device = "auto",
    precision: batch.Precision = "float32",
    threads: batch.Threads = None,
) -> None:
    """Write down who said what, as text, SRT, WebVTT and JSON, also where people talk at once.

    Example: sonoprism transcribe interview.mp3 -o transcripts
    """
    Count.of(speakers)
    samples = parse_voices(voices or [])

    def load() -> batch.Work:
        from sonoprism import Transcriber
        from sonoprism.transcribe.whisper import language_code

        language_code(language)  # before a download
        transcriber = Transcriber.load(
            asr, model, engine=engine, device=device, precision=precision, threads=threads
        )
        return batch.Work(with_own_turns(transcriber.transcribe_file, turns, inputs))

    people: dict[str, Any] = {"speakers": speakers, "voices": samples, "turns": turns, "language": language}
    reading: dict[str, Any] = {"start": start, "duration": duration, "channel": channel, "stream": stream}
    batch.run_batch(inputs, output, load, sample_rate=input_rate, overwrite=overwrite, **people, **reading)
