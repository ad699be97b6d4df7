"""Files appear whole or not at all; folders are walked; stored formats carry their version."""

import errno
import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from sonoprism import versions
from sonoprism.errors import AudioError, ModelError, OutputError, naming
from sonoprism.publishing import locked, replacing, staging
from sonoprism.walking import find_recordings


@contextmanager
def other_run(folder, body):
    """A process that has run `body` on a stage of "a.json", and waits."""
    script = f"""
import sys, time
from pathlib import Path
from sonoprism.publishing import staging
def wait(*_):
    print(flush=True)
    time.sleep(60)
with staging(Path(sys.argv[1]), "a.json") as stage:
    {body}
    wait()
"""
    with subprocess.Popen([sys.executable, "-c", script, folder], stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline()
            yield process
        finally:
            process.kill()


def test_a_file_is_replaced_only_when_whole(tmp_path):
    path = tmp_path / "new" / ("x" * 251 + ".bin")
    with replacing(path) as staged:
        staged.write_text("first")
        assert not path.exists()
    with (
        pytest.raises(OutputError, match=r"^can't write .*x\.bin: No space left on device$"),
        replacing(path) as staged,
    ):
        staged.write_text("sec")
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    assert list(path.parent.iterdir()) == [path] and path.read_text() == "first"
    assert signal.getsignal(signal.SIGTERM) is signal.SIG_DFL


def test_a_claim_is_refused_while_it_is_held_and_leaves_no_file(tmp_path):
    with locked(tmp_path), pytest.raises(OutputError, match="another run is writing"), locked(tmp_path):
        pass
    with locked(tmp_path):
        pass
    assert not list(tmp_path.iterdir())


def test_a_second_run_is_refused_and_a_killed_one_is_cleared_away(tmp_path):
    with other_run(tmp_path, "(stage.path / 'a_1.wav').write_text('half')") as process:
        with pytest.raises(OutputError, match="another run"), staging(tmp_path, "A.json"):
            pass
        with staging(tmp_path, "b.json"):
            assert [path.read_text() for path in tmp_path.glob("*/a_1.wav")] == ["half"]
        process.kill()
        process.wait()
    with staging(tmp_path, "a.json") as stage:
        assert not list(stage.path.iterdir())
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(sys.platform == "win32", reason="Windows ends a process with no signal")
@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_a_signal_leaves_nothing(tmp_path, name):
    with other_run(tmp_path, "(stage.path / 'a_1.wav').write_text('half')") as process:
        process.send_signal(signal.Signals[name])
        assert process.wait() == -signal.Signals[name]
    assert not list(tmp_path.iterdir())


def test_a_run_killed_between_two_renames_is_finished_by_the_next(tmp_path):
    body = (
        "[(stage.path / name).write_text(name) for name in ('a_1.wav', 'a.json')]; move = Path.replace; "
        "Path.replace = lambda *paths: (move(*paths), wait()); stage.publish(['a_1.wav', 'a.json'])"
    )
    with other_run(tmp_path, body):
        assert (tmp_path / "a_1.wav").exists() and not (tmp_path / "a.json").exists()
    with staging(tmp_path, "a.json"):
        pass
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {
        n: n for n in ("a_1.wav", "a.json")
    }


def test_walking_follows_links_but_not_round_a_loop(tmp_path):
    for name in "in/b.WAV", "in/a/c.mp4", "in/.hidden/d.wav", "in/._b.wav", "in/e.txt", "else/f.flac":
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    for link, target in {"in/a/up": "in", "in/linked": "else", "in/self": "in/self"}.items():
        (tmp_path / link).symlink_to(tmp_path / target)
    found = [path.relative_to(tmp_path / "in") for path in find_recordings(tmp_path / "in")]
    assert found == [Path("a/c.mp4"), Path("b.WAV"), Path("linked/f.flac")]


def test_stored_formats_keep_their_keys():
    assert versions.CHECKPOINT.text_stamp() == {"sonoprism_format": "2"}
    assert versions.ONNX_EXPORT.text_stamp() == {"sonoprism_format": "1"}
    assert versions.GABOR_BANK.text_stamp() == {"sonoprism_gabor": "1"}
    stamps = [versions.RESULT, versions.TRAINING_RUN, versions.SCORES, versions.CODEC_FIGURES]
    assert [stored.stamp() for stored in stamps] == [
        {key: 1} for key in ("sonoprism_format", "format", "version", "format_version")
    ]
    versions.CHECKPOINT.check({"sonoprism_format": "1"}, "a")
    for stored, message in ({"sonoprism_format": 99}, "Upgrade"), ({}, "not a Sonoprism"), ([], "not a"):
        with pytest.raises(ModelError, match=message):
            versions.CHECKPOINT.check(stored, "a", ModelError)


def test_naming_keeps_an_errors_class_and_attributes():
    class Cut(AudioError):
        pass

    error = Cut("it is cut")
    error.seconds = 3
    with pytest.raises(Cut, match=r"^a\.wav: it is cut$") as caught, naming("a.wav"):
        raise error
    assert caught.value.seconds == 3
