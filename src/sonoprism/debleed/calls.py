"""The public calls: into memory, and into files."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from sonoprism.audio import Audio
from sonoprism.audio.source import Progress, Source
from sonoprism.debleed.pipeline import Bleed, find_bleed
from sonoprism.errors import AudioError, naming
from sonoprism.outputs import Outputs, Protected
from sonoprism.outputs.batch import Item, plan_batch
from sonoprism.outputs.manifest import file_digest
from sonoprism.outputs.ownership import Paths
from sonoprism.outputs.values import Rendering, all_notices
from sonoprism.separation.files import FileJob
from sonoprism.separation.options import FilePath
from sonoprism.separation.progress import Pass

MOST_MICROPHONES = 16  # time and memory grow with the square of their number
FOUND = 0.8  # the share of the work that is done once the bleed is known


@dataclass(frozen=True)
class Debled:
    """One input, less the other microphones' talkers."""

    audio: Audio  # (channels, samples), as the input
    sample_rate: int
    start: float  # seconds after the earliest input that it shares sound with
    notices: list[str]


def debleed(
    inputs: Any,
    sample_rate: int | Sequence[int | None] | None = None,
    *,
    stream: int | None = None,
    guess: bool = True,
    progress: Progress | None = None,
) -> list[Debled]:
    """Clean the microphones of one recording, into memory. Each channel of each input is a microphone.

    `inputs` is a path, an array or a tensor, or a list of them. `sample_rate` is one for all, or one each.
    With `guess`, the separator removes a talker while their own microphone is not recording.
    """
    inputs = inputs if isinstance(inputs, list | tuple) else [inputs]
    rates = sample_rate if isinstance(sample_rate, Sequence) else [sample_rate] * len(inputs)
    if len(rates) != len(inputs):
        raise AudioError(f"there are {len(inputs)} inputs and {len(rates)} sample rates")
    names = [
        Path(audio).name if isinstance(audio, str | PathLike) else f"input {number}"
        for number, audio in enumerate(inputs, 1)
    ]
    sources = _opened(inputs, rates, stream, progress)
    bar, results = _bar(sources, progress), []
    for index, bleed in enumerate(find_bleed(sources, names, guess, None, bar.part(0, FOUND))):
        rendering = bleed.render(_writing(bar, index, len(sources)))
        audio = np.concatenate([piece.sources for piece in rendering.pieces], axis=1)
        notices = all_notices(bleed.source.notices, [rendering])
        results.append(Debled(audio, rendering.rate, bleed.clock.start, notices))
    return results


def debleed_files(
    paths: FilePath | Sequence[FilePath],
    folder: FilePath,
    *,
    sample_rate: int | None = None,
    stream: int | None = None,
    guess: bool = True,
    format: str = "wav",
    loudness: float | None = None,
    residual: bool = False,
    overwrite: bool = False,
    protect: Paths = (),
    progress: Progress | None = None,
) -> dict[Path, Outputs]:
    """Write what the command writes, in constant memory, and give each input's outputs.

    A folder stands for the recordings in it. Files in `protect` are kept.
    """
    items = _items([paths] if isinstance(paths, str | PathLike) else paths)
    inputs, protected = [item.path for item in items], Protected(protect, (item.path for item in items))
    sources = _opened(inputs, [sample_rate] * len(inputs), stream, progress)
    bar = _bar(sources, progress)
    settings = {
        "microphones_sha256": sorted(map(_digest, inputs)),
        "stream": stream,
        "guess": guess,
        "input_rate": sample_rate,
    }

    @cache
    def found() -> list[Bleed]:
        return find_bleed(sources, [path.name for path in inputs], guess, Path(folder), bar.part(0, FOUND))

    def produce(index: int, scratch: Path) -> tuple[Source, list[Rendering]]:
        return sources[index], [found()[index].render(_writing(bar, index, len(inputs)))]

    def job(index: int, item: Item) -> FileJob:
        place, written = Path(folder, item.folder), _writing(bar, index, len(inputs))
        encoding = lambda *_: written.reached(bar.seconds)  # noqa: E731
        return FileJob(
            item.path, place, item.stem, format, residual, False, overwrite, protected, encoding, loudness
        )

    jobs = [job(index, item) for index, item in enumerate(items)]
    for each, source in zip(jobs, sources, strict=True):
        _check(each, source, settings)
    return {
        inputs[index]: each.run("debleed", None, settings, partial(produce, index))
        for index, each in enumerate(jobs)
    }


def _items(paths: Sequence[FilePath]) -> list[Item]:
    batch = plan_batch(map(Path, paths))
    if batch.problems:
        raise AudioError(batch.problems[0])
    return batch.items


def _opened(
    inputs: Sequence[Any], rates: Sequence[int | None], stream: int | None, progress: Progress | None
) -> list[Source]:
    """Every input is read through before any work, since each output depends on them all."""
    if len(inputs) > MOST_MICROPHONES:
        _check_count(len(inputs))
    sources = [
        Source.open(audio, rate, stream=stream, progress=progress)
        for audio, rate in zip(inputs, rates, strict=True)
    ]
    _check_count(sum(source.recording.channels for source in sources))
    return sources


def _check_count(count: int) -> None:
    if count < 2:
        raise AudioError(
            f"debleed needs two or more microphones, as files or as the channels of one, and got {count};"
            " for people on a single microphone, use separate"
        )
    if count > MOST_MICROPHONES:
        raise AudioError(
            f"debleed takes up to {MOST_MICROPHONES} microphones of one recording, and got {count}"
        )


def _check(job: FileJob, source: Source, settings: dict[str, Any]) -> None:
    from sonoprism.audio.writer import find_format

    job.check("debleed", settings)
    with naming(job.path):
        find_format(job.format, source.recording.channels)


def _digest(path: Path) -> str:
    with naming(path):
        return file_digest(path)


def _bar(sources: Sequence[Source], progress: Progress | None) -> Pass:
    return Pass(progress, max(source.seconds for source in sources))


def _writing(bar: Pass, index: int, count: int) -> Pass:
    return bar.part(FOUND, 1).part(index / count, (index + 1) / count)
