"""How many people a user says that there are."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Self

from sonoprism.errors import SonoprismError

MOST_SPEAKERS = 20
RANGE = re.compile(r"\s*([0-9]{1,9})\s*(?:[-\u2010-\u2015]\s*([0-9]{1,9})\s*)?")

type Speakers = int | tuple[int, int] | str | None  # a number, a range, either as text, or "count them"


@dataclass(frozen=True)
class Count:
    fewest: int = 1
    most: int = MOST_SPEAKERS

    @classmethod
    def of(cls, speakers: Speakers) -> Self:
        if speakers is None:
            return cls()
        bounds: Sequence[object] = speakers if isinstance(speakers, tuple | list) else (speakers, speakers)
        if isinstance(speakers, str) and (match := RANGE.fullmatch(speakers)):
            bounds = int(match[1]), int(match[2] or match[1])
        match bounds:
            case (Integral() as low, Integral() as high) if 1 <= int(low) <= int(high) <= MOST_SPEAKERS:
                return cls(int(low), int(high))
        raise SonoprismError(
            f"speakers must be a number from 1 to {MOST_SPEAKERS}, or a range such as 2-4, not {speakers!r}"
        )

    def clamp(self, number: int) -> int:
        return min(max(number, self.fewest), self.most)
