"""Named families of test signals. Collapse depends on the family, so every figure names one."""

import random
from collections.abc import Callable
from dataclasses import dataclass

from sonoprism.codec.geometry.pitch import midi_to_hertz
from sonoprism.errors import SonoprismError

Signal = tuple[float, ...]  # its components, in Hz

COMPONENTS = (3, 4, 5, 6, 7, 8)
LOWEST_SAMPLE_RATE = 8000  # every component is under half of this


@dataclass(frozen=True)
class Family:
    description: str
    draw: Callable[[random.Random, int], Signal]


def _harmonics(fundamental: float, count: int) -> Signal:
    return tuple(float(fundamental * number) for number in range(1, count + 1))


FAMILIES = {
    "round": Family(
        "harmonics of a multiple of 10 Hz, from 50 to 400 Hz",
        lambda chance, count: _harmonics(10 * chance.randint(5, 40), count),
    ),
    "notes": Family(
        "harmonics of an equal-tempered note, from G#1 to G4",
        lambda chance, count: _harmonics(midi_to_hertz(chance.randint(32, 67)), count),
    ),
    "continuous": Family(
        "harmonics of any frequency from 50 to 400 Hz",
        lambda chance, count: _harmonics(chance.uniform(50, 400), count),
    ),
    "chords": Family(
        "pure equal-tempered tones, from G2 to E6",
        lambda chance, count: tuple(map(midi_to_hertz, sorted(chance.sample(range(43, 89), count)))),
    ),
    "scattered": Family(
        "unrelated tones from 100 to 1500 Hz",
        lambda chance, count: tuple(sorted(chance.uniform(100, 1500) for _ in range(count))),
    ),
}


def draw_signals(
    family: str, count: int, seed: int = 0, components: tuple[int, ...] = COMPONENTS
) -> list[Signal]:
    """`count` different signals, or every one that turns up if the family is smaller."""
    if family not in FAMILIES:
        raise SonoprismError(f"Unknown signal family {family!r}. Choose from {', '.join(FAMILIES)}.")
    chance = random.Random(f"{family} {seed}")
    drawn = (FAMILIES[family].draw(chance, chance.choice(components)) for _ in range(10 * count))
    return list(dict.fromkeys(drawn))[:count]


def check_carries_signals(sample_rate: int) -> None:
    if sample_rate < LOWEST_SAMPLE_RATE:
        raise SonoprismError(f"The test signals need {LOWEST_SAMPLE_RATE} Hz or more, not {sample_rate} Hz.")
