"""The people of a recording, and whose each frame of each stream is."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from sonoprism.model.config import Thresholds
from sonoprism.outputs.values import Turn
from sonoprism.speakers.embedding import totals, unit
from sonoprism.speakers.frames import FRAMES_A_SECOND, Indices, frames_in
from sonoprism.speakers.segments import Segments, Spans

type Owners = NDArray[np.int8]  # (streams, frames): a track, or NOBODY

NOBODY = -1
SHORTEST_PAUSE = 1.2  # seconds: a shorter one is within a turn
TAIL = frames_in(0.3)  # a stream's own speaker keeps it this long, for the room's echo and the last consonant
HELD = frames_in(1)  # and across a pause as long as this
REACH = frames_in(2)  # breaths and laughs this near to speech stay with it
FAR = 10**8  # frames
LEAD = 3  # a sound belongs to the speech before it, unless this many times nearer to the speech after


@dataclass(frozen=True, eq=False)
class People:
    """Tracks are numbered from 0. `names` and `sums` have a row for each person."""

    names: tuple[str | None, ...]
    sums: np.ndarray  # of each one's embeddings, weighted by their seconds
    owners: Owners
    turns: tuple[Turn, ...]
    notices: tuple[str, ...] = ()

    @classmethod
    def of(
        cls, segments: Segments, labels: Indices, count: int, shape: tuple[int, ...], thresholds: Thresholds
    ) -> Self:
        """`shape` is (streams, frames)."""
        sums = totals(segments, labels, count)[0]
        turns = _turns(segments, labels, sums, thresholds)
        return cls((None,) * count, sums, _owners(segments, labels, *shape), turns)

    def merged(self, keep: int, other: int) -> Self:
        """The two as one person, in the place of whichever is earlier."""
        first, second = sorted([keep, other])
        places = np.array([first if i == second else i - (i > second) for i in range(len(self.names))])
        names, sums = list(self.names), self.sums.copy()
        names[first], sums[first] = names[keep] or names[other], sums[first] + sums[second]
        turns = joined(replace(turn, track=int(places[turn.track])) for turn in self.turns)
        owners = np.append(places, NOBODY).astype(np.int8)[self.owners]
        del names[second]
        return replace(self, names=tuple(names), sums=np.delete(sums, second, 0), owners=owners, turns=turns)


def ranked(keys: Sequence[float] | np.ndarray) -> Indices:
    return np.argsort(np.argsort(keys, kind="stable"), kind="stable")


def by_first_speech(spans: Spans, labels: Indices) -> Indices:
    """The labels, renumbered in the order in which the people first speak."""
    _, firsts, places = np.unique(labels, return_index=True, return_inverse=True)
    return ranked(spans.starts[firsts])[places]


def joined(turns: Iterable[Turn], pause: float = 0) -> tuple[Turn, ...]:
    """In order of time, with each person's turns made one where no more than `pause` parts them."""
    whole: list[Turn] = []
    for turn in sorted(turns, key=lambda turn: (turn.track, turn.start)):
        if whole and (last := whole[-1]).track == turn.track and turn.start <= last.end + pause:
            whole[-1] = replace(last, end=max(last.end, turn.end), doubtful=last.doubtful and turn.doubtful)
        else:
            whole.append(turn)
    return tuple(sorted(whole, key=lambda turn: turn.start))


def _turns(segments: Segments, labels: Indices, sums: np.ndarray, thresholds: Thresholds) -> tuple[Turn, ...]:
    """A turn is in doubt if it is hardly more like the rest of its person's speech than like another's."""
    starts, ends = segments.starts / FRAMES_A_SECOND, segments.ends / FRAMES_A_SECOND
    turns = []
    for turn in joined(
        map(Turn, labels.tolist(), starts.tolist(), ends.tolist(), strict=True), SHORTEST_PAUSE
    ):
        rows = np.arange(*np.searchsorted(starts, [turn.start, turn.end]))
        rows = rows[labels[rows] == turn.track]
        heard, people = segments.weights[rows] @ segments.embeddings[rows], sums.astype(np.float64)
        if np.linalg.norm(rest := people[turn.track] - heard) > np.linalg.norm(heard) / 2:
            people[turn.track] = rest
        alike = unit(people) @ unit(heard)
        lead = alike[turn.track] - np.delete(alike, turn.track).max(initial=0)
        turns.append(replace(turn, doubtful=bool(lead < thresholds.sure)))
    return tuple(turns)


def _owners(spans: Spans, labels: Indices, streams: int, frames: int) -> Owners:
    """Away from its own speech, a stream goes to whoever speaks nearest, so a lone talker gets them all."""
    nearest = np.full((streams, frames), NOBODY, np.int8)
    distances, time = np.full((streams, frames), REACH + 1, np.int32), np.arange(frames)
    for stream in np.unique(spans.streams):
        own = spans.streams == stream
        # A span beyond either end saves two special cases.
        starts, ends = (np.r_[-FAR, edges[own], FAR] for edges in (spans.starts, spans.ends))
        people, last = np.r_[NOBODY, labels[own], NOBODY], np.searchsorted(starts, time, "right") - 1
        since, until = (time - ends[last] + 1).clip(0), LEAD * (starts[last + 1] - time)
        nearest[stream] = np.where(since <= until, people[last], people[last + 1])
        held = (people[:-1] == people[1:]) & (starts[1:] - ends[:-1] <= HELD)
        distances[stream] = np.where(held[last], since.clip(max=TAIL), np.minimum(since, until))
    anyone = np.where(distances.min(0) <= REACH, nearest[distances.argmin(0), time], NOBODY)
    return np.where(distances <= TAIL, nearest, anyone).astype(np.int8)
