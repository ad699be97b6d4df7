"""Putting the page, its guard and its results together, and running them until interrupted."""

import asyncio
import logging
import os
import signal
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import gradio as gr
import uvicorn
from fastapi import FastAPI, HTTPException
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles

from sonoprism.errors import SonoprismError
from sonoprism.separation.enhancer import Enhancer
from sonoprism.separation.separator import Separator
from sonoprism.web.guard import Guard, is_loopback
from sonoprism.web.page import appearance, build_page
from sonoprism.web.running import Runner
from sonoprism.web.store import Store
from sonoprism.web.tasks import Tasks
from sonoprism.web.worker import Worker

SWEEP_SECONDS = 60


@dataclass(frozen=True)
class Limits:
    password: str | None
    upload_bytes: int
    keep_seconds: float


def listen(host: str, port: int, password: str | None) -> socket.socket:
    if not is_loopback(host) and not password:
        raise SonoprismError(f"Others could reach {host or 'that address'}, so set SONOPRISM_PASSWORD first")
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        reason = str(error.strerror).partition(" (")[0]
        raise SonoprismError(f"Can't listen on {host}:{port} ({reason}); change --port or --host") from error


def create_app(tasks: Tasks, worker: Worker, limits: Limits, ready: Callable[[], None]) -> Guard:
    store = tasks.store
    # Gradio takes these only from the environment. Its default folder is shared with every other app.
    os.environ.update(GRADIO_TEMP_DIR=str(store.uploads), GRADIO_ANALYTICS_ENABLED="False")

    async def sweep() -> None:
        while True:
            await asyncio.sleep(min(SWEEP_SECONDS, limits.keep_seconds))
            if not worker.jobs:  # a job may be reading an old upload
                await asyncio.to_thread(store.sweep, limits.keep_seconds)

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        sweeping = asyncio.create_task(sweep())
        ready()
        yield
        sweeping.cancel()

    app = FastAPI(lifespan=lifespan, openapi_url=None)
    app.mount("/results", StaticFiles(directory=store.results))

    @app.get("/archives/{name}/sonoprism.zip")
    def archive(name: str) -> FileResponse:
        if not (path := store.archive(name)):
            raise HTTPException(404)
        return FileResponse(path, filename="sonoprism.zip")

    page = build_page(tasks, Runner(store, worker))
    off = {"ssr_mode": False, "mcp_server": False, "enable_monitoring": False, "run_history": False}
    gr.mount_gradio_app(app, page, "/", max_file_size=limits.upload_bytes, **off, **appearance())
    return Guard(app, store, limits.password, limits.upload_bytes)


def serve(
    listener: socket.socket,
    separator: Separator,
    enhancer: Enhancer,
    limits: Limits,
    ready: Callable[[], None],
) -> None:
    """Returns when interrupted, terminated or hung up on, with every upload and result removed."""
    with TemporaryDirectory(prefix="sonoprism-") as root, closing(Worker()) as worker:
        app = create_app(Tasks(Store(Path(root)), separator, enhancer), worker, limits, ready)
        server = uvicorn.Server(
            uvicorn.Config(app, log_level="error", timeout_graceful_shutdown=1, ws="none")
        )
        for name in ("SIGINT", "SIGTERM", "SIGHUP"):
            if hasattr(signal, name):  # uvicorn raises the signal again when it is done
                signal.signal(getattr(signal, name), server.handle_exit)
        # Stopping cuts off the pages that are still listening, which is not an error.
        logging.getLogger("uvicorn.error").addFilter(lambda record: not server.should_exit)
        server.run([listener])
