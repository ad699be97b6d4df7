"""Audio in memory, whole or as a stream of blocks."""

from collections import deque
from collections.abc import Iterable, Iterator

import numpy as np
import soxr
from numpy.typing import NDArray

from sonoprism.errors import AudioError

Audio = NDArray[np.float32]

MAX_HOURS = 24
MAX_CHANNELS = 64
MAX_RATE = 768_000
BLOCK_SECONDS = 2


def check_limits(rate: float, channels: int, seconds: float) -> None:
    if not 1 <= rate <= MAX_RATE or rate != int(rate):
        raise AudioError(f"the sample rate is {rate} Hz; it must be a whole number from 1 to {MAX_RATE}")
    if channels > MAX_CHANNELS:
        raise AudioError(f"it has {channels} channels; the limit is {MAX_CHANNELS}")
    if seconds > MAX_HOURS * 3600:
        raise AudioError(f"it is longer than {MAX_HOURS} hours; take a part with --start and --duration")


def resample(audio: np.ndarray, from_rate: int, to_rate: int) -> np.ndarray:
    """Resample (samples,) or (channels, samples), with no delay, to the nearest whole length."""
    if from_rate == to_rate:
        return audio
    return np.ascontiguousarray(soxr.resample(audio.T, from_rate, to_rate).T)


def fit_length(audio: Audio, samples: int) -> Audio:
    """Trim the last axis, or pad it with zeros."""
    if samples <= audio.shape[-1]:
        return audio[..., :samples]
    padded = np.zeros((*audio.shape[:-1], samples), audio.dtype)  # np.pad takes several times as long
    padded[..., : audio.shape[-1]] = audio
    return padded


class SampleQueue:
    """First in, first out, for (rows, samples) blocks of any length."""

    def __init__(self) -> None:
        self.blocks: deque[Audio] = deque()
        self.samples = 0

    def push(self, block: Audio) -> None:
        self.blocks.append(block)
        self.samples += block.shape[1]

    def peek(self, samples: int) -> Audio:
        """A copy of the first `samples`, or of all that there is."""
        parts = []
        for block in self.blocks:
            parts.append(block[:, :samples])
            samples -= block.shape[1]
            if samples <= 0:
                break
        return np.concatenate(parts, axis=1)

    def drop(self, samples: int) -> None:
        self.samples = max(self.samples - samples, 0)
        while samples > 0 and self.blocks:
            block = self.blocks.popleft()
            if block.shape[1] > samples:
                self.blocks.appendleft(block[:, samples:])
            samples -= block.shape[1]

    def pop(self, samples: int) -> Audio:
        head = self.peek(samples)
        self.drop(samples)
        return head


def windows(blocks: Iterable[Audio], length: int, overlap: int = 0, stretch: int = 0) -> Iterator[Audio]:
    """Cut a stream into overlapping windows. The last is shorter, or up to `stretch` samples longer."""
    queue = SampleQueue()
    for block in blocks:
        queue.push(block)
        while queue.samples > length + stretch:
            yield queue.peek(length)
            queue.drop(length - overlap)
    if queue.samples:
        yield queue.peek(queue.samples)


def excerpt(blocks: Iterable[Audio], skip: int, samples: int | None) -> Iterator[Audio]:
    """Drop the first `skip` samples of a stream, and stop reading it `samples` later."""
    for block in blocks:
        end = None if samples is None else skip + samples
        if block.shape[1] > skip:
            yield block[:, max(skip, 0) : end]
        if end is not None and block.shape[1] >= end:
            return
        skip -= block.shape[1]
