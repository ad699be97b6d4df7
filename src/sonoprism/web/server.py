"""Starting and stopping the server."""

import asyncio
import logging
import mimetypes
import signal
import socket
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import uvicorn
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles

from sonoprism.errors import SonoprismError
from sonoprism.web.guard import Guard, is_loopback
from sonoprism.web.jobs import Jobs
from sonoprism.web.routes import job_routes, page_routes, upload_routes
from sonoprism.web.task import Task
from sonoprism.web.uploads import Uploads
from sonoprism.web.worker import Worker

SWEEP_SECONDS = 60

# The registry of Windows may say text/plain, and a browser won't run a module of that type.
mimetypes.add_type("text/javascript", ".js")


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


def create_app(
    tasks: Sequence[Task], root: Path, worker: Worker, limits: Limits, ready: Callable[[], None]
) -> Guard:
    """Uploads and results are kept in `root`."""
    uploads = Uploads(root / "uploads", limits.upload_bytes)
    jobs = Jobs(root / "jobs", uploads, worker)

    async def sweep() -> None:
        while True:
            await asyncio.sleep(min(SWEEP_SECONDS, limits.keep_seconds / 4))
            jobs.sweep(limits.keep_seconds)

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        sweeping = asyncio.create_task(sweep())
        ready()
        yield
        sweeping.cancel()

    app = FastAPI(lifespan=lifespan, openapi_url=None)

    @app.exception_handler(SonoprismError)
    async def refuse(request: Request, error: SonoprismError) -> JSONResponse:
        return JSONResponse({"detail": str(error), "field": getattr(error, "field", None)}, 400)

    @app.exception_handler(RequestValidationError)
    async def refuse_malformed(request: Request, error: RequestValidationError) -> JSONResponse:
        return JSONResponse({"detail": "The server can't read that request. Reload the page."}, 422)

    for router in (page_routes(tasks, limits.keep_seconds), upload_routes(uploads), job_routes(jobs, tasks)):
        app.include_router(router)
    app.mount("/files", StaticFiles(directory=jobs.folder))
    app.mount("/static", StaticFiles(packages=[("sonoprism.web", "static")]))
    return Guard(app, limits.password)


def serve(listener: socket.socket, tasks: Sequence[Task], limits: Limits, ready: Callable[[], None]) -> None:
    """Returns when interrupted, terminated or hung up on, with every upload and result removed."""
    with TemporaryDirectory(prefix="sonoprism-") as root, closing(Worker()) as worker:
        app = create_app(tasks, Path(root).resolve(), worker, limits, ready)
        server = uvicorn.Server(
            uvicorn.Config(app, log_level="error", timeout_graceful_shutdown=1, ws="none")
        )
        for name in ("SIGINT", "SIGTERM", "SIGHUP"):
            if hasattr(signal, name):  # uvicorn raises the signal again when it is done
                signal.signal(getattr(signal, name), server.handle_exit)
        # Stopping cuts off the pages that are still listening, which is not an error.
        logging.getLogger("uvicorn.error").addFilter(lambda record: not server.should_exit)
        server.run([listener])
