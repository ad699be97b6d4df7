"""A start button's life: its job is queued, watched, and then shown, cancelled or explained."""

import asyncio
import logging
import os
import re
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import aclosing
from dataclasses import dataclass, field
from html import escape
from pathlib import Path
from typing import Any

import gradio as gr

from sonoprism.errors import SonoprismError
from sonoprism.report.player import clock
from sonoprism.web.store import Store
from sonoprism.web.worker import Cancelled, Job, Worker

REFRESH_SECONDS = 0.4

Task = Callable[..., str]  # takes a job, a folder to fill, and the inputs' values; gives HTML
Place = tuple[str | None, str]  # a visit, and a button's label


def notice(text: str, kind: str = "status") -> str:
    return f'<p class="notice" role="{kind}">{escape(text)}</p>'


@dataclass
class Runner:
    store: Store
    worker: Worker
    running: dict[Place, Job] = field(default_factory=dict)
    shown: dict[Place, Path] = field(default_factory=dict)

    def add_buttons(self, label: str, task: Task, inputs: list[Any], output: gr.HTML) -> None:
        start = gr.Button(label, variant="primary", size="lg")
        cancel = gr.Button("Cancel", size="lg", visible=False)

        async def run(request: gr.Request, *values: Any) -> AsyncIterator[tuple[Any, ...]]:
            async with aclosing(self._follow((request.session_hash, label), task, values)) as states:
                async for html, busy in states:
                    yield html, gr.update(visible=not busy), gr.update(visible=busy)

        # Only `run` writes to the page. With Gradio's own cancelling, late progress can overwrite the notice.
        async def stop(request: gr.Request) -> None:
            if job := self.running.get((request.session_hash, label)):
                job.cancelled = True

        start.click(run, inputs, [output, start, cancel], show_progress="hidden", concurrency_limit=None)
        cancel.click(stop)

    async def _follow(self, place: Place, task: Task, values: Any) -> AsyncGenerator[tuple[str, bool], None]:
        """What to show, and whether the job is still going."""
        try:
            job, future = self.worker.submit(lambda job: self._fill(place, job, task, values))
            self.running[place], finished = job, asyncio.wrap_future(future)
            try:
                while not (finished.done() or job.cancelled):
                    yield self._status(job), True
                    await asyncio.wait([finished], timeout=REFRESH_SECONDS)
            finally:  # also reached when the visitor closes the page
                job.cancelled = True
                finished.cancel()
                self.running.pop(place, None)
            if finished.cancelled():
                raise Cancelled
            yield finished.result(), False
        except Cancelled:
            yield notice("Cancelled."), False
        except Exception as error:
            yield notice(self._explain(error), "alert"), False

    def _fill(self, place: Place, job: Job, task: Task, values: Any) -> str:
        if replaced := self.shown.pop(place, None):
            self.store.remove(replaced)
        folder = self.store.new_result()
        try:
            html = task(job, folder, *values)
        except BaseException:
            self.store.remove(folder)
            raise
        self.shown = {key: old for key, old in self.shown.items() if old.exists()} | {place: folder}
        return html

    def _status(self, job: Job) -> str:
        text, done, left = job.stage, job.done, job.seconds_left()
        if ahead := self.worker.ahead_of(job):
            text = f"Waiting for {ahead} other job{'s' * (ahead > 1)}"
        elif done is not None:
            text += f": {done:.0%}" + (f", about {clock(left)} left" if left else "")
        value = "" if done is None else f' value="{done:.3f}"'
        return f'<div class="notice"><label>{text}<progress{value}></progress></label></div>'

    def _explain(self, error: Exception) -> str:
        if not isinstance(error, SonoprismError | OSError):
            logging.getLogger(__name__).error("A job failed", exc_info=error)
            return "Something went wrong. The terminal that runs Sonoprism has the details."
        folders = "|".join(
            re.escape(f"{folder}{os.sep}") for folder in (self.store.uploads, self.store.results)
        )
        text = re.sub(rf"({folders})\w+.", "", str(error))
        return re.sub(r"; [^;]*--\w.*", "", text)  # advice about the command's options is of no use here
