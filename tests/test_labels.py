"""Turns are read from RTTM and Audacity's labels as people save them, and names become file names."""

import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sonoprism.errors import AudioError, DataError, SonoprismError
from sonoprism.outputs import check_name
from sonoprism.outputs.labels import Label, read_turns, turns_of, write_audacity, write_rttm
from sonoprism.outputs.names import FORBIDDEN, fitted, folded, track_labels
from sonoprism.outputs.values import Turn

RTTM = "SPEAKER talk 1 0.5 1.25 <NA> <NA> talk_1 <NA> <NA>\nSPEAKER talk 1 2 1.5 <NA> <NA> José 2 <NA> <NA>\n"
LABELS = "0.500000\t1.750000\ttalk_1\n2.000000\t3.500000\tJosé 2\n"


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "turns").write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_turns(tmp_path / "turns")

    return read


@pytest.mark.parametrize(
    "text",
    [
        RTTM,
        "\ufeff" + RTTM.replace("\n", "\r\n\ufeff"),
        RTTM.replace(" ", "\t  ").lower().replace("josé", "José"),
        RTTM.replace(" <NA> <NA>\n", "\n"),
        RTTM.replace(" <NA> <NA>\n", " <NA>\n"),
        RTTM.replace(" <NA> <NA>\n", " 0.93 <NA>\n"),
        RTTM.replace("SPEAKER talk", "SPEAKER data/talk.wav").replace("talk_1", "1"),
        ";; corrected\nSPKR-INFO talk 1 <NA> <NA> <NA> unknown talk_1 <NA> <NA>\n\n" + RTTM,
        RTTM + "SPEAKER another 1 0 9 <NA> <NA> Bo <NA> <NA>",
        "".join(reversed(RTTM.splitlines(keepends=True))),
        LABELS,
        LABELS.replace("\n", "\r").replace("é", "e\u0301"),
        LABELS.replace(".", ","),
        LABELS.replace("\t", "  "),
        LABELS.replace("\n", "\n\\\t100.000000\t900.000000\n"),
        LABELS + "# checked\n3.0\t3.0\tcough\n",
        "Start,End,Name\n" + LABELS.replace("\t", ",") + ",,\n",
        LABELS.replace("\t", ";").replace(".", ","),
        '"0.5"\t"1.75"\t"talk_1"\n"2"\t"3.5"\t"José 2"',
    ],
)
def test_every_spelling_gives_the_same_turns(read, text):
    assert [label[:3] for label in turns_of(read(text), "talk")] == [("1", 0.5, 1.75), ("José 2", 2, 3.5)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (LABELS + "5\t4\tAnn", "line 3: it ends at 4, before"),
        ("1\t2\t\n", "line 1: the label has no text"),
        ("1\t1\tAnn\n", "only points"),
        ("1\t1 202,5\tAnn", "'1 202,5' is not a number"),
        ("0,5,1,75,Ann", "three numbers"),
        ("#N/A\t2\tAnn", "neither RTTM"),
        ("0:01\t0:02\tAnn", "neither RTTM"),
        (RTTM.replace("1.25", "nan"), "'nan' is not a number"),
        (RTTM.replace("1.25", "-1"), "'-1' is not a number"),
        (RTTM.replace("1.25", "1e300"), "'1e300' is not a number"),
        (RTTM.replace("talk_1", "<NA>"), "one turn a line"),
        (RTTM.replace("\n", "", 1), "one turn a line"),
        ("SPEAKER talk 1 0.5", "one turn a line"),
        (LABELS.encode("utf-16"), "not UTF-8"),
        (LABELS.encode("cp1252"), "not UTF-8"),
    ],
)
def test_a_doubtful_file_is_refused_with_its_cause(read, text, message):
    with pytest.raises(DataError, match=message):
        read(text)


def test_an_empty_file_has_no_turns_and_a_missing_one_is_named(read, tmp_path):
    assert turns_of(read(""), "talk", strict=True) == []
    with pytest.raises(DataError, match="No such file"):
        read_turns(tmp_path / "missing.rttm")


def test_turns_belong_to_their_recording():
    one = [Label("Ann", 0, 1, "waveform"), Label("ann", 1, 2, "waveform")]
    assert [label.speaker for label in turns_of(one, "talk")] == ["Ann", "Ann"]
    for labels, strict in (one, True), ([*one, Label("Bo", 0, 1, "b")], False), ([Label("Bo", 0, 1)], True):
        with pytest.raises(AudioError, match=r"none is of talk|one input at a time"):
            turns_of(labels, "talk", strict=strict)


def test_what_is_written_is_read_back(tmp_path):
    speakers, turns = ["my_talk_1", "my_talk_Ann"], [Turn(1, 0.25, 1.5), Turn(0, 1.125, 7000.001)]
    write_rttm(tmp_path / "a", "my talk", speakers, turns)
    write_audacity(tmp_path / "b", speakers, turns)
    for name in "ab":
        found = turns_of(read_turns(tmp_path / name), "my talk")
        assert [label[:3] for label in found] == [("Ann", 0.25, 1.5), ("1", 1.125, 7000.001)]


@pytest.mark.parametrize("name", ["", " ", "../a", "a\\b", "a:b", "a\nb", "Residual", "é" * 61])
def test_a_name_must_fit_in_a_file_name(name):
    with pytest.raises(SonoprismError, match="name"):
        check_name(name)


def test_names_and_numbers_label_the_tracks():
    assert check_name(" Jose\u0301 M. ") == "José M."
    assert track_labels([None, "Ann", None]) == ["1", "Ann", "3"]
    assert track_labels([None, "1", "a/b", "A?B", "residual"]) == ["2", "1", "a_b", "A_B_2", "residual_2"]


@given(st.lists(st.none() | st.sampled_from(["1", "2", "a b", "A_b"]) | st.text(), max_size=20))
def test_labels_are_safe_and_distinct(names):
    labels = track_labels(names)
    assert len(set(map(folded, labels))) == len(names)
    assert all(label and not FORBIDDEN.search(label) for label in labels)


@given(st.text("aé語🎙", min_size=50, max_size=260), st.sampled_from([".json", "_" + "語" * 40 + ".flac"]))
def test_long_names_fit_and_stay_distinct(stem, ending):
    names = {fitted(stem + last, ending) for last in "12"}
    assert len(names) == 2
    assert all(len(os.fsencode(name)) <= 255 and name.endswith(ending) for name in names)
