"""Following turns that a user gives. Embeddings only decide among those who are said to speak at once."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sonoprism.errors import AudioError
from sonoprism.model.config import Thresholds
from sonoprism.outputs.labels import Label
from sonoprism.outputs.values import Turn
from sonoprism.speakers.assignment import assign, link
from sonoprism.speakers.count import MOST_SPEAKERS
from sonoprism.speakers.embedding import unit
from sonoprism.speakers.frames import frames_in
from sonoprism.speakers.people import NOBODY, People, joined
from sonoprism.speakers.segments import Segments

MARGIN = frames_in(0.2)  # a turn's ends are seldom marked more exactly
OUTSIDE = 0.3  # what a segment's cosine similarity loses if it lies only in the margin of a turn


def check_turns(labels: Sequence[Label], seconds: float) -> None:
    if (count := len({label.speaker for label in labels})) > MOST_SPEAKERS:
        raise AudioError(f"the turns name {count} speakers; the limit is {MOST_SPEAKERS}")
    if labels and min(label.start for label in labels) >= seconds:
        raise AudioError(f"the turns all start after its end, at {seconds:.1f} s. They count from --start")


def boundaries(labels: Sequence[Label]) -> list[int]:
    return [frames_in(time) for label in labels for time in (label.start, label.end)]


def follow_turns(
    segments: Segments,
    labels: Sequence[Label],
    shape: tuple[int, ...],
    seconds: float,
    thresholds: Thresholds,
) -> People:
    """`shape` is (streams, frames)."""
    names = list(dict.fromkeys(label.speaker for label in labels))
    if all(name.isdecimal() for name in names):
        names.sort(key=int)
    heard = [label for label in labels if label.start < seconds]
    turns = joined(Turn(names.index(label.speaker), label.start, min(label.end, seconds)) for label in heard)
    # (people, frames). The last row is NOBODY's.
    speaking, near = np.zeros((2, len(names) + 1, shape[1]), bool)
    for turn in turns:
        start, end = frames_in(turn.start), frames_in(turn.end)
        speaking[turn.track, start:end] = near[turn.track, max(start - MARGIN, 0) : end + MARGIN] = True

    segments = segments[near[:, (segments.starts + segments.ends) // 2].any(0)]
    middles = (segments.starts + segments.ends) // 2
    said, possible = speaking[:-1, middles].T, near[:-1, middles].T
    # Speech that is said to be shared teaches a voice only if there is hardly any other.
    teaches = said * np.where(said.sum(1) == 1, 1, 0.01)[:, None] * segments.weights[:, None]
    alike = segments.embeddings @ unit(teaches.T @ segments.embeddings).T - OUTSIDE * ~said
    scores = np.where(possible, segments.weights[:, None] * alike, -np.inf)
    chosen = assign(scores, link(segments, thresholds)) if len(segments) else np.zeros(0, np.intp)

    people = People.of(segments, chosen, len(names), shape, thresholds)
    anyone = np.where(speaking.any(0), speaking.argmax(0), NOBODY)
    owners = np.where(near[people.owners, np.arange(shape[1])], people.owners, anyone).astype(np.int8)
    late = len(labels) - len(heard)
    notices = (f"{late} of the turns start after its end, and were left out",) * bool(late)
    return replace(people, names=tuple(names), owners=owners, turns=turns, notices=notices)
