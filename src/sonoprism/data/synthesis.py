"""Synthetic noises and rooms, which widen a small collection of recorded ones."""

import numpy as np
from numpy.random import Generator


def wander(rng: Generator, samples: int, knots: int) -> np.ndarray:
    """A line through `knots` standard normal values."""
    line = np.interp(np.linspace(0, knots - 1, samples), np.arange(knots), rng.standard_normal(knots))
    return line.astype(np.float32)


def hiss(rng: Generator, samples: int, rate: int) -> np.ndarray:
    """White noise, steady or swelling."""
    envelope = np.exp(rng.uniform(0, 1.2) * wander(rng, samples, int(2 ** rng.uniform(1, 7))))
    return rng.standard_normal(samples, np.float32) * envelope


def drone(rng: Generator, samples: int, rate: int) -> np.ndarray:
    """A harmonic tone, as from mains, a motor, a siren or a bird."""
    pitch = 2 ** rng.uniform(5, 11.5)
    drift = rng.choice([0, 0.01, 0.05, 0.2]) * wander(rng, samples, int(2 ** rng.uniform(1, 5)))
    cycles = np.cumsum(pitch / rate * np.exp(drift), dtype=np.float64)
    count = int(np.clip(0.45 * rate / pitch, 1, rng.integers(1, 60)))
    harmonics = rng.standard_normal((count, 2)) @ [1, 1j] / np.arange(1, count + 1) ** rng.uniform(0, 1.5)
    period = np.fft.irfft(np.r_[0, harmonics], 4096).astype(np.float32)
    tone = period[(cycles * len(period)).astype(np.int64) % len(period)]
    if rng.random() < 0.5:
        tone *= np.clip(4 * wander(rng, samples, int(rng.integers(4, 60))), 0.01, 1)
    return tone


def impacts(rng: Generator, samples: int, rate: int) -> np.ndarray:
    """Decaying strikes, as from keys, cutlery, steps or a bell."""
    length = min(samples, int(rate * 2 ** rng.uniform(-7, 0)))
    time = np.arange(length, dtype=np.float32)
    modes = (2 * np.pi * 2 ** rng.uniform(-7.5, -1.1, (4, 1))).astype(np.float32)
    strike = (
        np.sin(modes * time).sum(0) * rng.random() + rng.standard_normal(length, np.float32) * rng.random()
    )
    strike *= np.exp(-6 * time / length)
    audio = np.zeros(samples + length, np.float32)
    for start in rng.integers(samples, size=int(2 ** rng.uniform(1, 6))):
        audio[start : start + length] += strike * rng.lognormal(0, 0.6)
    return audio[:samples]


NOISES = (hiss, hiss, drone, impacts)


def room_tail(rng: Generator, rate: int) -> np.ndarray:
    """The reflections of a room with a reverberation time of 0.15 to 0.8 s: sparse, then dense."""
    length = int(rate * rng.uniform(0.15, 0.8))
    time = np.arange(length, dtype=np.float32) / rate
    density = np.clip((time / 0.04) ** 2, 0.01, 1)
    echoes = rng.standard_normal(length, np.float32) * (rng.random(length) < density) / np.sqrt(density)
    return echoes * 1e-3 ** (time / time[-1]) * (time > 0.001)
