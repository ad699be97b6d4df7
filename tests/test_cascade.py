"""A small network finds the overlaps, and the chosen one hears only those."""

from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from oracles import RATE, OracleNetwork, oracle_separator, snr, split_bands, voice

from sonoprism import Separator, SonoprismError
from sonoprism.audio import read_audio
from sonoprism.separation.cascade import CONTEXT, SHORTEST, Screen, plan_chunks, spans_to_hear
from sonoprism.separation.local import Chunking
from sonoprism.speakers.frames import FRAMES_A_SECOND

CONVERSATION = Path(__file__).parents[1] / "examples" / "conversation" / "three_voices.flac"
TURNS = [(0, 0, 9), (1, 8, 7), (0, 16, 12), (1, 20, 1), (1, 29, 11)]  # who, from when, for how long


class Leaky(OracleNetwork):
    """Right for one voice. Of two, it leaves a third of each on the other's track."""

    def __init__(self):
        super().__init__()
        self.config = self.config.model_copy(update={"keeps_scale": True})

    def forward(self, mixture):
        tracks = split_bands(mixture, 2)
        power = torch.nn.functional.avg_pool1d(tracks.square(), 161, 1, 80)
        both = power.amin(1, keepdim=True) > 0.05 * power.amax(1, keepdim=True).clamp_min(1e-4)
        alone = mixture[:, None] * (power > power.flip(1))
        return torch.where(both, tracks + (tracks.flip(1) - tracks) / 3, alone)


def talk(turns, rate=RATE):
    voices = np.zeros((2, max(start + length for _, start, length in turns) * rate), np.float32)
    for who, start, length in turns:
        voices[who, start * rate : (start + length) * rate] = voice(who, length, rate)
    return voices


def cascading(tracks=2):
    """Also gives the lengths of what the chosen network hears, in seconds."""
    separator, heard = oracle_separator(tracks), []
    separator.cascade, separator.screen = True, Screen(Leaky(), engine="plain", device="cpu")
    separator.network.register_forward_pre_hook(lambda _, inputs: heard.append(inputs[0].numel() / RATE))
    return separator, heard


@pytest.mark.parametrize(("tracks", "rate"), [(2, RATE), (3, 22050)])
def test_the_chosen_network_hears_only_the_overlaps_and_repairs_them(tracks, rate):
    voices, (separator, heard) = talk(TURNS, rate), cascading(tracks)
    sources = separator.separate(voices.sum(0), rate).sources
    assert min(map(snr, sources[:2], voices, strict=True)) > 30
    assert len(heard) == 2 and 4 <= sum(heard) < 5
    alone = oracle_separator()
    alone.network, alone.runner = separator.screen.network, separator.screen.runner
    assert snr(alone.separate(voices.sum(0), rate, speakers=2).sources[0], voices[0]) < 25


def test_a_lone_voice_and_silence_cost_the_chosen_network_nothing():
    separator, heard = cascading()
    audio = talk([(0, 0, 10), (0, 25, 5)]).sum(0)
    assert snr(separator.separate(audio, RATE).sources[0], audio) > 30
    assert not separator.separate(0 * audio, RATE).sources.any() and not heard


def test_talk_that_overlaps_throughout_gives_what_no_cascade_gives():
    audio = talk([(0, 0, 23), (1, 0, 23)]).sum(0)
    expected = oracle_separator().separate(audio, RATE).sources
    assert np.array_equal(cascading()[0].separate(audio, RATE).sources, expected)


@pytest.mark.parametrize(("seconds", "raw"), [(5, False), (25, True)])
def test_short_clips_and_raw_output_are_heard_whole(seconds, raw):
    separator, heard = cascading()
    separator.separate(voice(0, seconds), RATE, raw=raw)
    assert heard == [seconds]


@given(
    st.lists(st.integers(0, 1999), max_size=40),
    st.integers(0, 159),
    st.sampled_from([Chunking(), Chunking(0.1, 0.05, 0), Chunking(30, 15, 15)]),
)
def test_chunks_cover_the_recording_and_give_every_overlap_its_context(frames, short_by, chunking):
    overlaps, frame = np.isin(np.arange(2000), frames), RATE // FRAMES_A_SECOND
    samples = len(overlaps) * frame - short_by
    plan = plan_chunks(spans_to_hear(overlaps) * frame, samples, chunking, RATE)
    assert (plan[0].start, plan[-1].end) == (0, samples)
    assert all(a.start <= b.start < a.end <= b.end for a, b in pairwise(plan))
    heard = np.zeros(samples, bool)
    for start, end, chosen in plan:
        heard[start:end] |= chosen
        assert not chosen or end - start <= (chunking.length + chunking.stretch) * RATE
    assert all(heard[max(at - CONTEXT, 0) * frame : (at + CONTEXT) * frame].all() for at in frames)


def test_a_result_records_the_cascade():
    audio = talk(TURNS).sum(0)
    with_it, without = (each.listen(audio, RATE).settings for each in (cascading()[0], oracle_separator()))
    assert {key for key in with_it if with_it[key] != without[key]} == {"cascade_sha256"}


def test_the_bundled_models_cascade_on_real_voices():
    separator = Separator.load("separator-grown", cascade=True)
    reader, rate = read_audio(CONVERSATION.with_name("reader.flac"))
    sources = separator.separate(CONVERSATION).sources
    assert len(separator.screen.network.blocks) < len(separator.network.blocks)
    assert reader.shape[1] > SHORTEST * rate and max(snr(source, reader[0]) for source in sources) > 8


def test_a_model_with_one_track_is_refused():
    with pytest.raises(SonoprismError, match="one track"):
        cascading(1)[0].separate(voice(0, 2), RATE)
