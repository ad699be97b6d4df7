"""One way to read what callers pass: a path, an array, a tensor, or an iterator of blocks."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from sonoprism.audio.stream import BLOCK_SECONDS, MAX_CHANNELS, Audio, check_limits, excerpt, windows
from sonoprism.errors import AudioError

# The average has cancelled the sound if it is this much weaker than an average of unrelated channels.
CANCELLED = 0.25


def as_audio(samples: Any) -> Audio:
    """A float32 copy, (channels, samples), of an array or tensor. Integers are scaled to full scale 1."""
    array = _as_array(samples)
    with np.errstate(over="ignore"):
        audio = array.astype(np.float32)
    if array.dtype.kind != "f" and array.itemsize <= 4:  # no audio format has wider integers
        full_scale = 2.0 ** (8 * array.itemsize - 1)
        audio = audio / full_scale - (array.dtype.kind == "u")
    if not np.isfinite(audio).all():
        raise AudioError("the audio has NaN or infinite samples")
    return audio


def _as_array(samples: Any) -> np.ndarray:
    if hasattr(samples, "detach"):  # a tensor; NumPy has no bfloat16
        samples = samples.detach().cpu()
        samples = samples.float() if samples.is_floating_point() else samples
    array = np.asarray(samples)
    if array.dtype.kind not in "fiu" or array.ndim not in (1, 2):
        raise AudioError(
            f"audio must be real numbers, (samples,) or (channels, samples), not {array.dtype} {array.shape}"
        )
    if array.ndim == 2 and len(array) > MAX_CHANNELS >= array.shape[1]:
        raise AudioError(f"audio must be (channels, samples), not {array.shape}; transpose it")
    return np.atleast_2d(array)


class Survey:
    """What a first pass learns: the exact length, and whether the channels cancel each other."""

    def __init__(self) -> None:
        self.samples = 0
        self.energies: Any = 0.0  # of each channel, and last of their average

    def add(self, block: Audio) -> None:
        self.samples += block.shape[1]
        if len(block) > 1:
            rows = np.concatenate([block, block.mean(0, keepdims=True)], dtype=np.float64)
            self.energies = self.energies + np.einsum("cn,cn->c", rows, rows)

    def rescue_channel(self) -> int | None:
        """The loudest channel, counted from 1, if the average would cancel the sound."""
        if not np.any(self.energies):
            return None
        channels, average = self.energies[:-1], self.energies[-1]
        return int(channels.argmax()) + 1 if average < CANCELLED * channels.mean() / len(channels) else None


def downmix(block: Audio, channel: int | None) -> Audio:
    """(1, samples): one channel, counted from 1, or the average."""
    if channel is None:
        return block.mean(0, keepdims=True) if len(block) > 1 else block
    if channel > len(block):
        raise AudioError(f"there is no channel {channel}; the recording has {len(block)}")
    return block[channel - 1 : channel].copy()


@dataclass(frozen=True)
class Recording:
    """Audio that is read in blocks. An iterator can be read once, and its `channels` is 0 for unknown."""

    blocks: Callable[[], Iterator[Audio]]
    rate: int
    channels: int
    seconds: float = 0.0  # an estimate
    path: Path | None = None
    timecode: int | None = None


def open_recording(audio: Any, rate: int | None, start: float, duration: float | None) -> Recording:
    """`start` and `duration` are in seconds. A file needs `rate` only if it has no header."""
    if isinstance(audio, str | PathLike):
        return _open_file(Path(audio), rate, start, duration)
    if rate is None:
        raise AudioError("give sample_rate= with an array, a tensor or blocks")
    check_limits(rate, 1, 0)
    rate = int(rate)
    skip, samples = _span(rate, start, duration)
    step = BLOCK_SECONDS * rate
    if isinstance(audio, Iterator):
        live = windows(excerpt(_live_blocks(audio, rate), skip, samples), step)
        return Recording(lambda: _unless_empty(live), rate, 0)
    array = _as_array(audio)[:, skip:][:, :samples]
    check_limits(rate, len(array), array.shape[1] / rate)
    if not array.size:
        raise AudioError("the audio ends before start" if skip else "the audio has no samples")
    starts = range(0, array.shape[1], step)
    return Recording(
        lambda: (as_audio(array[:, i : i + step]) for i in starts), rate, len(array), array.shape[1] / rate
    )


def _open_file(path: Path, headerless_rate: int | None, start: float, duration: float | None) -> Recording:
    from sonoprism.audio.reader import AudioFile

    file = AudioFile(path, headerless_rate)
    skip, samples = _span(file.rate, start, duration)
    seconds = min(max(file.seconds - start, 0), duration or np.inf)
    timecode = None if file.timecode is None else file.timecode + skip
    return Recording(lambda: file.blocks(skip, samples), file.rate, file.channels, seconds, path, timecode)


def _span(rate: int, start: float, duration: float | None) -> tuple[int, int | None]:
    return round(start * rate), None if duration is None else max(round(duration * rate), 1)


def _live_blocks(blocks: Iterator[Any], rate: int) -> Iterator[Audio]:
    channels = 0
    for block in map(as_audio, blocks):
        channels = channels or len(block)
        if len(block) != channels:
            raise AudioError(f"a block has {len(block)} channels, and the first had {channels}")
        check_limits(rate, channels, 0)
        yield block


def _unless_empty(blocks: Iterator[Audio]) -> Iterator[Audio]:
    if (first := next(blocks, None)) is None:
        raise AudioError("the audio has no samples")
    yield first
    yield from blocks
