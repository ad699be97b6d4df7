"""Who talks when in a training example."""

import numpy as np
from numpy.random import Generator

from sonoprism.data.settings import Mixing

STEPS = 200  # an example's timeline; a voice fades in or out over one step
SHORTEST = STEPS // 6


def draw_activity(rng: Generator, mixing: Mixing, tracks: int) -> np.ndarray:
    """(tracks, STEPS), true where a track talks."""
    active = np.ones((tracks, STEPS), bool)
    shares = [mixing.lone, mixing.partial, mixing.turns, mixing.interjection]
    kind = np.searchsorted(np.cumsum(shares), rng.random(), "right")
    if kind == 0:
        active[rng.integers(1, max(tracks, 2)) :] = False
        if rng.random() < 0.5:  # a pause must not start a new track
            pause = rng.integers(STEPS - SHORTEST)
            active[0, pause : pause + rng.integers(STEPS // 2)] = False
    elif kind == 1:
        for track in active[int(tracks > 1 and rng.random() < 0.5) :]:
            length = int(rng.integers(SHORTEST, STEPS))
            start = int(rng.choice([0, STEPS - length, int(rng.integers(STEPS - length))]))
            track[:start] = track[start + length :] = False
    elif kind == 2:
        active[:] = False
        start = turn = 0
        while start < STEPS - SHORTEST // 2:
            end = start + int(rng.integers(SHORTEST, 3 * STEPS // 4))
            active[turn % tracks, start:end] = True
            start, turn = end + int(rng.integers(-SHORTEST // 2, SHORTEST // 2)), turn + 1
    elif kind == 3:
        active[1:] = False
        for track in active[1:]:
            for at in rng.integers(STEPS - SHORTEST // 2, size=rng.integers(1, 3)):
                track[at : at + rng.integers(SHORTEST // 2, 3 * SHORTEST // 2)] = True
    return active


def hand_over(rng: Generator, active: np.ndarray) -> np.ndarray:
    """One more row: a new talker, who takes over the first track while another talks."""
    busy = np.flatnonzero(active[1:].any(0))
    later = np.arange(STEPS) >= rng.choice(busy)
    resumed = np.roll(later, rng.integers(SHORTEST // 2)) & later
    return np.stack([active[0] & ~later, *active[1:], active[0] & resumed])
