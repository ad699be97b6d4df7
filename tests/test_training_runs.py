"""A run's folder: what may resume it, whose files are in it, and what happens when it can't be written."""

import os
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch
from training_helpers import TINY, tiny_task, voice, write_speakers
from typer.testing import CliRunner

from sonoprism.checkpoint.native import save_checkpoint
from sonoprism.cli import app
from sonoprism.data.layouts import load_manifest
from sonoprism.errors import RecipeError
from sonoprism.training import logs, origins
from sonoprism.training.learner import Learner
from sonoprism.training.loop import train
from sonoprism.training.recipe_files import load_recipe

BRIEF = ["steps=1", "valid_items=1", "batch=1", "engine=plain"]


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    """Corpora a/ and b/ have the same names and lengths, and differ in one file's sound."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(logs, "as_plot", lambda history: repr(history).encode())  # drawing takes 0.2 s
    shutil.copytree(write_speakers(Path("a")), "b")
    soundfile.write("b/speaker2/1.wav", voice(500), 8000)
    for seed in 1, 2:
        save_checkpoint(task(f"seed={seed}").objective.network, Path(f"{seed}.safetensors"))


def task(*overrides):
    return tiny_task(Path("a"), *BRIEF, *overrides)


def command(options, recipe="separator"):
    settings = [word for setting in [*TINY, *BRIEF] for word in ("--set", setting)]
    arguments = ["train", recipe, "--train", "a", "--valid", "a", "-o", "run", *settings, *options.split()]
    return CliRunner().invoke(app, arguments, catch_exceptions=False)


def contents(folder="run"):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def step():
    return torch.load("run/state.pt")["progress"]["step"]


def test_a_resumed_run_whose_data_or_start_changed_is_refused():
    command("--init 1.safetensors --noise a")
    before = contents()
    for options, named in [
        ("--init 1.safetensors --noise a --train b", r"another --train \(it began with a\)\."),
        ("--init 1.safetensors --noise b --valid b", r"another --valid \(it began with a\), --noise \("),
        ("--init 1.safetensors --rooms a", r"--noise \(it began with a\), --rooms \(it began without one\)"),
        ("--init 2.safetensors --noise a", r"another --init \(it began from other weights\)\."),
        ("--grow 1.safetensors --noise a", r"another --init \(it began from one\), --grow \("),
        ("--init 1.safetensors --noise a --train b --set seed=5", r"--train \(it began with a\), seed\."),
    ]:
        with pytest.raises(RecipeError, match=named):
            command(f"{options} --steps 2")
    Path("a/speaker0/0.wav").unlink()
    with pytest.raises(RecipeError, match=r"--train \(the contents of a have changed\)"):
        command("--init 1.safetensors --noise a")
    assert contents() == before


def test_data_may_move_and_the_runs_own_recipe_needs_no_init():
    command("--init 1.safetensors")
    Path("a").rename("moved")
    command("--train moved --valid moved --steps 2", recipe="run/recipe.yaml")
    assert step() == 2
    with pytest.raises(RecipeError, match="another --init"):
        command("--train moved --valid moved --steps 3 --init 2.safetensors", recipe="run/recipe.yaml")


def test_a_large_corpus_is_told_apart_by_samples_of_its_files(monkeypatch):
    monkeypatch.setattr(origins, "SAMPLED_BYTES", 1)
    for name, pitch in ("a", 200), ("b", 300):
        soundfile.write(f"{name}/speaker2/1.wav", np.pad(voice(pitch, 2), 8000), 8000)
    shutil.copytree("a", "c")
    a, b, c = (origins.origin_of_data(path, load_manifest(path).items) for path in map(Path, "abc"))
    assert a["digest"] == c["digest"] != b["digest"]


def test_the_users_files_survive(caplog):
    Path("run/best").mkdir(parents=True)
    for name in "recipe.yaml", "history.csv", "history-2.csv", "loss.png", "state.partial", "best/notes.txt":
        Path("run", name).write_text("extends: separator  # mine\n")
    own = contents()
    command("", recipe="run/recipe.yaml")
    assert len(caplog.messages) == 3 and "run/recipe-2.yaml" in caplog.messages[0]

    shutil.copy("1.safetensors", "run/best/step-1-kept.safetensors")
    Path("run/loss-2.png").write_text("annotated")
    own |= {path: data for path, data in contents().items() if "kept" in path.name or data == b"annotated"}
    command("--steps 3", recipe="run/recipe.yaml")
    assert own.items() <= contents().items() and len(own) == 8
    assert load_recipe("run/recipe-2.yaml").steps == 3 and not Path("run/recipe-3.yaml").exists()
    assert Path("run/history-3.csv").read_text().count("\n") == 3 and Path("run/loss-3.png").exists()


@pytest.mark.parametrize("name", ["model.safetensors", "best/step-1.safetensors", "state.pt"])
def test_weights_that_are_not_the_runs_are_never_replaced(name):
    Path("run/best").mkdir(parents=True)
    torch.save({"weight": torch.ones(1)}, Path("run", name))
    before = contents()
    with pytest.raises(RecipeError, match=name):
        command("")
    assert contents() == before


def test_a_second_run_into_the_folder_is_refused():
    def start_another(progress, done):
        with pytest.raises(RecipeError, match="another run is writing run"):
            train(task("steps=2"), Path("run"))
        refused.append(progress.step)

    refused = []
    train(task("steps=2"), Path("run"), watch=start_another)
    assert refused == [1, 2] and not list(Path("run").rglob(".*"))


@pytest.mark.skipif(os.name != "posix", reason="limits the size of files, in place of filling a disk")
@pytest.mark.parametrize("room", [0, 0.5])
def test_a_full_disk_is_one_line_and_the_run_resumes(room):
    import resource

    command("")
    state, limits = Path("run/state.pt").read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    longer = task("steps=2")
    assert signal.getsignal(signal.SIGXFSZ) is signal.SIG_IGN
    resource.setrlimit(resource.RLIMIT_FSIZE, (int(room * len(state)), limits[1]))
    try:
        with pytest.raises(RecipeError, match=r"^can't write run/state.pt: File too large\. .* resumes"):
            train(longer, Path("run"))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert Path("run/state.pt").read_bytes() == state and not list(Path("run").rglob(".*"))
    command("--steps 2")
    assert step() == 2


def test_a_run_that_ran_out_of_memory_starts_again_with_a_smaller_batch(monkeypatch):
    def exhaust(*_):
        raise RuntimeError("DefaultCPUAllocator: not enough memory: you tried to allocate 9 bytes.")

    with monkeypatch.context() as patch, pytest.raises(RecipeError, match="ran out of memory"):
        patch.setattr(Learner, "step", exhaust)
        command("--set batch=64")
    command("")
    assert step() == 1 and load_recipe("run/recipe.yaml").batch == 1


def test_training_on_a_cpu_leaves_an_unusable_gpu_alone(monkeypatch):
    def busy(*_):
        raise RuntimeError("CUDA error: CUDA-capable device(s) is/are busy or unavailable")

    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda **_: torch.device("cuda"))
    monkeypatch.setattr(torch.accelerator, "current_stream", busy)
    assert train(task(), Path("run")).is_file()


def test_a_repeated_key_is_refused_at_any_depth():
    for text, message in [
        ("mixing: {noise: 1}\nsteps: 1\nmixing: {room: 1}", "'mixing' is given twice, on lines 1 and 3"),
        ("mixing:\n  noise: 1\n  'noise': 0", "'noise' is given twice, on lines 2 and 3"),
    ]:
        Path("twice.yaml").write_text(text)
        with pytest.raises(RecipeError, match=message):
            load_recipe("twice.yaml")
    with pytest.raises(RecipeError, match="'room' is given twice"):
        load_recipe("finetune", ["mixing={room: 1, room: 0}"])
