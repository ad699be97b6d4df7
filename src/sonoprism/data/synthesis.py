"""Synthetic noises, laughs and rooms, which widen a small collection of recorded ones."""

import numpy as np
from numpy.random import Generator

PERIOD = 4096  # samples in the table of one cycle


def wander(rng: Generator, samples: int, knots: int) -> np.ndarray:
    """A line through `knots` standard normal values."""
    line = np.interp(np.linspace(0, knots - 1, samples), np.arange(knots), rng.standard_normal(knots))
    return line.astype(np.float32)


def hiss(rng: Generator, samples: int, rate: int) -> np.ndarray:
    """White noise, steady or swelling."""
    envelope = np.exp(rng.uniform(0, 1.2) * wander(rng, samples, int(2 ** rng.uniform(1, 7))))
    return rng.standard_normal(samples, np.float32) * envelope


def harmonic_tone(rng: Generator, pitch: np.ndarray, harmonics: np.ndarray) -> np.ndarray:
    """`pitch` is in cycles a sample. Harmonics that would fold over are left out."""
    kept = harmonics[: max(1, int(0.48 / pitch.max()))]
    period = np.fft.irfft(np.r_[0, kept], PERIOD).astype(np.float32)
    cycles = np.cumsum(pitch, dtype=np.float64) + rng.random()
    return period[(cycles * PERIOD).astype(np.int64) % PERIOD]


def timbre(rng: Generator, steepest: float) -> np.ndarray:
    count = rng.integers(1, 60)
    return rng.standard_normal((count, 2)) @ [1, 1j] / np.arange(1, count + 1) ** rng.uniform(0, steepest)


def drone(rng: Generator, samples: int, rate: int) -> np.ndarray:
    """A harmonic tone, as from mains, a motor, a siren or a bird."""
    pitch = 2 ** rng.uniform(5, 11.5)
    drift = rng.choice([0, 0.01, 0.05, 0.2]) * wander(rng, samples, int(2 ** rng.uniform(1, 5)))
    tone = harmonic_tone(rng, pitch / rate * np.exp(drift), timbre(rng, 1.5))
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


def tune(rng: Generator, samples: int, rate: int) -> np.ndarray:
    """A few instruments, plucked or bowed, that play random notes to one beat."""
    seconds = np.arange(samples, dtype=np.float32) / rate
    beats, audio = seconds * rng.uniform(2, 8) + rng.random(), np.zeros(samples, np.float32)
    for _ in range(rng.integers(2, 5)):
        position = beats / 2 ** int(rng.integers(4))
        note = position.astype(np.int64)
        age = position - np.floor(position)
        pitches = (2 ** (rng.uniform(6, 9.7) + rng.integers(12, size=note[-1] + 1) / 12) / rate)[note]
        vibrato = float(rng.choice([0, 0, 0.005, 0.015])) * np.sin(seconds * rng.uniform(28, 44))
        envelope = np.exp(-float(rng.choice([0, 2, 6])) * age)
        envelope *= np.minimum(age * 2 ** rng.uniform(2, 7), 30 - 30 * age).clip(max=1)
        tone = harmonic_tone(rng, pitches * (1 + vibrato), timbre(rng, 2))
        audio += tone * envelope * (rng.uniform(0.3, 1) / tone.std())
    return audio


NOISES = (hiss, hiss, drone, impacts, tune)


def laugh(rng: Generator, speech: np.ndarray, rate: int) -> np.ndarray:
    """Breathy bursts at a falling pitch, through the formants of the loudest moment of `speech`."""
    samples = min(len(speech), int(rate * rng.uniform(0.5, 2.2)))
    share = np.linspace(0, 1, samples)
    phase = np.cumsum(rng.uniform(3.5, 7) / rate * np.exp(0.15 * wander(rng, samples, 6))) % 1
    bursts = np.sin(np.pi * (phase / rng.uniform(0.35, 0.95)).clip(max=1) ** 0.6) ** 2
    contour = rng.uniform(-0.5, 0.15) * share + rng.uniform(0, 0.35) * (bursts - 0.5)
    contour += 0.08 * wander(rng, samples, 10) + rng.uniform(0, 0.03) * wander(rng, samples, 150)
    voiced = harmonic_tone(rng, 2 ** rng.uniform(7, 9.1) / rate * np.exp(contour), np.ones(80))
    breath = rng.standard_normal(samples) * (np.roll(bursts, -rate // 30) + rng.uniform(0, 0.5))
    source = voiced / (voiced.std() + 1e-9) * bursts + breath * 10 ** rng.uniform(-1.4, 0.2)
    source *= np.exp(0.4 * wander(rng, samples, 8) - rng.uniform(0, 1.5) * share)

    size = min(len(speech), rate // 32)
    frames = speech[: len(speech) // size * size].reshape(-1, size)
    vowel = np.abs(np.fft.rfft(frames[np.square(frames).sum(1).argmax()] * np.hanning(size)))
    cepstrum = np.fft.irfft(np.log(vowel + 3e-3 * vowel.max() + 1e-9))
    cepstrum[rate // 700 : -(rate // 700)] = 0  # the formants stay, and the harmonics go
    formants = np.exp(np.fft.rfft(cepstrum).real)
    size = 1 << samples.bit_length()
    gains = np.interp(np.linspace(0, 1, size // 2 + 1), np.linspace(0, 1, len(formants)), formants)
    return np.fft.irfft(np.fft.rfft(source, size) * gains)[:samples].astype(np.float32)


def room_tail(rng: Generator, rate: int) -> np.ndarray:
    """The reflections of a room with a reverberation time of 0.15 to 0.8 s: sparse, then dense."""
    length = int(rate * rng.uniform(0.15, 0.8))
    time = np.arange(length, dtype=np.float32) / rate
    density = np.clip((time / 0.04) ** 2, 0.01, 1)
    echoes = rng.standard_normal(length, np.float32) * (rng.random(length) < density) / np.sqrt(density)
    return echoes * 1e-3 ** (time / time[-1]) * (time > 0.001)
