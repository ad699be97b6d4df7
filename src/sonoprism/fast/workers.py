"""A thread for each tile. That scales better than threads inside each small operation."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from threading import Lock, Thread

import torch

_starting = Lock()


def _become_single_threaded() -> None:
    with _starting:
        default = torch.get_num_threads()
        torch.set_num_threads(1)
        # That also set the count that new threads start with. Another thread can put it back.
        restore = Thread(target=torch.set_num_threads, args=(default,))
        restore.start()
        restore.join()


@cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    """Keyed by process, because a fork leaves the threads behind."""
    return ThreadPoolExecutor(threads, "sonoprism", _become_single_threaded)


def run_all(task: Callable[[int], None], items: Iterable[int]) -> None:
    """Call `task` on every item, on as many threads as torch is set to use."""
    threads = torch.get_num_threads()
    apply = map if threads == 1 else _pool(threads, os.getpid()).map
    list(apply(task, items))
