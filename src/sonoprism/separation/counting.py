"""From what was heard to people, when the user gives no turns."""

import numpy as np

from sonoprism.model.config import Thresholds
from sonoprism.separation.hearing import Heard
from sonoprism.speakers import Count
from sonoprism.speakers.clustering import find_people
from sonoprism.speakers.frames import frames_in
from sonoprism.speakers.people import People, by_first_speech, ranked

SHORT_CLIP = frames_in(10)
AT_ONCE = 0.4  # the share of a short clip's speech past which each stream is taken for a person
FAINTEST = 0.08  # of the energy; a stream with less may hold only what the network split from a voice


def count_people(heard: Heard, count: Count, thresholds: Thresholds, loudest_first: bool = False) -> People:
    segments, streams = heard.segments, heard.shape[0]
    labels = find_people(segments, count, thresholds)
    duet = _is_duet(heard) and labels.max() < streams == count.clamp(streams)
    labels = segments.streams if duet else labels
    if loudest_first:
        labels = ranked(-np.bincount(labels, heard.energies))[labels]
    else:
        labels = by_first_speech(segments, labels)
    people = People.of(segments, labels, int(labels.max(initial=-1)) + 1, heard.shape, thresholds)
    if duet:
        people.owners[segments.streams] = labels[:, None]
    return people


def _is_duet(heard: Heard) -> bool:
    """A short clip in which all talk at once. The network heard it whole, so its answer stands."""
    if heard.shape[1] > SHORT_CLIP or not len(segments := heard.segments):
        return False
    frames = np.arange(heard.shape[1])[:, None]
    talkers = ((segments.starts <= frames) & (frames < segments.ends)).sum(1)
    loud = np.bincount(segments.streams, heard.energies, heard.shape[0]) > FAINTEST * heard.energies.sum()
    return bool(loud.all() and np.sum(talkers == heard.shape[0]) > AT_ONCE * np.sum(talkers > 0))
