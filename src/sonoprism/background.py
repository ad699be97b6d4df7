"""Threads for work outside torch that releases the GIL: decoding, resampling, encoding and hashing."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

LEAD = 3  # items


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
    with ThreadPoolExecutor(threads, "sonoprism-files") as pool:
        yield pool.map
