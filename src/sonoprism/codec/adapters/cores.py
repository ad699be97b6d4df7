"""Give each core whole tasks, which it gets through sooner than its share of every product."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import torch

from sonoprism.codec.adapters.wrapper import Codec
from sonoprism.devices import using_threads

MOST_WORKERS = 4  # each holds a piece's activations


@contextmanager
def on_cores[T](codec: Codec, tasks: Sequence[Callable[[], T]]) -> Iterator[Iterator[T]]:
    """Gives the tasks' results, in order. Only a codec with a shortcut is known to be safe in threads."""
    threads = torch.get_num_threads()
    workers = min(threads, len(tasks), MOST_WORKERS) if codec.shortcut else 1
    if workers < 2:
        yield (task() for task in tasks)
        return
    each = threads // workers
    with (
        using_threads(each),
        ThreadPoolExecutor(workers, initializer=torch.set_num_threads, initargs=(each,)) as pool,
    ):
        try:
            yield pool.map(lambda task: task(), tasks)
        finally:
            pool.shutdown(cancel_futures=True)
