"""What the server agrees to answer. Gradio alone would also fetch URLs for a visitor, and much else."""

import json
import re
import secrets
from base64 import b64decode
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import ip_address
from typing import Any

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sonoprism.web.store import Store

UPLOAD, FILE = "/gradio_api/upload", "/gradio_api/file="
ROUTES = re.compile(
    r"/(|config|theme\.css|favicon\.ico|manifest\.json|(assets|static|svelte|results|archives)/.+"
    r"|gradio_api/(info|app_id|upload|upload_progress|file=.+|queue/join|queue/data))"
)
SMALL_BODY = 100_000  # bytes: a request that is not an upload, or an upload's wrapping
HEADERS = {
    "Content-Security-Policy": "default-src 'self' data: blob: 'unsafe-inline' 'unsafe-eval'; "
    "form-action 'self'; frame-ancestors 'self'",
    "Referrer-Policy": "same-origin",
}


def is_loopback(host: str | None) -> bool:
    with suppress(ValueError):
        return host == "localhost" or ip_address(host or "").is_loopback
    return False


@dataclass
class Guard:
    app: ASGIApp
    store: Store
    password: str | None
    max_upload_bytes: int

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send) if scope["type"] == "lifespan" else None

        async def send_with_policy(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(HEADERS)
            await send(message)

        request = Request(scope, receive)
        with suppress(ClientDisconnect):
            try:
                self._check_visitor(request)
                self._check_route(request)
                if request.method == "POST" and scope["path"] != UPLOAD:
                    receive = await self._checked_body(request)
            except HTTPException as refusal:
                response = PlainTextResponse(refusal.detail, refusal.status_code, refusal.headers)
                return await response(scope, receive, send)
            await self.app(scope, receive, send_with_policy)

    def _check_visitor(self, request: Request) -> None:
        host = request.headers.get("host", "")
        if request.headers.get("origin", host).split("://")[-1] != host:
            raise HTTPException(403, "Other sites may not use this page.")
        if self.password:
            if not secrets.compare_digest(_given_password(request), self.password.encode()):
                challenge = {"WWW-Authenticate": 'Basic realm="Sonoprism", charset="UTF-8"'}
                raise HTTPException(401, "Give the password, with any user name.", challenge)
        # Another site can point a name of its own at this machine.
        elif not is_loopback(re.sub(r":\d+$", "", host).strip("[]")):
            raise HTTPException(403, "Without a password, this page answers only as localhost.")

    def _check_route(self, request: Request) -> None:
        path = request.scope["path"]
        if not ROUTES.fullmatch(path):
            raise HTTPException(404)
        if path.startswith(FILE):
            self._check_file({"path": path.removeprefix(FILE)})
        if "transfer-encoding" in request.headers:
            raise HTTPException(411)
        if int(request.headers.get("content-length", 0)) > SMALL_BODY + self.max_upload_bytes * (
            path == UPLOAD
        ):
            raise HTTPException(413, f"The limit is {self.max_upload_bytes / 1e6:g} MB.")

    def _check_file(self, value: dict[str, Any]) -> None:
        path = value.get("path")
        if "path" in value and not (self.store.is_upload(path) and "://" not in str(path)):
            raise HTTPException(403, "Only uploaded files can be used.")

    async def _checked_body(self, request: Request) -> Receive:
        """Gradio downloads any file object that names a URL, in whichever input it stands."""
        body = await request.body()
        try:
            json.loads(body, object_hook=self._check_file)
        except (ValueError, RecursionError) as error:
            raise HTTPException(400, "Expected JSON.") from error
        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def receive() -> Message:
            return unread.pop() if unread else await request.receive()

        return receive


def _given_password(request: Request) -> bytes:
    with suppress(ValueError):
        return b64decode(request.headers.get("authorization", "").removeprefix("Basic ")).partition(b":")[2]
    return b""
