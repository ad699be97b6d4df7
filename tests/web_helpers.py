"""A mock of Hugging Face on loopback, for the page's codec downloads."""

from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Event, Thread

import pytest


class Hub(BaseHTTPRequestHandler):
    """Mimi's weights stall after a third, Stable Audio is gated, and the rest are refused."""

    def do_HEAD(self):
        weights = self.path.endswith("safetensors")
        if "/mimi/" in self.path:
            status, size = 200, 100_000_000 if weights else 2
            headers = {"X-Repo-Commit": "a" * 40, "ETag": "ab"[weights] * 64}
        else:
            status, size = 403, 0
            headers = {"X-Error-Code": "GatedRepo"} if "stable-audio" in self.path else {}
        self.send_response(status)
        for name, value in (headers | {"Content-Length": size}).items():
            self.send_header(name, value)
        self.end_headers()
        return size

    def do_GET(self):
        if (size := self.do_HEAD()) <= 2:
            self.wfile.write(b"{}"[:size])
            return
        try:
            self.wfile.write(bytes(size // 3))
            for _ in range(600):  # a trickle, so that the client doesn't give up by itself
                self.wfile.write(b"\0")
                self.server.hung_up.wait(0.2)
        except ConnectionError:
            self.server.hung_up.set()

    def log_message(self, *arguments):
        pass


@pytest.fixture(scope="module")
def hub():
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.url, server.hung_up = f"http://127.0.0.1:{server.server_port}", Event()
        Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()
