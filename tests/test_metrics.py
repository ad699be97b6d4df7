import math

import fast_bss_eval
import numpy as np
import pesq
import pystoi
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from sonoprism import metrics
from sonoprism.audio import resample

RATE = 16000


@pytest.fixture(scope="module")
def voices(request):
    clip = request.config.rootpath / "examples/clip"
    return np.stack([soundfile.read(clip / name, 3 * RATE)[0] for name in ("reader.flac", "cards.flac")])


@given(seed=st.integers(0, 99), leak=st.floats(0.003, 3), gain=st.sampled_from([-1e-6, 1, 3e4]))
def test_ratios_agree_with_fast_bss_eval(voices, seed, leak, gain):
    random = np.random.default_rng(seed)
    references = voices[:, RATE : RATE + random.integers(2000, 12000)]
    echoed = references + random.uniform(0, 0.5) * np.roll(references, random.integers(1, 900), axis=1)
    tracks = random.permutation(
        echoed + leak * references[::-1] + random.normal(0, 1e-4, echoed.shape) + 0.01
    )
    expected, order = fast_bss_eval.si_sdr(references, tracks, zero_mean=True, return_perm=True)
    assert list(metrics.match_tracks(gain * tracks, references)) == list(order)
    for reference, track, ratio in zip(references, tracks[order], expected, strict=True):
        assert metrics.si_sdr(gain * track, reference) == pytest.approx(ratio, abs=1e-4)
        (ratio,) = fast_bss_eval.sdr(reference[None], track[None])
        assert metrics.sdr(gain * track, reference) == pytest.approx(ratio, abs=1e-3)


def test_spare_tracks_are_left_out(voices):
    assert list(metrics.match_tracks(np.stack([0 * voices[0], voices[1], voices[0]]), voices)) == [2, 1]


@pytest.mark.parametrize("ratio", [metrics.si_sdr, metrics.sdr])
def test_perfect_and_silent_tracks_have_finite_ratios(ratio, voices):
    for reference in voices[0], np.sin(np.arange(RATE) / 10):
        assert ratio(reference, reference) == pytest.approx(100)
        assert ratio(0 * reference, reference) == -100


def test_stoi_and_pesq_are_the_libraries_own(voices):
    reference, track = voices[0], voices[0] + 0.2 * voices[1]
    assert metrics.stoi(track, reference, RATE) == pystoi.stoi(reference, track, RATE)
    wide = pytest.approx(pesq.pesq(RATE, reference, track, "wb"), abs=0.01)
    assert metrics.pesq(track, reference, RATE) == wide
    assert metrics.pesq(1e-30 * track, reference, RATE) == wide
    reference, track = resample(np.stack([reference, track]), RATE, 8000)
    narrow = pytest.approx(pesq.pesq(8000, reference, track, "nb"), abs=0.01)
    assert metrics.pesq(track, reference, 8000) == narrow
    assert metrics.pesq(*resample(np.stack([track, reference]), 8000, 11025), 11025) == narrow


def test_stoi_and_pesq_on_silence_and_scraps(voices):
    speech = voices[0]
    assert (metrics.stoi(0 * speech, speech, RATE), metrics.pesq(0 * speech, speech, RATE)) == (0, 1)
    scrap = speech[RATE : RATE + 100]
    assert math.isnan(metrics.pesq(scrap, scrap, RATE))
    for audio in scrap, np.pad(scrap, RATE):
        assert math.isnan(metrics.stoi(audio, audio, RATE))


def test_pesq_survives_a_long_recording(voices):
    """More than 50 utterances in one call overrun the library's buffer."""
    phrase = np.pad(resample(voices[0, RATE : RATE + 6400], RATE, 8000), (0, 3200))
    speech = np.tile(phrase, 80)
    assert metrics.pesq(speech, speech, 8000) > 4.5


@pytest.mark.parametrize("seconds", [20, 45])
def test_pesq_scores_a_long_item_whole(voices, seconds):
    reference = resample(np.resize(voices[0], seconds * RATE), RATE, 8000)
    track = reference.copy()
    track[: len(track) // 2] += np.random.default_rng(0).normal(0, reference.std(), len(track) // 2)
    assert metrics.pesq(track, reference, 8000) == pytest.approx(
        pesq.pesq(8000, reference, track, "nb"), abs=0.01
    )


@pytest.mark.parametrize(
    ("bursts", "seconds", "pieces"), [(40, 30, 1), (55, 30, 2), (99, 60, 3), (9, 130, 2)]
)
def test_pesq_takes_the_fewest_pieces_that_fit_its_arrays(bursts, seconds, pieces):
    time = np.arange(seconds * 8000) / 8000
    tones = np.sin(2 * np.pi * 700 * time) * (time % (seconds / bursts) < 0.25)
    assert metrics.pesq_pieces(tones, 8000) == pieces
    assert metrics.pesq_pieces(tones * (time < 1), 8000) == math.ceil(seconds / 120)
