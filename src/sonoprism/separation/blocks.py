"""Streams of (rows, n) blocks: at another rate, in step with each other, and read twice."""

from collections import deque
from collections.abc import Iterable, Iterator

import numpy as np
import soxr

from sonoprism.audio import Audio
from sonoprism.audio.stream import SampleQueue, fit_length


def resampled(blocks: Iterable[Audio], from_rate: float, to_rate: float) -> Iterator[Audio]:
    """With no delay, to the nearest whole length, and at least one sample."""
    if from_rate == to_rate:
        yield from blocks
        return
    stream, samples = None, 0
    for block in blocks:
        stream = stream or soxr.ResampleStream(from_rate, to_rate, len(block))
        if len(part := stream.resample_chunk(np.ascontiguousarray(block.T))):
            samples += len(part)
            yield np.ascontiguousarray(part.T)
    if stream:
        rest = stream.resample_chunk(np.zeros((0, len(block)), np.float32), last=True).T
        if rest.size or not samples:
            yield fit_length(np.ascontiguousarray(rest), max(rest.shape[1], 1))


def stacked(leading: Iterable[Audio], following: Iterator[Audio]) -> Iterator[Audio]:
    """Each leading block, with the same span of the following stream as further rows; zeros if that ends."""
    queue, rows = SampleQueue(), 0
    for block in leading:
        while queue.samples < (samples := block.shape[1]):
            queue.push(more := next(following, np.zeros((rows, samples), np.float32)))
            rows = len(more)
        yield np.concatenate([block, queue.pop(samples)])


def forked(blocks: Iterator[Audio], count: int) -> list[Iterator[Audio]]:
    """As itertools.tee, which would keep 57 blocks at a time in memory."""
    queues: list[deque[Audio]] = [deque() for _ in range(count)]

    def branch(own: deque[Audio]) -> Iterator[Audio]:
        while True:
            if not own:
                if (block := next(blocks, None)) is None:
                    return
                for queue in queues:
                    queue.append(block)
            yield own.popleft()

    return [branch(queue) for queue in queues]


def with_margins(blocks: Iterable[Audio], step: int, margin: int) -> Iterator[Audio]:
    """Blocks of `step` samples, the last shorter, each between `margin` samples of its neighbours."""
    queue, zeros = SampleQueue(), None
    for block in blocks:
        if zeros is None:
            queue.push(zeros := np.zeros((len(block), margin), np.float32))
        queue.push(block)
        while queue.samples >= step + 2 * margin:
            yield queue.peek(step + 2 * margin)
            queue.drop(step)
    if zeros is not None:
        queue.push(zeros)
        while queue.samples > 2 * margin:
            yield queue.peek(step + 2 * margin)
            queue.drop(step)
