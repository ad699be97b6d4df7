"""`live().push(block)`, and `sonoprism enhance` on a pipe."""

import gc
import io
import os
import runpy
import subprocess
import sys
import tracemalloc
from functools import cache
from pathlib import Path

import av
import numpy as np
import pytest
import soundfile
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from oracles import RATE, OracleNetwork, conversation, oracle_separator, snr

from sonoprism import Enhancer, Separator, SonoprismError
from sonoprism.audio import read_audio, resample, write_audio
from sonoprism.audio.pipe import PipeReader
from sonoprism.cli import main
from sonoprism.metrics import si_sdr
from sonoprism.separation import following
from sonoprism.separation.live import Pace

EXAMPLES = Path(__file__).parents[1] / "examples" / "conversation"
VOICES = conversation([0, 1, 0], turn=1.5, pause=0.3)
TALK = VOICES.sum(0)


def oracle_enhancer():
    """Keeps the first voice."""
    return Enhancer(OracleNetwork(tracks=1, bands=2), engine="plain", device="cpu")


ORACLES = {"enhancer": oracle_enhancer, "separator": oracle_separator}
either = pytest.mark.parametrize("kind", ORACLES)


def parts_of(live, audio, cuts=()):
    return [*map(live.push, np.split(audio, cuts, axis=-1)), live.flush()]


def sources_of(parts):
    return np.concatenate([part.sources for part in parts if part.sources.size], axis=1)


def turns_of(parts):
    """Whether each of two tracks speaks, every 20 ms."""
    speaking = np.zeros((2, 2000), bool)
    for part in parts:
        for turn in part.turns:
            speaking[
                turn.track, round(50 * (part.start + turn.start)) : round(50 * (part.start + turn.end))
            ] = 1
    return speaking


@cache
def in_one_block(kind):
    return parts_of(ORACLES[kind]().live(11025), uneven_stereo())


def uneven_stereo():
    return resample(np.stack([TALK, -0.9 * TALK + VOICES[1]]), RATE, 11025)


@either
@settings(max_examples=8)
@given(st.lists(st.integers(0, 3) | st.integers(0, 15000), max_size=25))
def test_the_output_does_not_depend_on_how_the_input_is_cut(kind, lengths):
    parts = parts_of(ORACLES[kind]().live(11025), uneven_stereo(), np.cumsum(lengths, dtype=int))
    assert np.array_equal(sources_of(parts), sources_of(in_one_block(kind)))
    if kind == "separator":
        assert np.array_equal(turns_of(parts), turns_of(in_one_block(kind))) and turns_of(parts).any()


@pytest.mark.parametrize(("kind", "promised"), [("enhancer", 0.5), ("separator", 2)])
def test_no_sample_is_held_longer_than_the_latency_and_each_part_says_when_it_starts(kind, promised):
    live, pushed, given, held = ORACLES[kind]().live(RATE), 0, 0, []
    for block in np.split(TALK, len(TALK) // 8):
        part, pushed = live.push(block), pushed + len(block)
        assert part.start == given / RATE
        assert np.array_equal(part.mixture[0], TALK[given : given + part.sources.shape[1]])
        given += part.sources.shape[1]
        held.append((pushed - given) / RATE)
    assert live.latency - 0.002 < max(held) <= live.latency <= promised
    last = live.flush()
    assert last.start == given / RATE and given + last.sources.shape[1] == len(TALK)


@either
@pytest.mark.parametrize(("rate", "samples"), [(1, 2), (50, 133), (8000, 1), (44100, 3), (8000, 14401)])
def test_any_rate_and_length_come_back_whole(kind, rate, samples):
    parts = parts_of(ORACLES[kind]().live(rate), TALK[200 : 200 + samples])
    assert sources_of(parts).shape[1] == samples and np.isfinite(sources_of(parts)).all()


@either
def test_a_stream_with_no_sound_ends_empty_and_takes_no_more(kind):
    live = ORACLES[kind]().live(RATE)
    assert live.push([]).sources.size == live.flush().sources.size == live.flush().sources.size == 0
    assert live.flush()._repr_html_() is None
    with pytest.raises(SonoprismError, match="has ended this stream"):
        live.push(TALK)


@either
def test_a_bad_block_is_refused_and_the_stream_goes_on(kind):
    live = ORACLES[kind]().live(RATE)
    parts = [live.push(TALK[:20000])]
    for block, cause in [
        (np.r_[TALK, np.nan], "NaN"),
        (np.zeros((2, 50)), "2 channels, and the first had 1"),
        (np.zeros((512, 1)), "transpose"),
        (np.zeros((1, 1, 50)), "real numbers"),
        (b"\0\1\2\3", "real numbers"),
        (None, "real numbers"),
    ]:
        with pytest.raises(SonoprismError, match=cause):
            live.push(block)
    parts += parts_of(live, torch.from_numpy(TALK[20000:]))
    assert np.array_equal(sources_of(parts), sources_of(parts_of(ORACLES[kind]().live(RATE), TALK)))


def test_bad_settings_are_refused_at_once():
    for call, cause in [
        (lambda: oracle_enhancer().live(0), "sample rate"),
        (lambda: oracle_separator().live(8000.5), "sample rate"),
        (lambda: oracle_enhancer().live(RATE, max_attenuation=-1), "max attenuation"),
        (lambda: oracle_separator().live(RATE, speakers=0), "speakers"),
        (lambda: Pace(past=1, step=0.2, ahead=0.1, fade=0.2), "fade"),
    ]:
        with pytest.raises(SonoprismError, match=cause):
            call()


def test_a_buffer_that_the_caller_fills_again_and_results_that_they_change_do_no_harm():
    live, buffer, kept = oracle_separator().live(RATE), np.zeros(400, np.float32), []
    for block in np.split(TALK, len(TALK) // 400):
        buffer[:] = block
        part = live.push(buffer)
        kept.append(part.sources.copy())
        part.sources[:] = part.mixture[:] = 1
    whole = sources_of(parts_of(oracle_separator().live(RATE), TALK))
    assert np.array_equal(np.concatenate([*kept, live.flush().sources], axis=1), whole)


def test_the_enhancer_keeps_channels_apart_and_limits_its_attenuation():
    stereo = np.stack([TALK, VOICES[1]])
    speech = sources_of(parts_of(oracle_enhancer().live(RATE, max_attenuation=20), stereo))
    assert snr(speech[0], VOICES[0] + 0.1 * VOICES[1]) > 30


def test_three_people_keep_their_tracks_and_a_spare_one_is_silent():
    voices = conversation([0, 1, 2, 1, 0, 2], pause=0.7)
    tracks = sources_of(parts_of(oracle_separator(3).live(RATE, speakers=4), voices.sum(0)))
    assert snr(tracks[:3], voices) > 30 and not tracks[3].any()


@either
@pytest.mark.slow
def test_memory_stays_flat(kind, monkeypatch):
    monkeypatch.setattr(following, "REMEMBERED", 4)
    model, sizes = ORACLES[kind](), []
    live = model.live(RATE)
    tracemalloc.start()
    for _ in range(7):
        live.push(TALK)
        gc.collect()
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert sizes[6] - sizes[1] < TALK.nbytes


@cache
def enhancer():
    return Enhancer.load(threads=1)


def test_real_speech_in_noise_is_within_a_decibel_of_the_offline_result():
    speech = read_audio(EXAMPLES / "three_voices.flac")[0][0, : 5 * 16000]
    noisy = speech + np.random.default_rng(0).normal(0, speech.std() / 2, len(speech))
    live = si_sdr(sources_of(parts_of(enhancer().live(16000), noisy))[0], speech)
    assert live > si_sdr(enhancer().enhance(noisy, 16000).sources[0], speech) - 1 > si_sdr(noisy, speech) + 2


def share_right(voices):
    """Of the 20 ms frames in which one of two people speaks alone, those where their track is the louder."""
    tracks = sources_of(parts_of(Separator.load("separator").live(16000), voices.sum(0)))
    frames = voices.shape[1] // 320
    power, found = ((x[:, : 320 * frames].reshape(2, -1, 320) ** 2).mean(2) for x in (voices, tracks))
    speaking = power > 0.003 * np.percentile(power, 98, axis=1, keepdims=True)
    same = np.mean((found.argmax(0) == speaking.argmax(0))[speaking.sum(0) == 1])
    return max(same, 1 - same)


def test_two_real_people_are_told_apart_within_a_few_turns():
    """One track for both would be right 65% of the time. A voice's first second is seldom right."""
    voices = np.concatenate([read_audio(EXAMPLES / f"{name}.flac")[0] for name in ("reader", "dealer")])
    assert share_right(voices) > 0.8


@pytest.mark.slow
def test_a_conversation_of_two_is_right_nine_tenths_of_the_time(shared):
    corpus = shared / "corpus"
    tools, random = runpy.run_path(corpus / "make_conversations.py"), np.random.RandomState(0)
    folders = random.choice(sorted((corpus / "speech" / "valid").iterdir()), 2, replace=False)
    voices = np.zeros((2, 200 * 16000), np.float32)
    for who, start, speech in tools["converse"]([tools["Talker"](f, random) for f in folders], 0.5, random):
        voices[who, start : start + len(speech)] = 0.04 * speech
    assert share_right(voices[:, : 60 * 16000]) > 0.9


class Trickle(io.BytesIO):
    """A pipe through which an odd number of bytes come at a time."""

    def read1(self, size):
        return self.read(min(size, 333))


def wav(audio=TALK, subtype="PCM_16", format="WAV"):
    soundfile.write(file := io.BytesIO(), audio.T, RATE, subtype, format=format)
    return file.getvalue()


def with_length(data, length):
    at = data.index(b"data") + 4
    return data[:at] + length.to_bytes(4, "little") + data[at + 4 :]


def encoded(format, codec):
    with av.open(file := io.BytesIO(), "w", format) as container:
        stream = container.add_stream(codec, RATE, layout="mono")
        frame = av.AudioFrame.from_ndarray(np.tile(TALK, 8 if format == "ipod" else 1)[None], "fltp", "mono")
        frame.rate, frame.pts = RATE, 0
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return file.getvalue()


def read_pipe(data):
    return np.concatenate(list(PipeReader(Trickle(data)).blocks()), axis=1)


@pytest.mark.parametrize("subtype", ["PCM_U8", "PCM_16", "PCM_24", "FLOAT", "DOUBLE", "ULAW"])
@pytest.mark.parametrize("format", ["WAV", "WAVEX", "RF64"])
def test_a_wav_is_read_exactly_and_none_of_it_is_held_back(subtype, format):
    pipe = Trickle(data := wav(VOICES[:, :4001], subtype, format))
    blocks = PipeReader(pipe).blocks()
    first = next(blocks)
    assert pipe.tell() == 333
    expected = soundfile.read(io.BytesIO(data), dtype="float32")[0].T
    assert np.array_equal(np.concatenate([first, *blocks], axis=1), expected)


@pytest.mark.parametrize("length", [0, 640, 641, 0x7FFFF000, 0xFFFFFFFF])
def test_sound_goes_on_past_the_length_that_a_header_guessed(length):
    assert np.array_equal(read_pipe(with_length(wav(), length)), read_pipe(wav()))


def test_tags_are_not_sound_and_wavs_may_follow_each_other():
    tagged = wav() + b"LIST\x0e\0\0\0INFOINAM\2\0\0\0a\0"
    assert np.array_equal(
        read_pipe(tagged + wav(VOICES[:, :0]) + wav() + tagged), np.tile(read_pipe(wav()), 3)
    )


@pytest.mark.parametrize(("format", "codec"), [("flac", "flac"), ("au", "pcm_s16be"), ("wav", "adpcm_ms")])
def test_other_formats_are_decoded_as_they_come(format, codec):
    data = encoded(format, codec)
    assert snr(read_pipe(data)[0, : len(TALK)], TALK) > 20
    assert snr(read_pipe(data[: len(data) // 2])[0, :8000], TALK[:8000]) > 20
    next(PipeReader(pipe := Trickle(data)).blocks())
    assert format == "flac" or pipe.tell() < len(data) / 3


def test_a_packet_that_is_damaged_leaves_silence_of_its_length():
    data = bytearray(encoded("adts", "aac"))
    whole, at = read_pipe(data), data.index(data[:3], len(data) // 3) + 7
    data[at : at + 20] = b"\x7f" * 20
    reader = PipeReader(Trickle(data))
    assert np.concatenate(list(reader.blocks()), axis=1).shape == whole.shape
    assert reader.lost == pytest.approx(1024 / RATE)


@pytest.mark.parametrize("after", [100, 20000])
def test_ctrl_c_gets_through_ffmpeg(after, capfd):
    class Interrupted(Trickle):
        def read1(self, size):
            if self.tell() > after:
                raise KeyboardInterrupt
            return super().read1(size)

    with pytest.raises(KeyboardInterrupt):
        list(PipeReader(Interrupted(encoded("au", "pcm_s16be"))).blocks())
    assert capfd.readouterr().err == ""


@pytest.fixture
def run(tmp_path, monkeypatch, capsysbinary):
    """Runs `enhance` on these bytes, and gives its exit status, output and lines of errors."""

    def run(data, *arguments):
        monkeypatch.setattr("sys.argv", ["sonoprism", "enhance", *map(str, arguments)])
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(Trickle(data)) if type(data) is bytes else data)
        with pytest.raises(SystemExit) as exit:
            main()
        output, errors = capsysbinary.readouterr()
        return exit.value.code, output, errors.decode().splitlines()

    monkeypatch.setattr(Enhancer, "load", lambda *a, **k: oracle_enhancer())
    monkeypatch.chdir(tmp_path)
    return run


def sound_in(output):
    audio, rate = soundfile.read(io.BytesIO(output), dtype="float32", always_2d=True)
    assert rate == RATE
    return audio.T


def test_the_command_gives_what_the_python_call_gives(run):
    stereo = np.stack([TALK, TALK[::-1]])
    status, output, errors = run(wav(stereo, "FLOAT"), "-", "-o", "-", "--input-rate", 44100)
    assert (status, errors) == (0, [])
    assert np.array_equal(sound_in(output), sources_of(parts_of(oracle_enhancer().live(RATE), stereo)))
    output = run(wav(stereo, "FLOAT"), "-", "-o", "-", "--channel", 2, "--start", 1, "--duration", 2)[1]
    assert np.array_equal(
        sound_in(output), sources_of(parts_of(oracle_enhancer().live(RATE), stereo[1, RATE : 3 * RATE]))
    )


def test_pcm_with_no_header_comes_back_as_such(run):
    status, output, _ = run(wav()[44:] + b"\1", "-", "-o", "-", "--input-rate", RATE)
    assert status == 0 and snr(np.frombuffer(output, "<i2") / 2**15, VOICES[0]) > 30


def test_a_pipe_that_closes_before_any_sound_ends_quietly(run):
    assert run(b"", "-", "-o", "-", "--input-rate", RATE) == (0, b"", [])
    status, output, errors = run(wav()[:44], "-", "-o", "-")
    assert (status, errors) == (0, []) and output.startswith(b"RIFF")


def test_a_file_goes_to_standard_output_as_it_would_to_a_folder(run):
    write_audio("talk.wav", np.tile(TALK, (6, 1)), RATE, layout="5.1")
    status, output, _ = run(b"", "talk.wav", "-o", "-")
    assert status == 0 and np.array_equal(sound_in(output), oracle_enhancer().enhance("talk.wav").sources)
    assert PipeReader(io.BytesIO(output)).layout == "5.1" and os.listdir() == ["talk.wav"]  # noqa: PTH208


@pytest.mark.parametrize(
    ("data", "arguments", "cause"),
    [
        (wav, "- -o out", "goes to standard output"),
        (wav, "- a.wav -o -", "takes one input, not 2"),
        (wav, "missing.wav -o -", "missing.wav: No such file"),
        (wav, "- -o - --loudness 0", "--loudness can't"),
        (wav, "- -o - --report", "--report can't"),
        (wav, "- -o - --format mp3", "is WAV"),
        (wav, "- -o - --channel 2", "no channel 2"),
        (wav, "- -o - --stream 2", "no sound stream 2"),
        (wav, "- -o - --max-attenuation -3", "max attenuation"),
        (bytes, "- -o -", "standard input: it is empty"),
        (lambda: wav()[:30], "- -o -", "not audio"),
        (lambda: b"Dear Ann,\n" * 50, "- -o -", "give --input-rate"),
        (lambda: b"", "- -o - --input-rate 9999999", "sample rate"),
        (lambda: wav(np.r_[np.nan, TALK], "FLOAT"), "- -o -", "NaN"),
        (lambda: encoded("ipod", "aac"), "- -o -", "give it as a file"),
    ],
)
def test_what_a_pipe_cannot_do_gets_one_line(run, data, arguments, cause):
    status, _, errors = run(data(), *arguments.split())
    assert status == 1 and len(errors) == 1 and cause in errors[0]
    assert not list(Path().iterdir())


@pytest.mark.skipif(not hasattr(os, "openpty"), reason="needs a terminal")
def test_a_terminal_is_refused_at_either_end(run, monkeypatch):
    with open((ends := os.openpty())[0], "rb"), open(ends[1], "w") as terminal:  # noqa: PTH123
        assert "standard input is a terminal" in run(terminal, "-", "-o", "-")[2][0]
        with monkeypatch.context() as patch:
            patch.setattr("sys.stdout", terminal)
            assert "standard output is a terminal" in run(wav(), "-", "-o", "-")[2][0]


def test_a_real_pipe_answers_while_it_is_open_and_ends_quietly_when_its_reader_leaves():
    speech = resample(read_audio(EXAMPLES / "three_voices.flac")[0][0], 16000, RATE)[RATE : 3 * RATE]
    data, half = with_length(wav(speech), 0xFFFFFFFF), 44 + RATE  # half a second of 16 bits
    command = [sys.executable, "-m", "sonoprism", "enhance", "-", "-o", "-"]
    ends = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command, **ends) as process:
        process.stdin.write(data[:half])
        process.stdin.flush()
        first = next(PipeReader(process.stdout).blocks())
        process.stdout.close()
        process.stdin.write(data[half:])
        process.stdin.flush()
        assert process.wait(60) == 0 and process.stderr.read() == b""
    expected = enhancer().live(RATE).push(read_pipe(data[:half])).sources
    assert snr(first, expected[:, : first.shape[1]]) > 60
