"""The training loop."""

import math
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from torch.utils.data import DataLoader

from sonoprism.data.examples import Batches
from sonoprism.devices import is_out_of_memory
from sonoprism.errors import DataError, OutputError, RecipeError, require_extra
from sonoprism.training.cluster import Cluster, join_cluster
from sonoprism.training.learner import Learner
from sonoprism.training.optimizer import epochs_without_gain, rate_factor
from sonoprism.training.recipe import Recipe
from sonoprism.training.run import Progress, Run
from sonoprism.training.task import Task

SAVE_SECONDS = 600
MOST_SKIPPED_STEPS = 50  # in a row; fp16 skips a few while it finds its loss scale

Watcher = Callable[[Progress, float], None]


def train(task: Task, folder: Path, device: torch.device | str = "cpu", watch: Watcher | None = None) -> Path:
    """Train, or resume the run in `folder`, and return the path of the best model.

    `watch(progress, share done)` is called after each step. Ctrl-C or SIGTERM saves the run first,
    and then raises KeyboardInterrupt.
    """
    require_extra("train", "matplotlib", "tensorboard")
    recipe, run = task.recipe, Run(folder, task.recipe, task.origins)
    if not (recipe.steps or recipe.epochs or recipe.minutes):
        raise RecipeError("The recipe must set steps, epochs or minutes.")
    with join_cluster(torch.device(device)) as cluster, cluster.claiming(folder), explaining_shortages(run):
        progress, state = run.load_state()
        if recipe.batch % cluster.ranks:
            raise RecipeError(f"A batch of {recipe.batch} can't be shared among {cluster.ranks} processes.")
        if len(set(cluster.gather(progress.step))) > 1:
            raise RecipeError(f"To resume, every machine must see the same {run.state_path}.")
        learner = Learner(task.objective, recipe, cluster)
        if state:
            learner.load_state_dict(state)
        if cluster.leads:  # an unwritable folder fails now, not after the first epoch
            run.save(progress, learner.state_dict())
        with stop_requests() as stop:
            take_steps(task, learner, run, progress, stop, watch if cluster.leads else None)
    return run.model_path


@contextmanager
def explaining_shortages(run: Run) -> Iterator[None]:
    try:
        yield
    except OutputError as error:
        resumes = "resumes from the last save" if run.state_path.exists() else "starts the run"
        raise RecipeError(f"{error}. Once that is put right, the same command {resumes}.") from error
    except (RuntimeError, MemoryError) as error:
        if not is_out_of_memory(error):
            raise
        raise RecipeError(
            "Training ran out of memory. Add --set checkpoint_activations=true, "
            "or lower batch and raise accumulate."
        ) from error


def take_steps(
    task: Task, learner: Learner, run: Run, progress: Progress, stop: threading.Event, watch: Watcher | None
) -> None:
    recipe, cluster = task.recipe, learner.cluster
    assert recipe.epoch_steps
    batches = load_batches(task, cluster, progress.step)
    done, skipped, saved_at, clock = share_done(recipe, progress), 0, progress.seconds, None
    while done < 1:
        factor = rate_factor(recipe.schedule, progress.step, done, progress.valid_losses)
        loss = learner.step([next(batches) for _ in range(recipe.accumulate)], factor, progress.step)
        progress.step += 1
        progress.losses += [] if loss is None else [loss]
        skipped = skipped + 1 if loss is None else 0
        if skipped > MOST_SKIPPED_STEPS:
            raise RecipeError("The gradients are no longer finite. Try a lower rate, or precision=float32.")
        # The clock starts after the first step, which may compile. All ranks go by the first one's.
        now = time.monotonic()
        reports = cluster.gather((now - (clock or now), stop.is_set()))
        progress.seconds, clock = progress.seconds + reports[0][0], now
        stopping = any(asked for _, asked in reports)

        validating = progress.step % recipe.epoch_steps == 0 or share_done(recipe, progress) >= 1
        if validating:
            record_validation(task, learner, progress, factor)
        done = share_done(recipe, progress)
        if cluster.leads and validating:
            run.keep_if_best(progress, learner.averaged)
            run.log_validation(progress)
        if cluster.leads and (validating or stopping or progress.seconds - saved_at > SAVE_SECONDS):
            run.save(progress, learner.state_dict())
            saved_at = progress.seconds
        if watch:
            watch(progress, done)
        if stopping:
            raise KeyboardInterrupt


def record_validation(task: Task, learner: Learner, progress: Progress, factor: float) -> None:
    scores = learner.validate(task.valid, task.valid_count)
    if not math.isfinite(scores["loss"]):
        raise RecipeError("The validation loss is not finite. Check the validation data for NaN samples.")
    losses = [loss for share in learner.cluster.gather(progress.losses) for loss in share]
    row = {"step": progress.step, "minutes": progress.seconds / 60, "rate_factor": factor}
    row["train_loss"] = fmean(losses) if losses else math.nan
    progress.history.append(row | {f"valid_{name}": value for name, value in scores.items()})
    progress.losses = []


def share_done(recipe: Recipe, progress: Progress) -> float:
    """How far the run is towards the nearest of its limits."""
    if epochs_without_gain(progress.valid_losses) >= (recipe.schedule.stop_after or math.inf):
        return 1
    steps = min(recipe.steps or math.inf, (recipe.epochs or math.inf) * (recipe.epoch_steps or 1))
    return min(1, max(progress.step / steps, progress.seconds / 60 / (recipe.minutes or math.inf)))


def load_batches(task: Task, cluster: Cluster, step: int) -> Iterator[Any]:
    recipe, on_cpu = task.recipe, cluster.device.type == "cpu"
    spare_cores = min(8, (os.cpu_count() or 1) // cluster.ranks)
    batches: Any = Batches(task.train, recipe.batch, cluster.rank, cluster.ranks)
    loader = DataLoader(
        batches,
        batch_size=None,
        sampler=range(step * recipe.accumulate, 2**40),
        num_workers=(0 if on_cpu else spare_cores) if recipe.workers is None else recipe.workers,
        pin_memory=cluster.device.type == "cuda",
        generator=torch.Generator(),  # or it would draw from the global one
        worker_init_fn=leave_process_group,
    )
    try:
        yield from loader
    except DataError as error:  # from a worker, the message comes last in a whole traceback
        raise DataError(str(error).rpartition("DataError: ")[2].strip()) from None


def leave_process_group(worker: int) -> None:
    """Ctrl-C goes to the whole group, and a worker must outlive the step that is being finished."""
    if hasattr(os, "setpgrp"):
        os.setpgrp()


@contextmanager
def stop_requests() -> Iterator[threading.Event]:
    """Turn Ctrl-C and SIGTERM into an event, so that a step is never left half done."""
    stop = threading.Event()
    signals = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    previous = {number: signal.signal(number, lambda *_: stop.set()) for number in signals}
    try:
        yield stop
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
