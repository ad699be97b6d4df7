import csv
import os
import shutil
import signal
import subprocess
import sys
from copy import deepcopy
from pathlib import Path

import pytest
import soundfile
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from training_helpers import TINY, gradient, tiny_task, voice, write_speakers
from typer.testing import CliRunner

from sonoprism.checkpoint import load_any
from sonoprism.cli import app
from sonoprism.data.examples import Batches
from sonoprism.errors import DataError, RecipeError
from sonoprism.training.cluster import Cluster
from sonoprism.training.learner import Learner
from sonoprism.training.loop import train
from sonoprism.training.recipe_files import load_recipe
from sonoprism.training.starting import spread_out
from sonoprism.training.task import Corpus, prepare_task

CPU = Cluster(torch.device("cpu"))


@pytest.fixture(scope="module")
def speakers(tmp_path_factory):
    return write_speakers(tmp_path_factory.mktemp("speakers"))


def weights(model):
    return torch.nn.utils.parameters_to_vector(load_any(model).parameters())


def history(run):
    with (run / "history.csv").open() as file:
        return [{key: float(value or "nan") for key, value in row.items()} for row in csv.DictReader(file)]


def command(recipe, data, run, *options):
    arguments = ["train", recipe, "--train", data, "--valid", data, "-o", run, *options]
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def settings(*overrides):
    return [word for override in overrides for word in ("--set", override)]


def test_the_command_trains_logs_and_then_fine_tunes(speakers, tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    result = command("separator", speakers, first, *settings(*TINY, "epoch_steps=20"), "--steps", 60)
    assert result.stdout.strip() == str(first / "model.safetensors") and "valid_loss" in result.stderr
    assert history(first)[-1]["valid_loss"] < history(first)[0]["valid_loss"] - 0.5
    assert (first / "loss.png").read_bytes().startswith(b"\x89PNG")
    board = EventAccumulator(str(first / "tensorboard")).Reload()
    assert [(event.step, event.value) for event in board.Scalars("valid_loss")] == [
        (row["step"], pytest.approx(row["valid_loss"])) for row in history(first)
    ]
    assert load_recipe(first / "recipe.yaml").steps == 60

    small = settings("seconds=0.25", "valid_items=2")
    command("finetune", speakers, second, "--init", first / "model.safetensors", "--steps", 2, *small)
    change = weights(second / "model.safetensors") - weights(first / "model.safetensors")
    assert 0 < change.abs().max() < 1e-3


def test_new_blocks_go_between_the_old_ones_and_the_last_stays_last():
    names = [spread_out(f"blocks.{index}.time.weight", 6, 10) for index in range(6)]
    assert names == [f"blocks.{index}.time.weight" for index in (0, 2, 4, 5, 7, 9)]
    assert spread_out("blocks.3.bias", 6, 4) == "blocks.3.bias"


def test_a_model_grows_another_block_and_band(speakers, tmp_path):
    small = load_any(train(tiny_task(speakers), tmp_path / "small"))
    wider = ["model={sample_rate: 16000, n_fft: 128, hop: 64, bands: [[4, 8], [1, 32]], blocks: 2}"]
    still = ["optimizer={rate: 1.0e-9, muon_rate: 1.0e-9}"]
    options = ["--grow", tmp_path / "small", *settings(*TINY, *wider, *still), "--steps", 1]
    command("separator", speakers, tmp_path / "grown", *options)
    grown = load_any(tmp_path / "grown")
    assert (grown.config.sample_rate, len(grown.blocks)) == (16000, 2)
    for name, tensor in small.state_dict().items():
        torch.testing.assert_close(grown.state_dict()[name.replace("blocks.0.", "blocks.1.")], tensor)

    with pytest.raises(RecipeError, match="None of the weights"):
        command("voiceprint", speakers, tmp_path / "other", "--grow", tmp_path / "small")
    with pytest.raises(RecipeError, match="Choose one"):
        command("separator", speakers, tmp_path / "other", *options, "--init", tmp_path / "small")


@pytest.mark.parametrize("workers", [0, pytest.param(2, marks=pytest.mark.slow)])
def test_an_interrupted_run_resumes_exactly(speakers, tmp_path, workers):
    def interrupt(progress, done):
        if progress.step == 4:
            os.kill(os.getpid(), signal.SIGTERM)

    train(tiny_task(speakers, "steps=8"), tmp_path / "whole")
    with pytest.raises(KeyboardInterrupt):
        train(tiny_task(speakers, "steps=8", f"workers={workers}"), tmp_path / "parts", watch=interrupt)
    steps = []
    train(tiny_task(speakers, "steps=8"), tmp_path / "parts", watch=lambda p, _: steps.append(p.step))
    assert steps == [6, 7, 8]
    whole, parts = (torch.load(tmp_path / run / "state.pt")["learner"] for run in ("whole", "parts"))
    for name in "objective", "averaged":
        torch.testing.assert_close(whole[name], parts[name], atol=0, rtol=0)


def test_a_run_is_never_overwritten_by_another(speakers, tmp_path):
    before = weights(train(tiny_task(speakers), tmp_path))
    with pytest.raises(RecipeError, match="another batch"):
        train(tiny_task(speakers, "batch=2"), tmp_path)
    (tmp_path / "state.pt").write_bytes((tmp_path / "state.pt").read_bytes()[:5000])
    with pytest.raises(RecipeError, match="damaged"):
        train(tiny_task(speakers), tmp_path)
    assert torch.equal(before, weights(tmp_path / "model.safetensors"))


def test_the_model_is_the_mean_of_the_best_epochs(speakers, tmp_path):
    model = train(tiny_task(speakers, "epoch_steps=1", "steps=4", "average_best=2"), tmp_path)
    best = sorted(history(tmp_path), key=lambda row: row["valid_loss"])[:2]
    paths = {tmp_path / "best" / f"step-{row['step']:.0f}.safetensors" for row in best}
    assert set((tmp_path / "best").iterdir()) == paths
    torch.testing.assert_close(weights(model), sum(map(weights, paths)) / 2)


def test_a_time_budget_ends_the_run(speakers, tmp_path):
    train(tiny_task(speakers, "steps=null", "minutes=0.002", "epoch_steps=100000"), tmp_path)
    assert history(tmp_path)[-1]["minutes"] >= 0.002


@pytest.mark.parametrize(
    ("overrides", "tolerance"),
    [
        (["batch=2", "accumulate=2"], 1e-4),
        (["engine=plain"], 1e-4),
        (["checkpoint_activations=true"], 1e-4),
        (["model.depthwise=true", "model.rotary=true"], 1e-4),
        (["model.stride=3"], 1e-4),
        (["engine=plain", "model.stride=3"], 1e-4),
        (["precision=bf16"], 0.1),
        (["engine=plain", "precision=bf16"], 0.1),
        (["precision=fp16"], 0.02),
        pytest.param(["engine=plain", "compile=true"], 1e-4, marks=pytest.mark.slow),
    ],
)
def test_each_way_of_running_gives_the_plain_gradient(speakers, overrides, tolerance):
    task = tiny_task(speakers, *overrides)
    expected, learner = gradient(task, 4), Learner(task.objective, task.recipe, CPU)
    learner.scaler = torch.amp.GradScaler("cpu", 256, enabled=learner.scaler.is_enabled())
    batches = Batches(task.train, task.recipe.batch)
    learner.find_gradients([list(map(torch.from_numpy, batches[i])) for i in range(task.recipe.accumulate)])
    found = torch.cat([p.grad.flatten() for p in learner.parameters]) / learner.scaler.get_scale()
    assert (found - expected).norm() < tolerance * expected.norm()


def test_a_step_with_nan_is_skipped(speakers):
    task = tiny_task(speakers)
    learner = Learner(task.objective, task.recipe, CPU)
    before = deepcopy(task.objective.state_dict())
    mixture, sources = map(torch.from_numpy, Batches(task.train, 2)[0])
    mixture[0, 5] = torch.nan
    assert learner.step([[mixture, sources]], 1, 0) is None
    torch.testing.assert_close(task.objective.state_dict(), before, atol=0, rtol=0)


@pytest.mark.slow
def test_two_processes_equal_one_with_the_joint_batch(speakers, tmp_path):
    worker = Path(__file__).with_name("training_rank.py")
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--nnodes=1"]
    local = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    subprocess.run(
        [*torchrun, *local, worker, speakers, tmp_path], check=True, capture_output=True, timeout=300
    )
    ranks = [torch.load(tmp_path / f"rank{rank}.pt") for rank in range(2)]

    task = tiny_task(speakers)
    expected = gradient(task, 8)
    scores = Learner(task.objective, task.recipe, CPU).validate(task.valid, 5)
    assert sorted(ranks[0]["items"] + ranks[1]["items"]) == [0, 1, 2, 3, 4]
    for rank in ranks:
        assert (rank["gradient"] - expected).norm() < 1e-4 * expected.norm()
        assert rank["scores"] == pytest.approx(scores, abs=1e-4)


@pytest.mark.slow
def test_a_voiceprint_learns_to_tell_voices_apart(speakers, tmp_path):
    small = ["model.channels=16", "seconds=0.25", "batch=16", "valid_items=20", "schedule.warmup=2"]
    command("voiceprint", speakers, tmp_path, *settings(*small, "precision=float32"), "--steps", 40)
    assert history(tmp_path)[-1]["valid_error_rate"] <= 0.15


def write_layout(layout, root):
    a, b = voice(120, 0.1), voice(300, 0.1)
    names = {"librimix": "mix_clean s1 s2", "whamr": "mix_both_reverb s1_anechoic s2_anechoic"}
    paths = [root / folder / "x.wav" for folder in names.get(layout, "mix s1 s2").split()]
    for path, audio in zip(paths, [a + b, a, b], strict=True):
        path.parent.mkdir(parents=True)
        soundfile.write(path, audio, 8000)
    if layout == "scp":
        for name, path in zip(["wav", "spk1", "spk2"], paths, strict=True):
            (root / f"{name}.scp").write_text(f"x {path}\n")
    if layout == "csv":
        (root / "set.csv").write_text(
            f"mixture_path,source_1_path,source_2_path\n{','.join(map(str, paths))}\n"
        )
        return root / "set.csv"
    return root


@pytest.mark.slow
@pytest.mark.parametrize("layout", ["wsj0-2mix", "librimix", "whamr", "scp", "csv", "speakers"])
def test_size_s_takes_steps_from_each_layout(speakers, tmp_path, layout):
    data = speakers if layout == "speakers" else write_layout(layout, tmp_path / "data")
    small = settings("seconds=0.1", "batch=1", "valid_items=1", "epoch_steps=2", "schedule.warmup=20")
    command("paper-s", data, tmp_path / "run", "--steps", 4, *small)
    first, last = history(tmp_path / "run")
    assert last["valid_loss"] < first["valid_loss"]


def test_data_that_does_not_suit_the_model_is_refused(speakers, tmp_path):
    data = write_layout("wsj0-2mix", tmp_path)
    with pytest.raises(DataError, match="has 1 track"):
        prepare_task(load_recipe("dns"), Corpus(data, data))
    with pytest.raises(DataError, match="needs 5"):
        tiny_task(speakers, "model.tracks=5")
    with pytest.raises(RecipeError, match="--init"):
        prepare_task(load_recipe("finetune"), Corpus(data, data))


def test_a_run_saved_in_format_1_resumes(speakers, tmp_path):
    run = shutil.copytree(Path(__file__).parent / "fixtures" / "run_format_1", tmp_path / "run")
    saved = torch.load(run / "state.pt")["progress"]["history"]
    command(run / "recipe.yaml", speakers, run, "--steps", 9)
    assert [row["step"] for row in history(run)] == [3, 6, 9]
    assert load_recipe(run / "recipe.yaml").steps == 9 and not list(run.glob("*-2.*"))
    assert history(run)[1]["valid_loss"] == saved[1]["valid_loss"]
    assert history(run)[2]["valid_loss"] == pytest.approx(saved[1]["valid_loss"], abs=0.5)
