"""A recording that has been checked, and can be heard as one channel."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

from sonoprism.audio.channels import Survey, downmix
from sonoprism.audio.recording import Recording, open_recording
from sonoprism.audio.spool import Spool
from sonoprism.audio.stream import BLOCK_SECONDS, Audio

# Called with (completed, total), in seconds of audio. The total is 0 if unknown. Raise to cancel.
Progress = Callable[[float, float], None]


@dataclass(frozen=True)
class Source:
    recording: Recording
    survey: Survey

    @classmethod
    def open(
        cls,
        audio: Any,
        rate: int | None = None,
        *,
        start: float = 0.0,
        duration: float | None = None,
        stream: int | None = None,
        live: bool = False,
        progress: Progress | None = None,
    ) -> Self:
        """Reads it once through, so that a bad file fails before the slow work.

        An iterator is spooled, so that it can be read again. If `live`, it is left unread instead.
        """
        recording = open_recording(audio, rate, start, duration, stream)
        survey = Survey(recording.rate, recording.layout)
        if live and not recording.channels:
            return cls(recording, survey)
        spool = None if recording.channels else Spool()
        for block in recording.blocks():
            survey.add(block)
            if spool:
                spool.append(block)
            if progress:
                progress(0.0, recording.seconds)
        if spool:
            blocks = partial(spool.blocks, BLOCK_SECONDS * recording.rate)
            seconds = spool.samples / recording.rate
            recording = replace(recording, blocks=blocks, channels=spool.rows, seconds=seconds)
        return cls(recording, survey)

    @property
    def live(self) -> bool:
        """Whether it can be read only once, and its end is unknown."""
        return not self.recording.channels

    @property
    def seconds(self) -> float:
        """The exact length, or 0 if it is live."""
        return 0.0 if self.live else self.survey.samples / self.recording.rate

    @property
    def notices(self) -> list[str]:
        """What a user should know of how it was read."""
        return self.recording.notices()

    @property
    def chosen_channel(self) -> int | None:
        """The channel, counted from 1, that `mono()` gives, if it takes one of several and not an average."""
        heard = self.survey.heard
        return heard[0] if len(heard) == 1 < self.survey.channels else None

    def downmix_notices(self) -> list[str]:
        """What a user should know if `mono()` leaves channels out."""
        heard = self.survey.heard
        if len(heard) == self.survey.channels:
            return []
        which = f"channel{'s' * (len(heard) > 1)} {', '.join(map(str, heard))}"
        return [f"took {which} of {self.survey.channels}, as {self.survey.reason}; --channel takes another"]

    def mono(self, channel: int | None = None) -> Iterator[Audio]:
        """(1, n) blocks of one channel, counted from 1; or the mix of those that `Survey` picks."""
        for block in self.recording.blocks():
            if self.live:
                self.survey.add(block)  # it is judged by all that has come so far
            yield self.survey.mix(block) if channel is None else downmix(block, channel)
