"""The queue. Jobs run one at a time, in order, since one job already uses every core."""

import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field

from sonoprism.errors import SonoprismError

MAX_JOBS = 16


class Cancelled(Exception):
    pass


@dataclass(eq=False)
class Job:
    """Written by the worker's thread, and read by the page."""

    stage: str = "Starting"
    done: float | None = None  # the part of this stage, if known
    since: float = field(default_factory=time.monotonic)
    cancelled: bool = False

    def report(self, stage: str, completed: float = 0, total: float = 0) -> None:
        """Raises once the job is cancelled."""
        if self.cancelled:
            raise Cancelled
        if stage != self.stage:
            self.stage, self.since = stage, time.monotonic()
        self.done = min(completed / total, 1) if completed and total else None

    def seconds_left(self) -> float | None:
        done, spent = self.done, time.monotonic() - self.since
        return spent * (1 - done) / done if done and spent > 2 else None


class Worker:
    def __init__(self) -> None:
        self.thread = ThreadPoolExecutor(1, "sonoprism-job")
        self.jobs: list[Job] = []  # the running one first

    def submit(self, work: Callable[[Job], str]) -> tuple[Job, Future[str]]:
        if len(self.jobs) >= MAX_JOBS:
            raise SonoprismError(f"{MAX_JOBS} jobs are waiting already. Try again in a while.")
        self.jobs.append(job := Job())
        future = self.thread.submit(work, job)
        future.add_done_callback(lambda _: self.jobs.remove(job))
        return job, future

    def ahead_of(self, job: Job) -> int:
        with suppress(ValueError):
            return self.jobs.index(job)
        return 0

    def close(self) -> None:
        for job in list(self.jobs):
            job.cancelled = True
        self.thread.shutdown(cancel_futures=True)
