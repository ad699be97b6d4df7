"""The stages of a transcript, with a stand-in for Whisper. test_transcribe_whisper.py has the real one."""

import json
import runpy
import subprocess
import sys
from pathlib import Path

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles import RATE, conversation, oracle_separator
from test_codec_downloads import python, repository  # noqa: F401
from test_downloads import server  # noqa: F401
from transcribe_helpers import ChordWhisper
from typer.testing import CliRunner

from sonoprism import SonoprismError, Transcriber
from sonoprism.audio import write_audio
from sonoprism.cli import app
from sonoprism.outputs.values import Turn
from sonoprism.transcribe import passages as packing
from sonoprism.transcribe.formats import as_srt, as_text, as_vtt
from sonoprism.transcribe.models import cached_whisper
from sonoprism.transcribe.segments import Segment, Word, sentences, text_of
from sonoprism.transcribe.whisper import language_code, timed_words

ROOT = Path(__file__).parents[1]
CLIP = ROOT / "examples/clip/two_voices.flac"
ENDINGS = [".srt", ".transcript.json", ".txt", ".vtt"]


@pytest.fixture
def transcriber():
    return Transcriber(oracle_separator(), ChordWhisper())


@pytest.fixture
def talk(tmp_path):
    """One speaks at 0-3 s and 16-19 s, the other at 2-5 s and 8-11 s."""
    voices = conversation([0, 1, 0])
    voices[1, 2 * RATE : 5 * RATE] = voices[1, 8 * RATE : 11 * RATE]
    write_audio(tmp_path / "talk.wav", voices.sum(0)[None], RATE)
    return tmp_path / "talk.wav"


def spoken(text, speaker="Ann", track=0, start=0.0, each=0.3):
    words = [Word(word, start + i * each, start + (i + 1) * each) for i, word in enumerate(text.split())]
    return Segment(speaker, track, tuple(words), "en")


def cues(path):
    """As FFmpeg reads them: (start, end, text)."""
    with av.open(path) as file:
        packets = [packet for packet in file.demux() if packet.size]
        return [(p.pts / 1000, (p.pts + p.duration) / 1000, bytes(p).decode()) for p in packets]


def test_overlapping_speech_is_on_both_lines_of_every_format(transcriber, talk, tmp_path):
    outputs = transcriber.transcribe_file(talk, tmp_path / "out")
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == [
        f"talk{ending}" for ending in ENDINGS
    ]
    segments = json.loads(outputs.manifest.read_text())["segments"]
    said = [("Speaker 1", "Low."), ("Speaker 2", "High."), ("Speaker 2", "High."), ("Speaker 1", "Low.")]
    assert [(s["speaker"], s["text"]) for s in segments] == said
    times = np.array([(s["start"], s["end"]) for s in segments])
    np.testing.assert_allclose(times, [(0, 3), (2, 5), (8, 11), (16, 19)], atol=0.1)
    assert all(s["words"] == [{key: s[key] for key in ("text", "start", "end")}] for s in segments)
    for suffix, form in {"srt": "{}: {}", "vtt": "<v {}>{}</v>"}.items():
        read = cues(tmp_path / f"out/talk.{suffix}")
        assert [cue[2] for cue in read] == [form.format(*line) for line in said]
        np.testing.assert_allclose([cue[:2] for cue in read], times)
    lines = (tmp_path / "out/talk.txt").read_text().splitlines()
    assert lines[0] == "[00:00:00] Speaker 1: Low." and len(lines) == 4


def test_whisper_hears_only_the_turns_and_each_person_once(transcriber, talk):
    transcriber.transcribe(talk)
    assert [seconds for seconds, _ in transcriber.whisper.calls] == pytest.approx([8.5, 8.0], abs=0.4)


@pytest.mark.parametrize("labels", [None, "1\t4\tAnn\n"])
def test_silence_is_never_sent_even_if_it_is_called_a_turn(transcriber, tmp_path, labels):
    if labels:
        (tmp_path / "turns.txt").write_text(labels)
    turns = labels and tmp_path / "turns.txt"
    transcript = transcriber.transcribe(np.zeros(5 * RATE, np.float32), RATE, turns=turns)
    assert not transcriber.whisper.calls and not transcript.segments
    assert transcript.notices == ["no words were heard" if labels else "nobody speaks"]
    transcript.save(tmp_path)
    assert [(tmp_path / f"audio.{end}").read_text() for end in ("txt", "srt", "vtt")] == [
        "",
        "",
        "WEBVTT\n\n",
    ]


def test_language_is_detected_for_each_person_who_says_enough(transcriber):
    long, short = conversation([0, 1], turn=8, pause=1), conversation([0, 0, 0, 1], pause=1.5)
    assert [s.language for s in transcriber.transcribe(long.sum(0), RATE).segments] == ["en", "fr"]
    assert {s.language for s in transcriber.transcribe(short.sum(0), RATE).segments} == {"en"}
    assert {s.language for s in transcriber.transcribe(long.sum(0), RATE, language="de").segments} == {"de"}


def test_a_passage_with_no_words_does_not_settle_the_language(transcriber, monkeypatch):
    hear, answers = transcriber.whisper.hear, [([], "cy")]
    monkeypatch.setattr(transcriber.whisper, "hear", lambda *call: answers.pop() if answers else hear(*call))
    transcript = transcriber.transcribe(conversation([0, 0], turn=16, pause=2).sum(0), RATE)
    assert not answers and {segment.language for segment in transcript.segments} == {"en"}


def test_a_conversation_keeps_its_names_and_merges(transcriber, talk):
    heard = transcriber.separator.listen(talk).renamed(1, "Bo")
    assert transcriber.write_down(heard).speakers == ["Speaker 1", "Bo"]
    assert {segment.speaker for segment in transcriber.write_down(heard.merged(1, 0)).segments} == {"Bo"}


def test_a_finished_transcript_is_kept_and_no_other_file_is_replaced(transcriber, talk, tmp_path):
    (tmp_path / "talk.srt").write_text("mine")
    with pytest.raises(SonoprismError, match=r"talk\.srt already exists"):
        transcriber.transcribe_file(talk, tmp_path, overwrite=True)
    assert not transcriber.whisper.calls and (tmp_path / "talk.srt").read_text() == "mine"
    (tmp_path / "talk.srt").unlink()
    tracks = transcriber.separator.separate_file(talk, tmp_path)
    transcriber.transcribe(talk).save(tmp_path)
    assert transcriber.transcribe_file(talk, tmp_path).kept and len(transcriber.whisper.calls) == 2
    with pytest.raises(SonoprismError, match=r"other settings \(language\)"):
        transcriber.transcribe_file(talk, tmp_path, language="fr")
    assert not transcriber.transcribe_file(talk, tmp_path, language="fr", overwrite=True).kept
    assert all(file.exists() for file in tracks.files)


def test_progress_only_rises_and_cancelling_leaves_no_file(transcriber, talk, tmp_path):
    reports = []
    transcriber.transcribe(talk, progress=lambda done, total: reports.append(done / total))
    assert reports == sorted(reports) and reports[-1] == 1 and any(0.3 < part < 0.9 for part in reports)

    def cancel(done, total):
        if done > total / 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        transcriber.transcribe_file(talk, tmp_path / "out", progress=cancel)
    assert not list((tmp_path / "out").iterdir())


@given(
    st.lists(st.tuples(st.integers(0, 1), st.floats(0, 95), st.floats(0.1, 70)), max_size=8),
    st.integers(1, 40),
)
def test_passages_hold_each_sample_of_speech_once_and_know_its_time(spans, blocks):
    rate, turns = (
        packing.RATE,
        [Turn(track, start, min(start + length, 100)) for track, start, length in spans],
    )
    places = np.arange(
        1, 100 * rate + 1, dtype=np.float32
    )  # each sample says where it is, and on which track
    heard = np.zeros((2, len(places)), int)
    for passage in packing.passages(np.array_split(np.stack([places, -places]), blocks, axis=1), turns):
        audio = passage.audio * (1 - 2 * passage.track)
        assert len(audio) <= 30 * rate and audio.min() >= 0
        heard[passage.track, audio[audio > 0].astype(int) - 1] += 1
        end = len(audio) - len(passage.clips[-1].audio) // 2
        [word] = passage.placed([Word("a", (end - 1) / rate, end / rate)])
        assert word.end == pytest.approx(
            audio[end - 1] / rate, abs=0.002 if word.end > 1 and word.end < 99 else 0.3
        )
    near = np.zeros_like(heard)
    for turn in turns:
        assert heard[turn.track, round(turn.start * rate) : round(turn.end * rate)].all()
        near[turn.track, max(round((turn.start - 0.51) * rate), 0) : round((turn.end + 0.51) * rate)] = 1
    assert (heard <= near).all()


def test_a_long_turn_is_cut_in_a_pause():
    speech = np.ones((1, 50 * packing.RATE), np.float32)
    speech[:, 22 * packing.RATE : round(22.2 * packing.RATE)] = 0
    first, _ = packing.passages([speech], [Turn(0, 0, 50)])
    assert first.samples / packing.RATE == pytest.approx(22.1, abs=0.01)


def test_pieces_of_text_become_words_and_punctuation_takes_no_time():
    pieces = [(' "', 0.4), ("Un", 0.6), ("less", 0.9), (',"', 2.0), (" it", 2.2), ("'s", 2.3), (" so", 9.0)]
    expected = [Word('"Unless,"', 0.4, 0.9), Word("it's", 2.0, 2.3), Word("so", 7.5, 9.0)]
    assert timed_words(iter(pieces), spaced=True) == expected
    japanese = timed_words(
        iter([("今日", 1), ("は", 2), ("、", 3), (" Py", 4), ("thon", 5), ("です", 6)]), False
    )
    assert [word.text for word in japanese] == ["今日", "は、", "Python", "です"]
    assert text_of(japanese) == "今日は、 Pythonです"
    assert timed_words(iter([(" ...", 1.0), (" ♪", 2.0)]), spaced=True) == []


def test_segments_end_at_full_stops_and_pauses():
    words = spoken("Ask Dr. J. Smith. Is it? Well").words + spoken("perhaps", start=9).words
    assert list(map(text_of, sentences(words))) == ["Ask Dr. J. Smith.", "Is it?", "Well", "perhaps"]


def test_subtitles_are_short_and_lose_no_word(tmp_path):
    segment = spoken(" ".join(f"word{n}" + "," * (n % 7 == 0) for n in range(60)), start=3599)
    (tmp_path / "a.srt").write_text(as_srt([segment]))
    read = cues(tmp_path / "a.srt")
    assert " ".join(cue[2].removeprefix("Ann: ") for cue in read).split() == segment.text.split()
    assert all(end - start <= 7 and len(text) <= 84 and text.count("\n") <= 1 for start, end, text in read)
    assert (read[0][0], read[-1][1]) == (3599, 3617)


def test_names_and_words_stay_text(tmp_path):
    segment = spoken(r"<b>x</b> --> &lt; {\an8}", speaker="A>\n\n<i>&B")
    assert as_vtt([segment]).splitlines()[3:] == [
        r"<v A&gt; &lt;i&gt;&amp;B>&lt;b&gt;x&lt;/b&gt; --&gt; &amp;lt; {\an8}</v>",
        "",
    ]
    (tmp_path / "a.srt").write_text(as_srt([segment]), encoding="utf-8")
    [(_, _, text)] = cues(tmp_path / "a.srt")
    assert "an8" in text and not set("<>{}") & set(text)
    assert as_text([segment]).count("\n") == 1


def test_a_language_is_taken_as_people_type_it():
    typed = ["en", "EN", " English ", "en-GB", "pt_BR", "nb", "auto", "", None]
    assert list(map(language_code, typed)) == ["en"] * 4 + ["pt", "no"] + [None] * 3
    with pytest.raises(SonoprismError, match="no language 'elvish'"):
        language_code("elvish")


def test_a_model_that_is_not_whisper_is_named(tmp_path):
    with pytest.raises(SonoprismError, match="Unknown recogniser 'huge'"):
        cached_whisper("huge")
    with pytest.raises(SonoprismError, match=r"has no config\.json"):
        cached_whisper(str(tmp_path))
    for file in ("config", "generation_config", "preprocessor_config", "tokenizer"):
        (tmp_path / f"{file}.json").write_text('{"model_type": "wav2vec2"}')
    with pytest.raises(SonoprismError, match="is not Whisper"):
        cached_whisper(str(tmp_path))


def test_a_missing_extra_gets_its_install_command_and_no_file(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    result = CliRunner().invoke(app, ["transcribe", str(CLIP), "-o", str(tmp_path / "out")])
    assert str(result.exception).endswith("pip install '.[transcribe]'") and not list(tmp_path.iterdir())


SETTINGS = {f"{name}.json": b"{}" for name in ("generation_config", "preprocessor_config", "tokenizer")}
FILES = SETTINGS | {"config.json": b'{"model_type": "whisper"}', "model.safetensors": bytes(5000)}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (
            lambda path: (403, {}, b""),
            "Can't download openai/whisper-tiny: Hugging Face could not be reached",
        ),
        (repository(FILES, lost=1000), "Can't download openai/whisper-tiny"),
        (repository(FILES), "Can't load tiny"),
    ],
)
def test_a_failed_download_gets_one_line_and_no_file(python, tmp_path, answer, cause):  # noqa: F811
    done = python(answer, "-m", "sonoprism", "transcribe", CLIP, "-o", "out", "--asr", "tiny")
    assert done.returncode == 1 and done.stderr.startswith(f"error: {cause}"), done.stderr
    assert done.stderr.count("\n") == 1 and not (tmp_path / "out").exists()


def test_help_needs_no_torch():
    code = "import sys, sonoprism.cli, sonoprism.transcribe.models; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.fixture(scope="module")
def cp_errors():
    return runpy.run_path(str(ROOT / "benchmarks/quality/word_errors.py"))["cp_errors"]


TEXTS = st.lists(st.lists(st.sampled_from("abcd"), max_size=8), min_size=1, max_size=4)


@given(TEXTS, TEXTS)
def test_cpwer_is_that_of_meeteval(cp_errors, references, hypotheses):
    from meeteval.wer import cp_word_error_rate

    expected = cp_word_error_rate(
        *([" ".join(words) for words in texts] for texts in (references, hypotheses))
    )
    assert cp_errors(references, hypotheses) == expected.errors
