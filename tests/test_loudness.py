"""--loudness, measured by another implementation of BS.1770 than the one that it uses."""

import tracemalloc
from pathlib import Path

import numpy as np
import pyloudnorm
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles import RATE, conversation, oracle_separator, snr
from scipy.signal import resample_poly
from typer.testing import CliRunner

from sonoprism import Enhancement, Separation, SonoprismError
from sonoprism.audio import read_audio, resample, write_audio
from sonoprism.cli import app
from sonoprism.outputs.loudness import limited, measure
from sonoprism.outputs.manifest import read_manifest
from sonoprism.outputs.sound import Sounds, write_levelled

EXAMPLES = Path(__file__).parents[1] / "examples"
READER, DEALER = (read_audio(EXAMPLES / f"conversation/{name}.flac")[0][0] for name in ("reader", "dealer"))


def lufs(audio, rate):
    return pyloudnorm.Meter(rate, filter_class="DeMan").integrated_loudness(np.float64(audio).T)


def true_peak(audio):
    return 20 * np.log10(np.abs(resample_poly(np.float64(audio), 4, 1, axis=-1)).max())


def saved(folder, tracks, rate=16000, **options):
    tracks = np.float32(tracks)
    Separation(tracks, rate, tracks.sum(0)[None]).save(folder, "a", **options)
    manifest = read_manifest(folder / "a.json")
    return [read_audio(folder / track["file"]) for track in manifest["tracks"]], manifest


def test_the_meter_reads_the_tone_of_the_standard():
    tone = np.float32(np.sin(2 * np.pi * 997 * np.arange(96000) / 48000))[None]
    assert measure([tone], 48000) == pytest.approx(-3.01, abs=0.02)
    assert measure([tone.repeat(2, 0)], 48000) == pytest.approx(0, abs=0.02)
    for channel, expected in {2: -3.01, 3: None, 4: -1.52}.items():  # the centre, the LFE, a surround
        surround = np.eye(6, dtype=np.float32)[:, [channel]] * tone
        assert measure([surround], 48000, "5.1") == pytest.approx(expected, abs=0.02)
    assert measure([tone.repeat(3, 0)], 48000) == pytest.approx(1.76, abs=0.02)


@pytest.mark.parametrize(
    ("rate", "format", "target"),
    [
        (8000, "wav", -23),
        (16000, "wav", -16),
        (44100, "flac", -16),
        (22050, "mp3", -17),
        (48000, "opus", -19),
    ],
)
def test_a_quiet_and_a_loud_voice_end_at_one_loudness(tmp_path, rate, format, target):
    voices = resample(np.stack([0.02 * READER, 8 * DEALER]), 16000, rate)
    tracks, manifest = saved(tmp_path, voices, rate, format=format, loudness=target)
    lossy = format in ("mp3", "opus")
    for (audio, written_rate), entry in zip(tracks, manifest["tracks"], strict=True):
        assert lufs(audio, written_rate) == pytest.approx(target, abs=0.2)
        assert true_peak(audio) < (0 if lossy else -0.8)
        assert entry["loudness"] == pytest.approx(target, abs=0.1)
    assert not manifest["notices"]


def test_a_track_with_room_for_its_peaks_only_gets_a_gain(tmp_path):
    [(audio, _)], manifest = saved(tmp_path, [READER], loudness=-30)
    assert snr(audio[0], READER * 10 ** (manifest["tracks"][0]["gain_db"] / 20)) > 70


def test_one_click_does_not_hold_a_track_down(tmp_path):
    clicked = READER * 0.1
    clicked[80000] = 1
    [(audio, rate)], manifest = saved(tmp_path, [clicked], loudness=-23)
    assert lufs(audio, rate) == pytest.approx(-23, abs=0.2) and true_peak(audio) < -0.8
    assert snr(audio[0, :78000], clicked[:78000] * 10 ** (manifest["tracks"][0]["gain_db"] / 20)) > 70


def test_a_loudness_out_of_reach_gets_a_notice_and_no_clipping(tmp_path):
    [(audio, rate)], manifest = saved(tmp_path, [READER], loudness=-5)
    reached = manifest["tracks"][0]["loudness"]
    assert reached == pytest.approx(lufs(audio, rate), abs=0.2) and reached < -8 and true_peak(audio) < -0.8
    assert manifest["notices"] == [
        f"a_1.wav is at {reached:.1f} LUFS: it can't reach -5 without clipping or squashing"
    ]


def test_silence_and_dither_are_left_as_they_are(tmp_path):
    dither = np.float32(np.random.default_rng(0).normal(0, 3e-5, len(READER)))
    tracks, manifest = saved(tmp_path, [READER, 0 * READER, dither], loudness=-16)
    assert not tracks[1][0].any() and np.array_equal(tracks[2][0][0], dither)
    assert [track["loudness"] for track in manifest["tracks"][1:]] == [None, None]
    assert [notice.split()[0] for notice in manifest["notices"]] == ["a_3.wav"]


@pytest.mark.parametrize("samples", [1, 4000])
def test_a_track_too_short_to_measure_still_does_not_clip(tmp_path, samples):
    [(audio, _)], manifest = saved(tmp_path, [np.full(samples, 3.0)], format="flac", loudness=-16)
    assert audio.shape == (1, samples) and audio.max() < 0.9 and "too short" in manifest["notices"][0]


@pytest.mark.parametrize("rate", [16000, 44100])
def test_a_stereo_mp3_is_at_its_loudness_whatever_its_encoder_takes_off(tmp_path, rate):
    stereo = resample(np.stack([READER, DEALER])[:, :100_000], 16000, rate)
    [path] = Enhancement(stereo, rate, stereo).save(tmp_path, format="mp3", loudness=-16)
    assert lufs(*read_audio(path)) == pytest.approx(-16, abs=0.2)


def test_stereo_keeps_its_balance(tmp_path):
    stereo = np.stack([READER, READER / 4])
    audio, rate = read_audio(Enhancement(stereo, 16000, stereo).save(tmp_path, loudness=-14)[0])
    assert lufs(audio, rate) == pytest.approx(-14, abs=0.2) and snr(4 * audio[1], audio[0]) > 100


@given(st.lists(st.integers(1, 40000), max_size=4, unique=True), st.floats(0.5, 200))
def test_the_limiter_holds_its_ceiling_however_the_sound_is_cut(cuts, gain):
    audio = READER[None, :40001] * np.float32(gain)
    whole, cut = (
        np.concatenate(list(limited(blocks, 8000, 0.5)), 1)
        for blocks in ([audio], np.split(audio, sorted(cuts), 1))
    )
    assert np.array_equal(whole, cut) and whole.shape == audio.shape and np.abs(whole).max() < 0.5001


def test_a_loud_residual_does_not_turn_the_tracks_down(tmp_path):
    voices = conversation([0, 1], pause=1)
    rumble = 3 * np.hanning(voices.shape[1]) ** 64
    write_audio(tmp_path / "a.wav", np.float32(np.r_[voices.sum(0), np.zeros(4 * RATE), rumble])[None], RATE)
    heard = oracle_separator().listen(tmp_path / "a.wav", turns=turns_file(tmp_path))
    outputs = heard.save(tmp_path / "out", format="flac", residual=True, loudness=-20)
    assert outputs.description["gain_db"] < -9
    assert [lufs(*read_audio(track)) for track in outputs.tracks] == pytest.approx([-20, -20], abs=0.2)


def turns_file(folder):
    (folder / "turns.txt").write_text("0\t3\tAnn\n4\t7\tBo\n")
    return folder / "turns.txt"


@pytest.mark.parametrize("command", [["separate", "--model", "separator"], ["enhance"]])
def test_the_commands_on_real_speech(tmp_path, command):
    arguments = [*command, str(EXAMPLES / "clip/two_voices.flac"), "-o", str(tmp_path), "--loudness"]
    assert CliRunner().invoke(app, [*arguments, "-18"]).exit_code == 0
    tracks = [read_audio(path) for path in tmp_path.glob("*.wav")]
    assert tracks and all(lufs(*track) == pytest.approx(-18, abs=0.2) for track in tracks)
    assert "other settings (loudness)" in CliRunner().invoke(app, [*arguments, "-23"]).output


@pytest.mark.parametrize("target", [16, 0, -70, np.nan, -np.inf])
def test_a_target_that_makes_no_sense_is_refused(tmp_path, target):
    with pytest.raises(SonoprismError, match="from -60 to -5 LUFS"):
        saved(tmp_path, [READER], loudness=target)
    assert not list(tmp_path.iterdir())


def test_raw_takes_no_loudness(tmp_path):
    with pytest.raises(SonoprismError, match="no loudness"):
        oracle_separator().separate_file(EXAMPLES / "clip/two_voices.flac", tmp_path, raw=True, loudness=-16)


def test_memory_does_not_grow_with_length(tmp_path, monkeypatch):
    monkeypatch.setattr("sonoprism.audio.spool.IN_MEMORY", 1 << 16)
    sounds = Sounds(["a.wav"], (READER[None, None, :32000] for _ in range(200)), 16000)  # 26 MB
    import scipy.ndimage  # noqa: F401 - its import is not what is measured

    tracemalloc.start()
    write_levelled(tmp_path, [sounds], "wav", lambda: None, [{"file": "a.wav"}], -23)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5e6
