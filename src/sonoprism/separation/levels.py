"""Giving a chunk's tracks the level, the treble and the silences of its mixture."""

import numpy as np
import torch
import torch.nn.functional as F

from sonoprism.audio import Audio, resample
from sonoprism.audio.stream import fit_length
from sonoprism.separation.activity import frame_energies, runs

TREBLE_FRAME = 0.008  # seconds
SHORTEST_SILENCE = 0.005  # seconds of zeros that count as digital silence
RIDGE = 1e-6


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


def restore_band(tracks: Audio, heard: Audio, mixture: Audio, model_rate: int, rate: int) -> Audio:
    """Bring tracks to the mixture's rate, and share among them the treble that the model never heard.

    `heard` is the mixture at the model's rate. At each moment, a track takes the treble in proportion
    to its part of the highest frequencies that the model did hear.
    """
    if rate == model_rate:
        return tracks
    rows = np.concatenate([tracks, heard[None]])
    frame = max(round(TREBLE_FRAME * model_rate), 1)
    energies = frame_energies(np.diff(rows, 2, prepend=0, append=0), frame)
    energies = np.pad(energies, [(0, 0), (1, 1)], "edge")
    energies = energies[:, :-2] + energies[:, 1:-1] + energies[:, 2:] + 1e-30
    voices = energies[:-1].sum(0)
    shares = energies[:-1] / voices * np.sqrt(voices / energies[-1]).clip(max=1)
    length = max(round(shares.shape[1] * frame * rate / model_rate), len(mixture))
    smooth = F.interpolate(torch.from_numpy(shares.astype(np.float32))[None], length, mode="linear")[0]
    rows = fit_length(resample(rows, model_rate, rate), len(mixture))
    return rows[:-1] + smooth.numpy()[:, : len(mixture)] * (mixture - rows[-1])


def keep_silence(tracks: Audio, mixture: Audio, rate: int) -> None:
    """Zero the tracks, in place, where the mixture is digitally silent."""
    spans = runs(mixture == 0)
    for start, end in spans[spans[:, 1] - spans[:, 0] >= max(SHORTEST_SILENCE * rate, 2)]:
        tracks[:, start:end] = 0
