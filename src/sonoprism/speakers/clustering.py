"""Finding the people of a recording: too many clusters at first, which are merged while they are alike.

Every step costs no more than the number of segments, so no sample of a long recording is needed.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from sonoprism.model.config import Thresholds
from sonoprism.speakers.assignment import Links, assign, link
from sonoprism.speakers.count import MOST_SPEAKERS, Count
from sonoprism.speakers.embedding import totals, unit
from sonoprism.speakers.frames import Flags, Indices
from sonoprism.speakers.segments import Segments

MOST_SEEDS, SECONDS_A_SEED = 96, 2.0
SEED_ROUNDS, ROUNDS = 6, 3
ONE_VOICE = 0.85  # how alike two halves of one person's speech usually are


class Clusters:
    def __init__(self, segments: Segments, labels: Indices, links: Links, thresholds: Thresholds) -> None:
        self.thresholds = thresholds
        self.sums, self.seconds = totals(segments, labels, int(labels.max()) + 1)
        ties = np.zeros((len(self), len(self)))
        np.add.at(ties, (labels[:, None], labels[links.earlier]), links.affinity)
        self.ties = ties + ties.T

    def __len__(self) -> int:
        return len(self.sums)

    @property
    def smaller(self) -> np.ndarray:
        """The seconds of the smaller of each pair."""
        return np.minimum(self.seconds[:, None], self.seconds)

    def likeness(self) -> np.ndarray:
        """The cosine similarity that each pair would have if they held endless speech, and their ties."""
        noise, larger = self.thresholds.noise_seconds, np.maximum(self.seconds[:, None], self.seconds)
        means = unit(self.sums) * np.sqrt(1 + noise / self.seconds.clip(noise))[:, None]
        alike = means @ means.T + self.thresholds.ties * self.ties / self.smaller.clip(noise)
        # A network may split one voice for a moment, but seldom for most of the time that it speaks.
        at_once = self.ties.clip(max=0) / larger.clip(2 * noise) / self.thresholds.exclusion
        alike -= self.thresholds.duet * at_once**2
        np.fill_diagonal(alike, -np.inf)
        return alike

    def merge_cheapest(self, alike: np.ndarray, allowed: Flags | bool = True) -> None:
        """A small cluster goes first, as its likeness is the least sure, and a mistake costs the least."""
        costs = np.where(allowed, (ONE_VOICE - alike) * np.sqrt(self.smaller), np.inf)
        first, second = sorted(divmod(int(costs.argmin()), len(self)))
        for table in self.sums, self.seconds, self.ties, self.ties.T:
            table[first] += table[second]
        kept = np.arange(len(self)) != second
        self.sums, self.seconds, self.ties = self.sums[kept], self.seconds[kept], self.ties[kept][:, kept]


def find_people(segments: Segments, count: Count, thresholds: Thresholds) -> Indices:
    """A number from 0 for each segment's person."""
    if not len(segments):
        return np.zeros(0, np.intp)
    links = link(segments, thresholds)
    seeds = _seed(segments, links, count)

    def settled(choose: Callable[[Clusters], np.ndarray], fewest: int) -> Indices:
        labels = seeds
        for _ in range(ROUNDS):
            people = unit(choose(Clusters(segments, labels, links, thresholds)))
            assigned = assign(segments.weights[:, None] * (segments.embeddings @ people.T), links)
            before, labels = (
                labels,
                _fill(segments, np.unique(assigned, return_inverse=True)[1], fewest, seeds),
            )
            if before is not seeds and (labels == before).all():
                break
        return labels

    labels = settled(_distinct, 1)
    found = int(labels.max()) + 1
    return labels if (wanted := count.clamp(found)) == found else settled(partial(_exactly, wanted), wanted)


def _distinct(clusters: Clusters) -> np.ndarray:
    """The sums of the clusters that are left when no two are one person, less those too small to be one."""
    thresholds = clusters.thresholds
    # Stray sounds pile up in a long recording, so it takes more speech there to be a person.
    least = thresholds.least_seconds * np.cbrt(clusters.seconds.sum() / 100)
    while True:
        alike = clusters.likeness()
        same = alike + thresholds.newcomer / clusters.smaller.clip(least / 2) >= thresholds.same_person
        if not same.any():
            people = np.clip(np.sum(clusters.seconds >= least), 1, MOST_SPEAKERS)
            return clusters.sums[np.sort(np.argsort(-clusters.seconds)[:people])]
        clusters.merge_cheapest(alike, same)


def _exactly(people: int, clusters: Clusters) -> np.ndarray:
    while len(clusters) > people:
        clusters.merge_cheapest(clusters.likeness())
    return clusters.sums


def _seed(segments: Segments, links: Links, count: Count) -> Indices:
    """K-means, from the segments that are least like each other."""
    own = segments.embeddings * segments.weights[:, None].astype(np.float32)
    heard = own.copy()  # with the neighbours in running speech, which are mostly the same person's
    later, place = np.nonzero(links.affinity > 0)
    earlier = links.earlier[later, place]
    pull = (links.affinity[later, place] / (links.affinity.max() or 1) / 2).astype(np.float32)[:, None]
    heard[later] += pull * own[earlier]
    heard[earlier] += pull * own[later]
    heard = unit(heard)
    wanted = max(min(int(segments.weights.sum() / SECONDS_A_SEED), MOST_SEEDS), 8, 2 * count.fewest)
    chosen, nearest = [], np.full(len(heard), -1.0)
    for _ in range(min(wanted, len(heard))):
        chosen.append(((1 - nearest) * np.sqrt(segments.weights)).argmax())
        nearest = np.maximum(nearest, heard @ heard[chosen[-1]])
    labels = (heard @ heard[chosen].T).argmax(1)
    for _ in range(SEED_ROUNDS):
        labels = (heard @ unit(totals(segments, labels, len(chosen))[0]).T).argmax(1)
    return np.unique(labels, return_inverse=True)[1]


def _fill(segments: Segments, labels: Indices, fewest: int, seeds: Indices) -> Indices:
    """Until there are enough people, the part of a person that is least like the rest becomes another."""
    while (people := int(labels.max()) + 1) < fewest:
        parts, members = np.unique(seeds * people + labels, return_inverse=True)
        sums, seconds = totals(segments, members, len(parts))
        whole = totals(segments, labels, people)[0][parts % people]
        unlike = (2 - (unit(sums) * unit(whole - sums)).sum(1)) * np.sqrt(seconds)
        unlike[np.bincount(parts % people)[parts % people] == 1] = 0
        if not unlike.any():
            break
        labels = np.where(members == unlike.argmax(), people, labels)
    return labels
