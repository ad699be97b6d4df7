"""Where one file's sound lies in another's, to a few milliseconds, by what both microphones heard."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy import signal

from sonoprism.audio import Audio
from sonoprism.audio.spool import Spool
from sonoprism.separation.blocks import resampled, with_margins

MOST_APART = 15 * 60  # seconds between two recorders' starts
MOST_DRIFT = 350e-6
RATE, WINDOW = 2000, 256  # of the sound that is searched
EXCERPT, MOST_EXCERPTS = 4 * RATE, 40  # drift would blur a longer one
ROOM = 0.05  # seconds by which the lag differs from one talker to the next
CHANCE = 6.5  # standard deviations that unrelated speech seldom reaches
ENOUGH = 8  # more of them, over all the excerpts that agree


@dataclass(frozen=True)
class Match:
    at: float  # seconds into the file
    lag: float  # that sound is `at + lag` seconds into the other file


def fingerprint(mono: Iterable[Audio], rate: int) -> Iterator[Audio]:
    """The sound's phases alone, in which bleed is as loud as a microphone's own talker."""
    for block in with_margins(resampled(mono, rate, RATE), 256 * WINDOW, WINDOW):
        spectra = signal.stft(block, nperseg=WINDOW)[2]
        phases = signal.istft(spectra / (np.abs(spectra) + 1e-30))[1]
        yield phases[:, WINDOW : block.shape[1] - WINDOW]


def find_match(own: Spool, other: Spool, heartbeat: Callable[[], None]) -> Match | None:
    """The clearest match among those on the line that most of the evidence is for. Takes fingerprints."""
    count = min(-(-2 * own.samples // EXCERPT), MOST_EXCERPTS)
    starts = np.unique(np.linspace(0, max(own.samples - EXCERPT, 0), count).astype(int))
    peaks = []
    for start in starts.tolist():
        heartbeat()
        peaks += _peaks(own.read(start, start + EXCERPT)[0], start, other)
    if not peaks:
        return None
    at, lag, height = np.array(peaks).T
    agree = np.abs(lag - lag[:, None]) < ROOM + MOST_DRIFT * np.abs(at - at[:, None])
    evidence = agree @ (height - CHANCE)
    if evidence.max() < ENOUGH:
        return None
    best = np.argmax(height * agree[evidence.argmax()])
    return Match(float(at[best]), float(lag[best]))


def _peaks(excerpt: np.ndarray, start: int, other: Spool) -> list[tuple[float, float, float]]:
    """(at, lag, height). There are several where a sound is repeated, as a jingle is."""
    first = max(start - MOST_APART * RATE, 0)
    last = min(start + MOST_APART * RATE + EXCERPT, other.samples)
    if first >= last:
        return []
    heard = other.read(first, last)[0]
    # By chance, the products would have the spread of a sum of independent samples.
    spread = np.sqrt(excerpt @ excerpt * np.square(heard).sum() / max(np.count_nonzero(heard), 1)) + 1e-30
    heights = np.abs(signal.oaconvolve(heard, excerpt[::-1])) / spread
    least = max(CHANCE, 0.6 * heights.max())
    places = signal.find_peaks(heights, least, distance=RATE // 2)[0]
    places = places[np.argsort(-heights[places])[:32]]
    lags = (first + places - (EXCERPT - 1) - start) / RATE
    return [((start + EXCERPT / 2) / RATE, *peak) for peak in zip(lags, heights[places], strict=True)]
