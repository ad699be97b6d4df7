"""A thread for each tile, and memory that each thread reuses."""

import math
import os
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import accumulate, pairwise

import torch

CACHE_LINE = 16  # floats
MOST_THREADS = 1024  # several callers share the pool, which starts a thread only when none is idle

_local = threading.local()


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """Keyed by process, because a fork leaves the threads behind."""
    return ThreadPoolExecutor(MOST_THREADS, "sonoprism")


def run_all(task: Callable[[int], None], count: int) -> None:
    """Call `task` on 0 to count - 1, on as many threads as torch is set to use, this one among them."""
    threads, waiting = torch.get_num_threads(), iter(range(count))

    def work() -> None:
        try:
            for index in waiting:
                task(index)
        finally:
            deque(waiting, 0)  # after an error or Ctrl-C, the other threads start nothing new

    helpers = [_pool(os.getpid()).submit(work) for _ in range(min(threads, count) - 1)]
    work()
    for helper in helpers:
        if not helper.cancel():
            helper.result()


def even_slices(total: int, most: int, multiple: int) -> list[slice]:
    """Cut range(total) into slices of up to `most`, and into a multiple of so many if it can.

    The same number for each thread, with the larger slices first, lets the threads finish together.
    """
    count = min(total, math.ceil(total / max(1, most) / multiple) * multiple)
    size, larger = divmod(total, count)
    return [slice(*ends) for ends in pairwise(i * size + min(i, larger) for i in range(count + 1))]


def scratch(*sizes: int) -> list[int]:
    """Addresses of buffers of so many floats. They last until this thread asks again."""
    *starts, total = accumulate((size + -size % CACHE_LINE for size in sizes), initial=0)
    if len(getattr(_local, "memory", ())) < total:
        _local.memory = torch.zeros(total, dtype=torch.float32, device="cpu")
    return [_local.memory.data_ptr() + 4 * start for start in starts]
