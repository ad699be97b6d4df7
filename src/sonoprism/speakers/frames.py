"""Time in frames of 20 ms, the grid on which speech is found and given to people."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sonoprism.audio import Audio
from sonoprism.audio.stream import fit_length

type Energies = NDArray[np.float64]
type Flags = NDArray[np.bool_]
type Indices = NDArray[np.intp]

RATE = 16000  # of the sound that is searched for speech, and embedded
FRAME = 320  # samples
FRAMES_A_SECOND = RATE // FRAME


@dataclass(frozen=True)
class Activity:
    energies: Energies  # (streams, frames), smoothed
    speech: Flags  # (streams, frames)


def frames_in(seconds: float) -> int:
    return round(seconds * FRAMES_A_SECOND)


def frame_energies(audio: Audio, frame: int = FRAME) -> Energies:
    """The mean square in each `frame` samples of (rows, samples)."""
    frames = fit_length(audio, -(-audio.shape[1] // frame) * frame).reshape(len(audio), -1, frame)
    return np.einsum("rfn,rfn->rf", frames, frames, dtype=np.float64) / frame


def smooth(values: np.ndarray, frames: int, dtype: type = np.float64) -> np.ndarray:
    """The mean over an odd number of frames, along the last axis."""
    padded = np.pad(values, [(0, 0)] * (values.ndim - 1) + [(frames // 2, frames // 2)], "edge")
    total = np.zeros_like(padded[..., : values.shape[-1]], dtype)
    for at in range(frames):  # a running sum would lose the quiet frames to rounding
        total += padded[..., at : at + values.shape[-1]]
    return np.divide(total, frames, out=total)


def widen(flags: Flags, frames: int) -> Flags:
    """Each run of True, longer by `frames` at both ends."""
    return smooth(flags, 2 * frames + 1) > 0


def runs(flags: Flags, bridge: int = 0) -> Indices:
    """(runs, 2): the start and end of each run of True, with gaps shorter than `bridge` closed."""
    spans = np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)
    if not len(spans):
        return spans
    apart = spans[1:, 0] - spans[:-1, 1] >= bridge
    return np.column_stack([spans[np.r_[True, apart], 0], spans[np.r_[apart, True], 1]])
