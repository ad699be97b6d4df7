"""`--report`: what the page holds. test_web_browser.py plays it."""

import base64
import html
import re
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from report_helpers import RATE, meeting, report_of, tone

from sonoprism.audio import read_audio, resample
from sonoprism.metrics import si_sdr
from sonoprism.outputs.values import Turn
from sonoprism.report import excerpts
from sonoprism.report.lanes import COLOURS, Lane
from sonoprism.report.player import clock
from sonoprism.report.spectrogram import COLUMNS, ROWS, spectrogram


def decoded(data, folder):
    (folder / "lane.opus").write_bytes(base64.b64decode(html.unescape(data)))
    return resample(*read_audio(folder / "lane.opus"), RATE)


def sounds(page, folder):
    """Each lane's label and sound, in order."""
    found = re.findall(r'data-sound="data:audio/ogg;base64,([^"]+)">([^<]+)', page)
    return [(html.unescape(label), decoded(data, folder)) for data, label in found]


def alike(heard, expected):
    return si_sdr(heard[0, : len(expected)], expected[: heard.shape[1]]) > 10


def test_each_lane_plays_its_own_sound_in_step_and_names_stay_text(tmp_path):
    turns = [Turn(0, 0.5, 2), Turn(1, 1.5, 3, doubtful=True), Turn(2, 3, 4)]
    tracks, names = meeting(turns, 4), ["<script>alert(1)</script>", None, "Zoë & {{7*7}}"]
    page = report_of(tmp_path, tracks, turns, names, "<b>a&\"b'", notices=["<i>it is damaged"]).read_text(
        "utf-8"
    )
    labels, heard = zip(*sounds(page, tmp_path), strict=True)
    assert labels == ("Original", names[0], "Voice 2", names[2])
    assert all(map(alike, heard, [tracks.sum(0), *tracks], strict=True))
    assert page.count("<script>") == 1 and "&lt;b&gt;a&amp;&#34;b&#39;.wav" in page
    assert "&lt;i&gt;it is damaged." in page and "<strong>3</strong>people" in page
    assert str(tmp_path) not in page and "://" not in page
    assert "1 turn to check" in page
    assert re.findall(r'title="In doubt: (.*?)" data-lane="(\d)".*?"(left.*?)"', page) == [
        ("0:01.5 to 0:03.0", "2", "left: 37.5%; width: 37.5%")
    ]


def test_a_long_recording_gives_its_overlaps_in_a_page_of_the_same_size(tmp_path, monkeypatch):
    monkeypatch.setattr(excerpts, "AUDIO_SECONDS", 12)
    monkeypatch.setattr(excerpts, "EXCERPT_SECONDS", 2)
    sizes = []
    for seconds in (12, 60):
        tracks = meeting(turns := [Turn(0, 0, seconds), Turn(1, 3, 5)], seconds)
        page = report_of(tmp_path, tracks, turns, stem=str(seconds)).read_text("utf-8")
        lanes = sounds(page, tmp_path)
        assert "Excerpt 1: 0:03 to 0:05" in page and alike(lanes[0][1], tracks.sum(0)[3 * RATE : 5 * RATE])
        assert [label for label, _ in lanes] == ["Original", "Voice 1", "Voice 2", "Original", "Voice 1"]
        sizes.append(len(page))
    assert sizes[1] < 1.2 * sizes[0]


def test_twenty_people_have_a_colour_each_and_a_doubtful_turn_brings_its_sound(tmp_path, monkeypatch):
    monkeypatch.setattr(excerpts, "AUDIO_SECONDS", 6)
    turns = [Turn(person, person / 2, (person + 1) / 2, doubtful=person == 17) for person in range(20)]
    page = report_of(tmp_path, tracks := meeting(turns, 10), turns, stem="a #1").read_text("utf-8")
    assert re.findall(r'data-sound="(\./.*?)"', page) == [f"./a%20%231_{n}.wav" for n in range(1, 21)]
    assert len(set(re.findall(r"--tint: (#\w+)", page))) == 21
    (clip,) = re.findall(r'data-clip="data:audio/ogg;base64,([^"]+)"><bdi>Voice 18', page)
    assert alike(decoded(clip, tmp_path), tracks[17, round(8.5 * RATE) : 9 * RATE])


def test_channels_are_shown_as_they_were_processed(tmp_path):
    stereo = np.stack([tone(0, 1), tone(5, 1)])
    lanes = sounds(report_of(tmp_path, stereo, each=True).read_text("utf-8"), tmp_path)
    assert lanes[2][0] == "Original, channel 2" and alike(lanes[2][1], stereo[1])
    for audio, heard in ((stereo, 2), (np.vstack([stereo, stereo]), 1)):
        page = report_of(tmp_path, audio, stem=str(len(audio)), task="enhance").read_text("utf-8")
        shapes = [(label, len(sound)) for label, sound in sounds(page, tmp_path)]
        assert shapes == [("Original", heard), ("Enhanced", heard)]


@pytest.mark.parametrize("samples", [1, 100, RATE])
def test_silence_of_any_length_has_a_report(tmp_path, samples):
    page = report_of(tmp_path, np.zeros((2, samples), np.float32)).read_text("utf-8")
    assert page.count("no speech found") == 2 and "<strong>0</strong>people" in page


@given(st.integers(1, 20), st.integers(30, 7200), st.floats(0.5, 100))
def test_the_sound_in_a_report_has_a_bound_for_any_number_of_people(people, seconds, length):
    starts = np.arange(0, seconds - 0.5, length).tolist()
    turns = [Turn(n % people, start, min(start + length, seconds)) for n, start in enumerate(starts)]
    voices = [[turn for turn in turns if turn.track == person] for person in range(people)]
    lanes = [Lane("", COLOURS[0], None, RATE, 1, None, own) for own in [None, *voices]]
    chosen = excerpts.choose_excerpts(lanes, seconds)
    assert 0 < sum((end - start) * len(heard) for (start, end), heard in chosen.items()) <= 360
    for (start, end), heard in chosen.items():
        assert {0, *(turn.track + 1 for turn in turns if turn.start < end and turn.end > start)} <= set(heard)


@pytest.mark.parametrize(("rate", "seconds"), [(8000, 2), (44100, 2), (8000, 600)])
def test_a_tone_is_drawn_at_its_time_pitch_and_level(rate, seconds):
    time = np.arange(seconds * rate) / rate
    tone = (np.sin(2 * np.pi * 2000 * time) * (time > seconds / 2)).astype(np.float32)
    power = spectrogram(np.array_split(tone[None], 7, axis=1), rate, seconds)
    row = power.sum(1).argmax()
    assert row / (ROWS - 1) == pytest.approx((0.5 - 0.07) / 0.93, abs=0.01)
    assert power.shape[1] == pytest.approx(COLUMNS, rel=0.04)
    assert np.argmax(power[row] > power[row].max() / 4) / power.shape[1] == pytest.approx(0.5, abs=0.003)
    assert 0.03 < power.max() < 0.07


@given(st.floats(0.01, 90_000), st.floats(0.5, 360), st.integers(0, 100))
def test_excerpts_stay_apart_inside_the_recording_and_its_allowance(seconds, allowed, seed):
    counts = np.random.default_rng(seed).integers(0, 3, int(seconds * 10) + 1)
    spans = excerpts.choose_spans(counts, seconds, allowed)
    assert spans[0][0] >= 0 and spans[-1][1] <= seconds
    assert all(before[1] <= after[0] for before, after in pairwise(spans))
    assert 0 < sum(end - start for start, end in spans) <= max(allowed, 1)


def test_clock():
    assert [clock(7), clock(59.96, 1), clock(754.5, 1), clock(3723)] == [
        "0:07",
        "1:00.0",
        "12:34.5",
        "1:02:03",
    ]
