"""Finding notes, and judging an edit: the two halves that share nothing."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sonoprism.codec.edit.notes import find_notes
from sonoprism.codec.edit.peaks import find_peaks
from sonoprism.codec.edit.verdict import Claim, Neighbour, judge, overall
from sonoprism.codec.edit.waveform import shift_pitch
from sonoprism.codec.geometry.pitch import midi_to_hertz, name_pitch, parse_pitch

RATE = 16000
SECONDS = np.arange(2 * RATE) / RATE


def play(hertz, levels=(1, 0.5, 0.3, 0.25, 0.2, 0.15)):
    """A number is held for 2 s. An array has a pitch for each sample."""
    phase = 2 * np.pi * np.cumsum(np.full(len(SECONDS), hertz) if np.isscalar(hertz) else hertz) / RATE
    return sum(0.1 * level * np.sin(k * phase + k * k) for k, level in enumerate(levels, 1))


def pitches(audio):
    return [note.pitch for note in find_notes(find_peaks(audio, RATE))]


@settings(max_examples=25)
@given(st.lists(st.integers(45, 84), min_size=2, max_size=5, unique=True))
def test_a_legato_melody_is_cut_into_its_notes(numbers):
    hertz = [midi_to_hertz(number) for number in numbers]
    assert pitches(play(np.repeat(hertz, RATE * 2 // 5))) == pytest.approx(hertz, rel=0.004)


@pytest.mark.parametrize(
    "audio",
    [
        play(220 * 2 ** (np.sin(2 * np.pi * 5 * SECONDS) / 12)),
        play(220, (0, 1, 1, 0.5, 0.5, 0.3, 0.3)),
        play(220, (0.1, 1, 0.2, 0.5)),
        play(220, (np.exp(-4 * SECONDS), 0.5, 0.3 * np.exp(-4 * SECONDS), 0.2)),
        play(220) + np.random.default_rng(0).normal(0, 0.03, len(SECONDS)),
        play(220) + play(110, [0.15 + 0.6 * np.exp(-20 * SECONDS)]),
    ],
    ids=["wide vibrato", "no fundamental", "strong octave", "fading fundamental", "noise", "ringing body"],
)
def test_one_note_is_one_note(audio):
    assert pitches(audio) == pytest.approx([220], rel=0.01)


@given(st.integers(16, 110))
def test_a_pitchs_name_reads_back(number):
    assert parse_pitch(name_pitch(midi_to_hertz(number)).split()[0]) == pytest.approx(midi_to_hertz(number))


def verdict(before, after, seconds=(0, 2), ratio=1.25, others=()):
    claim = Claim(0, np.array(seconds), np.array([200, 200]), ratio, harmonic=True, others=others)
    return overall(judge(before[None], after[None], RATE, [claim], (200, 0, np.inf)))


OLD, NEW = play(200), play(250)


@pytest.mark.parametrize(
    ("after", "outcome"),
    [
        (NEW, "worked"),
        (shift_pitch(OLD, RATE, 1.25), "worked"),
        (OLD, "failed"),
        (OLD - play(200, [1]) + play(250, [1]), "partial"),
        (NEW + 0.25 * OLD, "partial"),
        (np.where(SECONDS < 1.7, NEW, 0.2 * OLD), "partial"),
        (play(500), "partial"),
        (0.3 * NEW, "partial"),
        (0 * NEW, "failed"),
        (np.random.default_rng(0).normal(0, 0.1, len(NEW)), "partial"),
    ],
    ids=[
        "moved",
        "shifted",
        "same",
        "one partial",
        "both",
        "quiet old tail",
        "octave",
        "faint",
        "silent",
        "noise",
    ],
)
def test_only_a_note_that_has_moved_has_worked(after, outcome):
    assert verdict(OLD, after) == outcome


@pytest.mark.parametrize(
    ("hertz", "after", "outcome"), [(250, NEW, "worked"), (200, NEW + 0.25 * OLD, "partial")]
)
def test_a_brief_neighbour_hides_its_harmonics_only_while_it_sounds(hertz, after, outcome):
    assert verdict(OLD, after, others=(Neighbour(hertz, 0, 0.15),)) == outcome


def test_what_the_edit_passed_over_is_judged_too():
    assert verdict(OLD, np.where(SECONDS < 0.6, NEW, OLD), seconds=(0, 0.6)) == "partial"


@pytest.mark.parametrize("ratio", [0.5, 2 ** (-1 / 12), 2 ** (1 / 24), 2, 3])
def test_a_note_that_stayed_is_seen_even_where_its_harmonics_are_the_new_ones(ratio):
    assert verdict(OLD, play(200 * ratio), ratio=ratio) == "worked"
    assert verdict(OLD, OLD, ratio=ratio) == "failed"
