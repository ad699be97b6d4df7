"""Segments: stretches of one stream, short enough to hold one voice. Each goes to one person."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np
from numpy.typing import NDArray

from sonoprism.speakers.frames import FRAMES_A_SECOND, Activity, Energies, Flags, Indices, frames_in, runs

LONGEST = frames_in(1.5)  # what the embedding was trained on
SHORTEST_PART = frames_in(0.4)  # a cut leaves no less on either side
SHORTEST = frames_in(0.15)  # a shorter sound is a click, and a shorter gap is within a word
SEARCHED = frames_in(10)  # for a dip at a time, so that an endless sound costs no more than its length
FULL_SHARE = 0.3  # a stream with less of the energy than this may hold only a leak, and counts for less


@dataclass(frozen=True)
class Spans:
    """In order of their starts. Each field has a row for each."""

    starts: Indices  # frames
    ends: Indices
    streams: Indices
    weights: NDArray[np.float64]  # seconds of evidence

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, rows: Flags | slice) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))

    def __add__(self, later: Self) -> Self:
        names = [field.name for field in fields(self)]
        return type(self)(*(np.concatenate([getattr(self, name), getattr(later, name)]) for name in names))


@dataclass(frozen=True)
class Segments(Spans):
    embeddings: NDArray[np.float32]  # unit vectors


def cut_speech(activity: Activity, cuts: Sequence[int] = ()) -> Spans:
    """Cut each stream's speech at its pauses, at the frames in `cuts`, and then at its deepest dips."""
    rows, forced = [], np.unique(np.array(cuts, np.intp))
    total = activity.energies.sum(0)
    for stream, (energies, speech) in enumerate(zip(activity.energies, activity.speech, strict=True)):
        for start, end in runs(speech, SHORTEST):
            if end - start >= SHORTEST:
                inside = forced[np.searchsorted(forced, start, "right") : np.searchsorted(forced, end)]
                for a, b in _at_dips(energies, list(zip([start, *inside], [*inside, end], strict=True))):
                    rows.append((a, b, stream, energies[a:b].sum() / (total[a:b].sum() or 1)))
    table = np.array(sorted(rows), np.float64).reshape(-1, 4)
    starts, ends, streams = table[:, :3].astype(np.intp).T
    weights = (ends - starts) / FRAMES_A_SECOND * (table[:, 3] / FULL_SHARE).clip(1e-3, 1)
    return Spans(starts, ends, streams, weights)


def _at_dips(energies: Energies, pending: list[tuple[int, int]]) -> Iterator[tuple[int, int]]:
    while pending:
        start, end = pending.pop()
        if end - start <= LONGEST:
            yield start, end
        else:
            first, last = start + SHORTEST_PART, min(end - SHORTEST_PART, start + SEARCHED)
            cut = first + int(energies[first:last].argmin())
            pending += [(start, cut), (cut, end)]
