"""A start button's life: its job is queued, watched, and then shown, cancelled or explained."""

import asyncio
import logging
import os
import re
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, field
from html import escape
from pathlib import Path
from typing import Any

import gradio as gr

from sonoprism.errors import SonoprismError
from sonoprism.report.player import clock
from sonoprism.web.store import Store
from sonoprism.web.worker import Job, Worker

REFRESH_SECONDS = 0.4


def notice(text: str, kind: str = "status") -> str:
    return f'<p class="notice" role="{kind}">{escape(text)}</p>'


@dataclass
class Runner:
    store: Store
    worker: Worker
    shown: dict[tuple[str | None, str], Path] = field(default_factory=dict)  # by visit and button

    def add_buttons(self, label: str, task: Callable[..., str], inputs: list[Any], output: gr.HTML) -> None:
        """`task` takes a job, a folder to fill, and the values of `inputs`."""
        start = gr.Button(label, variant="primary", size="lg")
        cancel = gr.Button("Cancel", size="lg", visible=False)

        def state(html: str, busy: bool = False) -> tuple[Any, ...]:
            return html, gr.update(visible=not busy), gr.update(visible=busy)

        async def run(request: gr.Request, *values: Any) -> AsyncIterator[tuple[Any, ...]]:
            place = (request.session_hash, label)
            try:
                job, future = self.worker.submit(lambda job: self._fill(place, job, task, values))
                try:
                    finished = asyncio.wrap_future(future)
                    while not finished.done():
                        yield state(self._status(job), busy=True)
                        await asyncio.wait([finished], timeout=REFRESH_SECONDS)
                finally:  # also reached when the visitor cancels, or closes the page
                    job.cancelled = True
                    finished.cancel()
                yield state(finished.result())
            except Exception as error:
                yield state(notice(self._explain(error), "alert"))

        outputs, quiet = [output, start, cancel], {"show_progress": "hidden", "concurrency_limit": None}
        running = start.click(run, inputs, outputs, api_name=task.__name__, **quiet)  # type: ignore[arg-type]
        cancel.click(lambda: state(notice("Cancelled.")), None, outputs, cancels=[running], **quiet)  # type: ignore[arg-type]

    def _fill(self, place: tuple[str | None, str], job: Job, task: Callable[..., str], values: Any) -> str:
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
