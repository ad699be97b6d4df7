"""People on their own tracks: editing a conversation with an oracle, and real speech through the command."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from oracles import RATE, conversation, oracle_separator, snr, voice
from typer.testing import CliRunner

from sonoprism import Separator, SonoprismError
from sonoprism.audio import read_audio, write_audio
from sonoprism.cli import app
from sonoprism.metrics import si_sdr
from sonoprism.separation.detector import STEP, Detector

EXAMPLES = Path(__file__).parents[1] / "examples"
TALK = EXAMPLES / "conversation" / "three_voices.flac"
SPEAKERS = [1, 2, 0, 1, 0, 2]
VOICES = conversation(SPEAKERS, pause=1)  # each turn starts at a multiple of 4 s


def separate(**options):
    return oracle_separator(3).separate(VOICES.sum(0), RATE, **options)


def run(*arguments):
    result = CliRunner().invoke(app, ["separate", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def test_tracks_are_in_the_order_of_first_speech():
    assert snr(separate().sources, VOICES[[1, 2, 0]]) > 35


@pytest.mark.parametrize(("speakers", "tracks", "heard"), [(1, 1, 1), (2, 2, 2), ((1, 9), 3, 3), (4, 4, 3)])
def test_the_number_of_speakers_sets_the_tracks_and_loses_no_sound(speakers, tracks, heard):
    result = separate(speakers=speakers)
    assert (len(result.sources), result.sources.any(1).sum()) == (tracks, heard)
    assert snr(result.sources.sum(0), VOICES.sum(0)) > 35


def test_a_sample_names_its_track_and_a_stranger_takes_nobodys():
    voices = conversation([0, 1, 0, 1], pause=1)
    samples = {"Stranger": (voice(2, 3), RATE), "Ann": (voice(1, 3), RATE)}
    result = oracle_separator(3).separate(voices.sum(0), RATE, voices=samples)
    assert result.labels == ["1", "Ann", "3"] and snr(result.sources[1], voices[1]) > 35
    assert result.notices == ["nobody sounds like the sample of Stranger, so no track has that name"]


def test_tracks_follow_given_turns_even_against_the_voices(tmp_path):
    (labels := tmp_path / "labels.txt").write_text("0\t7.5\tAnn\n8\t11\tBo\n16\t19\tAnn\n99\t100\tBo\n")
    result, mixture = separate(turns=labels), VOICES.sum(0)
    seconds = np.arange(len(mixture)) // RATE
    expected = mixture * np.array([(seconds < 8) | (seconds // 4 == 4), seconds // 4 == 2, seconds < 0])
    assert result.labels == ["Ann", "Bo", "3"] and snr(result.sources, expected) > 35
    assert [(turn.track, turn.start, turn.end) for turn in result.turns] == [
        (0, 0, 7.5),
        (1, 8, 11),
        (0, 16, 19),
    ]
    assert "1 of the turns start after its end" in result.notices[0]


def test_given_turns_that_overlap_are_parted_by_voice(tmp_path):
    voices = np.stack([np.pad(voice(0, 6), (0, 3 * RATE)), np.pad(voice(1, 6), (3 * RATE, 0))])
    (labels := tmp_path / "labels.txt").write_text("0\t6\t2\n3\t9\t1\n")
    assert snr(oracle_separator().separate(voices.sum(0), RATE, turns=labels).sources, voices[::-1]) > 35


def test_no_turns_give_silence(tmp_path):
    (empty := tmp_path / "empty.rttm").touch()
    assert not separate(turns=empty).sources.any()


def test_people_are_renamed_merged_and_counted_again_without_the_network(tmp_path):
    separator = oracle_separator(3)
    heard = separator.listen(VOICES.sum(0), RATE)
    separator.network.batches.clear()
    merged = heard.renamed(2, " Ann ").merged(2, 0)
    assert (heard.people, heard.names, merged.people, merged.names) == (3, [None] * 3, 2, ["Ann", None, None])
    assert snr(merged.tracks().sources[:2], np.stack([VOICES[0] + VOICES[1], VOICES[2]])) > 35
    assert [turn.track for turn in merged.turns] == [0, 1, 0, 0, 0, 1]
    assert heard.renamed(2, "Ann").with_speakers(1).with_speakers(3).names.count("Ann") == 1
    assert [path.name for path in merged.save(tmp_path, "a").tracks] == ["a_Ann.wav", "a_2.wav", "a_3.wav"]
    assert not separator.network.batches
    for edit in lambda: merged.renamed(1, "ann"), lambda: merged.merged(0, 2), lambda: merged.merged(1, 1):
        with pytest.raises(SonoprismError):
            edit()


def test_our_batched_detector_agrees_with_sileros_own():
    threads = torch.get_num_threads()
    from silero_vad import load_silero_vad

    torch.set_num_threads(threads)  # the import sets it
    audio = read_audio(TALK)[0][:, : 120 * STEP]
    expected = load_silero_vad(onnx=True).audio_forward(torch.from_numpy(audio), 16000).numpy()
    assert np.abs(Detector()(np.split(audio, [50 * STEP], axis=1)) - expected).max() < 1e-3


def test_three_real_people_get_three_tracks(tmp_path):
    write_audio(sample := tmp_path / "sample.wav", read_audio(EXAMPLES / "clip" / "reader.flac")[0], 16000)
    run(TALK, "-o", tmp_path, "--voice", f"reader={sample}")
    tracks = json.loads((tmp_path / "three_voices.json").read_text())["tracks"]
    assert [track["file"] for track in tracks] == [f"three_voices_{end}.wav" for end in ("reader", 2, 3)]
    for track, person in zip(tracks, ["reader", "dealer", "driver"], strict=True):
        sound, truth = read_audio(tmp_path / track["file"])[0], read_audio(TALK.with_stem(person))[0]
        assert si_sdr(sound[0], truth[0]) > si_sdr(read_audio(TALK)[0][0], truth[0]) + 5


def test_noise_and_a_tune_are_not_speech():
    seconds, random = np.arange(5 * 16000) / 16000, np.random.default_rng(0)
    pitch = np.repeat(220 * 2 ** (random.integers(12, size=20) / 12), 4000)
    tune = sum(np.sin(2 * np.pi * n * pitch * seconds) / n for n in range(1, 6)) * np.exp(
        -8 * (seconds % 0.25)
    )
    dither = random.integers(-1, 2, len(seconds)) / 32768
    separator = Separator.load()
    for sound in tune, dither:
        result = separator.separate(sound, 16000)
        assert not result.sources.any() and not result.turns and "nobody speaks" in result.notices[0]
