"""The writer and the loop over files, with no model: what is written, kept, replaced and refused."""

import errno
import json
import os
import queue
import shutil
import threading
import time
from pathlib import Path

import numpy as np
import pytest
import soundfile
import typer

from sonoprism import Enhancement, Separation
from sonoprism.audio import read_audio, write_audio
from sonoprism.audio.reader import AudioFile
from sonoprism.audio.source import Source
from sonoprism.audio.writer import AudioWriter
from sonoprism.cli.batch import Stopped, Work, run_batch
from sonoprism.errors import OutputError
from sonoprism.outputs.values import Piece, Rendering, Turn
from sonoprism.parallel import in_order
from sonoprism.separation.files import FileJob

RATE = 8000
SOUND = np.sin(np.arange(RATE) / 5, dtype=np.float32) / 2
RELEASED = Path(__file__).parent / "fixtures" / "result_format_1"


def shares(mixture, names, channel=None, notices=()):
    """Track n is 1/(n + 1) of the mixture, and speaks for the nth twentieth of a second."""
    sources = mixture / np.arange(2, len(names) + 2, dtype=np.float32)[:, None]
    pieces = (Piece(mixture[:, i : i + 3000], sources[:, i : i + 3000]) for i in range(0, mixture.size, 3000))
    turns = [Turn(row, row / 20, (row + 1) / 20, doubtful=row == 1) for row in range(len(names))]
    return Rendering(pieces, RATE, names, turns, channel, notices)


def separate(path, folder, names=(None, None), notices=(), meanwhile=lambda: None, **options):
    def produce(scratch):
        source = Source.open(path)
        meanwhile()
        return source, [shares(np.hstack(list(source.mono())), names, notices=notices)]

    job = FileJob(Path(path), Path(folder), **options)
    return job.run("separate", str(Path("models/mine.safetensors").absolute()), {"names": names}, produce)


def enhance(path, folder, **options):
    def produce(scratch):
        source = Source.open(path)
        return source, [Rendering((Piece(block, block / 4) for block in source.recording.blocks()), RATE)]

    return FileJob(Path(path), Path(folder), **options).run("enhance", "enhancer", {}, produce)


@pytest.fixture(autouse=True)
def in_a_folder_with_a_recording(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    record("t.wav")


@pytest.fixture
def batch(capsys):
    """Gives the exit status, the lines of output and the lines of errors."""

    def batch(*inputs, to="out", process=separate, spread=map, **options):
        status = 0
        try:
            run_batch(list(map(Path, inputs)), Path(to), lambda: Work(process, spread), **options)
        except typer.Exit as exit:
            status = exit.exit_code
        return status, *(text.splitlines() for text in capsys.readouterr())

    return batch


def record(*names, audio=SOUND):
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(name, audio, RATE, "FLOAT" if name.endswith("wav") else None)


def contents(folder="."):
    return {
        str(p.relative_to(folder)): p.read_bytes() for p in sorted(Path(folder).rglob("*")) if p.is_file()
    }


def test_twenty_tracks_with_names_labels_and_a_manifest(tmp_path):
    names = [None, "Ann Lee", *[None] * 18]
    outputs = separate(tmp_path / "t.wav", "out", names, ["a gap"], residual=True)
    assert [path.name for path in outputs.tracks[:3]] == ["t_1.wav", "t_Ann Lee.wav", "t_3.wav"]
    tracks = np.concatenate([read_audio(path)[0] for path in outputs.tracks])
    assert np.allclose(tracks, SOUND / np.arange(2, 22)[:, None])
    assert np.allclose(tracks.sum(0) + read_audio("out/t_residual.wav")[0][0], SOUND, atol=1e-6)
    assert sorted(outputs.files) == sorted(Path("out").iterdir()) and len(outputs.files) == 24
    rttm, labels = (Path("out", name).read_text().splitlines()[1] for name in ("t.rttm", "t.labels.txt"))
    assert rttm == "SPEAKER t 1 0.050 0.050 <NA> <NA> t_Ann_Lee <NA> <NA>"
    assert labels == "0.050000\t0.100000\tt_Ann_Lee"
    stored = json.loads(text := outputs.manifest.read_text())
    assert stored == outputs.description and tmp_path.name not in text
    assert (stored["sonoprism_format"], stored["input"]["path"], stored["notices"]) == (1, "t.wav", ["a gap"])
    assert [track["doubtful"] for track in stored["tracks"][:2]] == [[], [[0.05, 0.1]]]
    assert outputs.names == names and outputs.turns[:2] == [Turn(0, 0, 0.05), Turn(1, 0.05, 0.1, True)]


@pytest.mark.parametrize("format", ["wav", "flac", "mp3", "opus"])
def test_one_gain_keeps_every_file_from_clipping(format):
    record("t.wav", audio=SOUND * np.linspace(1, 12, RATE))
    outputs = separate("t.wav", "out", format=format)
    first, second = (np.abs(soundfile.read(path)[0]).max() for path in outputs.tracks)
    assert first == pytest.approx(3 * 10 ** (outputs.description["gain_db"] / 20), rel=0.1)
    assert first > 2.9 if format == "wav" else first <= 1
    assert first / second == pytest.approx(1.5, rel=0.1)


def test_enhanced_files_keep_the_layout_and_timecode():
    with AudioWriter(Path("three.wav"), RATE, 3, timecode=RATE, layout="FL+FR+FC") as writer:
        writer.write(audio := np.outer([1, -1, 0.5], SOUND).astype(np.float32))
    outputs = enhance("three.wav", "out", residual=True)
    names = ["three_enhanced.wav", "three_enhanced_residual.wav", "three.enhanced.json"]
    assert [path.name for path in outputs.files] == names
    for path, share in zip(outputs.files, (0.25, 0.75), strict=False):
        assert (AudioFile(path).layout, AudioFile(path).timecode) == ("3.0", RATE)
        assert np.allclose(read_audio(path)[0], share * audio)


def test_a_result_in_memory_saves_what_a_file_job_writes():
    separate("t.wav", "streamed", ["Ann", None])
    result = Separation.collect([shares(SOUND[None], ["Ann", None], notices=["b", "a"])], ["a"])
    assert [path.name for path in result.save("saved", "t")] == ["t.rttm", "t_Ann.wav", "t_2.wav"]
    assert contents("saved") | {"t.json": None} == contents("streamed") | {"t.json": None}
    assert result.notices == json.loads(Path("saved/t.json").read_text())["notices"] == ["a", "b"]
    with pytest.raises(OutputError, match="already exists; --overwrite"):
        result.save("saved", "t")
    assert Enhancement(SOUND[None], RATE, SOUND[None]).save("saved", "t") == [Path("saved/t_enhanced.wav")]
    result.save("saved", "t", overwrite=True)
    record("saved/t_2.wav")
    with pytest.raises(OutputError, match="has changed"):
        result.save("saved", "t", overwrite=True)
    with pytest.raises(OutputError, match="no folder"):
        result.save("saved", "../t")


def test_channels_may_hold_different_numbers_of_people():
    result = Separation.collect([shares(SOUND[None], [None], 1), shares(-SOUND[None], [None, "Bo", None], 2)])
    assert result.labels == ["ch1_1", "ch2_1", "ch2_Bo", "ch2_3"]
    assert [turn.track for turn in result.turns] == [0, 1, 2, 3]
    assert np.allclose(result.residual, [SOUND / 2, SOUND / 12], atol=1e-6)
    assert [path.name for path in result.save("out", "t")[1:]] == [f"t_{end}.wav" for end in result.labels]
    assert "t_ch2_Bo" in Path("out/t.rttm").read_text().splitlines()[2]


def test_finished_outputs_are_kept_and_lost_ones_written_again():
    separate("t.wav", "out")
    whole = contents("out")
    assert separate("t.wav", "out", meanwhile=pytest.fail).kept
    for name in "t_1.wav", "t.rttm":
        for lose in Path.unlink, lambda path: path.write_bytes(b""):
            lose(Path("out", name))
            assert not separate("t.wav", "out").kept and contents("out") == whole
    Path("out/t_1.wav").write_text("edited")
    Path("out/t_2.wav").unlink()
    for kept in False, True:
        outputs = separate("t.wav", "out")
        assert outputs.kept == kept and "t_1.wav has changed" in outputs.notices[0]
        assert contents("out") == whole | {"t_1.wav": b"edited"}


def test_an_rttm_with_no_turns_is_finished():
    def produce(scratch):
        return Source.open("t.wav"), [Rendering(iter([Piece(SOUND[None], 0 * SOUND[None])]), RATE, [None])]

    job = FileJob(Path("t.wav"), Path("out"))
    assert [job.run("separate", None, {}, produce).kept for _ in range(2)] == [False, True]
    assert Path("out/t.rttm").read_text() == ""


def test_overwrite_removes_our_stale_tracks_and_no_others():
    separate("t.wav", "out", [None] * 4)
    with pytest.raises(OutputError, match=r"other settings \(names\)"):
        separate("t.wav", "out", meanwhile=pytest.fail)
    record("out/t_4.wav", "out/t_5.wav")
    outputs = separate("t.wav", "out", ["Ann", None], format="flac", overwrite=True)
    assert set(contents("out")) - {path.name for path in outputs.files} == {"t_4.wav", "t_5.wav"}
    assert "t_4.wav has changed" in outputs.notices[0]
    record("t.wav", audio=-SOUND)
    with pytest.raises(OutputError, match="another input"):
        separate("t.wav", "out", ["Ann", None], format="flac")


@pytest.mark.parametrize("name", ["t_2.wav", "t.rttm", "t.labels.txt", "t.json"])
@pytest.mark.parametrize("when", ["first", "after a run", "during the run"])
def test_overwrite_replaces_no_file_of_the_users(name, when):
    def put():
        size = Path(name).stat().st_size if Path(name).exists() else 9
        Path(name).write_bytes(b"7" * size)
        before.update(contents())

    before = {}
    if when != "first":
        separate("t.wav", ".")
    if when != "during the run":
        put()
    with pytest.raises(OutputError, match="already exists"):
        separate("t.wav", ".", overwrite=True, meanwhile=put if when == "during the run" else lambda: None)
    assert contents() == {name: data for name, data in before.items() if name[0] != "."}


def test_an_input_is_never_replaced_even_if_we_wrote_it(batch):
    separate("t.wav", ".")
    Path("link.wav").symlink_to("t_2.wav")
    before = contents()
    for inputs, protect in (["t.wav", "t_2.wav"], []), (["t.wav"], [Path("link.wav")]):
        status, _, errors = batch(*inputs, to=".", overwrite=True, protect=protect)
        assert status == 1 and "would replace the input t_2.wav" in errors[0]
        assert before.items() <= contents().items()
    assert batch("t.wav", to=".", overwrite=True, names=["a", "b"], protect=[Path("t_1.wav")])[0] == 0
    assert Path("t_1.wav").exists() and not Path("t_2.wav").exists()


def test_turns_that_were_corrected_in_place_are_left(batch):
    separate("t.wav", "out")
    Path("out/t.rttm").write_text("corrected")
    status, _, errors = batch("t.wav", names=["Ann"], overwrite=True, protect=[Path("out/t.rttm")])
    assert (status, errors) == (0, ["notice: t.wav: out/t.rttm is an input, so it was not written again"])
    assert Path("out/t.rttm").read_text() == "corrected" and "t_Ann" in Path("out/t.labels.txt").read_text()


def test_a_manifest_can_name_no_file_outside_its_folder():
    stored = separate("t.wav", "out").description
    shutil.copy("out/t_1.wav", "mine.wav")
    stored["files"].append("../mine.wav")
    stored["checksums"]["mine.wav"] = stored["checksums"]["t_1.wav"]
    Path("out/t.json").write_text(json.dumps(stored))
    with pytest.raises(OutputError):
        separate("t.wav", "out", overwrite=True)
    assert Path("mine.wav").exists()


def test_named_files_are_processed_and_a_search_skips_only_our_outputs(batch):
    separate("t.wav", ".", ["Ann_Lee", None, None])
    record("t_3.wav")
    assert [line.split()[0] for line in batch(".", to="a", process=enhance)[1]] == ["t.wav", "t_3.wav"]
    named = ["t.wav", "t_Ann_Lee.wav", "t_2.wav"]
    assert [line.split()[0] for line in batch(*named, to="b", process=enhance)[1]] == named


def test_results_of_the_first_release_are_recognised(batch):
    shutil.copytree(RELEASED, "old", copy_function=shutil.copyfile)
    shutil.copytree("old", "edited")
    assert [line.split()[0] for line in batch("old")[1]] == ["old/talk.wav"]
    settings = json.loads(Path("old/talk.json").read_text())["settings"]
    kept = FileJob(Path("old/talk.wav"), Path("old")).run("separate", "separator", settings, pytest.fail)
    assert kept.kept and kept.turns == [Turn(0, 0, 0.6), Turn(1, 0, 0.6)] and kept.notices == []
    separate("old/talk.wav", "old", ["Ann"], overwrite=True)
    enhance("old/talk.wav", "old", overwrite=True)
    assert [name for name in contents("old") if "_" in name] == ["talk_Ann.wav", "talk_enhanced.wav"]

    record("edited/talk_1.wav", audio=SOUND[:4800])
    write_audio("edited/talk_2.wav", SOUND, RATE)
    with pytest.raises(OutputError, match=r"talk_1\.wav already exists"):
        separate("edited/talk.wav", "edited", overwrite=True)
    with pytest.raises(OutputError, match=r"talk_2\.wav already exists"):
        separate("edited/talk.wav", "edited", ["Ann", None], overwrite=True)
    Path("edited/talk.rttm").write_text((RELEASED / "talk.rttm").read_text().replace("0.600", "0.5", 1))
    with pytest.raises(OutputError, match=r"talk\.rttm already exists"):
        separate("edited/talk.wav", "edited", ["Ann"], overwrite=True)


def test_a_drive_whose_inodes_are_all_zero(batch, monkeypatch):
    def stat(*arguments, real=os.stat, **options):
        _, (fields, more) = real(*arguments, **options).__reduce__()
        return os.stat_result((fields[0], 0, *fields[2:]), more)

    record("in/a.wav", "in/x/b.wav", "in/x/y/c.wav")
    monkeypatch.setattr(os, "stat", stat)
    assert Path("in").stat().st_ino == 0
    for _ in range(2):
        status, lines, _ = batch("in", overwrite=True)
        assert (status, len(lines)) == (0, 3)
    assert "would replace the input" in batch("in/a.wav", "out/a_1.wav", overwrite=True)[2][0]


def test_the_longest_names_get_distinct_outputs(batch):
    names = [f"{'語' * 83}{last}.wav" for last in ("aa", "ab")]
    record(*names)
    for note in "", " (already there)":
        status, lines, _ = batch(*names, residual=True)
        assert status == 0 and all(line.endswith(f"_2.wav{note}") for line in lines)
    assert len(contents("out")) == 12


def test_a_second_run_of_one_recording_is_refused(batch):
    def second_run():
        record("u.wav")
        status, lines, errors = batch("t.wav", "u.wav")
        assert (status, len(lines)) == (1, 1) and "another run is writing out/t.json" in errors[0]

    separate("t.wav", "out", meanwhile=second_run)
    assert len(contents("out")) == 10


def test_a_full_disk_ends_the_batch_with_one_line(batch, monkeypatch):
    def full(writer, audio):
        with writer._reporting():
            raise OSError(errno.ENOSPC, "No space left on device")

    record("u.wav")
    separate("t.wav", "out")
    before = contents()
    monkeypatch.setattr(AudioWriter, "write", full)
    status, _, errors = batch("t.wav", "u.wav", overwrite=True)
    assert status == 1 and len(errors) == 1 and contents() == before
    assert errors[0].startswith("error: t.wav: out/t_1.wav: No space left on device")


def test_notices_print_on_one_line_each_also_for_kept_outputs(batch):
    record("a\nb.wav")
    for _ in range(2):
        assert batch("a\nb.wav", notices=["nobody speaks"])[::2] == (0, ["notice: a\\nb.wav: nobody speaks"])


def test_cancelling_while_encoding_leaves_nothing():
    def cancel(completed, total):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        separate("t.wav", "out", format="flac", progress=cancel)
    assert not list(Path("out").iterdir())


def test_files_under_way_on_other_cores_stop_when_the_batch_does(batch):
    started, ended = threading.Event(), queue.Queue()

    def process(path, progress, **_):
        if path.name == "t.wav":
            assert started.wait(20)
            raise KeyboardInterrupt
        started.set()
        try:
            for _ in range(2000):
                progress(0, 1)
                time.sleep(0.01)
        except Exception as error:
            ended.put(error)

    record("u.wav")
    with pytest.raises(KeyboardInterrupt):
        batch("t.wav", "u.wav", process=process, spread=lambda work, items: in_order(work, items, 2))
    assert isinstance(ended.get(timeout=10), Stopped)
