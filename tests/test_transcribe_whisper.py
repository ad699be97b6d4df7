"""Real speech through whisper-tiny, which is downloaded."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from sonoprism import SonoprismError, Transcriber
from sonoprism.audio import read_audio
from sonoprism.transcribe.segments import text_of
from sonoprism.transcribe.whisper import Whisper

pytestmark = pytest.mark.slow

EXAMPLES = Path(__file__).parents[1] / "examples"
READER = read_audio(EXAMPLES / "conversation/reader.flac")[0][0]
SENTENCE = READER[: 3 * 16000]  # He was not an ill disposed young man


@pytest.fixture(scope="module")
def transcriber():
    return Transcriber.load("openai/whisper-tiny", "separator")


def words_in(text):
    return set(re.findall(r"\w+", text.lower()))


def test_the_command_gives_three_people_their_own_words_at_their_times(tmp_path):
    command = [sys.executable, "-m", "sonoprism", "transcribe", EXAMPLES / "conversation/three_voices.flac"]
    turns = ["--turns", EXAMPLES / "conversation/three_voices.rttm"]
    done = subprocess.run([*command, *turns, "-o", tmp_path, "--asr", "tiny"], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "") and "three_voices.vtt" in done.stdout
    segments = json.loads((tmp_path / "three_voices.transcript.json").read_text())["segments"]
    expected = {"young": ("reader", 0, 3), "spades": ("dealer", 3, 5), "selfish": ("reader", 10.5, 12.5)}
    for text, (speaker, start, end) in (expected | {"somewhere": ("driver", 18, 19.5)}).items():
        [(found, word)] = [(s, word) for s in segments for word in s["words"] if text in word["text"].lower()]
        assert (found["speaker"], found["language"]) == (speaker, "en")
        assert start <= word["start"] < word["end"] <= end


def test_two_who_talk_at_once_each_get_their_words(transcriber):
    transcript = transcriber.transcribe(EXAMPLES / "clip/two_voices.flac", language="English")
    first, second = (
        words_in(" ".join(s.text for s in transcript.segments if s.speaker == name))
        for name in transcript.speakers
    )
    reading = {"john", "much", "might", "power"}
    assert len(reading & first) >= 3 and len(reading & second) <= 1 and second - first


def test_a_very_quiet_voice_between_long_silences_gets_its_words_and_no_others(transcriber):
    audio = np.random.default_rng(0).normal(0, 1e-6, 70 * 16000).astype(np.float32)
    audio[40 * 16000 : 43 * 16000] += SENTENCE * 0.01
    [segment] = transcriber.transcribe(audio, 16000).segments
    assert segment.text.startswith("He was not") and segment.text.endswith("young man.")
    assert (segment.start, segment.end) == pytest.approx((40.26, 42.8), abs=0.4)


def test_a_chord_that_is_called_a_turn_gets_no_words(transcriber, tmp_path, monkeypatch):
    time = np.arange(2 * 16000) / 16000
    chord = np.float32(
        sum(0.1 * np.sin(2 * np.pi * pitch * time) for pitch in (262, 330, 392)) / np.exp(time)
    )
    (turns := tmp_path / "turns.txt").write_text("0\t2\tAnn\n")
    transcript = transcriber.transcribe(chord, 16000, turns=turns, language="en")
    assert not transcript.segments and "no words were heard" in transcript.notices
    monkeypatch.setattr("sonoprism.transcribe.whisper.NO_SPEECH", 1.0)
    assert transcriber.whisper.hear(chord, "en")[0]


def test_a_passage_that_reads_as_a_loop_is_heard_again_in_halves(transcriber, monkeypatch):
    audio = np.r_[SENTENCE, READER[round(8.5 * 16000) : 14 * 16000]]
    whisper, decode = transcriber.whisper, transcriber.whisper._decode

    def looping(heard, language, **limits):
        tokens, ends = decode(heard, language, **limits)
        whole = heard["attention_mask"].sum() > 800
        return (tokens[:2] * 50, [1.0] * 100) if whole else (tokens, ends)

    monkeypatch.setattr(whisper, "_decode", looping)
    words = whisper.hear(audio, "en")[0]
    assert len(words) < 30 and {"young", "selfish"} <= words_in(text_of(words))
    assert 5 < next(word.start for word in words if "selfish" in word.text) < 7


def test_a_folder_of_an_english_model_that_names_no_heads(transcriber, tmp_path):
    folder = shutil.copytree(transcriber.whisper.folder, tmp_path / "mine")
    settings = json.loads((folder / "generation_config.json").read_text())
    for key in ("alignment_heads", "lang_to_id", "task_to_id"):
        del settings[key]
    english = {"is_multilingual": False, "forced_decoder_ids": [[1, 50259], [2, 50359], [3, 50363]]}
    (folder / "generation_config.json").write_text(json.dumps(settings | english))
    whisper = Whisper(folder, "cpu")
    words, language = whisper.hear(SENTENCE)
    assert language == "en" and {"young", "man"} <= words_in(text_of(words))
    with pytest.raises(SonoprismError, match="doesn't know the language fr"):
        whisper.check_language("French")
