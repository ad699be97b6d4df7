"""Jobs, which belong to the server: one goes on, and keeps its result, whether or not a page is watching."""

import shutil
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from sonoprism.errors import SonoprismError
from sonoprism.web.form import Form, read_form
from sonoprism.web.messages import explain
from sonoprism.web.task import Result, Run, Task
from sonoprism.web.uploads import Upload, Uploads
from sonoprism.web.worker import Cancelled, Progress, Worker


class Finished(NamedTuple):
    run: Run
    result: Result


@dataclass(eq=False)
class Job:
    id: str
    task: Task
    form: Form
    uploads: Sequence[Upload]
    started: float = field(default_factory=time.time)
    runs: int = 0
    running: Progress | None = None
    finished: Finished | None = None  # the last run that succeeded
    failure: dict[str, Any] | None = None  # of the last run
    cancelled: bool = False
    used: float = field(default_factory=time.monotonic)

    def describe(self) -> dict[str, Any]:
        running = self.running  # read first: a run's thread clears it last
        finished = self.finished
        return {
            "id": self.id,
            "task": self.task.name,
            "form": self.form,
            "title": finished.result.title if finished else ", ".join(upload.name for upload in self.uploads),
            "settings": finished and finished.result.settings,
            "started": self.started,
            "runs": self.runs,
            "revision": finished and finished.run.folder.name,
            "running": running
            and {"text": "Stopping" if running.cancelled else str(running), "done": running.done},
            "failure": self.failure,
            "cancelled": self.cancelled,
        }


class Jobs:
    """Only the server's event loop calls these, so they never overlap."""

    def __init__(self, folder: Path, uploads: Uploads, worker: Worker) -> None:
        self.folder, self.uploads, self.worker = folder, uploads, worker
        self.by_id: dict[str, Job] = {}
        folder.mkdir()

    def start(self, id: str, task: Task, form: Form) -> Job:
        """The page chooses `id`, so that it can find the job even if our answer is lost."""
        if id not in self.by_id:
            values = read_form(task.fields, form, self.uploads)
            held = self.uploads.by_id
            job = Job(id, task, form, [held[value] for value in form.values() if value in held])
            self._submit(job, partial(task.run, **values), task.prepare and partial(task.prepare, **values))
            self.by_id[id] = job
        return self.by_id[id]

    def revise(self, job: Job, revision: str, form: Form) -> None:
        if job.running:
            raise SonoprismError("Wait for the last change to finish.")
        if not job.finished or not (revise := job.finished.result.revise):
            raise SonoprismError("This result can't be changed.")
        if revision != job.finished.run.folder.name:  # its people may have other numbers now
            raise SonoprismError("This result was changed in another window. Look at it, and try again.")
        self._submit(job, lambda run: revise(run, form), None)

    def cancel(self, job: Job) -> None:
        if running := job.running:
            self.worker.cancel(running)

    def remove(self, job: Job) -> None:
        if job.running:
            raise SonoprismError("Cancel the job first.")
        del self.by_id[job.id]
        shutil.rmtree(self.folder / job.id, ignore_errors=True)

    def sweep(self, seconds: float) -> None:
        """Remove the jobs that ended over `seconds` ago, and old uploads that no job needs."""
        for job in list(self.by_id.values()):
            if not job.running and time.monotonic() - job.used > seconds:
                self.remove(job)
        self.uploads.sweep(seconds, {upload.id for job in self.by_id.values() for upload in job.uploads})

    def _submit(self, job: Job, work: Callable[[Run], Result], prepare: Callable[[Run], None] | None) -> None:
        run = Run(Progress(), self.folder / job.id / str(job.runs + 1))
        job.running, job.failure, job.cancelled = run.progress, None, False
        try:
            self.worker.submit(run.progress, partial(self._carry_out, job, run, work, prepare))
        except SonoprismError:
            job.running = None
            raise
        job.runs += 1

    def _carry_out(
        self, job: Job, run: Run, work: Callable[[Run], Result], prepare: Callable[[Run], None] | None
    ) -> None:
        needless: Path | None = run.folder if job.finished else run.scratch
        try:
            run.folder.mkdir(parents=True)
            if prepare:
                prepare(run)
            with self.worker.turn(run.progress):
                finished = Finished(run, work(run))
            needless = job.finished.run.folder if job.finished else None
            job.finished = finished
        except Cancelled:
            job.cancelled = True
        except Exception as error:
            names = {upload.path: upload.name for upload in job.uploads}
            names |= {run.folder: "the result", run.scratch: "the server's folder"}
            # A truncated file says how much of it can be used, and the page offers to trim it to that.
            job.failure = {"message": explain(error, names), "usable": getattr(error, "usable_seconds", None)}
        finally:
            if needless:
                shutil.rmtree(needless, ignore_errors=True)
            job.used, job.running = time.monotonic(), None
