"""One bar of progress, through several passes over a recording."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Self

from sonoprism.audio import Audio
from sonoprism.audio.source import Progress
from sonoprism.speakers.frames import FRAMES_A_SECOND


@dataclass(frozen=True)
class Pass:
    """A pass over the recording, which fills the bar from the share `first` to the share `last`."""

    progress: Progress | None = None
    seconds: float = 0.0  # 0 if unknown
    first: float = 0.0
    last: float = 1.0

    def part(self, first: float, last: float) -> Self:
        width = self.last - self.first
        return replace(self, first=self.first + first * width, last=self.last - (1 - last) * width)

    def reached(self, seconds: float) -> None:
        if self.progress and self.seconds:
            left = 1 - min(seconds / self.seconds, 1)
            self.progress(
                self.seconds * max(self.last - left * (self.last - self.first), self.first), self.seconds
            )
        elif self.progress:
            self.progress(seconds, 0.0)

    def reached_frame(self, frame: int) -> None:
        self.reached(frame / FRAMES_A_SECOND)

    def counting(self, blocks: Iterable[Audio], rate: int) -> Iterator[Audio]:
        samples = 0
        for block in blocks:
            self.reached((samples := samples + block.shape[1]) / rate)
            yield block
