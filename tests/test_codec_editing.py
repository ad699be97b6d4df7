"""Editing, on an STFT: a codec that needs no weights. test_codec_weights.py does the same on Mimi."""

import json
from dataclasses import replace

import av
import numpy as np
import pytest
import torch
from sonoprism.codec.edit.partials import find_scene
from typer.testing import CliRunner

from sonoprism.audio import read_audio, write_audio
from sonoprism.cli import app
from sonoprism.codec import edit_pitch
from sonoprism.codec.adapters.architectures import stft_codec
from sonoprism.codec.edit import editing
from sonoprism.errors import AudioError, ModelError, SonoprismError

RATE = 8000
STFT = stft_codec(RATE, 512, 160)


def tone(hertz, seconds=2.0, amplitude=0.1, phase=1.0, rate=RATE):
    return amplitude * np.sin(2 * np.pi * hertz * np.arange(round(seconds * rate)) / rate + phase)


def note(hertz, seconds=0.8):
    sound = sum(tone(hertz * number, seconds, 0.1 / number, number**2) for number in range(1, 6))
    return sound * np.minimum(1, 20 * np.hanning(len(sound)))


def phasor(audio, hertz, rate=RATE):
    window = np.hanning(len(audio))
    return 2 * (audio * window) @ np.exp(-2j * np.pi * hertz * np.arange(len(audio)) / rate) / window.sum()


def amplitudes(audio, *frequencies, rate=RATE):
    return [abs(phasor(audio, hertz, rate)) for hertz in frequencies]


def edit(audio, source, target, codec=STFT, **options):
    return edit_pitch(codec, audio, source, target, sample_rate=RATE, **options)


def test_levels_and_a_mistuned_pitch_are_measured():
    scene = find_scene(tone(446.3, amplitude=0.02) + tone(700, amplitude=0.3), RATE, 440, harmonic=False)
    assert scene.pitch == pytest.approx(446.3, abs=0.05)
    assert [scene.moved.levels[0, 200], *scene.kept.levels[:, 200]] == pytest.approx([0.02, 0.3], rel=0.01)


def test_a_tone_moves_and_one_that_shares_its_alias_keeps_its_level_and_phase():
    kept = tone(610, amplitude=0.2)  # 310 and 610 Hz both alias to 10 Hz
    result = edit(tone(310, amplitude=0.05) + kept, 310, "A4")
    assert amplitudes(result.audio, 310, 440) == pytest.approx([0, 0.05], abs=0.002)
    assert abs(phasor(result.audio, 610) - phasor(kept, 610)) < 0.005
    assert result.outcome == "worked" and result.reading.source_db < -20


def test_the_output_is_the_decoders_and_the_recording_is_encoded_as_it_is():
    audio, heard, decoded = (tone(300) + tone(500)).astype(np.float32), [], []

    def decoder(latent):
        decoded.append(STFT.decoder(latent))
        return decoded[-1]

    with STFT.encoder.register_forward_pre_hook(lambda _, inputs: heard.extend(inputs[0][:, 0])):
        result = edit(audio, 300, 400, replace(STFT, decoder=decoder))
    assert np.array_equal(result.audio, decoded[0][0, 0, : len(audio)])
    assert sum(np.array_equal(each, audio) for each in heard) == 1


def test_one_note_of_a_melody_moves_and_those_that_share_its_harmonics_stay():
    melody = np.concatenate([note(hertz) for hertz in (260, 390, 520, 130)])
    moved, *others = edit(melody, 260, 300, harmonic=True).audio.reshape(4, -1)
    assert amplitudes(moved, 260, 520, 300, 600, 900) == pytest.approx([0, 0, 0.1, 0.05, 0.033], abs=0.006)
    assert np.std(np.ravel(others) - melody[len(moved) :]) < 0.05 * melody.std()


def test_a_short_tone_is_removed_with_its_edges():
    assert edit(np.pad(tone(300, 0.5), RATE // 2), 300, 400).reading.source_db < -20


def test_vibrato_is_not_reported_as_a_success():
    result = edit(tone(440, phase=tone(6, amplitude=1.6)), 440, 350)
    assert result.outcome != "worked" and "vibrato" in result.explanation


def test_an_edit_can_be_confined_in_time():
    before, inside, after = edit(tone(300, 3), 300, 400, start=1, end=2).audio.reshape(3, -1)
    assert [amplitudes(part, 300, 400) for part in (before, inside, after)] == [
        pytest.approx(expected, abs=0.005) for expected in ([0.1, 0], [0, 0.1], [0.1, 0])
    ]


def test_segments_join_without_a_seam_and_skip_where_the_tone_is_absent():
    audio, steps = tone(517.3, 17) + np.pad(tone(301.7, 9), (0, 8 * RATE)), []
    result = edit(audio, 300, 433.3, progress=lambda *step: steps.append(step))
    levels = [amplitudes(part, 433.3, 517.3) for part in result.audio.reshape(-1, RATE // 10)]
    assert np.array(levels[3:87]) == pytest.approx(0.1, abs=0.005)
    assert np.array(levels[95:-3]) == pytest.approx(np.tile([0, 0.1], (72, 1)), abs=0.002)
    assert len(result.segments) == 2 and steps == [(done, 3) for done in range(4)]


def test_trim_corrects_a_decoder_that_is_too_quiet():
    quiet = replace(STFT, decoder=lambda latent: 0.6 * STFT.decoder(latent))
    assert edit(tone(300), 300, 400, quiet, trim=False).reading.target_db == pytest.approx(-4.4, abs=0.2)
    assert amplitudes(edit(tone(300), 300, 400, quiet).audio, 400) == pytest.approx([0.1], rel=0.05)


def test_a_pitch_that_the_codec_cannot_reproduce_is_explained():
    def muffled(latent):
        return STFT.decoder(latent * (torch.arange(latent.shape[1]) < 128)[:, None])

    result = edit(tone(300), 300, 2000, replace(STFT, decoder=muffled))
    assert result.outcome == "failed" and "can't reproduce this sound at 2000.0 Hz" in result.summary()


@pytest.mark.parametrize(
    ("audio", "options", "message"),
    [
        (tone(500), {}, "no steady tone .* strongest tones are at 500.0 Hz"),
        (np.zeros(RATE), {}, "has no steady tone"),
        (np.random.default_rng(0).normal(0, 0.1, RATE), {}, "has no steady tone"),
        (note(600), {"harmonic": True}, "no steady note"),
        (note(150), {"harmonic": True}, "no steady note"),
        (tone(300), {"start": 5}, "between those times"),
        (tone(300), {"start": 1, "end": 0.5}, "must start"),
        (tone(300, 0.1), {}, "at least 0.5 s"),
        (tone(300) * np.nan, {}, "NaN"),
    ],
)
def test_what_cannot_be_edited_is_explained(audio, options, message):
    with pytest.raises(AudioError, match=message):
        edit(audio, 300, 400, **options)


def test_limits(monkeypatch):
    with pytest.raises(AudioError, match="must be under 3840 Hz"):
        edit(tone(300), 300, 5000)
    with pytest.raises(ModelError, match="no decoder"):
        edit(tone(300), 300, 400, replace(STFT, decoder=None))
    monkeypatch.setattr(editing, "MAX_SAMPLES", RATE)
    with pytest.raises(AudioError, match="at most"):
        edit(tone(300), 300, 400)


def edit_command(recording, output, *more):
    words = ["codec", "edit", "stft", recording, "-o", output, "--from", "A4", "--to", "C5", *more]
    return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)


def test_the_command_keeps_rate_length_and_channels_and_overwrites_nothing(tmp_path):
    recording, output = tmp_path / "in.wav", tmp_path / "new" / "out.flac"
    stereo = np.stack([tone(440, 1.2345, rate=44100), tone(700, 1.2345, rate=44100)])
    write_audio(recording, stereo, 44100)

    def run(output, *more):
        return edit_command(recording, output, *more).stdout

    assert json.loads(run(output, "--json"))["outcome"] == "worked"
    (left, right), rate = read_audio(output)
    assert (rate, len(left)) == (44100, stereo.shape[1])
    assert amplitudes(left, 440, 523.25, rate=rate) == pytest.approx([0, 0.1], abs=0.005)
    assert amplitudes(right, 700, 523.25, rate=rate) == pytest.approx([0.1, 0], abs=0.005)
    for path, more, message in (
        (output, [], "--overwrite"),
        (recording, ["--overwrite"], "is the input"),
        (tmp_path / "out.txt", [], "formats are"),
    ):
        with pytest.raises(SonoprismError, match=message):
            run(path, *more)
    assert "Moving 440.0 Hz to 523.3 Hz worked." in run(output, "--overwrite")
    assert list(output.parent.iterdir()) == [output]


@pytest.mark.parametrize("suffix", ["flac", "mp3", "opus", "wav"])
def test_an_edit_of_a_full_scale_input_is_turned_down_where_it_would_clip(suffix, tmp_path):
    # The odd harmonics flatten the peaks, which come back once the fundamental has moved.
    square = sum(tone(440 * k, 1, 1 / k, phase=0) for k in (1, 3, 5))
    write_audio(tmp_path / "in.wav", square / np.abs(square).max(), RATE)
    unclipped = edit_pitch("stft", tmp_path / "in.wav", "A4", "C5").audio
    assert np.abs(unclipped).max() > 1.2
    report = json.loads(edit_command(tmp_path / "in.wav", tmp_path / f"out.{suffix}", "--json").stdout)
    written, _ = read_audio(tmp_path / f"out.{suffix}")
    assert (report["gain_db"] == 0) == (suffix == "wav") == (np.abs(written).max() > 1)
    if suffix in ("flac", "wav"):
        np.testing.assert_allclose(written, unclipped * 10 ** (report["gain_db"] / 20), atol=1e-5)


def test_the_command_edits_the_chosen_stream_on_the_chosen_threads(tmp_path, monkeypatch):
    with av.open(tmp_path / "in.mkv", "w") as container:
        streams = [container.add_stream("pcm_f32le", RATE, layout="mono") for _ in range(2)]
        for stream, hertz in zip(streams, (1000, 440), strict=True):
            frame = av.AudioFrame.from_ndarray(tone(hertz, 1)[None].astype(np.float32), "flt", "mono")
            frame.rate, frame.pts = RATE, 0
            container.mux([*stream.encode(frame), *stream.encode(None)])
    with pytest.raises(AudioError, match="1000"):
        edit_command(tmp_path / "in.mkv", tmp_path / "out.wav")
    run, seen, wanted = editing.Editor.run, [], torch.get_num_threads() + 1
    monkeypatch.setattr(editing.Editor, "run", lambda *a: seen.append(torch.get_num_threads()) or run(*a))
    edit_command(tmp_path / "in.mkv", tmp_path / "out.wav", "--stream", 2, "--threads", wanted)
    (edited,), _ = read_audio(tmp_path / "out.wav")
    assert amplitudes(edited, 440, 523.25) == pytest.approx([0, 0.1], abs=0.005) and seen == [wanted]
