"""The spans of a recording in which sound is missing, and how a user is told of them."""

from dataclasses import dataclass, replace
from typing import Self

from sonoprism.errors import AudioError

LISTED = 10
SAME_GAP = 0.1  # seconds; gaps this close are one to a listener


class TruncatedError(AudioError):
    """A file ends early. With `usable_seconds` as the duration, and the same start, it can be read."""

    def __init__(self, message: str, usable_seconds: float = 0.0) -> None:
        super().__init__(message)
        self.usable_seconds = usable_seconds


@dataclass(frozen=True)
class Gaps:
    """Times are in seconds from the start of the file."""

    first: tuple[tuple[float, float], ...] = ()
    count: int = 0
    seconds: float = 0.0
    end: float = float("-inf")

    def add(self, start: float, end: float) -> Self:
        count = self.count + (start - self.end > SAME_GAP)
        first = self.first
        if count <= LISTED:
            first = (*first, (start, end)) if count > self.count else (*first[:-1], (first[-1][0], end))
        return replace(self, first=first, count=count, seconds=self.seconds + end - start, end=end)

    def notices(self) -> list[str]:
        if not self.count:
            return []
        spans = ", ".join(f"{start:.2f} to {end:.2f} s" for start, end in self.first)
        if self.count > LISTED:
            spans += f" and {self.count - LISTED} more, {self.seconds:.1f} s in all"
        return [f"sound is damaged or missing at {spans}; silence takes its place"]
