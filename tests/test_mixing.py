import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from training_helpers import voice, write_speakers

from sonoprism.data.examples import Batches, FreshMixtures, StoredMixtures
from sonoprism.data.layouts import load_manifest
from sonoprism.data.mixing import Mixer
from sonoprism.data.settings import Mixing

seeds = st.integers(0, 2**31)
EVERYTHING = Mixing(
    speed=(0.8, 1.25),
    equalizer_db=6,
    lone=0.2,
    partial=0.3,
    turns=0.3,
    noise=0.8,
    babble=0.2,
    room=0.5,
    telephone=0.5,
    coding=0.5,
)


@pytest.fixture(scope="module")
def speech(tmp_path_factory):
    return load_manifest(write_speakers(tmp_path_factory.mktemp("speech")))


def mix(speech, seed, tracks=2, **mixing):
    return Mixer(speech, Mixing(**mixing), 16000, 8000).mix(np.random.default_rng(seed), tracks)


def decibels(a, b):
    return 10 * np.log10(np.square(a).sum() / np.square(b).sum())


@given(seeds, st.integers(1, 3), st.integers(800, 9000))
def test_every_effect_together_is_finite_and_repeatable(speech, seed, tracks, samples):
    examples = FreshMixtures(
        Mixer(speech, EVERYTHING, 16000, samples, speech.items, speech.items), tracks, seed
    )
    mixture, targets = examples[3]
    assert targets.shape == (tracks, samples) and mixture.dtype == targets.dtype == np.float32
    assert np.isfinite(targets).all() and mixture.std() == pytest.approx(0.05, rel=0.2)
    assert np.array_equal(mixture, examples[3][0]) and not np.array_equal(mixture, examples[4][0])


@given(seeds)
def test_clean_targets_sum_to_the_mixture_within_the_level_range(speech, seed):
    mixture, targets = mix(speech, seed, level_db=3, room=0.5, equalizer_db=6)
    np.testing.assert_allclose(targets.sum(0), mixture, atol=1e-6)
    assert abs(decibels(*targets)) <= 3.01


@given(seeds, st.floats(-5, 30))
def test_noise_has_the_asked_snr(speech, seed, snr):
    mixture, targets = mix(speech, seed, noise=1, snr_db=(snr, snr))
    assert decibels(targets.sum(0), mixture - targets.sum(0)) == pytest.approx(snr, abs=0.01)


@given(seeds)
def test_telephone_band_holds_for_noise_and_coding_too(speech, seed):
    spectrum = np.abs(np.fft.rfft(mix(speech, seed, telephone=1, noise=1, coding=1)[0]))
    assert decibels(spectrum[2001:], spectrum) < -80


def test_lone_talkers_pauses_and_dry_targets(speech):
    assert [track.any() for track in mix(speech, 0, lone=1)[1]] == [True, False]
    mixture, targets = mix(speech, 0, speechless=1)
    assert mixture.any() and not targets.any()
    first, second = np.square(np.hstack([mix(speech, seed, turns=1)[1] for seed in range(10)]))
    assert np.minimum(first, second).sum() < 0.1 * first.sum()
    mixture, targets = mix(speech, 0, 1, room=1, dry_targets=True)
    assert decibels(mixture, mixture - targets[0]) < 30


def test_a_lone_talker_goes_on_in_another_recording(tmp_path):
    time = np.arange(16000) / 8000
    for speaker in "ab":
        (tmp_path / speaker).mkdir()
        for pitch in 300, 900:
            soundfile.write(tmp_path / speaker / f"{pitch}.wav", 0.1 * np.sin(2 * np.pi * pitch * time), 8000)

    def holds_both(seed, lone):
        mixer = Mixer(load_manifest(tmp_path), Mixing(lone=lone), 8000, 8000)
        spectrum = np.abs(np.fft.rfft(mixer.mix(np.random.default_rng(seed), 2)[1][0]))
        return min(spectrum[300], spectrum[900]) > 0.1 * spectrum.max()

    assert any(holds_both(seed, 1) for seed in range(10))
    assert not any(holds_both(seed, 0) for seed in range(10))


def test_speed_moves_the_pitch(tmp_path):
    (tmp_path / "a").mkdir()
    soundfile.write(tmp_path / "a" / "take.wav", voice(400, 2), 8000)
    mixture, _ = mix(load_manifest(tmp_path), 0, 1, speed=(1.25, 1.25))
    assert np.abs(np.fft.rfft(mixture)).argmax() * 2 == 500


def test_ranks_split_a_batch_without_sharing_an_example(speech):
    examples = FreshMixtures(Mixer(speech, EVERYTHING, 8000, 800), 2, 0)
    whole = Batches(examples, 4)[5][0]
    assert len(np.unique(whole, axis=0)) == 4
    for rank in range(2):
        assert np.array_equal(Batches(examples, 4, rank, 2)[5][0], whole[rank::2])


def test_an_epoch_cuts_each_stored_mixture_once_in_step_with_its_sources(tmp_path):
    for number in range(1, 6):
        ramp = number / 10 + np.arange(300 * number) / 1e5
        for name, audio in {"mix": ramp, "s1": ramp / 4, "s2": 3 * ramp / 4}.items():
            (tmp_path / name).mkdir(exist_ok=True)
            soundfile.write(tmp_path / name / f"{number}.wav", audio, 8000, "FLOAT")
    examples = StoredMixtures(load_manifest(tmp_path), 8000, 0, 500)
    epoch = [examples[index] for index in range(5, 10)]
    assert sorted(round(10 * mixture[0]) for mixture, _ in epoch) == [1, 2, 3, 4, 5]
    for mixture, sources in epoch:
        assert sources.shape == (2, 500)
        np.testing.assert_allclose(sources.sum(0), mixture, atol=1e-6)


def test_lone_talkers_phase_in(speech):
    examples = FreshMixtures(Mixer(speech, Mixing(lone=1), 8000, 800), 2, 0, overlapped_examples=20)
    both_talk = [examples[index][1][1].any() for index in range(60)]
    assert all(both_talk[:20]) and 0 < sum(both_talk[20:40]) < 20 and not any(both_talk[40:])
