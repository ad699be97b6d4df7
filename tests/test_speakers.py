"""Deciding who is who, from made-up segments and embeddings."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sonoprism.errors import SonoprismError
from sonoprism.model.config import Thresholds
from sonoprism.speakers import Count
from sonoprism.speakers.assignment import assign, link
from sonoprism.speakers.clustering import find_people
from sonoprism.speakers.embedding import unit
from sonoprism.speakers.frames import Activity
from sonoprism.speakers.people import NOBODY, People, by_first_speech
from sonoprism.speakers.segments import LONGEST, Segments, cut_speech

SIZE = 192
seeds = st.integers(0, 2**32 - 1)


def segments_of(rows, embeddings):
    """Each row is (start, end, stream), in frames."""
    starts, ends, streams = np.array(rows).T
    return Segments(starts, ends, streams, (ends - starts) / 50, unit(np.array(embeddings, np.float32)))


def talk(speakers, seed=0, noise=0.8):
    """A turn of three segments for each entry, and the speaker of each segment."""
    random, truth = np.random.default_rng(seed), np.repeat(speakers, 3)
    voices, errors = (unit(random.normal(size=(n, SIZE))) for n in (max(speakers) + 1, len(truth)))
    starts = [200 * (i // 3) + 50 * (i % 3) for i in range(len(truth))]
    return segments_of([(at, at + 50, 0) for at in starts], voices[truth] + noise * errors), truth


def found(segments, speakers=None):
    return by_first_speech(segments, find_people(segments, Count.of(speakers), Thresholds()))


def random_activity(random, streams, frames):
    speech = (random.random((streams, frames // 5)) < 0.8).repeat(5, axis=1)
    return Activity(random.random(speech.shape), speech)


@pytest.mark.parametrize(
    ("speakers", "count"),
    [("3", (3, 3)), (" 2 - 4 ", (2, 4)), ("2\u20134", (2, 4)), (np.int64(20), (20, 20)), ([1, 5], (1, 5))],
)
def test_a_count_is_read(speakers, count):
    assert Count.of(speakers) == Count(*count)


@pytest.mark.parametrize("speakers", ["0", "21", "4-2", "two", "2-", "", 2.5, (1, 2, 3), "9" * 5000])
def test_a_bad_count_is_refused(speakers):
    with pytest.raises(SonoprismError, match="from 1 to 20"):
        Count.of(speakers)


@given(seeds, st.integers(1, 3), st.lists(st.integers(0, 700), max_size=4))
def test_segments_are_short_in_order_and_cover_the_speech(seed, streams, cuts):
    activity = random_activity(np.random.default_rng(seed), streams, 600)
    spans, covered = cut_speech(activity, cuts), np.zeros((streams, 600), int)
    for stream, start, end in zip(spans.streams, spans.starts, spans.ends, strict=True):
        covered[stream, start:end] += 1
        assert 0 < end - start <= LONGEST and not any(start < cut < end for cut in cuts)
    assert covered.max() == 1 and covered[activity.speech].mean() > 0.95
    assert (np.diff(spans.starts) >= 0).all()


@given(seeds, st.integers(1, 3), st.integers(1, 3))
def test_the_assignment_is_the_best_of_all(seed, streams, people):
    random = np.random.default_rng(seed)
    spans = cut_speech(random_activity(random, streams, 400))[:6]
    links, scores = link(spans, Thresholds()), 0.2 * random.normal(size=(len(spans), people))

    def objective(labels):
        labels = np.array(labels)
        ties = links.affinity * (labels[:, None] == labels[links.earlier])
        return scores[np.arange(len(labels)), labels].sum() + ties.sum()

    best = max(map(objective, product(range(people), repeat=len(spans))))
    assert objective(assign(scores, links)) == pytest.approx(best)


@given(seeds, st.integers(1, 20))
def test_any_number_of_people_is_counted(seed, people):
    segments, truth = talk([*range(people)] * 3, seed)
    assert found(segments).tolist() == truth.tolist()


@given(seeds, st.integers(1, 6), st.integers(1, 8), st.integers(0, 3))
def test_a_given_range_is_kept_to(seed, people, fewest, more):
    labels = found(talk([*range(people)] * 4, seed)[0], (fewest, fewest + more))
    assert len(set(labels)) == min(max(people, fewest), fewest + more)


def test_a_guest_who_says_little_in_two_hours_is_found():
    speakers = [0, 1, 2] * 600
    speakers[500] = speakers[900] = speakers[1200] = speakers[1500] = 3
    segments, truth = talk(speakers)
    assert found(segments).tolist() == truth.tolist()


def test_alike_voices_are_two_people_only_if_they_talk_at_once():
    first, second = np.eye(SIZE)[0], 0.68 * np.eye(SIZE)[0] + 0.73 * np.eye(SIZE)[1]
    at_once = [(at, at + 70, stream) for at in range(0, 700, 70) for stream in (0, 1)]
    assert found(segments_of(at_once, [first, second] * 10)).tolist() == [0, 1] * 10
    in_turn = [(at, at + 70, 0) for at in range(0, 1400, 70)]
    assert not found(segments_of(in_turn, [first, second] * 10)).any()


def test_a_turn_between_two_voices_is_in_doubt():
    a, b = np.eye(SIZE)[:2]
    segments = segments_of([(200 * i, 200 * i + 70, 0) for i in range(7)], [a, b, a, b, a + b, a, b])
    people = People.of(segments, np.array([0, 1, 0, 1, 0, 0, 1]), 2, (2, 1400), Thresholds())
    assert [turn.doubtful for turn in people.turns] == [False] * 4 + [True, False, False]


def test_a_lone_talker_gets_both_streams_and_sound_far_from_speech_goes_to_nobody():
    segments = segments_of([(0, 70, 0), (70, 140, 0), (100, 170, 1)], np.eye(SIZE)[[0, 0, 1]])
    owners = People.of(segments, np.array([0, 0, 1]), 2, (2, 600), Thresholds()).owners
    assert owners[:, [30, 120, 165, 500]].T.tolist() == [[0, 0], [0, 1], [1, 1], [NOBODY, NOBODY]]
