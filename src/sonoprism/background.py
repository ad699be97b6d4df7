"""Threads for work outside torch that releases the GIL: decoding, resampling, encoding and hashing."""

import os
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

LEAD = 3  # items


def cores() -> int:
    """That this process may run on."""
    return os.process_cpu_count() or 1


def ahead[Item](items: Iterator[Item], threads: int) -> Iterator[Item]:
    """The same items, none of them None. With threads to spare, another one makes them, a few ahead."""
    if threads == 1:
        yield from items
        return
    pool = ThreadPoolExecutor(1, "sonoprism-ahead")
    try:
        pending = deque(pool.submit(next, items, None) for _ in range(LEAD))
        while (item := pending.popleft().result()) is not None:
            pending.append(pool.submit(next, items, None))
            yield item
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


@contextmanager
def threaded_map(threads: int) -> Iterator[Callable[..., Iterator[Any]]]:
    """Gives a `map`. None of its calls outlives the block."""
    if threads == 1:
        yield map
        return
    pool = ThreadPoolExecutor(threads, "sonoprism-map")
    try:
        yield pool.map
    finally:
        pool.shutdown(cancel_futures=True)
