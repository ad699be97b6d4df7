"""Lift a note's partials out of a recording, and make the same note at another pitch."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy import fft

from sonoprism.audio import resample
from sonoprism.codec.edit.notes import Note
from sonoprism.codec.edit.peaks import FRAME_RATE

WINDOW_SECONDS = 0.128
REACH_HZ, REACH_SHARE = 30.0, 0.04  # round a partial: the window's main lobe, and room for vibrato
COINCIDE_HZ = 16.0
FADE_SECONDS = 0.02
FLAT = 0.35  # of the pitch: each harmonic's band is flat this far either side, then fades into the next
OVERSAMPLING = 4  # before linear interpolation


@dataclass(frozen=True)
class Move:
    note: Note
    ratio: float
    start: float  # seconds: the part of the note that was asked for
    end: float
    others: tuple[Note, ...]  # those that sound with it and stay
    harmonic: bool

    def gate(self, seconds: np.ndarray) -> np.ndarray:
        """1 while it applies."""
        return (np.minimum(seconds - self.start, self.end - seconds) / FADE_SECONDS + 0.5).clip(0, 1)


def lift(audio: np.ndarray, rate: int, seconds: np.ndarray, move: Move) -> np.ndarray:
    """The partials of one note. `seconds` is the time of each sample in the recording."""
    size = fft.next_fast_len(round(WINDOW_SECONDS * rate), real=True)
    gate, hop, window = move.gate(seconds).astype(np.float32), size // 4, torch.hann_window(size)
    gated = torch.from_numpy(audio * gate)
    spectra = torch.stft(gated, size, hop, window=window, pad_mode="constant", return_complex=True)
    hertz = fft.rfftfreq(size, 1 / rate).astype(np.float32)[:, None]
    times = seconds[0] + np.arange(spectra.shape[1]) * hop / rate
    partial, strength = _nearest_partials(move.note, hertz, times, math.inf if move.harmonic else 1)
    distance = np.abs(hertz - partial)
    own = distance < REACH_HZ + REACH_SHARE * partial
    for other in move.others:
        start, end = other.seconds[0] - 1 / FRAME_RATE, other.seconds[-1] + 1 / FRAME_RATE
        at = np.flatnonzero((start < times) & (times < end))
        its_partial, its_strength = _nearest_partials(other, hertz, times[at], other.harmonics)
        apart = its_partial - partial[:, at]
        coincide = np.abs(apart) < COINCIDE_HZ
        own[:, at] &= np.where(
            coincide, strength[:, at] >= its_strength, distance[:, at] < np.abs(hertz - its_partial)
        )
    return (
        torch.istft(spectra * torch.from_numpy(own), size, hop, window=window, length=len(audio)).numpy()
        * gate
    )


def _nearest_partials(note: Note, hertz: np.ndarray, times: np.ndarray, most: float) -> Sequence[np.ndarray]:
    """For each (bin, frame), the note's nearest partial, and a guess at its level."""
    pitch, level = (
        np.interp(times, note.seconds, curve).astype(np.float32) for curve in (note.hertz, note.level)
    )
    number = np.round(hertz / pitch).clip(1, most)
    return number * pitch, level / number


def transpose(sound: np.ndarray, rate: int, seconds: np.ndarray, move: Move, highest_hz: float) -> np.ndarray:
    """Each harmonic keeps its level curve, and the note its vibrato and its length.

    Time is first warped so that the pitch stands still. A harmonic is then one band of one spectrum.
    """
    curve = np.interp(seconds, move.note.seconds, move.note.hertz)
    pitch, top = float(curve.mean()), float(curve.max())
    warped_time = np.cumsum(curve / pitch) - curve[0] / pitch  # in samples
    samples = np.arange(len(sound))
    steady = _read_at(sound, np.interp(samples, warped_time, samples))
    size = fft.next_fast_len(max(len(sound) + rate // 4, 4 * rate), real=True)
    spectrum, spacing = fft.rfft(steady, size), pitch * size / rate
    moved = np.zeros_like(spectrum)
    count = int(highest_hz / (top * max(1, move.ratio))) if move.harmonic else 1
    # The phase that the shift has gathered since the note began, so that the pieces of a long note agree.
    cycles = np.interp(seconds[0], move.note.seconds, np.cumsum(move.note.hertz) / FRAME_RATE) * (
        move.ratio - 1
    )
    for number in range(1, max(1, count) + 1):
        shift = round(number * spacing * (move.ratio - 1))
        low, high = (round((number + side * (1 - FLAT)) * spacing) for side in (-1, 1))
        bins = np.arange(max(low, -shift), min(high, len(spectrum), len(spectrum) - shift))
        weights = ((1 - FLAT - np.abs(bins / spacing - number)) / (1 - 2 * FLAT)).clip(0, 1)
        moved[bins + shift] += spectrum[bins] * weights * np.exp(2j * np.pi * number * cycles)
    return _read_at(fft.irfft(moved, size)[: len(sound)], warped_time) * move.gate(seconds).astype(np.float32)


def _read_at(sound: np.ndarray, positions: np.ndarray) -> np.ndarray:
    fine = resample(sound, 1, OVERSAMPLING)
    return np.interp(positions * OVERSAMPLING, np.arange(len(fine)), fine).astype(np.float32)
