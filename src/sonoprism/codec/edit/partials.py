"""Find the steady sinusoids in a recording, measure their levels over time, and play them back."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import fft, ndimage

LEVEL_RATE = 200  # points a second in a level curve
SEARCH_RATIO = 2 ** (50 / 1200)  # a tone may be a quarter tone from where the user says
PROMINENCE_DB = 13.0  # over the spectrum around a peak
RANGE_DB = 45.0  # under the strongest peak
QUIETEST_DB = -80.0
MAX_HARMONICS = 40
MAX_KEPT = 24
RESTING_DB, SHORTEST_REST_SECONDS = -25.0, 0.15
# In Hz and as a share of the frequency: a peak's surroundings, and the peak itself.
SPANS = ((40.0, 0.06), (3.0, 0.012))


@dataclass(frozen=True)
class Partials:
    """Frequencies and amplitudes. The recording's phases are never measured."""

    hertz: np.ndarray  # (partials,)
    levels: np.ndarray  # (partials, points), at LEVEL_RATE

    def __len__(self) -> int:
        return len(self.hertz)

    @property
    def seconds(self) -> float:
        """How long the sound would last at its peak power."""
        power = (self.levels**2).sum(0)
        return float(power.sum() / power.max() / LEVEL_RATE)

    def pick(self, chosen: np.ndarray | slice) -> Partials:
        return Partials(self.hertz[chosen], self.levels[chosen])

    def transposed(self, ratio: float, below_hz: float) -> Partials:
        return replace(self, hertz=self.hertz * ratio).pick(self.hertz * ratio < below_hz)

    def louder(self, decibels: np.ndarray) -> Partials:
        return replace(self, levels=self.levels * 10 ** (decibels[:, None] / 20))

    def play(self, samples: int, rate: int, start: int = 0) -> np.ndarray:
        """Complex (samples,): multiply by a unit number to turn every phase, then take the real part.

        Phases run from sample 0 of the recording, so that neighbouring segments agree.
        """
        seconds = np.arange(samples) / rate
        sound = np.zeros(samples, np.complex64)
        for hertz, level in zip(self.hertz, self.levels, strict=True):
            phase = (2 * np.pi * (hertz * (seconds + start / rate) % 1)).astype(np.float32)
            sound += at_rate(level, samples, rate) * (np.sin(phase) - 1j * np.cos(phase))
        return sound


class Spectrum:
    """One long transform of mono audio, with a taper over its first and last tenth of a second."""

    def __init__(self, audio: np.ndarray, rate: int) -> None:
        edge = min(len(audio) // 2, rate // 10)
        ramp = np.sin(np.linspace(0, np.pi / 2, edge)) ** 2
        taper = np.concatenate([ramp, np.ones(len(audio) - 2 * edge), ramp[::-1]])
        size = fft.next_fast_len(max(len(audio), 4 * rate), real=True)
        self.step = rate / size
        self.power = np.abs(fft.rfft((audio - audio.mean()) * taper, size)) ** 2 * 2 / (size * taper @ taper)
        self.hertz = np.arange(len(self.power)) * self.step

    def near(self, hertz: np.ndarray, within_hz: np.ndarray | float) -> np.ndarray:
        """The mean square of the audio in each band."""
        total = np.concatenate([[0], np.cumsum(self.power)])
        low, high = np.searchsorted(self.hertz, [hertz - within_hz, hertz + within_hz])
        return total[high] - total[low]

    def peaks(self) -> tuple[np.ndarray, np.ndarray]:
        """The frequency and the power of each sinusoid that stands out, strongest first."""
        smooth = ndimage.gaussian_filter1d(self.power, 1 / self.step)
        height = smooth * math.sqrt(2 * math.pi) / self.step  # a steady tone's mean square
        floor = max(height.max() * 10 ** (-RANGE_DB / 10), 10 ** (QUIETEST_DB / 10))
        tops = (smooth == ndimage.maximum_filter1d(smooth, round(8 / self.step) | 1)) & (height > floor)
        found = []
        for index in np.flatnonzero(tops & (self.hertz > 15)):
            around, close = (round(max(hz, self.hertz[index] * part) / self.step) for hz, part in SPANS)
            neighbours = smooth[max(0, index - around) : index + around : 4]
            own = slice(max(0, index - close), index + close + 1)
            prominent = smooth[index] > np.median(neighbours) * 10 ** (PROMINENCE_DB / 10)
            if prominent and smooth[index] == smooth[own].max():
                found.append((np.average(self.hertz[own], weights=self.power[own] ** 2), height[index]))
        hertz, power = np.array(sorted(found, key=lambda peak: -peak[1])).reshape(-1, 2).T
        return hertz, power


@dataclass(frozen=True)
class Scene:
    """What an edit is to move and what it is to keep."""

    pitch: float  # as measured
    moved: Partials
    kept: Partials
    active: np.ndarray  # (points,), from 0 to 1: when the edit applies


def at_rate(curve: np.ndarray, steps: int, rate: float) -> np.ndarray:
    """A curve at LEVEL_RATE, at the middle of each sample or frame."""
    return np.interp((np.arange(steps) + 0.5) / rate, np.arange(len(curve)) / LEVEL_RATE, curve)


def find_scene(
    audio: np.ndarray, rate: int, hertz: float, harmonic: bool, span: tuple[float, float] = (0, math.inf)
) -> Scene | None:
    """None if there is no such tone or note within `span`, in seconds."""
    seconds = np.arange(math.ceil(len(audio) / rate * LEVEL_RATE)) / LEVEL_RATE
    active = (span[0] <= seconds) & (seconds <= span[1])
    peaks, power = Spectrum(audio * at_rate(_soften(active), len(audio), rate), rate).peaks()
    found = _find_note(peaks, power, hertz) if harmonic else _find_tone(peaks, hertz)
    if found is None:
        return None
    pitch, chosen = found
    others = np.delete(np.arange(len(peaks)), chosen)[:MAX_KEPT]
    partials = measure_levels(audio, rate, peaks[np.concatenate([chosen, others])])
    moved, kept = partials.pick(slice(len(chosen))), partials.pick(slice(len(chosen), None))
    if harmonic:
        active &= ~_resting(moved, kept, pitch)
    return Scene(pitch, moved, kept, _soften(active)) if active.any() else None


def _soften(active: np.ndarray) -> np.ndarray:
    return ndimage.uniform_filter1d(active.astype(float), 5)


def _resting(note: Partials, others: Partials, pitch: float) -> np.ndarray:
    """When the note's harmonics belong to another note of a melody, higher or lower."""
    power = note.levels**2
    share = power[0] / (power.sum(0) + 1e-20)
    has_fundamental = note.hertz[0] < 1.5 * pitch
    higher = has_fundamental & (share < np.average(share, weights=power[0]) * 10 ** (RESTING_DB / 10))
    below = (np.abs(np.outer(others.hertz, [2, 3, 4]) / pitch - 1) < 0.015).any(1)
    lower = (others.levels[below] ** 2).sum(0) > power.max(0) / 4
    return ndimage.binary_opening(higher | lower, np.ones(round(SHORTEST_REST_SECONDS * LEVEL_RATE)))


def _find_tone(peaks: np.ndarray, hertz: float) -> tuple[float, np.ndarray] | None:
    distance = np.abs(np.log(peaks / hertz))
    if not (distance < math.log(SEARCH_RATIO)).any():
        return None
    return float(peaks[distance.argmin()]), distance.argmin(keepdims=True)


def _find_note(peaks: np.ndarray, power: np.ndarray, hertz: float) -> tuple[float, np.ndarray] | None:
    """The strongest low harmonic sets the pitch, since the fundamental itself may be missing."""
    numbers = np.maximum(1, np.round(peaks / hertz))
    low = (numbers <= 6) & (np.abs(np.log(peaks / numbers / hertz)) < math.log(SEARCH_RATIO))
    if not low.any():
        return None
    pitch = float((peaks / numbers)[low][power[low].argmax()])
    harmonics: dict[int, int] = {}
    spacing = pitch
    for number in range(1, MAX_HARMONICS + 1):
        close = np.abs(peaks - number * spacing) < min(0.015 * number, 0.2) * pitch
        if close.any():
            harmonics[number] = int(close.argmax())
            spacing = peaks[harmonics[number]] / number  # a stiff string's partials drift sharp
    # Harmonics 2, 3, 4 and 6 alone may be other notes, an octave or a fifth up.
    present = 1 in harmonics or {5, 7} <= harmonics.keys()
    return (pitch, np.array(list(harmonics.values()))) if present else None


def measure_levels(audio: np.ndarray, rate: int, hertz: np.ndarray) -> Partials:
    """Each level is the magnitude of a Gaussian band, as wide as the nearest neighbour allows."""
    seconds = math.ceil(len(audio) / rate) + 1
    spectrum = fft.rfft(audio, seconds * rate)
    offsets = np.arange(-seconds * LEVEL_RATE // 2, seconds * LEVEL_RATE // 2)
    bins = np.round(hertz * seconds).astype(int)[:, None] + offsets  # (partials, points)
    gaps = np.abs(hertz[:, None] - hertz) + np.diag(hertz)
    sigma = np.clip(gaps.min(1) / 3.5, 1.5, 20)[:, None]
    bands = spectrum.take(bins, mode="clip") * np.exp(-0.5 * (offsets / seconds / sigma) ** 2)
    levels = np.abs(fft.ifft(bands * ((bins > 0) & (bins < len(spectrum))))) * 2 * LEVEL_RATE / rate
    return Partials(hertz, levels[:, : math.ceil(len(audio) / rate * LEVEL_RATE)])
