"""One way to read what callers pass: a path, an array, a tensor, or an iterator of blocks."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from sonoprism.audio.arrays import as_array, as_audio, checked_blocks
from sonoprism.audio.stream import BLOCK_SECONDS, Audio, check_limits, excerpt, windows
from sonoprism.errors import AudioError

YEAR = 365 * 24 * 3600  # seconds. No recording is longer, and a count of its samples fits 64 bits


@dataclass(frozen=True)
class Recording:
    """Audio that is read in blocks. An iterator can be read once, and its `channels` is 0 for unknown."""

    blocks: Callable[[], Iterator[Audio]]
    rate: int
    channels: int
    seconds: float = 0.0  # an estimate
    path: Path | None = None
    timecode: int | None = None
    layout: str | None = None  # FFmpeg's name for where the channels play, as "5.1"; None if not stated
    notices: Callable[[], list[str]] = list  # of damage, only as far as `blocks` has read


def open_recording(
    audio: Any,
    rate: int | None = None,
    start: float = 0.0,
    duration: float | None = None,
    stream: int | None = None,
) -> Recording:
    """`start` and `duration` are in seconds. A file needs `rate` only if it has no header."""
    if not 0 <= start < YEAR:
        raise AudioError(f"start must be from 0 seconds to a year, not {start}")
    if duration is not None and not duration > 0:
        raise AudioError(f"duration must be more than 0 seconds, not {duration}")
    if isinstance(audio, str | PathLike):
        return _open_file(Path(audio), rate, start, duration, stream)
    if stream not in (None, 1):
        raise AudioError(f"there is no sound stream {stream}; only a file can have several")
    if rate is None:
        raise AudioError("give sample_rate= with an array, a tensor or blocks")
    check_limits(rate, 1, 0)
    rate = int(rate)
    skip, samples = span_in_samples(rate, start, duration)
    step = BLOCK_SECONDS * rate
    nothing = "the audio ends before start" if skip else "the audio has no samples"
    if isinstance(audio, Iterator):
        live = windows(excerpt(checked_blocks(audio), skip, samples), step)
        return Recording(lambda: _unless_empty(live, nothing), rate, 0)
    array = as_array(audio)[:, skip:][:, :samples]
    channels, seconds = len(array), array.shape[1] / rate
    check_limits(rate, channels, seconds)
    if not array.size:
        raise AudioError(nothing)
    starts = range(0, array.shape[1], step)
    return Recording(
        lambda: (as_audio(array[:, i : i + step], channels) for i in starts), rate, channels, seconds
    )


def _open_file(
    path: Path, headerless_rate: int | None, start: float, duration: float | None, stream: int | None
) -> Recording:
    from sonoprism.audio.reader import AudioFile

    file = AudioFile(path, headerless_rate, stream)
    skip, samples = span_in_samples(file.rate, start, duration)
    return Recording(
        blocks=lambda: file.blocks(skip, samples),
        rate=file.rate,
        channels=file.channels,
        seconds=min(max(file.seconds - start, 0), duration or YEAR),
        path=path,
        timecode=None if file.timecode is None else file.timecode + skip,
        layout=file.layout,
        notices=file.notices,
    )


def span_in_samples(rate: int, start: float, duration: float | None) -> tuple[int, int | None]:
    return round(start * rate), None if duration is None else max(round(min(duration, YEAR) * rate), 1)


def _unless_empty(blocks: Iterator[Audio], message: str) -> Iterator[Audio]:
    if (first := next(blocks, None)) is None:
        raise AudioError(message)
    yield first
    yield from blocks
