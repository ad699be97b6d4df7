"""`--report`: what the page holds. test_web_browser.py plays it."""

import base64
import html
import re
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles import RATE, OracleNetwork, conversation, oracle_separator, snr, voice

from sonoprism import Enhancer
from sonoprism.audio import read_audio, resample, write_audio
from sonoprism.report import listening
from sonoprism.report.player import clock
from sonoprism.report.spectrogram import COLUMNS, ROWS, spectrogram


def report(folder, audio, name="talk", process=None, **options):
    write_audio(folder / f"{name}.wav", audio, RATE)
    process = process or oracle_separator().separate_file
    outputs = process(folder / f"{name}.wav", folder / "out", report=True, **options)
    return outputs.manifest.with_suffix(".html").read_text(encoding="utf-8"), outputs


def sounds(page, folder):
    """Each lane's label and sound, in order."""
    lanes = []
    for data, label in re.findall(r'data-sound="data:audio/ogg;base64,([^"]+)">([^<]+)', page):
        (folder / "lane.opus").write_bytes(base64.b64decode(html.unescape(data)))
        lanes.append((label, resample(*read_audio(folder / "lane.opus"), RATE)))
    return lanes


def test_each_lane_plays_its_own_sound_in_step(tmp_path):
    voices = conversation([0, 1, 0], turn=1.5, pause=0.5)
    page, outputs = report(tmp_path, voices.sum(0), "<script>a&\"b'", start=1, duration=4)
    expected = [voices.sum(0)[RATE : 5 * RATE], *(read_audio(track)[0] for track in outputs.tracks)]
    labels, heard = zip(*sounds(page, tmp_path), strict=True)
    assert labels == ("Original", "Voice 1", "Voice 2")
    assert min(map(snr, heard, expected)) > 10
    assert page.count("<script>") == 1 and "&lt;script&gt;a&amp;&#34;b&#39;.wav" in page
    assert str(tmp_path) not in page and "://" not in page
    assert re.search(r"0:0[01]\.\d to 0:02\.[456]", page)


def test_a_long_recording_gives_its_overlaps_in_a_page_of_the_same_size(tmp_path, monkeypatch):
    monkeypatch.setattr(listening, "AUDIO_SECONDS", 12)
    monkeypatch.setattr(listening, "EXCERPT_SECONDS", 2)
    sizes = []
    for seconds in (12, 60):
        mixture = voice(0, seconds)
        mixture[3 * RATE : 5 * RATE] += voice(1, 2)
        page, _ = report(tmp_path, mixture, str(seconds))
        assert "Excerpt 1: 0:03 to 0:05" in page and len(lanes := sounds(page, tmp_path)) == 6
        assert snr(lanes[0][1], mixture[3 * RATE : 5 * RATE]) > 10
        sizes.append(len(page))
    assert sizes[1] < 1.2 * sizes[0]


def test_channels_are_shown_as_they_were_processed(tmp_path):
    voices = conversation([0, 1], turn=1, pause=0)
    lanes = sounds(report(tmp_path, voices, channel="each", format="flac")[0], tmp_path)
    assert lanes[3][0] == "Original, channel 2" and snr(lanes[3][1], voices[1]) > 10
    enhancer = Enhancer(OracleNetwork(tracks=1, bands=2), engine="plain", device="cpu")
    lanes = sounds(report(tmp_path, voices, "stereo", enhancer.enhance_file)[0], tmp_path)
    assert [(label, len(sound)) for label, sound in lanes] == [("Original", 2), ("Enhanced", 2)]


@pytest.mark.parametrize("samples", [1, 100, RATE])
def test_silence_of_any_length_has_a_report(tmp_path, samples):
    assert report(tmp_path, np.zeros(samples))[0].count("no speech found") == 2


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
    spans = listening.choose_spans(counts, seconds, allowed)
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
