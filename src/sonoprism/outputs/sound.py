"""Writing a recording's sound files as their audio arrives, so that none of them clips."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from sonoprism.audio import Audio
from sonoprism.audio.spool import Spool

# The highest sample that each format is given. Lossy coding overshoots.
CEILINGS = {"flac": 1.0, "mp3": 0.89, "opus": 0.89}


@dataclass(frozen=True)
class Sounds:
    """Files of one length, whose audio comes together."""

    names: Sequence[str]
    blocks: Iterable[Audio]  # (files, channels, samples)
    rate: int
    timecode: int | None = None
    layout: str | None = None


def safe_gain(peak: float, format: str) -> float:
    """The gain, the same for every track, that keeps `format` from clipping."""
    return CEILINGS[format] / peak if peak > CEILINGS.get(format, np.inf) else 1.0


def write_sounds(
    folder: Path, groups: Sequence[Sounds], format: str, progress: Callable[[], None]
) -> tuple[int, float]:
    """Gives the files' length in samples, and the gain that they all got.

    `progress` is called while files are encoded after the last block has come. It may raise to cancel.
    """
    gain = 1.0
    if format in CEILINGS:
        groups, gain = _turned_down(groups, format, folder, progress)
    return max(_write(folder, sounds) for sounds in groups), gain


def _turned_down(
    groups: Sequence[Sounds], format: str, folder: Path, progress: Callable[[], None]
) -> tuple[list[Sounds], float]:
    """The gain depends on the last sample too, so all the audio waits in a spool."""
    from sonoprism.audio.writer import find_format

    spool, peak = Spool(folder), 0.0
    places: list[list[tuple[int, int, tuple[int, ...]]]] = [[] for _ in groups]
    for sounds, own in zip(groups, places, strict=True):
        for block in sounds.blocks:
            find_format(format, block.shape[1])  # before the slow work
            own.append((spool.samples, spool.samples + block.size, block.shape))
            spool.append(block.reshape(1, -1))
            peak = max(peak, float(np.abs(block).max(initial=0)))
    gain = safe_gain(peak, format)

    def replayed(own: list[tuple[int, int, tuple[int, ...]]]) -> Iterator[Audio]:
        for start, end, shape in own:
            progress()
            yield spool.read(start, end).reshape(shape) * np.float32(gain)

    return [replace(sounds, blocks=replayed(own)) for sounds, own in zip(groups, places, strict=True)], gain


def _write(folder: Path, sounds: Sounds) -> int:
    from sonoprism.audio.writer import AudioWriter

    samples = 0
    writers: list[AudioWriter] = []
    with ExitStack() as stack:
        for block in sounds.blocks:
            for name in sounds.names[len(writers) :]:
                writer = AudioWriter(
                    folder / name, sounds.rate, block.shape[1], sounds.timecode, sounds.layout
                )
                writers.append(stack.enter_context(writer))
            for writer, audio in zip(writers, block, strict=True):
                writer.write(audio)
            samples += block.shape[2]
    return samples
