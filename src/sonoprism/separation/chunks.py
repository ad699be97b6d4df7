"""Separating a stream in overlapping chunks, and joining them without a seam."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import torch

from sonoprism.audio import Audio, resample
from sonoprism.audio.stream import fit_length, windows
from sonoprism.errors import SonoprismError
from sonoprism.model.config import ModelConfig
from sonoprism.permutation import best_order
from sonoprism.separation.levels import fit_gains, keep_silence, restore_band
from sonoprism.separation.runner import Runner

NETWORK_LEVEL = 0.05  # the RMS at which the network hears every chunk
SILENT = 1e-3  # a chunk is skipped if its peak is below this part of the loudest RMS so far


@dataclass(frozen=True)
class Chunking:
    """In seconds. The last chunk may be `stretch` longer, so that a short recording is one pass."""

    length: float = 4.0
    overlap: float = 1.0
    stretch: float = 2.0

    def __post_init__(self) -> None:
        if not 0 < 2 * self.overlap <= self.length or self.stretch < 0:
            raise SonoprismError("Chunks must overlap, by at most half of their length")


def separate_chunks(
    blocks: Iterable[Audio], rate: int, runner: Runner, config: ModelConfig, chunking: Chunking
) -> Iterator[Audio]:
    """(channels, n) blocks -> (channels, tracks, n) blocks, with each channel separated on its own."""
    overlap = max(int(chunking.overlap * rate), 1)
    length = max(round(chunking.length * rate), 2 * overlap)
    chunks = windows(blocks, length, overlap, round(chunking.stretch * rate))
    return join_chunks(_separate_all(chunks, rate, runner, config), overlap)


def join_chunks(chunks: Iterable[Audio], overlap: int) -> Iterator[Audio]:
    """Order each chunk's tracks to continue those of the last, and cross-fade where the two overlap."""
    fade = np.sin(np.linspace(0, np.pi / 2, overlap, dtype=np.float32)) ** 2
    tail = None
    for chunk in chunks:
        if tail is not None:
            agreement = np.einsum("cin,cjn->cij", tail, chunk[..., :overlap], dtype=np.float64)
            orders = best_order(torch.from_numpy(agreement)).numpy()
            chunk = chunk[np.arange(len(chunk))[:, None], orders]
            chunk[..., :overlap] = tail + fade * (chunk[..., :overlap] - tail)
        if chunk.shape[-1] > overlap:
            yield chunk[..., :-overlap]
        tail = chunk[..., -overlap:]
    if tail is not None:
        yield tail


def _batches(chunks: Iterator[Audio], runner: Runner) -> Iterator[Audio]:
    """(chunks, channels, n): as many chunks of one length as the device takes at once."""
    batch: list[Audio] = []
    for chunk in chunks:
        if batch and chunk.shape != batch[0].shape:
            yield np.stack(batch)
            batch = []
        batch.append(chunk)
        if len(batch) * len(chunk) >= runner.batch:
            yield np.stack(batch)
            batch = []
    if batch:
        yield np.stack(batch)


def _separate_all(chunks: Iterator[Audio], rate: int, runner: Runner, config: ModelConfig) -> Iterator[Audio]:
    loudest = 0.0  # for each channel
    for batch in _batches(chunks, runner):
        centred = batch - batch.mean(-1, keepdims=True, dtype=np.float64).astype(np.float32)
        levels = np.sqrt(np.einsum("bcn,bcn->bc", centred, centred, dtype=np.float64) / batch.shape[-1])
        so_far = np.maximum.accumulate(np.maximum(levels, loudest))
        loudest = so_far[-1]
        tracks = np.zeros((*batch.shape[:2], config.tracks, batch.shape[-1]), np.float32)
        if (heard := np.abs(centred).max(-1) > SILENT * so_far + 1e-30).any():
            scale = (levels[heard, None] / NETWORK_LEVEL).astype(np.float32)
            tracks[heard] = _separate_rows(centred[heard] / scale, rate, runner, config) * scale[:, None]
        for index in np.ndindex(heard.shape):
            keep_silence(tracks[index], batch[index], rate)
        yield from tracks


def _separate_rows(mixtures: Audio, rate: int, runner: Runner, config: ModelConfig) -> Audio:
    """(rows, n) -> (rows, tracks, n), at the mixtures' rate and level."""
    heard = to_model_rate(mixtures, rate, config.sample_rate)
    rows = []
    for tracks, low, mixture in zip(runner(heard), heard, mixtures, strict=True):
        fitted = tracks if config.keeps_scale else fit_gains(tracks, low)
        rows.append(restore_band(fitted, low, mixture, config.sample_rate, rate))
    return np.stack(rows)


def to_model_rate(audio: Audio, rate: int, model_rate: int) -> Audio:
    """Resample, to at least one sample."""
    resampled = resample(audio, rate, model_rate)
    return fit_length(resampled, max(resampled.shape[-1], 1))
