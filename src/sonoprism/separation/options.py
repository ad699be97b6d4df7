"""The options of a call that decide its output, checked before any work."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from math import inf
from os import PathLike
from typing import Any, Literal

from sonoprism.audio.source import Progress, Source
from sonoprism.errors import SonoprismError
from sonoprism.speakers import Count, Speakers

type Channel = int | Literal["each"] | None  # counted from 1
type FilePath = str | PathLike[str]


@dataclass(frozen=True)
class Reading:
    sample_rate: int | None = None  # of an array, or of a file with no header
    start: float = 0.0  # seconds into the recording
    duration: float | None = None  # seconds; None takes the rest
    channel: Channel = None
    stream: int | None = None  # which sound stream of a video, from 1

    def __post_init__(self) -> None:
        if not 0 <= self.start < inf:
            raise SonoprismError(f"start must be 0 seconds or more, not {self.start}")
        if self.duration is not None and not 0 < self.duration < inf:
            raise SonoprismError(f"duration must be more than 0 seconds, not {self.duration}")
        if self.channel not in (None, "each") and not (isinstance(self.channel, int) and self.channel >= 1):
            raise SonoprismError(f"channel must be a number from 1, or 'each', not {self.channel!r}")

    def open(self, audio: Any, progress: Progress | None, live: bool = False) -> Source:
        part: dict[str, Any] = {"start": self.start, "duration": self.duration, "stream": self.stream}
        return Source.open(audio, self.sample_rate, live=live, progress=progress, **part)

    def settings(self) -> dict[str, Any]:
        part = {
            "start": self.start,
            "duration": self.duration,
            "channel": self.channel,
            "stream": self.stream,
        }
        return part | {"input_rate": self.sample_rate}


@dataclass(frozen=True)
class Separating:
    speakers: Speakers = None
    voices: Mapping[str, Any] = field(default_factory=dict)  # a sample of each named voice
    turns: FilePath | None = None  # RTTM or Audacity labels
    gate: bool = False  # mute a track outside its turns
    raw: bool = False  # the network's own output: one pass, at its rate, with no gain fit

    def __post_init__(self) -> None:
        Count.of(self.speakers)
        if self.raw and self.gate:
            raise SonoprismError("raw gives the network's own output, so it can't be gated")
        if self.raw and (self.speakers is not None or self.voices or self.turns):
            raise SonoprismError(
                "raw gives the network's own output, so it takes no speakers, voices or turns"
            )
        if self.turns and self.speakers is not None:
            raise SonoprismError("the turns say how many speak, so leave out speakers")
