"""Editing, on an STFT: a codec that needs no weights. test_codec_weights.py does the same on Mimi."""

import json
from dataclasses import replace

import av
import numpy as np
import pytest
import torch
from typer.testing import CliRunner

from sonoprism.audio import read_audio, write_audio
from sonoprism.cli import app
from sonoprism.codec import edit_pitch, load_codec
from sonoprism.codec.adapters.references import stft_codec
from sonoprism.codec.edit import editing, rendering
from sonoprism.errors import AudioError, ModelError, SonoprismError

RATE = 8000
SECONDS = np.arange(2 * RATE) / RATE
STFT = stft_codec(RATE, 512, 160)


def tone(hertz, seconds=2.0, amplitude=0.1, phase=1.0, rate=RATE):
    return amplitude * np.sin(2 * np.pi * hertz * np.arange(round(seconds * rate)) / rate + phase)


def note(hertz, seconds=0.8):
    sound = sum(tone(hertz * number, seconds, 0.1 / number, number**2) for number in range(1, 6))
    return sound * np.minimum(1, 20 * np.hanning(len(sound)))


def wavering(hertz):
    """Five harmonics of a pitch that is given for each sample."""
    phase = 2 * np.pi * np.cumsum(hertz) / RATE
    return sum(0.1 / number * np.sin(number * phase) for number in range(1, 6))


def round_trip(codec, audio):
    return codec.decode(codec.encode(audio[None])[0], len(audio))


def phasor(audio, hertz, rate=RATE):
    window = np.hanning(len(audio))
    return 2 * (audio * window) @ np.exp(-2j * np.pi * hertz * np.arange(len(audio)) / rate) / window.sum()


def amplitudes(audio, *frequencies, rate=RATE):
    return [abs(phasor(audio, hertz, rate)) for hertz in frequencies]


def edit(audio, source, target, codec=STFT, **options):
    return edit_pitch(codec, audio, source, target, sample_rate=RATE, **{"compare": False} | options)


def test_a_note_moves_whole_by_default_and_lands_on_its_pitch_though_mistuned():
    result = edit(note(446.3), "A4", 500)
    assert amplitudes(result.audio, 446.3, 892.6, 500, 1000, 1500) == pytest.approx(
        [0, 0, 0.1, 0.05, 0.033], abs=0.003
    )
    assert result.outcome == "worked" and result.reading.measured_hz == pytest.approx(446.3, abs=0.3)


def test_one_partial_of_a_note_moves_alone():
    result = edit(note(200, 2), 600, 700, harmonic=False)
    assert amplitudes(result.audio, 200, 400, 600, 700, 800) == pytest.approx(
        [0.1, 0.05, 0, 0.033, 0.025], abs=0.003
    )
    assert result.outcome == "worked"


def test_one_note_of_a_chord_moves():
    result = edit(note(261.6, 2) + note(329.6, 2) + note(392, 2), "E4", "D#4")
    assert amplitudes(result.audio[6000:10000], 261.6, 392, 329.6, 659.2, 311.1, 622.3) == pytest.approx(
        [0.1, 0.1, 0, 0, 0.1, 0.05], abs=0.008
    )
    assert result.outcome == "worked"


def test_a_note_that_lands_on_a_neighbours_harmonic_is_heard_there():
    result = edit(tone(196) + tone(329.6), "E4", "G4")
    assert amplitudes(result.audio, 196, 329.6, 392) == pytest.approx([0.1, 0, 0.1], abs=0.005)
    assert result.outcome == "worked"


def test_the_pitch_is_found_and_the_others_are_named():
    result = edit(np.concatenate([note(260, 0.4), note(440, 1)]), None, 500)
    assert (
        result.from_hz == pytest.approx(440, abs=0.5) and "There is also C4 (260.0 Hz)" in result.notices[0]
    )
    assert amplitudes(result.audio[-RATE:], 440, 500) == pytest.approx([0, 0.1], abs=0.003)


def test_a_pitch_that_stays_where_it_is_has_worked():
    result = edit(note(441), "A4", "A4", compare=True)
    assert result.outcome == "worked" and not result.explanation


def test_a_tone_moves_and_one_that_shares_its_alias_keeps_its_level_and_phase():
    kept = tone(610, amplitude=0.2)  # 310 and 610 Hz both alias to 10 Hz
    result = edit(tone(310, amplitude=0.05) + kept, 310, "A4", harmonic=False)
    assert amplitudes(result.audio, 310, 440) == pytest.approx([0, 0.05], abs=0.002)
    assert abs(phasor(result.audio, 610) - phasor(kept, 610)) < 0.005
    assert result.outcome == "worked"


def test_a_signature_swap_gives_the_decoders_output_from_the_recordings_own_latent():
    audio, heard, decoded = (tone(300) + tone(500)).astype(np.float32), [], []

    def decoder(latent):
        decoded.append(STFT.decoder(latent))
        return decoded[-1]

    with STFT.encoder.register_forward_pre_hook(lambda _, inputs: heard.extend(inputs[0][:, 0])):
        result = edit(audio, 300, 400, replace(STFT, decoder=decoder), harmonic=False)
    assert np.allclose(result.audio, decoded[0][0, 0, : len(audio)], atol=1e-7)
    assert sum(np.array_equal(each, audio) for each in heard) == 1


def test_one_note_of_a_melody_moves_and_those_that_share_its_harmonics_stay():
    melody = np.concatenate([note(hertz) for hertz in (260, 390, 520, 130)])
    moved, *others = edit(melody, 260, 300).audio.reshape(4, -1)
    assert amplitudes(moved, 260, 520, 300, 600, 900) == pytest.approx([0, 0, 0.1, 0.05, 0.033], abs=0.006)
    assert np.std(np.ravel(others) - melody[len(moved) :]) < 0.05 * melody.std()


def test_a_short_tone_is_removed_with_its_edges():
    assert edit(np.pad(tone(300, 0.5), RATE // 2), 300, 400).reading.source_db < -20


@pytest.mark.parametrize(
    "semitones", [0.6 * np.sin(2 * np.pi * 6 * SECONDS), 2 * SECONDS], ids=["vibrato", "glide"]
)
def test_vibrato_and_glides_are_followed(semitones):
    hertz = 300 * 2 ** (semitones / 12)
    result = edit(wavering(hertz), 300, 360)
    # Each harmonic, turned back by the phase that it should have, stands still at its own level.
    phase = 2 * np.pi * np.cumsum(hertz) / RATE
    for number in (1, 2, 3):
        old, new = (
            np.abs((result.audio * np.exp(-1j * number * ratio * phase)).reshape(-1, 800).mean(1))[1:-1] * 2
            for ratio in (1, 1.2)
        )
        assert new == pytest.approx(0.1 / number, rel=0.1) and old.max() < 0.01
    assert result.outcome == "worked"


@pytest.mark.parametrize("splice", [False, True])
def test_the_other_notes_are_a_plain_round_trip_or_the_input_itself(splice):
    lossy = replace(STFT, decoder=lambda latent: STFT.decoder(torch.round(latent * 20) / 20))
    melody = np.concatenate([note(hertz) for hertz in (440, 349.2, 440, 698.5, 349.2, 440)]).astype(
        np.float32
    )
    result = edit(melody, "F4", "G4", lossy, splice=splice)
    expected = melody if splice else round_trip(lossy, melody)
    changed = np.abs(result.audio - expected).reshape(6, -1)[:, RATE // 12 : -RATE // 12].max(1) > 1e-6
    assert changed.tolist() == [False, True, False, False, True, False]
    assert [note.outcome for note in result.segments] == ["worked"] * 2


def test_the_papers_method_and_a_waveform_shift_are_reported_beside_ours():
    result = edit(tone(310) + tone(610), 310, 440, harmonic=False, compare=True)
    readings = result.comparison
    assert readings["signature"].outcome == "worked"
    assert readings["paper"].kept_db < -10  # 610 Hz shares the bins of 310 Hz
    assert readings["waveform"].old_energy < 0.03 and "the paper's bin swap alone" in result.summary()


def test_an_edit_can_be_confined_in_time():
    before, inside, after = edit(tone(300, 3), 300, 400, start=1, end=2).audio.reshape(3, -1)
    assert [amplitudes(part, 300, 400) for part in (before, inside, after)] == [
        pytest.approx(expected, abs=0.005) for expected in ([0.1, 0], [0, 0.1], [0.1, 0])
    ]


def test_segments_join_without_a_seam_and_skip_where_the_tone_is_absent(monkeypatch):
    monkeypatch.setattr(rendering, "PIECE_SECONDS", 4)
    audio, steps = tone(517.3, 17) + np.pad(tone(301.7, 9), (0, 8 * RATE)), []
    result = edit(audio, 300, 433.3, progress=lambda *step: steps.append(step))
    levels = [amplitudes(part, 433.3, 517.3) for part in result.audio.reshape(-1, RATE // 10)]
    assert np.array(levels[3:87]) == pytest.approx(0.1, abs=0.005)
    assert np.array(levels[95:-3]) == pytest.approx(np.tile([0, 0.1], (72, 1)), abs=0.002)
    assert len(result.segments) == 1 and steps == [(done, 4) for done in range(5)]


def test_trim_corrects_a_decoder_that_is_too_quiet():
    quiet = replace(STFT, decoder=lambda latent: 0.6 * STFT.decoder(latent))
    assert edit(tone(300), 300, 400, quiet, trim=False).reading.target_db == pytest.approx(-4.4, abs=0.2)
    assert amplitudes(edit(tone(300), 300, 400, quiet).audio, 400) == pytest.approx([0.1], rel=0.05)


def test_a_pitch_that_the_codec_cannot_reproduce_is_explained():
    def muffled(latent):
        return STFT.decoder(latent * (torch.arange(latent.shape[1]) < 128)[:, None])

    result = edit(tone(300), 300, 2000, replace(STFT, decoder=muffled), compare=True)
    assert result.outcome == "failed" and "can't reproduce this sound at 2000.0 Hz" in result.summary()


@pytest.mark.parametrize(
    ("audio", "options", "message"),
    [
        (tone(500), {"harmonic": False}, r"no tone within .* It has B4 \(500.0 Hz\)"),
        (np.zeros(RATE), {}, "no note with a clear pitch"),
        (np.random.default_rng(0).normal(0, 0.1, RATE), {}, "no note with a clear pitch"),
        (note(600), {}, "no note within .* It has D5"),
        (note(150), {}, "It has D3 .* --partial"),
        (tone(300), {"start": 5}, "between those times"),
        (tone(300), {"start": 1, "end": 0.5}, "must start"),
        (tone(300, 0.1), {}, "at least 0.5 s"),
        (tone(300) * np.nan, {}, "NaN"),
    ],
)
def test_what_cannot_be_edited_is_explained(audio, options, message):
    with pytest.raises(AudioError, match=message):
        edit(audio, 300, 400, **options)


def test_a_pitch_too_high_to_judge_is_refused():
    tone = np.sin(2 * np.pi * 440 * np.arange(48000) / 48000)
    with pytest.raises(AudioError, match="under 7680 Hz"):
        edit_pitch(load_codec("stft", sample_rate=48000), tone, 440, 9000, sample_rate=48000)


def test_limits(monkeypatch):
    with pytest.raises(AudioError, match="must be under 3840 Hz"):
        edit(tone(300), 300, 5000)
    with pytest.raises(SonoprismError, match="Choose from frames"):
        edit(tone(300), 300, 400, method="gabor")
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
    assert "Moving A4 (440.0 Hz) to C5 (523.3 Hz) worked." in run(output, "--overwrite")
    assert list(output.parent.iterdir()) == [output]


@pytest.mark.parametrize("suffix", ["flac", "mp3", "opus", "wav"])
def test_an_edit_of_a_full_scale_input_is_turned_down_where_it_would_clip(suffix, tmp_path):
    # The odd harmonics flatten the peaks, which come back once the fundamental has moved.
    square = sum(tone(440 * k, 1, 1 / k, phase=0) for k in (1, 3, 5))
    write_audio(tmp_path / "in.wav", square / np.abs(square).max(), RATE)
    unclipped = edit_pitch("stft", tmp_path / "in.wav", "A4", "C5", harmonic=False).audio
    assert np.abs(unclipped).max() > 1.2
    report = json.loads(
        edit_command(tmp_path / "in.wav", tmp_path / f"out.{suffix}", "--json", "--partial").stdout
    )
    written, _ = read_audio(tmp_path / f"out.{suffix}")
    assert (report["gain_db"] == 0) == (suffix == "wav") == (np.abs(written).max() > 1)
    if suffix in ("flac", "wav"):
        np.testing.assert_allclose(written, unclipped * 10 ** (report["gain_db"] / 20), atol=1e-5)


def test_the_verdict_is_of_the_file_that_was_written(tmp_path, monkeypatch):
    write_audio(tmp_path / "in.wav", note(440), RATE)
    monkeypatch.setattr(
        "sonoprism.codec.edit.result.write_audio", lambda path, *_, **__: write_audio(path, note(440), RATE)
    )
    run = edit_command(tmp_path / "in.wav", tmp_path / "out.wav")
    assert run.exit_code == 1 and "failed" in run.stdout and "the old pitch is heard 100%" in run.stdout


def test_the_command_edits_the_chosen_stream_on_the_chosen_threads(tmp_path, monkeypatch):
    with av.open(tmp_path / "in.mkv", "w") as container:
        streams = [container.add_stream("pcm_f32le", RATE, layout="mono") for _ in range(2)]
        for stream, hertz in zip(streams, (1000, 440), strict=True):
            frame = av.AudioFrame.from_ndarray(tone(hertz, 1)[None].astype(np.float32), "flt", "mono")
            frame.rate, frame.pts = RATE, 0
            container.mux([*stream.encode(frame), *stream.encode(None)])
    with pytest.raises(AudioError, match="1000"):
        edit_command(tmp_path / "in.mkv", tmp_path / "out.wav")
    run, seen, wanted = rendering.Renderer.render, [], torch.get_num_threads() + 1
    monkeypatch.setattr(
        rendering.Renderer, "render", lambda *a: seen.append(torch.get_num_threads()) or run(*a)
    )
    edit_command(tmp_path / "in.mkv", tmp_path / "out.wav", "--stream", 2, "--threads", wanted)
    (edited,), _ = read_audio(tmp_path / "out.wav")
    assert amplitudes(edited, 440, 523.25) == pytest.approx([0, 0.1], abs=0.005) and seen == [wanted]
