"""A thread for each tile, and memory that each thread reuses."""

import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import accumulate

import torch

CACHE_LINE = 16  # floats

_local = threading.local()


@cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    """Keyed by process, because a fork leaves the threads behind."""
    return ThreadPoolExecutor(threads, "sonoprism")


def run_all(task: Callable[[int], None], items: Iterable[int]) -> None:
    """Call `task` on every item, on as many threads as torch is set to use."""
    threads = torch.get_num_threads()
    apply = map if threads == 1 else _pool(threads, os.getpid()).map
    list(apply(task, items))


def scratch(*sizes: int) -> list[int]:
    """Addresses of buffers of so many floats. They last until this thread asks again."""
    *starts, total = accumulate((size + -size % CACHE_LINE for size in sizes), initial=0)
    if len(getattr(_local, "memory", ())) < total:
        _local.memory = torch.zeros(total, dtype=torch.float32, device="cpu")
    return [_local.memory.data_ptr() + 4 * start for start in starts]
