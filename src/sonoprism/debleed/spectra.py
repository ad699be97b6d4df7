"""The grid of time and frequency on which microphones are compared: (bins, microphones, frames)."""

import numpy as np
from numpy.typing import NDArray
from scipy import signal

from sonoprism.audio import Audio
from sonoprism.speakers.frames import smooth

type Spectra = NDArray[np.complex64]
type Powers = NDArray[np.float32]

RATE = 16000
# Frames overlap by three quarters, so that a room's response is a short filter in each bin on its own.
WINDOW, HOP = 2048, 512
BINS = WINDOW // 2 + 1
TINY = np.float32(1e-20)


def analyse(audio: Audio) -> Spectra:
    """(microphones, samples) -> (bins, microphones, frames)"""
    spectra = signal.stft(audio, nperseg=WINDOW, noverlap=WINDOW - HOP)[2]
    return np.ascontiguousarray(spectra.swapaxes(0, 1), np.complex64)


def synthesise(spectra: Spectra) -> Audio:
    return signal.istft(spectra.swapaxes(0, 1), noverlap=WINDOW - HOP)[1].astype(np.float32)


def power(spectra: Spectra) -> Powers:
    return np.abs(spectra) ** 2


def across_bins(powers: Powers, bins: int) -> Powers:
    """The mean over neighbouring bins."""
    return smooth(powers.T, bins, np.float32).T
