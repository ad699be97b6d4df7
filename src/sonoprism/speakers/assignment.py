"""Giving each segment to a person, by the Viterbi algorithm.

It maximises the sum of each segment's score for its person, plus the affinity of each linked pair of
segments that go to the same person.
"""

from dataclasses import dataclass

import numpy as np

from sonoprism.model.config import Thresholds
from sonoprism.speakers.frames import FRAMES_A_SECOND, Indices
from sonoprism.speakers.segments import Spans

PAUSE = 0.3  # seconds over which the evidence of going on in one stream falls by a factor of e
CLASH = 0.1  # seconds by which the ends of two segments may cross without two people talking


@dataclass(frozen=True)
class Links:
    """Each segment's ties to the latest segments of the two streams that were last in use."""

    earlier: Indices  # (segments, 2); -1 for none
    affinity: np.ndarray  # (segments, 2): above 0 for speech that goes on, below 0 for speech at once
    replaces: Indices  # (segments,): which of the two it takes the place of


def link(spans: Spans, thresholds: Thresholds) -> Links:
    earlier, replaces = np.full((len(spans), 2), -1), np.zeros(len(spans), np.intp)
    latest, streams, ends = [-1, -1], [*spans.streams.tolist(), -1], [*spans.ends.tolist(), -1]
    for index in range(len(spans)):
        in_use = [streams[i] for i in latest]
        place = (
            in_use.index(streams[index]) if streams[index] in in_use else ends[latest[1]] < ends[latest[0]]
        )
        earlier[index], replaces[index] = latest, place
        latest[place] = index
    gaps = (spans.starts[:, None] - spans.ends[earlier]) / FRAMES_A_SECOND
    at_once = (np.minimum(spans.ends[:, None], spans.ends[earlier]) - spans.starts[:, None]) / FRAMES_A_SECOND
    density = spans.weights * FRAMES_A_SECOND / (spans.ends - spans.starts)
    affinity = np.where(
        spans.streams[:, None] == spans.streams[earlier],
        thresholds.continuity * np.exp(-gaps.clip(0) / PAUSE),
        -thresholds.exclusion * (at_once - CLASH).clip(0) * np.minimum(density[:, None], density[earlier]),
    )
    return Links(earlier, affinity * (earlier >= 0), replaces)


def assign(scores: np.ndarray, links: Links) -> Indices:
    """(segments, people) -> each segment's person. A state is the people of the two linked segments."""
    count, people = scores.shape
    same = np.eye(people)
    best, dropped = np.zeros((people, people)), np.zeros((count, people, people), np.int8)
    for index, (place, affinity) in enumerate(
        zip(links.replaces.tolist(), links.affinity.tolist(), strict=True)
    ):
        # (the replaced segment's person, the kept one's, this one's)
        options = (best.T if place else best)[..., None] + affinity[place] * same[:, None]
        dropped[index] = options.argmax(0)
        best = options.max(0) + affinity[1 - place] * same + scores[index]
        best = best if place else best.T
    state, labels = list(divmod(int(best.argmax()), people)), np.zeros(count, np.intp)
    for index, place in reversed(list(enumerate(links.replaces.tolist()))):
        labels[index] = state[place]
        state[place] = dropped[index, state[1 - place], state[place]]
    return labels
