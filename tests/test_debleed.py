"""Three real voices, each with a microphone that hears the other two."""

import json
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import soxr
from scipy import signal
from typer.testing import CliRunner

from sonoprism import SonoprismError
from sonoprism.audio import read_audio, write_audio
from sonoprism.cli import app
from sonoprism.debleed import cancelling, debleed, debleed_files
from sonoprism.metrics import si_sdr

RATE, PEOPLE = 16000, ("reader", "dealer", "driver")
EXAMPLE = Path(__file__).parents[1] / "examples" / "conversation"


@cache
def voices():
    """The first is 10 dB quieter than the others."""
    return np.concatenate([read_audio(EXAMPLE / f"{name}.flac")[0] for name in PEOPLE]) * [[0.3], [1], [1]]


def microphones(own, echo=0.0, hiss=1e-5):
    """Bleed is 12 dB down and some milliseconds late, and half of it is the room's if there is an echo."""
    random = np.random.default_rng(0)
    heard = own + hiss * random.standard_normal(own.shape)
    for mic, talker in np.argwhere(1 - np.eye(len(own))):
        tail = random.standard_normal(int(echo * RATE)) * np.geomspace(1, 1e-3, int(echo * RATE))
        path = np.r_[np.zeros(random.integers(30, 120)), 1, tail / (np.linalg.norm(tail) or 1)]
        heard[mic] += signal.fftconvolve(own[talker], path / 4 / np.linalg.norm(path))[: own.shape[1]]
    return heard.astype(np.float32)


def snr(estimate, reference):
    """Unlike SI-SDR, it also holds the level."""
    return 10 * np.log10(np.sum(reference**2) / (np.sum((estimate - reference) ** 2) + 1e-30))


def pair(seconds=10):
    own = voices()[:2, : seconds * RATE]
    return own, microphones(own)


@pytest.fixture
def files(tmp_path):
    paths = [tmp_path / "host.wav", tmp_path / "guest.wav"]
    for path, sound in zip(paths, pair(7)[1], strict=True):
        write_audio(path, sound, RATE)
    return paths


def test_three_microphones_in_a_room_beat_a_mask_of_their_powers():
    heard = microphones(voices(), echo=0.35)
    spectra = signal.stft(heard, nperseg=1024)[2]
    masked = signal.istft(spectra * np.abs(spectra) ** 2 / (np.abs(spectra) ** 2).sum(0))[1]
    (result,) = debleed(heard, RATE)
    assert result.audio.shape == heard.shape and not result.notices
    for ours, plain, own in zip(result.audio, masked, voices(), strict=True):
        assert snr(ours, own) > max(22, si_sdr(plain[: len(own)], own) + 5)


def test_the_command_matches_gains_starts_clocks_lengths_and_rates(tmp_path):
    both = np.stack([microphones(voices(), echo=0.2), voices()], axis=1)  # (microphones, 2, samples)
    recorders = [(48000, 0, 4.0, 70, 0), (44100, 100, 1.0, 0, 3), (16000, -60, 0.2, 12.5, 0)]
    paths, expected = [tmp_path / f"{name}.wav" for name in PEOPLE], []
    for path, sounds, (rate, ppm, gain, early, late) in zip(paths, both, recorders, strict=True):
        sounds = np.pad(gain * sounds, [(0, 0), (int(early * RATE), late * RATE)])
        heard, own = soxr.resample(sounds.T, RATE, rate * (1 + ppm * 1e-6)).T
        write_audio(path, heard, rate)
        expected.append((own, rate))
    run = CliRunner().invoke(app, ["debleed", *map(str, paths), "-o", str(tmp_path / "out")])
    assert run.exit_code == 0, run.output
    for name, (own, rate) in zip(PEOPLE, expected, strict=True):
        audio, found = read_audio(tmp_path / "out" / f"{name}_debled.wav")
        assert (audio.shape, found) == ((1, len(own)), rate)
        assert snr(audio[0], own) > 22
    notices = json.loads((tmp_path / "out" / "dealer.debled.json").read_text())["notices"]
    assert notices[0].startswith(("it starts 70.0", "it starts 69.9"))
    assert notices[1] == "its clock runs 100 ppm faster than that of reader.wav"
    assert all(notice in run.stderr for notice in notices)


def test_passages_join_up(monkeypatch):
    monkeypatch.setattr(cancelling, "PASSAGE", 4 * RATE)
    own, heard = pair(13)
    assert min(map(snr, debleed(heard, RATE)[0].audio, own, strict=True)) > 25


def test_treble_and_telephone_rates_are_cleaned_too():
    own = soxr.resample(pair()[0].T, RATE, 48000).T
    hiss = signal.lfilter([1, -1], 1, np.random.default_rng(0).standard_normal(own.shape))
    own = own + hiss * signal.oaconvolve(np.abs(own), np.full((1, 960), 0.1 / 960), "same")
    heard = own + np.roll(own[::-1], 200, axis=1) / 4
    treble = signal.butter(8, 9000, "high", fs=48000, output="sos")
    ours, wanted, before = (
        signal.sosfilt(treble, x[0]) for x in (debleed(heard, 48000)[0].audio, own, heard)
    )
    assert snr(ours, wanted) > snr(before, wanted) + 8
    own, heard = (soxr.resample(x.T, RATE, 8000).T for x in pair())
    assert min(map(snr, debleed(heard, 8000)[0].audio, own, strict=True)) > 25


def test_a_breath_and_a_laugh_stay_while_another_talks():
    own = voices()[1::-1].copy()
    busy = np.argmax(np.convolve((own[1] ** 2 * (own[0] == 0))[::100], np.ones(160), "valid")) * 100
    time, level = np.arange(RATE // 2) / RATE, own[0][own[0] != 0].std()
    noise = signal.lfilter([1], [1, -0.7], np.random.default_rng(1).standard_normal(len(time)))
    breath = 0.04 * level * noise * np.hanning(len(time))
    laugh = 0.3 * level * signal.sawtooth(2 * np.pi * 330 * time) * np.sin(2 * np.pi * 3 * time) ** 2
    for index, sound in enumerate([breath, laugh]):
        own[0, busy + index * len(time) :][: len(time)] += sound
    ours = debleed(microphones(own, echo=0.3), RATE)[0].audio[0, busy:]
    for kept, sound in zip(ours[:RATE].reshape(2, -1), [breath, laugh], strict=True):
        assert kept @ sound / (sound @ sound) > 0.9 and snr(kept, sound) > 10


@pytest.mark.parametrize("hiss", [0, 1e-4])
def test_microphones_with_no_bleed_are_left_as_they_are(hiss):
    heard = (voices() + hiss * np.random.default_rng(0).standard_normal(voices().shape)).astype(np.float32)
    assert min(map(snr, debleed(heard, RATE)[0].audio, heard, strict=True)) > 40
    for result, sound in zip(debleed(list(heard), RATE), heard, strict=True):
        assert np.array_equal(result.audio[0], sound)
        assert "shares no sound" in result.notices[0]


def test_bleed_may_go_one_way():
    own, heard = pair(22)
    headset = own[1] + 1e-5 * np.random.default_rng(1).standard_normal(own.shape[1])
    host, guest = debleed([heard[0], headset], RATE)
    assert snr(host.audio[0], own[0]) > 25 and snr(guest.audio[0], headset) > 40


def test_a_guest_who_never_speaks_takes_nothing_from_a_host_who_knocks():
    own = voices()[:2] * [[1], [0]]
    heard = microphones(own, echo=0.3)
    heard[0, :: RATE // 2] += 0.3
    (result,) = debleed(heard, RATE)
    assert snr(result.audio[0], heard[0]) > 40
    assert result.audio[1].std() < 0.05 * heard[1].std()
    assert result.notices == ["channel 2 seems to have no talker of its own"]


def test_a_knock_on_one_microphone_is_not_put_into_another():
    own = voices()[:2]
    heard, quiet = microphones(own, echo=0.3), np.convolve(own.any(0)[::100], np.ones(160), "valid").argmin()
    at = 100 * quiet + RATE // 2
    heard[1, at : at + 400] += 0.2 * np.random.default_rng(0).standard_normal(400)
    host, guest = debleed(heard, RATE)[0].audio
    near = slice(at - RATE // 10, at + RATE // 4)
    assert host[near].std() < 2 * heard[0, near].std() and snr(guest[near], heard[1, near]) > 30
    assert snr(host, own[0]) > 22


def test_sound_that_is_on_one_input_alone_does_not_cost_its_talker():
    heard = microphones(voices()[:2] * [[1], [0]], echo=0.3)
    heard[0] += voices()[2] / 2
    assert snr(debleed(heard, RATE)[0].audio[0], heard[0]) > 40


def test_two_copies_of_one_microphone_do_not_cancel_each_other():
    sound = pair()[1][0]
    (result,) = debleed(np.stack([sound, 0.9 * sound]), RATE)
    assert snr(result.audio, np.stack([sound, 0.9 * sound])) > 60
    assert "channel 1 hears the same as channel 2" in result.notices[0]


def test_a_stereo_file_may_be_one_microphone():
    own, heard = pair()
    pan = np.array([[1], [0.4]])
    host, guest = debleed([pan * heard[0], heard[1]], RATE)
    assert min(map(snr, [*host.audio, *guest.audio], [*pan * own[0], own[1]], strict=True)) > 25
    assert not host.notices


def test_a_muted_microphone_stays_silent_and_a_late_one_is_named():
    own, heard = pair(22)
    muted = slice(4 * RATE, 6 * RATE)
    heard[0, muted] = 0
    host, guest = debleed([heard[0], heard[1, 3 * RATE :]], RATE, guess=False)
    assert not host.audio[0, muted].any()
    assert snr(host.audio[0, 7 * RATE :], own[0, 7 * RATE :]) > 25
    assert host.notices == ["input 2 has no sound before 3.0 s, so its talker is not removed there"]
    assert guest.start == pytest.approx(3, abs=0.02)


@pytest.mark.parametrize("stopped", [False, True], ids=["started late", "stopped early"])
@pytest.mark.slow
def test_a_talker_whose_microphone_is_off_is_removed_by_their_voice(stopped):
    own = np.hstack([voices()[:2], soxr.resample(voices()[:2].T, 100, 102).T])  # a copy would match twice
    heard, half, seen = microphones(own, echo=0.2), voices().shape[1], []
    gap, covered = (slice(half, None), slice(half))[:: 1 if stopped else -1]
    host, _ = debleed([heard[0], heard[1, covered]], RATE, progress=lambda done, _: seen.append(done))
    ours, wanted = host.audio[0], own[0]
    assert snr(ours[gap], wanted[gap]) > snr(heard[0, gap], wanted[gap]) + 3
    assert ours[gap] @ wanted[gap] > 0.9 * wanted[gap] @ wanted[gap]
    assert snr(ours[covered], wanted[covered]) > 20
    assert ["by voice alone" in notice for notice in host.notices] == [True]
    assert np.diff(seen).min() > -1e-9


@pytest.mark.parametrize("samples", [3, 900, 20000])
@pytest.mark.parametrize("scale", [0, 1e-6, 1, 3e4])
def test_any_length_and_level_comes_back_whole(samples, scale):
    heard = scale * pair()[1][:, RATE : RATE + samples]
    for inputs in heard, list(heard):
        audio = np.concatenate([result.audio for result in debleed(inputs, RATE)])
        assert audio.shape == heard.shape and np.abs(audio).max() <= 1.1 * np.abs(heard).max()


def test_outputs_are_kept_until_any_microphone_changes(files, tmp_path):
    out, seen = tmp_path / "out", []
    first = debleed_files(files, out, format="flac", residual=True, progress=lambda *now: seen.append(now))
    assert [file.name for file in first[files[0]].files] == [
        "host_debled.flac",
        "host_debled_residual.flac",
        "host.debled.json",
    ]
    assert np.diff([done for done, _ in seen]).min() > -1e-9 and seen[-1] == (7, 7)
    assert all(kept.kept for kept in debleed_files(files[::-1], out, format="flac", residual=True).values())
    write_audio(files[1], 2 * read_audio(files[1])[0], RATE)
    with pytest.raises(SonoprismError, match=r"host.debled.json came from other settings \(microphones\)"):
        debleed_files(files, out, format="flac", residual=True)
    again = debleed_files(tmp_path, out, overwrite=True, loudness=-23)  # the folder, less our own outputs
    assert sorted(path.name for path in out.glob("*_*")) == ["guest_debled.wav", "host_debled.wav"]
    assert again[files[0]].description["tracks"][0]["loudness"] == pytest.approx(-23, abs=0.2)


def test_a_fault_in_any_input_or_output_writes_nothing(files, tmp_path):
    (out := tmp_path / "out").mkdir()
    (broken := tmp_path / "broken.wav").write_text("not sound")
    write_audio(many := tmp_path / "many.wav", np.zeros((15, 100)), RATE)
    for paths, options, message in [
        ([], {}, "two or more microphones.* got 0"),
        (files[:1] * 2, {}, "two or more microphones.* got 1"),
        ([*files, many], {}, "up to 16 microphones.* got 17"),
        ([*files, broken], {}, "broken.wav"),
        ([*files, tmp_path / "gone.wav"], {}, "gone.wav: No such file"),
        (files, {"stream": 2}, "host.wav.*stream"),
        ([files[0], many], {"format": "mp3"}, "many.wav: mp3 takes 2 channels"),
    ]:
        with pytest.raises(SonoprismError, match=message):
            debleed_files(paths, out, **options)
    (mine := out / "guest_debled.wav").write_text("mine")
    with pytest.raises(SonoprismError, match="no known output"):
        debleed_files(files, out, overwrite=True)
    assert list(out.iterdir()) == [mine] and mine.read_text() == "mine"


def test_cancelling_leaves_no_file(files, tmp_path):
    def cancel(done, total):
        if done > 0.85 * total:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        debleed_files(files, tmp_path / "out", progress=cancel)
    assert not list((tmp_path / "out").iterdir())


def test_one_microphone_gets_one_line_and_torch_is_not_loaded(files, tmp_path):
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "sonoprism",
        "debleed",
        files[0],
        "-o",
        tmp_path / "o",
    ]
    run = subprocess.run(command, capture_output=True, text=True)
    (line,) = [line for line in run.stderr.splitlines() if not line.startswith("import time")]
    assert run.returncode == 1 and line.startswith("error: debleed needs two or more microphones")
    assert " torch\n" not in run.stderr
    assert not (tmp_path / "o").exists()
