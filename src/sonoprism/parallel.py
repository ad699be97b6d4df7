"""Giving each core work of its own. Small networks gain little from sharing one chunk among cores."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from itertools import chain, islice

from sonoprism.devices import become_worker, is_worker, thread_count, using_threads

MOST_WORKERS = 8  # each holds a chunk's activations, so further threads share chunks


def in_order[Item, Result](
    work: Callable[[Item], Result], items: Iterable[Item], threads: int | None = None
) -> Iterator[Result]:
    """As `map`. The calling thread reads the items, a few ahead, and uses the results meanwhile."""
    threads, items = thread_count(threads), iter(items)
    workers = 1 if is_worker() else min(threads, MOST_WORKERS)
    first = list(islice(items, workers))
    if workers == 1 or len(first) < workers:  # too few to go round, so each gets every core
        for item in chain(first, items):
            with using_threads(threads):
                result = work(item)
            yield result
        return
    pool, pending = _pool(workers, threads // workers, os.getpid()), deque[Future[Result]]()
    try:
        for item in chain(first, items):
            pending.append(pool.submit(work, item))
            if len(pending) > 2 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()


@cache
def _pool(workers: int, threads_each: int, process: int) -> ThreadPoolExecutor:
    """Keyed by process, because a fork leaves the threads behind."""
    pool, everyone = ThreadPoolExecutor(workers, "sonoprism-chunks"), threading.Barrier(workers)

    def start() -> None:
        become_worker()
        everyone.wait()

    with using_threads(threads_each):
        for future in [pool.submit(start) for _ in range(workers)]:
            future.result()
    return pool
