"""Scoring a model, a folder of estimates or any function on a set of mixtures with known sources.

`turns` does the same for who spoke when, against RTTM files.
"""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from sonoprism.data.layouts import scan_corpus
from sonoprism.data.manifest import Item, Manifest, Problem
from sonoprism.data.reading import read_clip
from sonoprism.errors import AudioError, DataError
from sonoprism.evaluate.estimators import Estimator
from sonoprism.evaluate.results import Evaluation, ItemScore
from sonoprism.evaluate.scoring import Case, choose_metrics, score_case

MAX_ITEM_SECONDS = 3600  # an item is scored whole, in memory
MAX_WORKERS = 8
SECONDS_PER_WORKER = 100  # of audio; less is scored in about the time that a process takes to start


@dataclass(frozen=True)
class ScoringSet:
    """The items that can be scored, and why each of the others can't."""

    manifest: Manifest
    problems: tuple[Problem, ...] = ()


def load_scoring_set(path: Path) -> ScoringSet:
    manifest, problems = scan_corpus(path)
    if not manifest.items:
        raise DataError(
            f"None of the {len(problems)} items in {path} can be used. First: {problems[0].reason}"
        )
    if manifest.items[0].mixture is None:
        raise DataError(f"{path} has single voices. Scoring needs mixtures and sources: mix/, s1/, s2/")
    return ScoringSet(manifest, problems)


def evaluate(
    data: ScoringSet,
    estimator: Estimator,
    metrics: Sequence[str] | None = None,
    workers: int = 0,
    progress: Callable[[int, int], None] | None = None,
) -> Evaluation:
    """Score every item at its best permutation. One that can't be scored stays in the result, with the cause.

    `metrics` defaults to all that are installed. `workers` processes score while this one runs the
    estimator; they import the main module, so a script needs the `__main__` guard.
    """
    chosen, items = choose_metrics(metrics), data.manifest.items
    cases = (_prepare(item, estimator, chosen) for item in items)
    scores = [ItemScore(problem.id, failure=problem.reason) for problem in data.problems]
    for done, score in enumerate(_in_processes(cases, workers) if workers else map(_score, cases), 1):
        scores.append(score)
        if progress:
            progress(done, len(items))
    return Evaluation(chosen, tuple(sorted(scores, key=lambda score: score.id)))


def useful_workers(data: ScoringSet, metrics: Sequence[str], cores: int | None = None) -> int:
    """How many scoring processes repay their start. Only STOI and PESQ are slow enough to need any."""
    seconds = sum(len(item.sources) * item.samples / item.sample_rate for item in data.manifest.items)
    workers = min(cores or os.cpu_count() or 1, MAX_WORKERS, int(seconds / SECONDS_PER_WORKER))
    return workers if workers > 1 and {"stoi", "pesq"} & set(metrics) else 0


def _prepare(item: Item, estimator: Estimator, metrics: tuple[str, ...]) -> Case | ItemScore:
    assert item.mixture
    if item.samples > MAX_ITEM_SECONDS * item.sample_rate:
        return ItemScore(item.id, failure=f"{item.mixture} is over an hour long. Score shorter pieces")
    try:
        mixture, *references = (_read_whole(path, item.samples) for path in (item.mixture, *item.sources))
        tracks = np.atleast_2d(estimator(item, mixture.copy()))
    except (AudioError, DataError) as error:
        return ItemScore(item.id, failure=str(error))
    return Case(item.id, mixture, np.stack(references), tracks, item.sample_rate, metrics)


def _read_whole(path: Path, samples: int) -> np.ndarray:
    audio = read_clip(path)
    if len(audio) != samples:
        raise DataError(f"{path} is truncated")
    if not np.isfinite(audio).all():
        raise DataError(f"{path} has NaN or infinite samples")
    return audio


def _score(case: Case | ItemScore) -> ItemScore:
    return score_case(case) if isinstance(case, Case) else case


def _in_processes(cases: Iterable[Case | ItemScore], workers: int) -> Iterator[ItemScore]:
    """Keeps a few cases in flight, where Executor.map would load the whole set."""
    pending: deque[Future[ItemScore]] = deque()
    with ProcessPoolExecutor(workers, get_context("spawn")) as pool:  # forking would copy torch's threads
        for case in cases:
            pending.append(pool.submit(_score, case))
            if len(pending) > 4 * workers:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)
