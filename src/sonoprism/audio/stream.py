"""Audio in memory, whole or as a stream of blocks."""

import numpy as np
import soxr
from numpy.typing import NDArray

Audio = NDArray[np.float32]


def resample(audio: np.ndarray, from_rate: int, to_rate: int) -> np.ndarray:
    """Resample (samples,) or (channels, samples), with no delay, to the nearest whole length."""
    if from_rate == to_rate:
        return audio
    return np.ascontiguousarray(soxr.resample(audio.T, from_rate, to_rate).T)
