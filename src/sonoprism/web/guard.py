"""Whom the server answers, how much they may send, and what its pages may load."""

import re
import secrets
from base64 import b64decode
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import ip_address

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

PIECE_BYTES = 4_000_000  # an upload comes in pieces, so that a dropped connection costs only one
FORM_BYTES = 100_000
PAGE_POLICY = "default-src 'self'; img-src 'self' data:; style-src 'self' 'unsafe-inline'; base-uri 'none'"
# A report holds its own script, styles and pictures.
FILE_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'unsafe-inline'"


def is_loopback(host: str | None) -> bool:
    with suppress(ValueError):
        return host == "localhost" or ip_address(host or "").is_loopback
    return False


@dataclass
class Guard:
    app: ASGIApp
    password: str | None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send) if scope["type"] == "lifespan" else None
        policy = FILE_POLICY if scope["path"].startswith("/files/") else PAGE_POLICY
        headers = {
            "Content-Security-Policy": f"{policy}; form-action 'self'; frame-ancestors 'self'",
            "Cache-Control": "private, no-cache",
            "Referrer-Policy": "same-origin",
            "X-Content-Type-Options": "nosniff",
        }

        async def send_with_policy(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(headers)
            await send(message)

        request = Request(scope)
        try:
            self._check_visitor(request)
            _check_size(request)
        except HTTPException as refusal:
            response = PlainTextResponse(refusal.detail, refusal.status_code, refusal.headers)
            return await response(scope, receive, send)
        with suppress(ClientDisconnect):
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


def _check_size(request: Request) -> None:
    if "transfer-encoding" in request.headers:
        raise HTTPException(411)
    piece = request.method == "PUT" and request.scope["path"].startswith("/api/uploads/")
    if int(request.headers.get("content-length", 0)) > (PIECE_BYTES if piece else FORM_BYTES):
        raise HTTPException(413, "The request is too large.")


def _given_password(request: Request) -> bytes:
    with suppress(ValueError):
        return b64decode(request.headers.get("authorization", "").removeprefix("Basic ")).partition(b":")[2]
    return b""
