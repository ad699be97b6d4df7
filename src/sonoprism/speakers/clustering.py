"""Finding the people of a recording: too many clusters at first, which are merged while they are alike.

Every step costs no more than the number of segments, so no sample of a long recording is needed.
"""

import numpy as np

from sonoprism.model.config import Thresholds
from sonoprism.speakers.assignment import Links, assign, link
from sonoprism.speakers.count import Count
from sonoprism.speakers.embedding import totals, unit
from sonoprism.speakers.frames import Indices
from sonoprism.speakers.segments import Segments

MOST_SEEDS, SECONDS_A_SEED = 96, 2.0
SEED_ROUNDS, ROUNDS = 6, 4


def find_people(segments: Segments, count: Count, thresholds: Thresholds) -> Indices:
    """A number from 0 for each segment's person."""
    if not len(segments):
        return np.zeros(0, np.intp)
    links = link(segments, thresholds)
    seeds = _seed(segments, links, count)
    labels = seeds
    for _ in range(ROUNDS):
        people = _merge(segments, labels, links, count, thresholds)
        before, labels = labels, assign(segments.weights[:, None] * (segments.embeddings @ people.T), links)
        labels = _fill(segments, np.unique(labels, return_inverse=True)[1], count.fewest, seeds)
        if (labels == before).all() and before is not seeds:
            break
    return labels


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


def likeness(sums: np.ndarray, seconds: np.ndarray, thresholds: Thresholds) -> np.ndarray:
    """The cosine similarity that each pair of clusters would have if they held endless speech."""
    means = (
        unit(sums) * np.sqrt(1 + thresholds.noise_seconds / seconds.clip(thresholds.noise_seconds))[:, None]
    )
    return means @ means.T


def _merge(
    segments: Segments, labels: Indices, links: Links, count: Count, thresholds: Thresholds
) -> np.ndarray:
    """Merge the most alike pair until none is alike enough. Gives the mean embeddings of the people."""
    sums, seconds = totals(segments, labels, int(labels.max()) + 1)
    ties = np.zeros((len(sums), len(sums)))
    np.add.at(ties, (labels[:, None], labels[links.earlier]), links.affinity)
    ties += ties.T
    # Stray sounds pile up in a long recording, so it takes more speech there to be a person.
    least = thresholds.least_seconds * np.cbrt(seconds.sum() / 100)
    while True:
        smaller = np.minimum(seconds[:, None], seconds)
        alike = likeness(sums, seconds, thresholds)
        alike += thresholds.ties * ties / smaller.clip(thresholds.noise_seconds)
        np.fill_diagonal(alike, -np.inf)
        people, largest = np.sum(seconds >= least), np.argsort(-seconds, kind="stable")
        if people <= count.fewest:  # two of the people that were asked for can't be merged
            alike[np.ix_(largest[: count.fewest], largest[: count.fewest])] = -np.inf
        same = alike + thresholds.newcomer / smaller.clip(least / 2) >= thresholds.same_person
        if not same.any() and people <= count.most:
            return unit(sums[largest[: count.clamp(people)]])
        best = np.where(same | ~same.any(), alike, -np.inf).argmax()
        first, second = sorted(divmod(int(best), len(sums)))
        for table in sums, seconds, ties, ties.T:
            table[first] += table[second]
        others = np.arange(len(sums)) != second
        sums, seconds, ties = sums[others], seconds[others], ties[others][:, others]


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
