"""From what was heard to people, when the user gives no turns."""

import numpy as np

from sonoprism.model.config import Thresholds
from sonoprism.separation.hearing import Heard
from sonoprism.speakers import Count
from sonoprism.speakers.clustering import find_people
from sonoprism.speakers.frames import frames_in
from sonoprism.speakers.people import People, by_first_speech, ranked

SHORT_CLIP = frames_in(10)
# A short clip is a duet if all streams speak for this share of its speech, and each has that share of the
# energy. A fainter stream may hold only what the network split from a voice.
DUETS = (0.4, 0.08), (0.25, 0.2)
THROUGHOUT = 0.6  # of the speech at once, past which the clusters are too mixed to tell of more people


def count_people(heard: Heard, count: Count, thresholds: Thresholds, loudest_first: bool = False) -> People:
    segments, streams = heard.segments, heard.shape[0]
    labels = find_people(segments, count, thresholds)
    at_once, faintest = _overlap(heard)
    duet = (
        any(at_once > time and faintest > energy for time, energy in DUETS)
        and (labels.max() < streams or at_once > THROUGHOUT)
        and count.clamp(streams) == streams
    )
    labels = segments.streams if duet else labels
    if loudest_first:
        labels = ranked(-np.bincount(labels, heard.energies))[labels]
    else:
        labels = by_first_speech(segments, labels)
    people = People.of(segments, labels, int(labels.max(initial=-1)) + 1, heard.shape, thresholds)
    if duet:
        people.owners[segments.streams] = labels[:, None]
    return people


def _overlap(heard: Heard) -> tuple[float, float]:
    """The share of speech in which all streams talk, and the faintest one's share of the energy.

    Both are 0 unless the clip is so short that the network heard it nearly whole, and its answer can stand.
    """
    if heard.shape[1] > SHORT_CLIP or not len(segments := heard.segments):
        return 0, 0
    frames = np.arange(heard.shape[1])[:, None]
    talkers = ((segments.starts <= frames) & (frames < segments.ends)).sum(1)
    energies = np.bincount(segments.streams, heard.energies, heard.shape[0])
    return float(np.mean(talkers[talkers > 0] == heard.shape[0])), float(energies.min() / energies.sum())
