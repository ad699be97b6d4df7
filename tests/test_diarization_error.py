import csv
import json
import shutil
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

from sonoprism.cli import app
from sonoprism.errors import DataError, SonoprismError
from sonoprism.evaluate.diarization import Errors, diarization_error
from sonoprism.outputs.labels import Label

# Of 12 s of speech, 1 s is missed in the overlap and 2 s go to the wrong person. 3 s are false.
TRUE = [("ann", 0, 6), ("bo", 5, 11)]
FOUND = [("1", 0, 8), ("2", 8, 11), ("3", 20, 23)]
SECONDS = {"speech": 12, "missed": 1, "false_alarm": 3, "confusion": 2}


@st.composite
def conversations(draw):
    """Turns of one speaker may touch. On the coarse grid, many boundaries and collars coincide."""
    grid, turns = draw(st.sampled_from([0.25, 0.013])), []
    for speaker in draw(st.sets(st.sampled_from("abcde"))):
        end = 0
        for pause, length in draw(st.lists(st.tuples(st.integers(0, 60), st.integers(1, 90)), max_size=5)):
            start, end = end + pause, end + pause + length
            turns.append(Label(speaker, start * grid, end * grid))
    return draw(st.permutations(turns))


@settings(max_examples=150)
@given(conversations(), conversations(), st.sampled_from([0, 0, 0.05, 0.25]))
def test_errors_agree_with_pyannote(true, found, collar):
    from pyannote.core import Annotation, Segment, Timeline
    from pyannote.metrics.diarization import DiarizationErrorRate

    annotations = Annotation(), Annotation()
    for annotation, turns in zip(annotations, (true, found), strict=True):
        for number, turn in enumerate(turns):
            annotation[Segment(turn.start, turn.end), number] = turn.speaker
    metric = DiarizationErrorRate(collar=2 * collar)  # its collar is the width of both sides together
    theirs = metric(*annotations, uem=Timeline([Segment(0, 1000)]), detailed=True)
    ours = diarization_error(true, found, collar)
    expected = [theirs[key] for key in ("total", "missed detection", "false alarm", "confusion")]
    assert [ours.speech, ours.missed, ours.false_alarm, ours.confusion] == pytest.approx(expected, abs=1e-5)
    assert ours.rates()["der"] == (pytest.approx(theirs["diarization error rate"]) if ours.speech else None)


def test_someone_whose_turns_overlap_speaks_once():
    assert diarization_error([Label("a", 0, 3), Label("a", 2, 4)], [Label("b", 0, 4)] * 2) == Errors(4)


def test_a_speaker_for_each_turn_is_refused_quickly():
    turns = [Label(str(n), n, n + 1) for n in range(2001)]
    with pytest.raises(DataError, match="2001 speakers"):
        diarization_error(turns, turns)


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def rttm(path, **recordings):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    lines = (
        f"SPEAKER {name} 1 {start} {end - start} <NA> <NA> {speaker} <NA> <NA>\n"
        for name, turns in recordings.items()
        for speaker, start, end in turns
    )
    Path(path).write_text("".join(lines))


def run(arguments):
    return CliRunner().invoke(app, ["evaluate", *arguments.split()], catch_exceptions=False)


def report(arguments):
    result = run(f"{arguments} --json")
    return result.exit_code, json.loads(result.stdout)


def test_the_total_weighs_each_recording_by_its_speech():
    for folder, turns in ("true", TRUE), ("true/found", FOUND):
        rttm(f"{folder}/a.rttm", a=turns)
        rttm(f"{folder}/=b.rttm", b=[("ann", 0, 18), ("Ann", 18, 36)])
    code, scores = report("true --estimates true/found --csv items.csv")
    assert (code, scores["version"], scores["counts"]) == (0, 1, {"right": 1, "too_few": 0, "too_many": 1})
    assert (scores["diarization"]["der"], scores["diarization"]["seconds"]) == (
        1 / 8,
        SECONDS | {"speech": 48},
    )
    rows = csv.DictReader(Path("items.csv").read_text().splitlines())
    assert [(row["id"], row["found"], row["der"]) for row in rows] == [("'=b", "1", "0.0"), ("a", "3", "0.5")]
    table = run("true --estimates true/found --csv items.csv --overwrite").stdout.splitlines()
    assert " ".join(table[4].split()) == "a 12.0 8.3% 25.0% 16.7% 50.0% 3 of 2"


def test_a_collar_lies_on_each_side_of_a_boundary():
    rttm("true.rttm", a=TRUE)
    rttm("found.rttm", waveform=FOUND)
    seconds = report("true.rttm --estimates found.rttm --collar 0.25")[1]["diarization"]["seconds"]
    assert seconds == {"speech": 10, "missed": 0.5, "false_alarm": 3, "confusion": 1.75}


@pytest.mark.parametrize(
    "files",
    [
        {"all.rttm": {"a": FOUND, "b": TRUE, "other": TRUE}},
        {"all.RTTM": {"/audio/a.wav": FOUND, "C:\\audio\\b.WAV": TRUE}},
        {"deep/A.rttm": {"waveform": FOUND}, "b.rttm": {"waveform": TRUE}},
        {"1.rttm": {"b": TRUE}, "2.rttm": {"a": FOUND}},
        {"a.Mix-Headset.rttm": {"a.Mix-Headset": FOUND}, "b.rttm": {"b": TRUE}},
    ],
)
def test_turns_are_paired_by_their_files_or_their_lines(files):
    rttm("true.rttm", a=TRUE, b=TRUE)
    for name, recordings in files.items():
        rttm(f"found/{name}", **recordings)
    code, scores = report("true.rttm --estimates found")
    assert (code, {item["id"]: item["der"] for item in scores["recordings"]}) == (0, {"a": 0.5, "b": 0})


def test_no_recording_is_dropped_quietly():
    for name in "empty", "bad", "lost", "day1/talk", "day2/talk":
        rttm(f"true/{name}.rttm", **{Path(name).name: TRUE})
    rttm("true/silent.rttm")
    for name in "silent", "day1/talk", "day3/talk":
        rttm(f"found/{name}.rttm", **{Path(name).name: FOUND})
    rttm("found/empty.rttm")
    Path("found/bad.rttm").write_text("SPEAKER bad 1 soon 2 <NA> <NA> ann <NA> <NA>")
    code, scores = report("true --estimates found")
    assert (code, [failure["id"] for failure in scores["failures"]]) == (1, ["bad", "day2/talk", "lost"])
    rates = {item["id"]: item["der"] for item in scores["recordings"]}
    assert rates == {"day1/talk": 0.5, "empty": 1, "silent": None}
    assert scores["diarization"]["seconds"]["false_alarm"] == 3 + 14
    assert "bad.rttm, line 1" in run("true --estimates found").stderr


def test_a_recording_that_one_rttm_for_the_set_lacks_is_all_missed():
    rttm("true.rttm", a=TRUE, b=TRUE)
    rttm("found.rttm", a=TRUE)
    code, scores = report("true.rttm --estimates found.rttm")
    assert (code, scores["diarization"]["missed"], scores["notes"][0]["id"]) == (0, 0.5, "b")


def test_the_model_scores_the_same_as_the_turns_that_it_writes(request):
    Path("data").mkdir()
    for name in "three_voices.flac", "three_voices.rttm":
        shutil.copy(request.config.rootpath / "examples/conversation" / name, "data")
    options = "--model separator --speakers"
    assert CliRunner().invoke(app, f"separate data -o found {options} 3".split()).exit_code == 0
    direct, written = (report(f"data {rest}")[1] for rest in (f"{options} oracle", "--estimates found"))
    assert direct["recordings"][0]["found"] == 3 and direct["diarization"]["der"] < 0.5
    assert direct["diarization"]["seconds"] == pytest.approx(written["diarization"]["seconds"], abs=0.02)
    code, scores = report("data/three_voices.rttm --model separator --stream 2")
    assert code == 1 and "stream 2" in scores["failures"][0]["reason"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("nowhere.rttm --estimates true", "does not exist"),
        ("true --estimates true", "no RTTM files apart from true"),
        ("true --estimates other", "no turns of any of the recordings, such as a"),
        ("true --estimates twice", "both have the turns of a"),
        ("true --estimates true/a.rttm --speakers 2", "not both"),
        ("true/a.rttm --estimates other/b.rttm --collar -1", "0 seconds or more"),
        ("true/a.rttm --estimates other/b.rttm --collar nan", "0 seconds or more"),
        ("true --raw", "gives no turns"),
        ("true --metrics der,sdr", "der alone"),
        ("true --model separator", "--recordings"),
    ],
)
def test_mistakes(arguments, message):
    rttm("true/a.rttm", a=TRUE)
    rttm("other/b.rttm", b=TRUE)
    rttm("twice/a.rttm", a=TRUE)
    rttm("twice/all.rttm", a=TRUE, b=TRUE)
    with pytest.raises(SonoprismError, match=message):
        run(arguments)
