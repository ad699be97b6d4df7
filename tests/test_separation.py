"""The chunker, the renderer and the Python calls, with an oracle that shuffles and rescales its tracks."""

import dataclasses
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from oracles import RATE, OracleNetwork, conversation, oracle_separator, snr, voice

from sonoprism import Enhancer, Separator, SonoprismError
from sonoprism.audio import read_audio
from sonoprism.separation.local import fit_gains


def duet(seconds, rate=RATE):
    return np.stack([voice(0, seconds, rate), 0.5 * voice(1, seconds, rate)])


def worst_snr(sources, voices):
    return min(max(snr(source, reference) for source in sources) for reference in voices)


@pytest.mark.parametrize("rate", [8000, 11025, 48000])
def test_chunks_join_with_the_level_and_sign_of_each_voice(rate):
    voices = duet(23.3, rate)
    result = oracle_separator().separate(voices.sum(0), rate)
    assert (result.sources.shape, result.sources.dtype, result.sample_rate) == (voices.shape, "float32", rate)
    assert worst_snr(result.sources, voices) > 40
    assert np.abs(result.sources - voices)[:, rate:-rate].max() < 2e-3  # no click at a seam


@given(st.integers(1, 60000), st.sampled_from([50, 4000, 8000, 22050, 192000]))
def test_any_length_and_rate_is_kept(samples, rate):
    audio = np.random.default_rng(0).normal(size=min(samples, 30 * rate))
    sources = oracle_separator().separate(audio, rate, speakers=2).sources
    assert sources.shape == (2, len(audio)) and np.isfinite(sources).all()


@pytest.mark.parametrize(
    "speakers", [[0, 1, 1, 0, 1, 0, 0, 0, 1, 0, 1, 1], [0] * 10 + [1, 0], [0, 1, 2, 1, 0, 2, 2, 0]]
)
def test_a_voice_keeps_its_track_across_pauses(speakers):
    voices = conversation(speakers)
    result = oracle_separator(len(voices)).separate(voices.sum(0), RATE)
    assert snr(result.sources, voices) > 35
    assert not result.sources[:, voices.sum(0) == 0][:, RATE : 4 * RATE].any()
    assert [turn.track for turn in result.turns] == speakers
    times = [(turn.start, turn.end) for turn in result.turns]
    assert np.allclose(times, [(8 * i, 8 * i + 3) for i in range(len(speakers))], atol=0.1)


def test_a_monologue_stays_on_the_first_track_and_the_gate_silences_the_other():
    audio = conversation([1] * 6, pause=0.7).sum(0)
    assert snr(oracle_separator().separate(audio, RATE).sources[0], audio) > 35
    gated = oracle_separator().separate(audio, RATE, gate=True).sources
    assert snr(gated[0], audio) > 35 and not gated[1].any()


def test_a_brief_second_voice_gets_its_own_track():
    voices = conversation([0, 1], turn=1.2, pause=0.8)
    assert snr(oracle_separator().separate(voices.sum(0), RATE).sources, voices) > 35


def test_silence_is_skipped_and_stays_zero():
    separator = oracle_separator()
    result = separator.separate(np.zeros(20 * RATE), RATE)
    assert not result.sources.any() and not result.turns and not separator.network.batches
    assert result.notices == ["nobody speaks, so the tracks are silent"]


@pytest.mark.parametrize("gain", [1e-20, 1e-4, 32768, 1e20])
def test_the_level_does_not_matter(gain):
    audio = conversation([0, 1, 0], pause=1).sum(0)
    usual = oracle_separator().separate(audio, RATE)
    scaled = oracle_separator().separate(audio * gain, RATE)
    assert snr(scaled.sources / gain, usual.sources) > 70 and scaled.turns == usual.turns


def test_treble_goes_to_the_voice_that_is_speaking():
    voices = conversation([0, 1], pause=1, rate=48000)
    hiss = 0.02 * np.sin(2 * np.pi * 15000 / 48000 * np.arange(voices.shape[1]))
    voices += np.where(voices != 0, hiss, 0)
    assert worst_snr(oracle_separator().separate(voices.sum(0), 48000).sources, voices) > 28


def test_hiss_leaves_the_treble_and_the_voices_own_treble_stays():
    random, speech = np.random.default_rng(0), conversation([0, 0, 0], turn=1, pause=0.6, rate=44100)[0]

    def treble(audio):
        return np.fft.irfft(np.fft.rfft(audio) * (np.fft.rfftfreq(len(audio), 1 / 44100) > 9000), len(audio))

    hiss, own = (
        random.normal(0, 0.003, len(speech)),
        treble(random.normal(0, 0.03, len(speech))) * (speech != 0),
    )
    enhancer = Enhancer(OracleNetwork(tracks=1, bands=2), engine="plain", device="cpu")
    assert treble(enhancer.enhance(speech + hiss, 44100).sources[0]).std() < 0.15 * treble(hiss).std()
    assert snr(treble(enhancer.enhance(speech + own + hiss, 44100).sources[0]), own) > 12


def test_the_gain_fit_does_not_amplify_a_faint_copy():
    speech, noise = voice(0, 2), np.random.default_rng(0).normal(0, 0.005, (2, 2 * RATE)).astype(np.float32)
    fitted = fit_gains(np.stack([-3 * (speech + noise[0]), 0.01 * (speech + noise[1])]), speech)
    assert snr(fitted[0], speech) > 20 and fitted[1].std() < 0.02 * speech.std()


def test_channels_are_averaged_unless_they_cancel():
    a, b = voices = duet(3)
    assert worst_snr(oracle_separator().separate(voices, RATE).sources, voices / 2) > 35
    opposed = np.stack([-0.9 * (a + b), a + b])
    assert worst_snr(oracle_separator().separate(opposed, RATE).sources, voices) > 35
    assert worst_snr(oracle_separator().separate(iter([opposed]), RATE).sources, voices) > 35
    assert snr(oracle_separator().separate(voices, RATE, channel=2).sources[0], b) > 35


def test_each_microphone_gets_its_own_voice_first():
    a, b = conversation([0, 1], pause=1)
    result = oracle_separator().separate(np.stack([a + 0.3 * b, 0.3 * a + b]), RATE, channel="each")
    assert result.labels == ["ch1_1", "ch1_2", "ch2_1", "ch2_2"]
    assert snr(result.sources, np.stack([a, 0.3 * b, b, 0.3 * a])) > 35


@pytest.mark.parametrize(
    ("convert", "floor"),
    [
        (lambda x: x, 35),
        (lambda x: x.tolist(), 35),
        (lambda x: (x * 2**15).astype(np.int16), 35),
        (lambda x: (x * 2**31).astype(">i4"), 35),
        (lambda x: (x * 128 + 128.5).astype(np.uint8), 20),
        (lambda x: torch.tensor(x, requires_grad=True), 35),
        (lambda x: torch.tensor(x).bfloat16(), 35),
    ],
)
def test_arrays_and_tensors_are_taken_and_left_alone(convert, floor):
    voices = duet(2)
    audio = convert(voices.sum(0))
    result = oracle_separator().separate(audio, RATE)
    result.mixture[:] = 0
    assert worst_snr(result.sources, voices) > floor
    assert torch.as_tensor(audio == convert(voices.sum(0))).all()


@pytest.mark.parametrize(
    ("audio", "options", "message"),
    [
        (np.zeros(9), {"sample_rate": None}, "sample_rate"),
        (np.zeros(9), {"sample_rate": 0}, "whole number"),
        (np.zeros(0), {}, "no samples"),
        (iter([]), {}, "no samples"),
        (np.zeros((800, 2)), {}, "transpose"),
        (np.zeros((1, 2, 9)), {}, "channels, samples"),
        (np.array([0, np.inf]), {}, "NaN"),
        (np.zeros(9), {"channel": 2}, "no channel 2"),
        (np.zeros(9), {"channel": 0}, "from 1"),
        (np.zeros(9), {"start": 1}, "ends before"),
        (np.zeros(9), {"duration": float("nan")}, "duration"),
        (np.zeros(9), {"speakers": 21}, "from 1 to 20"),
        (np.zeros(9), {"speakers": (3, 2)}, "range such as"),
        (np.zeros(9), {"speakers": 2, "raw": True}, "takes no speakers"),
        (np.zeros(9), {"speakers": 2, "turns": "a.rttm"}, "leave out speakers"),
        (np.zeros(9), {"voices": {"Ann": "missing.wav"}}, "sample of Ann: there is no file"),
        (np.zeros(9), {"voices": {"Ann": np.zeros(9)}}, "array, sample_rate"),
        (np.zeros(9), {"voices": {"Ann": (np.zeros(9), RATE)}}, "nobody speaks"),
        (np.zeros(9), {"voices": {"Ann": "a.wav", "ANN": "b.wav"}}, "name of its own"),
        (np.zeros(121 * RATE), {"raw": True}, "limited to 120 s"),
    ],
)
def test_bad_arguments_are_explained(audio, options, message):
    with pytest.raises(SonoprismError, match=message):
        oracle_separator().separate(audio, **{"sample_rate": RATE} | options)


def test_a_stream_equals_the_whole_and_does_not_wait_for_the_end():
    audio = conversation([0, 1, 1, 0] * 4).sum(0)
    blocks, heard = iter(np.array_split(audio, 333)), []
    stream = oracle_separator().stream(blocks, RATE, progress=lambda done, total: heard.append(done))
    parts = [next(stream)]
    assert heard[-1] < 70
    streamed = np.concatenate([part.sources for part in [*parts, *stream]], axis=1)
    assert snr(streamed, oracle_separator().separate(audio, RATE).sources) > 100
    assert heard == sorted(heard) and heard[-1] == 128


def test_a_live_stream_keeps_three_people_apart_with_little_lookahead():
    speakers, separator = [0, 1, 2, 1, 0, 2, 2, 0], oracle_separator(3)
    voices = conversation(speakers, pause=0.7)
    separator.tracking = dataclasses.replace(separator.tracking, lookahead=5)
    parts = list(separator.stream(iter(np.array_split(voices.sum(0), 50)), RATE, speakers=4))
    streamed = np.concatenate([part.sources for part in parts], axis=1)
    assert len(parts) > 4 and snr(streamed[:3], voices) > 35 and not streamed[3].any()


def test_the_parts_of_a_stream_carry_their_turns_and_progress_only_grows():
    audio, heard = conversation([0, 1, 0], pause=1).sum(0), []
    whole = oracle_separator().separate(audio, RATE)
    parts = list(oracle_separator().stream(audio, RATE, progress=lambda *both: heard.append(both)))
    assert np.array_equal(np.concatenate([part.sources for part in parts], axis=1), whole.sources)
    spoken = sum(turn.end - turn.start for part in parts for turn in part.turns)
    assert spoken == pytest.approx(sum(turn.end - turn.start for turn in whole.turns))
    assert heard == sorted(heard) and heard[-1] == (12, 12)


def test_batches_shrink_until_they_fit_in_memory():
    class Cramped(OracleNetwork):
        def forward(self, mixture):
            if len(mixture) > self.room:
                raise torch.OutOfMemoryError("CUDA out of memory.")
            return super().forward(mixture)

    separator, voices = oracle_separator(), duet(40)
    separator.runner.module = network = Cramped()
    separator.runner.batch, network.room = 16, 5
    assert worst_snr(separator.separate(voices.sum(0), RATE).sources, voices) > 40
    assert 1 < max(network.batches) <= 5
    network.room = 0
    with pytest.raises(SonoprismError, match="ran out of memory"):
        separator.separate(voices.sum(0), RATE)


def test_enhancing_keeps_the_channels_and_limits_the_attenuation():
    speech, noise = duet(9)
    clean, noisy = np.stack([speech, -speech]), np.stack([speech + noise, noise - speech])
    enhancer = Enhancer(OracleNetwork(tracks=1, bands=2), engine="plain", device="cpu")
    assert snr(enhancer.enhance(noisy, RATE).sources, clean) > 40
    limited = enhancer.enhance(noisy, RATE, max_attenuation=12)
    assert snr(limited.sources - clean + noise, np.stack([noise, noise])) == pytest.approx(12, abs=0.1)
    assert snr(np.concatenate([p.sources for p in enhancer.stream(noisy, RATE)], axis=1), clean) > 40


def test_the_bundled_enhancer_removes_noise_from_real_speech():
    speech, rate = read_audio(Path(__file__).parents[1] / "examples" / "clip" / "reader.flac")
    noisy = speech + np.random.default_rng(0).normal(0, speech.std(), speech.shape)  # 0 dB
    assert snr(Enhancer.load().enhance(noisy, rate).sources, speech) > 7


def test_a_result_saves_and_plays(tmp_path):
    result = oracle_separator().separate(conversation([0, 1], pause=1).sum(0), RATE)
    assert [path.name for path in result.save(tmp_path, "a")] == ["a.rttm", "a_1.wav", "a_2.wav"]
    assert np.array_equal(read_audio(tmp_path / "a_2.wav")[0][0], result.sources[1])
    with pytest.raises(SonoprismError, match="already exists"):
        result.save(tmp_path, "a")
    assert result._repr_html_().count('<audio controls src="data:audio/mpeg;base64,SUQz') == 3


def test_torch_is_left_as_it_was():
    def settings():
        flags = torch.is_grad_enabled(), torch.is_inference_mode_enabled(), torch.get_default_dtype()
        return *flags, torch.get_num_threads(), torch.get_rng_state().tolist()

    before = settings()
    separator = Separator.load("separator", threads=torch.get_num_threads() + 1)
    next(separator.stream(duet(1).sum(0), RATE))
    assert settings() == before
    assert all(parameter.requires_grad for parameter in separator.network.parameters())


def test_imports_stay_light():
    script = """
import sys, sonoprism
assert "torch" not in sys.modules
sonoprism.Separator.load().separate([0.1, -0.2] * 4000, 8000)
assert not {"av", "scipy", "rich", "torch._dynamo", "sympy"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    script = "import sys, sonoprism.debleed; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_the_bundled_separator_parts_two_real_voices():
    clip = Path(__file__).parents[1] / "examples" / "clip"
    voices = np.concatenate([read_audio(clip / f"{name}.flac")[0] for name in ("reader", "digits")])
    tracks = Separator.load().separate(clip / "two_voices.flac").sources
    # Plain SNR, so the levels must be right too. Halving the mixture would score 3 dB.
    assert max(snr(tracks, voices), snr(tracks[::-1], voices)) > 7
