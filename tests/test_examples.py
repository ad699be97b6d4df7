"""The examples, run as a user would run them. test_codec_audit.py runs audit_own_encoder.py."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest
import torch

from sonoprism import Separator
from sonoprism.audio import read_audio, write_audio
from sonoprism.checkpoint import load_network

pytestmark = pytest.mark.slow

EXAMPLES = Path(__file__).parents[1] / "examples"
MIXTURE = EXAMPLES / "clip" / "two_voices.flac"
# Each Python process loads this. It stops any look-up of, or connection to, another machine, and notes it.
LOOPBACK_ONLY = """import os, socket, sys
def note(file, text):
    with open(os.path.join(os.path.dirname(__file__), file), "a") as log:
        print(text, file=log)
def guard(event, arguments):
    if event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = arguments[0]
    elif event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    else:
        return
    if host not in (None, "localhost", "127.0.0.1", "::1", socket.gethostname()):
        note("refused", host)
        raise ConnectionRefusedError(host)
note("guarded", sys.orig_argv[:4])
sys.addaudithook(guard)
"""


def example(name, *arguments, status=0, **environment):
    command = [sys.executable, EXAMPLES / name, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment, timeout=600)
    assert done.returncode == status, done.stderr
    return done


def test_the_demo_gives_three_people_a_track_each_and_runs_again(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for _ in range(2):
        output = example("demo.py").stdout
    scores = re.findall(r"(\S+\.wav) +\w+ +(\S+) dB -> +(\S+) dB", output)
    assert "Found 3 people" in output and len(scores) == 3, output
    assert all(Path(file).is_file() and float(after) > float(before) + 3 for file, before, after in scores), (
        output
    )


def test_fine_tuning_gives_a_changed_model_that_separates(tmp_path):
    for name in ("reader", "cards"):
        audio, rate = read_audio(EXAMPLES / "clip" / f"{name}.flac")
        (tmp_path / "voices" / name).mkdir(parents=True)
        for take, part in enumerate(np.array_split(audio, 3, axis=1)):
            write_audio(tmp_path / "voices" / name / f"{take}.flac", part, rate)
    quick = ["--steps", 4, "--set", "seconds=1", "--set", "batch=2", "--set", "valid_items=2"]
    example("finetune.py", tmp_path / "voices", "-o", tmp_path / "out", *quick)
    assert [
        len((tmp_path / "out" / name).read_text().splitlines()) for name in ("train.csv", "valid.csv")
    ] == [5, 3]
    tuned = Separator.load(tmp_path / "out" / "run")
    before, after = (
        torch.nn.utils.parameters_to_vector(n.parameters()) for n in (load_network(), tuned.network)
    )
    assert 0 < (after.cpu() - before).norm() < 0.05 * before.norm()
    assert len(tuned.separate(MIXTURE, duration=2).sources) == 2


def test_a_changed_layer_is_the_one_that_runs():
    trained, wide, _, narrow = map(float, re.findall(r"SI-SDR +(\S+)", example("change_a_layer.py").stdout))
    assert wide == pytest.approx(trained, abs=0.02) and narrow != wide


def test_a_batch_on_ray_gives_what_one_process_gives(tmp_path):
    audio, rate = read_audio(MIXTURE)
    names = ["a", "b", "more/a"]
    (tmp_path / "in" / "more").mkdir(parents=True)
    for second, name in enumerate(names):
        write_audio(tmp_path / "in" / f"{name}.wav", audio[:, second * rate : (second + 2) * rate], rate)
    (tmp_path / "in" / "bad.wav").write_text("not audio")
    (tmp_path / "sitecustomize.py").write_text(LOOPBACK_ONLY)
    with TemporaryDirectory() as short:  # the path of a Unix socket has a limit
        places = {"HOME": str(tmp_path), "RAY_TMPDIR": short, "PYTHONPATH": str(tmp_path)}
        done = example("ray_batch.py", tmp_path / "in", "-o", tmp_path / "out", status=1, **places)
        # Ray logs this just after the point at which it would ask for the cloud's metadata.
        assert (
            "Usage reporting is disabled" in Path(short, "ray/session_latest/logs/dashboard.log").read_text()
        )
    assert "dashboard.py" in (tmp_path / "guarded").read_text()
    assert not (refused := tmp_path / "refused").exists(), refused.read_text()
    assert not (tmp_path / "ray_bootstrap_config.yaml").exists()
    assert "bad.wav: it is not an audio" in done.stderr
    separator = Separator.load()
    for name in names:
        assert json.loads((tmp_path / "out" / f"{name}.json").read_text())["seconds"] == 2
        expected = separator.separate(tmp_path / "in" / f"{name}.wav").sources[0]
        np.testing.assert_allclose(read_audio(tmp_path / "out" / f"{name}_1.wav")[0][0], expected, atol=1e-3)


def test_the_snippets_of_the_python_reference_run(tmp_path, monkeypatch):
    snippets = re.findall(r"```python\n(.*?)```", (EXAMPLES.parent / "docs" / "python.md").read_text(), re.S)
    for name in ("examples", "README.md"):
        (tmp_path / name).symlink_to(EXAMPLES.parent / name)
    monkeypatch.chdir(tmp_path)
    exec("\n".join(snippets), names := {})
    assert names["edit"].outcome == "worked" and (tmp_path / "tracks" / "talk.rttm").is_file()
