"""People in a stream whose end is unknown. They are found again, in all that is remembered, at each step."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from sonoprism.audio import Audio
from sonoprism.audio.spool import spooled
from sonoprism.audio.stream import SampleQueue
from sonoprism.errors import SonoprismError
from sonoprism.outputs.values import Piece, Turn
from sonoprism.separation.hearing import Listener
from sonoprism.separation.progress import Pass
from sonoprism.separation.render import gated, route
from sonoprism.speakers import Count
from sonoprism.speakers.clustering import find_people
from sonoprism.speakers.frames import Indices, frames_in
from sonoprism.speakers.people import People, by_first_speech
from sonoprism.speakers.segments import Segments

REMEMBERED = 200  # segments of each track: some three minutes of speech


@dataclass(frozen=True)
class Tracking:
    lookahead: float = 20.0  # seconds that are heard before a voice is placed; as many are placed at a time

    def __post_init__(self) -> None:
        if not 0 <= self.lookahead <= 3600:
            raise SonoprismError(f"lookahead must be from 0 to 3600 seconds, not {self.lookahead}")


class Follower:
    """Keeps each person on one of `count.most` tracks."""

    def __init__(self, listener: Listener, rate: int, count: Count, gate: bool) -> None:
        self.listener, self.rate, self.count, self.gate = listener, rate, count, gate
        self.past: Segments | None = None  # in frames from the first that is not yet placed
        self.past_tracks: Indices = np.zeros(0, np.intp)

    def follow(self, pieces: Iterable[Piece], tracking: Tracking) -> Iterator[tuple[Piece, list[Turn]]]:
        """Each part's turns count from its own start."""
        queue, seconds = SampleQueue(), max(round(tracking.lookahead), 1)
        for piece in pieces:
            queue.push(np.concatenate(piece))
            while queue.samples > 2 * seconds * self.rate:
                yield self.place(queue.peek(queue.samples), seconds * self.rate)
                queue.drop(seconds * self.rate)
        yield self.place(queue.peek(queue.samples), queue.samples)

    def place(self, window: Audio, samples: int, behind: int = 0) -> tuple[Piece, list[Turn]]:
        """The next `samples` of the mixture and its streams, after `behind` that are already placed."""
        first = frames_in(behind / self.rate)
        heard = self.listener.hear(spooled([window]), self.rate, Pass(), first=first)
        new = replace(heard.segments, starts=heard.segments.starts - first, ends=heard.segments.ends - first)
        new = _within(new, 0, heard.shape[1])
        shape = heard.shape[0], max(heard.shape[1] - first, 1)
        segments = self.past + new if self.past else new
        thresholds = self.listener.voiceprint.config.thresholds
        labels = by_first_speech(segments, find_people(segments, Count(1, self.count.most), thresholds))
        tracks = np.r_[self.past_tracks, self._tracks_of(labels, segments)[labels[len(self.past_tracks) :]]]
        people = People.of(segments, tracks, self.count.most, shape, thresholds)
        turns, seconds = [turn for turn in people.turns if turn.end > 0], samples / self.rate
        owners = gated(people.owners, turns) if self.gate else people.owners
        self._remember(segments, tracks, frames_in(seconds))
        rows = window[:, behind : behind + samples]
        piece = Piece(rows[:1], route(rows[1:], owners, self.count.most, 0, self.rate))
        return piece, [turn_within(turn, 0, seconds) for turn in turns if turn.start < seconds]

    def _tracks_of(self, labels: Indices, segments: Segments) -> Indices:
        """Each person's track: the one with most of their past speech, or else the first free one."""
        known, most = len(self.past_tracks), self.count.most
        held = np.zeros((most, most))  # (people, tracks)
        np.add.at(held, (labels[:known], self.past_tracks), segments.weights[:known])
        held -= 1e-9 * held.sum(0)
        tracks = np.zeros(most, np.intp)
        for _ in range(most):
            person, track = np.unravel_index(held.argmax(), held.shape)
            tracks[person], held[person], held[:, track] = track, -np.inf, -np.inf
        return tracks

    def _remember(self, segments: Segments, tracks: Indices, frames: int) -> None:
        kept = segments.starts < frames
        for track in range(self.count.most):
            kept[np.flatnonzero(kept & (tracks == track))[:-REMEMBERED]] = False
        past, self.past_tracks = segments[kept], tracks[kept]
        past = _within(past, None, frames)
        self.past = replace(past, starts=past.starts - frames, ends=past.ends - frames)


def _within(segments: Segments, first: int | None, last: int) -> Segments:
    """Cut to these frames. Each keeps the embedding of its whole, and weighs what is left of it."""
    starts, ends = segments.starts.clip(min=first), segments.ends.clip(max=last)
    weights = segments.weights * (ends - starts) / (segments.ends - segments.starts)
    return replace(segments, starts=starts, ends=ends, weights=weights)


def turn_within(turn: Turn, start: float, end: float) -> Turn:
    """Its part between two times, counted from the first."""
    return replace(turn, start=max(turn.start, start) - start, end=min(turn.end, end) - start)
