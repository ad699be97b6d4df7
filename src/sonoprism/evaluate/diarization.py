"""Diarization error, as NIST defines it, in continuous time and with overlapping speech scored."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from itertools import product
from typing import Self

from scipy.optimize import linear_sum_assignment

from sonoprism.errors import DataError
from sonoprism.outputs.labels import Label

MOST_SPEAKERS = 2000  # in one recording; their matching takes the cube of it


@dataclass(frozen=True)
class Errors:
    """Seconds of speaker time: a second in which two people speak counts twice."""

    speech: float = 0.0  # in the reference
    missed: float = 0.0
    false_alarm: float = 0.0
    confusion: float = 0.0

    def __add__(self, other: Self) -> Self:
        return type(self)(*map(sum, zip(astuple(self), astuple(other), strict=True)))

    def rates(self) -> dict[str, float | None]:
        """Each error, and their sum `der`, as a share of the speech. None if there is no speech."""
        seconds = {"missed": self.missed, "false_alarm": self.false_alarm, "confusion": self.confusion}
        seconds["der"] = sum(seconds.values())
        return {name: value / self.speech if self.speech else None for name, value in seconds.items()}


def diarization_error(reference: Sequence[Label], estimate: Sequence[Label], collar: float = 0.0) -> Errors:
    """The errors of one recording's turns, at the matching of speakers that agrees for longest.

    `collar` seconds on each side of every start and end in the reference are not scored.
    """
    if (most := max(map(count_speakers, (reference, estimate)))) > MOST_SPEAKERS:
        raise DataError(f"it has {most} speakers, and at most {MOST_SPEAKERS} can be matched")
    collars = [
        Label("", time - collar, time + collar) for turn in reference for time in (turn.start, turn.end)
    ]
    changes = sorted(
        (time, step, side, turn.speaker)
        for side, turns in enumerate((reference, estimate, collars if collar else []))
        for turn in turns
        for time, step in ((turn.start, 1), (turn.end, -1))
    )
    true, found, in_collar = open_turns = [Counter[str]() for _ in range(3)]
    together = defaultdict[tuple[str, str], float](float)
    speech = missed = false_alarm = previous = 0.0
    for time, step, side, speaker in changes:
        if (seconds := round(time - previous, 9)) and not in_collar:
            speech += seconds * len(true)
            missed += seconds * max(len(true) - len(found), 0)
            false_alarm += seconds * max(len(found) - len(true), 0)
            for pair in product(true, found):
                together[pair] += seconds
        previous = time
        open_turns[side][speaker] += step
        if not open_turns[side][speaker]:
            del open_turns[side][speaker]
    confusion = max(0.0, round(speech - missed - _best_agreement(together), 9))
    return Errors(speech, missed, false_alarm, confusion)


def count_speakers(turns: Sequence[Label]) -> int:
    return len({turn.speaker for turn in turns})


def _best_agreement(together: dict[tuple[str, str], float]) -> float:
    if not together:
        return 0.0
    true, found = map(set, zip(*together, strict=True))
    seconds = [[together.get((one, other), 0.0) for other in found] for one in true]
    rows, columns = linear_sum_assignment(seconds, maximize=True)
    return sum(seconds[row][column] for row, column in zip(rows, columns, strict=True))
