"""What microphones, lines and codecs do to sound. Responses are gains on the bins of one long FFT."""

import math

import numpy as np
from numpy.random import Generator
from scipy import fft

EQUALIZER_KNOTS_HZ = np.array([0, 80, 160, 300, 500, 800, 1200, 1800, 2600, 3700, 5200, 8000, 24000])
MU = 255


def rms(audio: np.ndarray) -> float:
    return math.sqrt(audio @ audio / len(audio)) + 1e-9


def equalizer(rng: Generator, hertz: np.ndarray, spread_db: float) -> np.ndarray:
    """A random tilt with random bumps, and at times no bass."""
    knots = len(EQUALIZER_KNOTS_HZ)
    decibels = rng.standard_normal(knots) + rng.normal(0, 1.5) * np.linspace(-1, 1, knots)
    if rng.random() < 0.25:
        decibels[: rng.integers(1, 4)] -= 4
    gains = 10 ** (decibels * rng.uniform(0, spread_db) / 20)
    return np.interp(hertz, EQUALIZER_KNOTS_HZ, gains).astype(np.float32)


def telephone_band(rng: Generator, hertz: np.ndarray) -> np.ndarray:
    """Audio that was sampled at 8 kHz. A third of it has also been through a 300-3400 Hz line."""
    if rng.random() < 1 / 3:
        return np.interp(hertz, [100, 300, 3400, 3800], [0.01, 1, 1, 0]).astype(np.float32)
    return np.interp(hertz, [rng.uniform(3600, 3900), 4000], [1, 0]).astype(np.float32)


def code(rng: Generator, audio: np.ndarray) -> np.ndarray:
    """The error of 8-bit mu-law, or of a transform codec that quantises each band by its own level."""
    if rng.random() < 0.5:
        peak = np.abs(audio).max() * rng.uniform(1, 8) + 1e-9
        steps = np.round(np.log1p(MU * np.abs(audio) / peak) / np.log1p(MU) * 127) / 127
        return (np.sign(audio) * np.expm1(steps * np.log1p(MU)) * peak / MU).astype(np.float32)
    frames = np.pad(audio, (0, -len(audio) % 320)).reshape(-1, 320)
    bands = fft.dct(frames, norm="ortho").reshape(-1, 16)
    step = np.sqrt(np.square(bands).mean(1, keepdims=True)) * rng.uniform(0.1, 0.6) + 1e-9
    return fft.idct((np.round(bands / step) * step).reshape(frames.shape), norm="ortho").ravel()[: len(audio)]
