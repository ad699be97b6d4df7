"""The queue. Runs take turns, in order, since one already uses every core."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from sonoprism.errors import SonoprismError
from sonoprism.report.player import clock

MOST_RUNS = 16


class Cancelled(Exception):
    pass


@dataclass(eq=False)
class Progress:
    """Of one run. Its thread writes it, and the page reads it."""

    stage: str = "Starting"
    done: float | None = None  # the part of this stage, if known
    since: float = field(default_factory=time.monotonic)
    cancelled: bool = False

    def report(self, stage: str, completed: float = 0, total: float = 0) -> None:
        """Raises once the run is cancelled."""
        if self.cancelled:
            raise Cancelled
        if stage != self.stage:
            self.stage, self.since = stage, time.monotonic()
        self.done = min(completed / total, 1) if completed and total else None

    def __str__(self) -> str:
        done, spent = self.done, time.monotonic() - self.since
        if done is None:
            return self.stage
        return f"{self.stage}: {done:.0%}" + (
            f", about {clock(spent * (1 - done) / done)} left" * (spent > 2)
        )


class Worker:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._threads: dict[Progress, threading.Thread] = {}
        self._line: list[Progress] = []  # the one whose turn it is comes first

    def submit(self, progress: Progress, work: Callable[[], None]) -> None:
        """`work` starts at once, in a thread of its own. What needs the cores waits for `turn`."""

        def carry_out() -> None:
            try:
                work()
            finally:
                with self._changed:
                    del self._threads[progress]

        with self._changed:
            if len(self._threads) >= MOST_RUNS:
                raise SonoprismError(f"{MOST_RUNS} jobs are waiting already. Try again in a while.")
            self._threads[progress] = thread = threading.Thread(target=carry_out, name="sonoprism-job")
            thread.start()

    @contextmanager
    def turn(self, progress: Progress) -> Iterator[None]:
        try:
            with self._changed:
                self._line.append(progress)
                while ahead := self._line.index(progress):
                    progress.report(f"Waiting for {ahead} other job{'s' * (ahead > 1)}")
                    self._changed.wait()
            progress.report("Starting")
            yield
        finally:
            with self._changed:
                self._line.remove(progress)
                self._changed.notify_all()

    def cancel(self, progress: Progress) -> None:
        with self._changed:
            progress.cancelled = True
            self._changed.notify_all()

    def close(self) -> None:
        with self._changed:
            threads = dict(self._threads)
        for progress in threads:
            self.cancel(progress)
        for thread in threads.values():
            thread.join()
