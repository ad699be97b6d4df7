"""The page, and the calls that its script makes. An id is long and random, which keeps it from others."""

from collections.abc import Sequence
from typing import Annotated, Any
from urllib.parse import quote

from fastapi import APIRouter, Body, HTTPException, Path, Query, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import FileResponse, HTMLResponse, Response, StreamingResponse

from sonoprism.report.page import templates
from sonoprism.web.archive import zipped
from sonoprism.web.guard import PIECE_BYTES
from sonoprism.web.jobs import Finished, Job, Jobs
from sonoprism.web.messages import for_page
from sonoprism.web.task import Task
from sonoprism.web.uploads import Upload, Uploads

Id = Annotated[str, Path(pattern="^[0-9a-f]{32}$")]
Ids = Annotated[list[str], Query(default_factory=list)]
SentForm = Annotated[dict[str, str], Body()]


def page_routes(tasks: Sequence[Task], keep_seconds: float) -> APIRouter:
    router = APIRouter()

    @router.get("/")
    @router.get("/jobs/{id}")
    async def page() -> HTMLResponse:
        return HTMLResponse(_render("page.html", tasks=tasks, keep_hours=keep_seconds / 3600))

    @router.get("/page.css")
    async def styles() -> Response:
        return Response(_render("page.css"), media_type="text/css")

    @router.get("/player.js")
    async def player() -> Response:
        return Response(_render("player.js"), media_type="text/javascript")

    return router


def upload_routes(uploads: Uploads) -> APIRouter:
    router = APIRouter(prefix="/api/uploads")

    def find(id: str) -> Upload:
        if id not in uploads.by_id:
            raise HTTPException(404, "That upload is no longer on the server. Add it again.")
        return uploads.by_id[id]

    @router.post("")
    async def begin(
        name: Annotated[str, Body(max_length=1000)], size: Annotated[int, Body(ge=0)]
    ) -> dict[str, Any]:
        return uploads.begin(name, size).describe() | {"piece": PIECE_BYTES}

    @router.put("/{id}")
    async def write(id: Id, offset: Annotated[int, Query(ge=0)], request: Request) -> dict[str, Any]:
        await run_in_threadpool(uploads.write, upload := find(id), offset, await request.body())
        return upload.describe()

    @router.get("/{id}")
    async def read(id: Id) -> FileResponse:
        # Never the type that its name claims, which could be that of a page.
        return FileResponse(find(id).path, media_type="application/octet-stream")

    return router


def job_routes(jobs: Jobs, tasks: Sequence[Task]) -> APIRouter:
    router, by_name = APIRouter(prefix="/api"), {task.name: task for task in tasks}

    def find(id: str) -> Job:
        if id not in jobs.by_id:
            raise HTTPException(404, "That job is no longer on the server.")
        return jobs.by_id[id]

    def find_finished(id: str) -> Finished:
        if not (finished := find(id).finished):
            raise HTTPException(404, "That job has no result.")
        return finished

    @router.get("/state")
    async def state(job: Ids, upload: Ids) -> dict[str, Any]:
        """Of those that the server still has."""
        uploads = jobs.uploads.by_id
        return {
            "jobs": {id: jobs.by_id[id].describe() for id in job if id in jobs.by_id},
            "uploads": {id: found.describe() for id in upload if (found := uploads.get(id))},
        }

    @router.put("/jobs/{id}")
    async def start(id: Id, task: Annotated[str, Body()], form: SentForm) -> dict[str, Any]:
        if task not in by_name:
            raise HTTPException(404, "This server has no such task. Reload the page.")
        return jobs.start(id, by_name[task], form).describe()

    @router.post("/jobs/{id}/changes")
    async def revise(id: Id, revision: Annotated[str, Body()], form: SentForm) -> dict[str, Any]:
        jobs.revise(job := find(id), revision, form)
        return job.describe()

    @router.post("/jobs/{id}/cancel")
    async def cancel(id: Id) -> None:
        jobs.cancel(find(id))

    @router.delete("/jobs/{id}")
    async def remove(id: Id) -> None:
        jobs.remove(find(id))

    @router.get("/jobs/{id}/result")
    def result(id: Id) -> dict[str, str]:
        run, result = find_finished(id)
        notices = list(map(for_page, result.notices))
        html = _render(result.template, id=id, result=result, texts=notices, url=run.url, **result.shown)
        return {"revision": run.folder.name, "html": html}

    @router.get("/jobs/{id}/archive")
    async def archive(id: Id) -> StreamingResponse:
        result = find_finished(id).result
        if not result.archive:
            raise HTTPException(404, "That result is one file.")
        headers = {"Content-Disposition": f"attachment; filename*=utf-8''{quote(result.archive)}"}
        content = zipped(path for _, path in result.downloads)
        return StreamingResponse(content, headers=headers, media_type="application/zip")

    return router


def _render(template: str, /, **context: Any) -> str:
    return templates("sonoprism.web", "sonoprism.report").get_template(template).render(context)
