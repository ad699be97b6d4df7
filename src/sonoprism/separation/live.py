"""Sound that is pushed in as it happens, and given back a fixed time later.

At fixed steps of the input, the usual stages run on a window that ends with the newest sample. So the output
can't depend on how the input was cut into blocks.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import repeat
from typing import Any

import numpy as np

from sonoprism.audio import Audio
from sonoprism.audio.arrays import as_audio
from sonoprism.audio.channels import Survey
from sonoprism.audio.stream import SampleQueue, check_limits
from sonoprism.devices import using_threads
from sonoprism.errors import AudioError, SonoprismError
from sonoprism.outputs.values import Piece, Turn
from sonoprism.separation.following import Follower
from sonoprism.separation.local import join_chunks
from sonoprism.separation.result import Enhancement, Result, Separation
from sonoprism.speakers.people import joined

type Streams = Callable[[Iterator[Audio], int, bool], Iterator[Piece]]  # `Pipeline._streams`


@dataclass(frozen=True)
class Pace:
    """In seconds. A window is `past`, then the `step` that it gives out, then `ahead`."""

    past: float
    step: float
    ahead: float
    fade: float  # how much of `ahead` is cross-faded with the next step

    def __post_init__(self) -> None:
        if not (0 <= self.past <= 60 and 0 < self.fade <= min(self.step, self.ahead) and self.held <= 60):
            raise SonoprismError(
                "past must be from 0 to 60 seconds, step and ahead at most 60 together, and fade above 0 and"
                f" no longer than either, not {self}"
            )

    @property
    def held(self) -> float:
        return self.step + self.ahead


class Live[Part: Result]:
    """One stream. Its results follow each other with no gap, and add up to the length of the input."""

    def __init__(self, streams: Streams, sample_rate: int, pace: Pace, threads: int | None) -> None:
        check_limits(sample_rate, 1, 0)
        self.sample_rate = rate = int(sample_rate)
        self._streams = streams
        self._threads = threads or 1  # more would spin between steps, for work of a few milliseconds
        self._past = round(pace.past * rate)
        self._step, self._ahead, self._fade = (
            max(round(seconds * rate), 1) for seconds in (pace.step, pace.ahead, pace.fade)
        )
        self._queue = SampleQueue()  # the input, from the start of the next window
        self._tails: dict[int, Audio] = {}  # for each channel, what the last window made of the next samples
        self._channels = self._given = 0  # `_given` counts samples
        self._ended = False

    @property
    def latency(self) -> float:
        """The most seconds that a sample is held back. The time that a push takes comes on top."""
        return (self._step + self._ahead) / self.sample_rate

    def push(self, block: Any) -> Part:
        """Take an array or tensor, (samples,) or (channels, samples). Gives what is ready, which may be none.

        A block that is refused changes nothing, so the stream can go on.
        """
        if self._ended:
            raise SonoprismError("flush() has ended this stream; call live() for another")
        if (audio := as_audio(block, self._channels)).size:
            if self._channels not in (0, len(audio)):
                raise AudioError(f"a block has {len(audio)} channels, and the first had {self._channels}")
            check_limits(self.sample_rate, len(audio), 0)
            self._channels = len(audio)
            self._queue.push(audio)
        start, parts = self._given / self.sample_rate, []
        while self._waiting >= self._step + self._ahead:
            parts.append(self._advance(self._step, self._ahead))
        return self._joined(parts, start)

    def flush(self) -> Part:
        """End the stream, and give the rest."""
        start, self._ended = self._given / self.sample_rate, True
        return self._joined([self._advance(self._waiting, 0)] if self._waiting else [], start)

    @property
    def _behind(self) -> int:
        """The samples in the queue that have been given out."""
        return min(self._given, self._past)

    @property
    def _waiting(self) -> int:
        return self._queue.samples - self._behind

    def _advance(self, samples: int, ahead: int) -> Part:
        behind = self._behind
        with using_threads(self._threads):
            part = self._process(self._queue.peek(behind + samples + ahead), samples)
        self._given += samples
        self._queue.drop(behind + samples - self._behind)
        return part

    def _parted(self, mono: Audio, samples: int, channel: int = 0) -> Audio:
        """A (1, n) window -> its mixture and streams from the step on, which continue the last step's."""
        pieces = self._streams(iter([mono]), self.sample_rate, True)
        rows = np.concatenate([np.concatenate(piece) for piece in pieces], axis=1)[:, self._behind :]
        if (tail := self._tails.get(channel)) is not None:
            rows = np.concatenate(list(join_chunks([tail, rows], repeat(self._fade))), axis=1)
        self._tails[channel] = rows[:, samples : samples + self._fade]
        return rows

    def _piece(self, parts: Sequence[Part], channels: int, rows: int) -> Piece:
        return Piece(
            np.concatenate([np.zeros((channels, 0), np.float32), *(part.mixture for part in parts)], axis=1),
            np.concatenate([np.zeros((rows, 0), np.float32), *(part.sources for part in parts)], axis=1),
        )

    def _process(self, window: Audio, samples: int) -> Part:
        """The result for the `samples` that follow the window's past."""
        raise NotImplementedError

    def _joined(self, parts: Sequence[Part], start: float) -> Part:
        raise NotImplementedError


class LiveEnhancer(Live[Enhancement]):
    """From `Enhancer.live`. Each channel is enhanced by itself."""

    def __init__(
        self,
        streams: Streams,
        sample_rate: int,
        pace: Pace,
        threads: int | None,
        speech_in: Callable[[Sequence[Piece]], Piece],
    ) -> None:
        super().__init__(streams, sample_rate, pace, threads)
        self._speech_in = speech_in

    def _process(self, window: Audio, samples: int) -> Enhancement:
        channels = [self._parted(mono[None], samples, i)[:, :samples] for i, mono in enumerate(window)]
        mixture, speech = self._speech_in([Piece(rows[:1], rows[1:]) for rows in channels])
        return Enhancement(speech, self.sample_rate, mixture)

    def _joined(self, parts: Sequence[Enhancement], start: float) -> Enhancement:
        mixture, speech = self._piece(parts, self._channels or 1, self._channels or 1)
        return Enhancement(speech, self.sample_rate, mixture, start=start)


class LiveSeparator(Live[Separation]):
    """From `Separator.live`. Channels are mixed into one. Each result's turns count from its own start."""

    def __init__(self, streams: Streams, pace: Pace, threads: int | None, follower: Follower) -> None:
        super().__init__(streams, follower.rate, pace, threads)
        self._follower, self._survey = follower, Survey(self.sample_rate)
        self._said: Audio | None = None  # the mixture and the streams of the window's past, as given out

    def _process(self, window: Audio, samples: int) -> Separation:
        behind = self._behind
        if unheard := window.shape[1] - behind - (self._survey.samples - self._given):
            self._survey.add(window[:, -unheard:])
        rows = self._parted(self._survey.mix(window), samples)
        if self._said is not None:
            rows = np.concatenate([self._said, rows], axis=1)
        self._said = rows[:, max(behind + samples - self._past, 0) : behind + samples]
        piece, turns = self._follower.place(rows, samples, behind)
        return Separation(piece.sources, self.sample_rate, piece.mixture, turns)

    def _joined(self, parts: Sequence[Separation], start: float) -> Separation:
        mixture, sources = self._piece(parts, 1, self._follower.count.most)
        turns: list[Turn] = []
        for index, part in enumerate(parts):
            at = index * self._step / self.sample_rate
            turns += [replace(turn, start=at + turn.start, end=at + turn.end) for turn in part.turns]
        return Separation(sources, self.sample_rate, mixture, list(joined(turns, 1e-6)), start=start)
