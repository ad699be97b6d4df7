"""The first stage: the network parts a few seconds at a time, and the chunks are joined into streams.

A stream is not a person. It holds one voice at a time, and may hold another after a pause.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, repeat

import numpy as np
import torch

from sonoprism.audio import Audio
from sonoprism.audio.stream import windows
from sonoprism.errors import SonoprismError
from sonoprism.model.config import ModelConfig
from sonoprism.permutation import best_order
from sonoprism.separation.runner import Runner

NETWORK_LEVEL = 0.05  # the RMS at which the network hears every chunk
SILENT = 1e-3  # a chunk is skipped if its peak is below this part of the loudest RMS so far
RIDGE = 1e-6


@dataclass(frozen=True)
class Chunking:
    """In seconds. The last chunk may be `stretch` longer, so that a short recording is one pass."""

    length: float = 4.0
    overlap: float = 1.0
    stretch: float = 2.0

    def __post_init__(self) -> None:
        if not 0 < 2 * self.overlap <= self.length or self.stretch < 0:
            raise SonoprismError("Chunks must overlap, by at most half of their length")

    def in_samples(self, rate: int) -> tuple[int, int, int]:
        overlap = max(int(self.overlap * rate), 1)
        return max(round(self.length * rate), 2 * overlap), overlap, round(self.stretch * rate)


def local_streams(
    blocks: Iterable[Audio], runner: Runner, config: ModelConfig, chunking: Chunking, live: bool = False
) -> Iterator[Audio]:
    """(1, n) blocks -> (1 + streams, n) blocks, at the model's rate. Row 0 is the mixture.

    If `live`, no more is read than the next block needs.
    """
    length, overlap, stretch = chunking.in_samples(config.sample_rate)
    chunks = windows(blocks, length, overlap, stretch)
    return join_chunks(separate_chunks(chunks, runner, config, live), repeat(overlap))


def separate_chunks(
    chunks: Iterator[Audio], runner: Runner, config: ModelConfig, live: bool = False
) -> Iterator[Audio]:
    """(1, n) -> (1 + streams, n), for each."""
    batches = _audible(_batches(chunks, runner))
    if live:
        separated: Iterator[Audio] = (separate_batch(*batch, runner, config) for batch in batches)
    else:
        separated = runner.map(lambda batch: separate_batch(*batch, runner.run, config), batches)
    return chain.from_iterable(separated)


def join_chunks(chunks: Iterable[Audio], overlaps: Iterable[int]) -> Iterator[Audio]:
    """Order each chunk's streams to continue those of the last, and cross-fade where the two overlap.

    `overlaps` has the samples that each chunk shares with the next.
    """
    tail: Audio | None = None
    for chunk, overlap in zip(chunks, overlaps, strict=False):
        if tail is not None:
            shared = tail.shape[1]
            fade = np.sin(np.linspace(0, np.pi / 2, shared, dtype=np.float32)) ** 2
            agreement = np.einsum("in,jn->ij", tail[1:], chunk[1:, :shared], dtype=np.float64)
            chunk[1:] = chunk[1:][best_order(torch.from_numpy(agreement)).numpy()]
            chunk[:, :shared] = tail + fade * (chunk[:, :shared] - tail)
        if chunk.shape[1] > overlap:
            yield chunk[:, :-overlap]
        tail = chunk[:, -overlap:]
    if tail is not None:
        yield tail


def fit_gains(tracks: Audio, mixture: Audio) -> Audio:
    """Scale (tracks, samples) by least squares, so that they add up to the mixture.

    A track that resembles a stronger one is held back, or the fit would amplify a faint copy.
    """
    wide = tracks.astype(np.float64)
    gram = np.einsum("in,jn->ij", wide, wide)
    norms = np.sqrt(gram.diagonal()).clip(1e-100)
    likeness = gram / np.outer(norms, norms)
    rank = np.argsort(np.argsort(norms))
    penalty = (likeness**4 * (rank > rank[:, None])).sum(1) + RIDGE
    gains = np.linalg.solve(likeness + np.diag(penalty), np.einsum("in,n->i", wide, mixture) / norms)
    return (wide * (gains / norms)[:, None]).astype(np.float32)


def _batches(chunks: Iterator[Audio], runner: Runner) -> Iterator[Audio]:
    """(chunks, n): as many chunks of one length as the device takes at once."""
    batch: list[Audio] = []
    for chunk in chunks:
        if batch and chunk.shape != batch[0].shape:
            yield np.concatenate(batch)
            batch = []
        batch.append(chunk)
        if len(batch) >= runner.batch:
            yield np.concatenate(batch)
            batch = []
    if batch:
        yield np.concatenate(batch)


def _audible(batches: Iterator[Audio]) -> Iterator[tuple[Audio, np.ndarray]]:
    """Each batch, with the RMS of each of its chunks; 0 for one that is skipped."""
    loudest = 0.0
    for batch in batches:
        centred = batch - batch.mean(1, keepdims=True, dtype=np.float64)
        levels = np.sqrt(np.einsum("bn,bn->b", centred, centred) / batch.shape[1])
        so_far = np.maximum.accumulate(np.maximum(levels, loudest))
        loudest = so_far[-1]
        yield batch, levels * (np.abs(centred).max(1) > SILENT * so_far + 1e-30)


def separate_batch(
    batch: Audio, levels: np.ndarray, run: Callable[[Audio], Audio], config: ModelConfig
) -> Audio:
    """(chunks, n) -> (chunks, 1 + streams, n)"""
    rows = np.zeros((len(batch), 1 + config.tracks, batch.shape[1]), np.float32)
    rows[:, 0] = batch
    if len(heard := np.flatnonzero(levels)):
        scales = levels[heard, None] / NETWORK_LEVEL
        centred = batch[heard] - batch[heard].mean(1, keepdims=True, dtype=np.float64)
        mixtures = (centred / scales).astype(np.float32)
        for index, tracks, mixture, scale in zip(heard, run(mixtures), mixtures, scales, strict=True):
            rows[index, 1:] = scale * (tracks if config.keeps_scale else fit_gains(tracks, mixture))
    return rows
