"""What a user should know of how the microphones were matched."""

from collections.abc import Sequence
from typing import NamedTuple

from sonoprism.debleed.clocks import Clock
from sonoprism.debleed.coupling import Coupling

LEAST_OFFSET = 0.1  # seconds. Less may be the time that sound takes to cross the room
LEAST_DRIFT = 5e-6
LEAST_GAP = 1.0  # seconds


class Microphone(NamedTuple):
    file: int
    name: str  # of its file
    channel: int | None  # counted from 1; None if the file has one


def clock_notices(file: int, places: Sequence[tuple[str, Clock, float]], guessed: bool) -> list[str]:
    """`places` has each file's name, clock and seconds. Starts and speeds are given against the first's."""
    (first, reference, _), (_, clock, seconds) = places[0], places[file]
    notices = []
    if abs(late := clock.start - reference.start) >= LEAST_OFFSET:
        notices.append(f"it starts {abs(late):.2f} s {'after' if late > 0 else 'before'} {first}")
    if abs(slow := clock.drift - reference.drift) >= LEAST_DRIFT:
        how = "slower" if slow > 0 else "faster"
        notices.append(f"its clock runs {abs(slow) * 1e6:.0f} ppm {how} than that of {first}")
    for name, other, length in places:
        start = (other.start - clock.start) / (1 + clock.drift)
        end = start + length * (1 + other.drift) / (1 + clock.drift)
        gaps = [f"before {start:.1f} s"] * (start > LEAST_GAP) + [f"after {end:.1f} s"] * (
            end < seconds - LEAST_GAP
        )
        if gaps:
            fate = "removed there by voice alone, and less surely" if guessed else "not removed there"
            notices.append(f"{name} has no sound {' or '.join(gaps)}, so its talker is {fate}")
    return notices


def coupling_notices(file: int, microphones: Sequence[Microphone], coupling: Coupling) -> list[str]:
    def called(row: int) -> str:
        own, name, channel = microphones[row]
        if channel is None:
            return "it" if own == file else name
        return f"channel {channel}" if own == file else f"channel {channel} of {name}"

    notices, twinned = [], {row for pair in coupling.twins for row in pair}
    stereo = len({microphone.file for microphone in microphones}) > 1
    for pair in coupling.twins:
        own, other = sorted(pair, key=lambda row: (microphones[row].file != file, row))
        if microphones[own].file == file and not (stereo and microphones[other].file == file):
            notices.append(
                f"{called(own)} hears the same as {called(other)}, so neither is taken from the other"
            )
    for row, microphone in enumerate(microphones):
        if microphone.file == file and row not in twinned and not coupling.bleed[:, row].any():
            notices.append(f"{called(row)} seems to have no talker of its own")
    return notices
