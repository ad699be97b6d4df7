"""Time a training step against the plain network in eager float32, on one CPU thread.

Usage: python benchmarks/training_step.py SPEAKERS [RECIPE [KEY=VALUE ...]]
"""

import multiprocessing
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from pathlib import Path
from statistics import median
from unittest.mock import patch

BASELINE = "plain, eager float32"
MODES = {
    BASELINE: ["engine=plain", "precision=float32", "compile=false"],
    "fast, float32": ["engine=fast", "precision=float32", "compile=false"],
    "fast, bf16": ["engine=fast", "precision=bf16", "compile=false"],
}


def measure(mode, speakers, name, overrides):
    """Median processor seconds for loading a batch, and for learning from it."""
    import torch

    from sonoprism.training.acceleration import keep_freed_memory
    from sonoprism.training.cluster import Cluster
    from sonoprism.training.learner import Learner
    from sonoprism.training.loop import load_batches
    from sonoprism.training.recipe_files import load_recipe
    from sonoprism.training.task import Corpus, prepare_task

    torch.set_num_threads(1)
    if mode != BASELINE:
        keep_freed_memory()
    task = prepare_task(load_recipe(name, [*overrides, *MODES[mode]]), Corpus(speakers, speakers))
    cluster = Cluster(torch.device("cpu"))
    with patch("sonoprism.training.learner.accelerate") if mode == BASELINE else nullcontext():
        learner = Learner(task.objective, task.recipe, cluster)
    batches, loading, learning = load_batches(task, cluster, 0), [], []
    for step in range(7):
        start = time.process_time()
        batch = next(batches)
        loaded = time.process_time()
        learner.step([batch], 0.1, step)
        loading.append(loaded - start)
        learning.append(time.process_time() - loaded)
    return median(loading[2:]), median(learning[2:])


def main(speakers, name="separator", *overrides):
    print("| Mode | Seconds a step | Speed | Loading data |\n| --- | --- | --- | --- |")
    seconds = {}
    for mode in MODES:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:  # a fresh allocator
            loading, learning = pool.submit(measure, mode, Path(speakers), name, overrides).result()
        seconds[mode] = step = loading + learning
        print(f"| {mode} | {step:.2f} | {seconds[BASELINE] / step:.1f}x | {loading / step:.1%} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
