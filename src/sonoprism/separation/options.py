"""The keyword options of `separate`, `enhance`, `stream` and the calls that write files."""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf
from typing import Literal

from sonoprism.errors import SonoprismError

# Called with (completed, total), in seconds of audio. The total is 0 if unknown. Raise to cancel.
Progress = Callable[[float, float], None]


@dataclass(frozen=True)
class Options:
    start: float = 0.0  # seconds into the recording
    duration: float | None = None  # seconds; None takes the rest
    channel: int | Literal["each"] | None = None  # counted from 1

    def __post_init__(self) -> None:
        if not 0 <= self.start < inf:
            raise SonoprismError(f"start must be 0 seconds or more, not {self.start}")
        if self.duration is not None and not 0 < self.duration < inf:
            raise SonoprismError(f"duration must be more than 0 seconds, not {self.duration}")
        if self.channel not in (None, "each") and not (isinstance(self.channel, int) and self.channel >= 1):
            raise SonoprismError(f"channel must be a number from 1, or 'each', not {self.channel!r}")


@dataclass(frozen=True)
class SeparateOptions(Options):
    raw: bool = False  # the network's own output: one pass, at its rate, with no gain fit
    gate: bool = False  # mute a track while its voice is silent

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.raw and self.gate:
            raise SonoprismError("raw gives the network's own output, so it can't be gated")


@dataclass(frozen=True)
class EnhanceOptions(Options):
    max_attenuation: float | None = None  # dB; None removes all the noise that the network finds

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.max_attenuation is not None and not 0 <= self.max_attenuation < inf:
            raise SonoprismError(f"max attenuation must be 0 dB or more, not {self.max_attenuation}")
