"""Which microphones have a talker of their own, and how loudly each talker reaches the others.

No gain is assumed. Between two microphones, the ratio of the levels has one value while the first one's
talker speaks and another while the second one's does, and the line between the talkers lies half way.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from sonoprism.audio import Audio
from sonoprism.audio.stream import windows
from sonoprism.debleed.spectra import RATE
from sonoprism.speakers.frames import Energies, Flags, frame_energies

FRAME = RATE // 10
SPEECH_RANGE_DB = 20  # below a microphone's loud frames
ABOVE_NOISE_DB = 6
ALIKE_DB = 4  # by which one sound's rise differs between two microphones
LEAST_FRAMES, ENOUGH_FRAMES = 3, 50  # that make a talker; that measure bleed, however many others are silent
# There and back again, the bleed between two talkers loses more than this. One talker's loses nothing.
LEAST_LOOP_DB = 9
RARE_DB = 6  # how far from the usual ratio a talker who seldom speaks alone is looked for
SPARE_DB = 4  # of two microphones on one talker, one that is this much quieter holds only bleed


@dataclass(frozen=True)
class Coupling:
    bleed: np.ndarray  # [i, j]: the power of j's talker at microphone i over that at j; 0 for none to remove
    twins: list[tuple[int, int]]  # pairs that hear one talker alike


def measure_energies(blocks: Iterable[Audio]) -> Energies:
    """(microphones, frames). Differences leave out hum, rumble and any offset."""
    whole_frames = windows(blocks, 100 * FRAME)
    return np.hstack([frame_energies(np.diff(block, prepend=block[:, :1]), FRAME) for block in whole_frames])


def find_coupling(energies: Energies, files: Sequence[int]) -> Coupling:
    """Microphones with one number in `files` may be the two sides of one stereo microphone."""
    present = energies > 1e-10 * energies.max(1, keepdims=True)
    decibels = 10 * np.log10(energies + 1e-60)
    floor, loud = np.array([_floor_and_level(row[own]) for row, own in zip(decibels, present, strict=True)]).T
    audible = decibels > (floor + ABOVE_NOISE_DB)[:, None]
    rises = np.diff(decibels, prepend=decibels[:, :1])  # an echo evens out the ratios as a sound falls
    speech = audible & (decibels > (loud - SPEECH_RANGE_DB)[:, None]) & (rises > 0)
    talkers, twins = np.flatnonzero(speech.any(1)).tolist(), []
    lines = np.zeros((len(files), len(files)))  # [i, j]: j is ahead of i while i - j is below this
    for i, j in combinations(talkers, 2):
        # Not a knock, or anything else that only one of them hears.
        shared = (speech[i] | speech[j]) & audible[i] & audible[j] & (np.abs(rises[i] - rises[j]) < ALIKE_DB)
        lines[i, j] = _line((decibels[i] - decibels[j])[shared], files[i] == files[j])
    while True:
        ratios, follows = _bleed_ratios(
            decibels, rises, present, audible & speech.any(0), talkers, lines - lines.T
        )
        loops = {pair: ratios[pair] + ratios[pair[::-1]] for pair in combinations(talkers, 2)}
        if not loops or loops[closest := max(loops, key=loops.__getitem__)] < -LEAST_LOOP_DB:
            break
        quiet, kept = closest if ratios[closest] < ratios[closest[::-1]] else closest[::-1]
        talkers.remove(quiet)
        if ratios[kept, quiet] - ratios[quiet, kept] < 2 * SPARE_DB or files[quiet] == files[kept]:
            twins.append((kept, quiet))
    bleed = 10 ** (ratios / 10)
    for kept, quiet in reversed(twins):  # the one that was kept may have lost to a third
        bleed[quiet] *= bleed[kept] > 0
    # A talker who is louder at another microphone than at their own may be that one's talker. Unequal gains
    # are believed only if its other sound comes back as bleed. It could be a computer's, on one input.
    for loud, quiet in np.argwhere((ratios > 0) & ~follows.T).tolist():
        if loud in talkers:
            bleed[loud, quiet] = bleed[quiet, loud] = 0
            twins.append((loud, quiet))
    return Coupling(bleed.astype(np.float32), twins)


def _floor_and_level(decibels: np.ndarray) -> np.ndarray:
    return np.percentile(decibels, [2, 98]) if len(decibels) else np.zeros(2)


def _line(ratios: np.ndarray, one_file: bool) -> float:
    """Between the two groups of ratios that differ most (Otsu's method)."""
    if (count := len(ratios)) < 2 * LEAST_FRAMES:
        return 0.0
    sums, sizes = np.cumsum(np.sort(ratios)), np.arange(1, count)
    low, high = sums[:-1] / sizes, (sums[-1] - sums[:-1]) / (count - sizes)
    best = np.argmax(sizes * (count - sizes) * (high - low) ** 2)
    if high[best] - low[best] > LEAST_LOOP_DB:
        return float(low[best] + high[best]) / 2
    # One group: a talker who says next to nothing, or none. The group is the louder microphone's.
    middle = float(np.median(ratios))
    return middle if one_file or abs(middle) < SPARE_DB else middle - np.sign(middle) * RARE_DB


def _bleed_ratios(
    decibels: np.ndarray,
    rises: np.ndarray,
    present: Flags,
    speech: Flags,
    talkers: list[int],
    lines: np.ndarray,
) -> tuple[np.ndarray, Flags]:
    """[i, j] in dB, from the frames in which j's talker is ahead of all the others; -inf if too few.

    And whether i's level rises with j's in those frames.
    """
    count = len(decibels)
    recording = np.logical_or.accumulate(present, 1) & np.logical_or.accumulate(present[:, ::-1], 1)[:, ::-1]
    for _ in range(3):
        bleed, follows = np.full((count, count), -np.inf), np.zeros((count, count), bool)
        for j in talkers:
            ratios = decibels - decibels[j]
            ahead = speech[j] & (ratios[talkers] <= lines[talkers, j, None] + 1e-6).all(0)
            onsets = ahead & (rises[j] > 1.5 * ALIKE_DB)
            for i in set(range(count)) - {j}:
                frames = ahead & present[i]
                if frames.sum() < np.clip((ahead & recording[i]).sum() / 2, LEAST_FRAMES, ENOUGH_FRAMES):
                    continue
                follows[i, j] = (rises[i, onsets] > ALIKE_DB / 2).sum() > onsets.sum() / 2
                if follows[i, j]:  # then a rise that it misses is a knock, which says nothing of the voice
                    heard = frames & (rises[j] - rises[i] < ALIKE_DB)
                    frames = heard if heard.sum() >= LEAST_FRAMES else frames
                # Not the median, as others often talk too.
                bleed[i, j] = np.percentile(ratios[i, frames], 30)
        both = np.isfinite(bleed) & np.isfinite(bleed.T)
        lines[both] = (bleed[both] - bleed.T[both]) / 2
    return bleed, follows
