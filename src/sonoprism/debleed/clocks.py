"""Each recorder's start and speed, and sound moved between its clock and the common one."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import fft, signal

from sonoprism.audio import Audio
from sonoprism.audio.spool import Spool
from sonoprism.debleed.offset import MOST_DRIFT, Match, find_match
from sonoprism.debleed.spectra import RATE
from sonoprism.separation.blocks import resampled

BLOCK, MOST_BLOCKS = 8192, 256
TOP_HZ = 4000
STEPS = 48  # drifts tried on each side of the last estimate
AS_GOOD = 0.995  # of the best score. If no drift at all is as good, the files share a clock


@dataclass(frozen=True)
class Clock:
    """A file's second t is the common second `start + t * (1 + drift)`."""

    start: float = 0.0
    drift: float = 0.0

    def then(self, other: Clock) -> Clock:
        """This clock is against a file whose own is `other`."""
        return Clock(other.start + self.start * (1 + other.drift), (1 + self.drift) * (1 + other.drift) - 1)

    @property
    def first_sample(self) -> int:
        """The filters take up the fraction."""
        return round(self.start * RATE)

    def to_common(self, blocks: Iterable[Audio]) -> Iterator[Audio]:
        """Blocks at RATE. The first sample stays the first."""
        return resampled(blocks, RATE, RATE * (1 + self.drift))

    def from_common(self, blocks: Iterable[Audio], rate: int) -> Iterator[Audio]:
        return resampled(blocks, RATE * (1 + self.drift), rate)


def find_clocks(
    sounds: Sequence[Spool], fingerprints: Sequence[Spool], heartbeat: Callable[[], None]
) -> list[dict[int, Clock]]:
    """The groups of files that share sound, each with its files' clocks. A group's first start is 0."""
    waiting, groups = sorted(range(len(sounds)), key=lambda file: -sounds[file].samples), []
    while waiting:
        placed = [waiting.pop(0)]
        clocks = {placed[0]: Clock()}
        for known in placed:  # it grows: two people may sit too far apart, and both be heard by a third
            for file in list(waiting):
                if match := find_match(fingerprints[file], fingerprints[known], heartbeat):
                    clocks[file] = fit_clock(sounds[file], sounds[known], match).then(clocks[known])
                    placed.append(file)
                    waiting.remove(file)
        earliest = Clock(-min(clock.start for clock in clocks.values()))
        groups.append({file: clocks[file].then(earliest) for file in sorted(clocks)})
    return groups


def fit_clock(own: Spool, other: Spool, match: Match) -> Clock:
    """The drift at which the files' phase differences add up best, over ever more of the recording.

    It needs no word on who speaks: each talker's phases add up on their own, whatever their delay.
    """
    drift, span = 0.0, 8.0
    while True:
        clock = Clock(match.lag - drift * match.at, drift)
        times, phases = _phase_differences(own, other, clock, match.at - span, match.at + span)
        step = min(1 / (4 * TOP_HZ * span), MOST_DRIFT / STEPS)
        scores = _scores(times, phases, -STEPS * step, step, 2 * STEPS + 1)
        best = int(np.argmax(scores[1:-1])) + 1
        below, top, above = scores[best - 1 : best + 2]
        vertex = np.clip((above - below) / (2 * (2 * top - below - above) + 1e-30), -1, 1)
        change = float((best - STEPS + vertex) * step) if top else 0.0
        if span > max(match.at, own.samples / RATE - match.at):
            one_clock = _scores(times, phases, -drift, 0, 1)[0] >= AS_GOOD * top
            drift = 0.0 if one_clock else drift + change
            return Clock(match.lag - drift * match.at, drift)
        drift, span = drift + change, 4 * span


def _phase_differences(
    own: Spool, other: Spool, clock: Clock, start: float, end: float
) -> tuple[np.ndarray, np.ndarray]:
    """(blocks,) seconds, and (blocks, bins) unit phasors that are steady if `clock` is right."""
    first = round(max(start, 0, -clock.start) * RATE)
    last = max(round(min(end * RATE, own.samples, other.samples - clock.start * RATE)) - BLOCK, first)
    starts = np.linspace(first, last, min(2 * (last - first) // BLOCK + 1, MOST_BLOCKS)).astype(int)
    theirs = clock.start * RATE + starts * (1 + clock.drift)
    window, bins = signal.get_window("hann", BLOCK), np.arange(TOP_HZ * BLOCK // RATE)

    def spectra(spool: Spool, starts: np.ndarray) -> np.ndarray:
        blocks = [spool.read(start, start + BLOCK)[0] for start in starts.astype(int).tolist()]
        return fft.rfft(window * blocks)[:, bins]

    products = spectra(other, np.floor(theirs)) * spectra(own, starts).conj()
    products *= np.exp(2j * np.pi * np.outer(theirs % 1, bins / BLOCK))
    return starts / RATE, (products / (np.abs(products) + 1e-60)).astype(np.complex64)


def _scores(times: np.ndarray, phases: np.ndarray, first: float, step: float, count: int) -> np.ndarray:
    """For each of `count` further drifts, the sum over bins of |the sum over blocks|^2."""
    turns = 2j * np.pi * np.outer(times - times.mean(), np.arange(phases.shape[1]) * RATE / BLOCK)
    turned, turn = (
        (phases * np.exp(first * turns)).astype(np.complex64),
        np.exp(step * turns).astype(np.complex64),
    )
    scores = np.zeros(count)
    for index in range(count):
        scores[index] = np.linalg.norm(turned.sum(0)) ** 2
        turned *= turn
    return scores
