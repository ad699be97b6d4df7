"""What the server answers, refuses and clears away. test_web_browser.py has the page itself."""

import json
import os
import re
import socket
import threading
import time
from contextlib import ExitStack, closing
from io import BytesIO
from zipfile import ZipFile

import pytest
from oracles import RATE, OracleNetwork, conversation, oracle_separator
from starlette.testclient import TestClient

from sonoprism import Enhancer, SonoprismError
from sonoprism.audio import write_audio
from sonoprism.codec import audit
from sonoprism.web import tasks as tasks_module
from sonoprism.web.server import Limits, create_app, listen
from sonoprism.web.store import Store
from sonoprism.web.tasks import Tasks
from sonoprism.web.worker import MAX_JOBS, Cancelled, Job, Worker


@pytest.fixture
def tasks(tmp_path):
    enhancer = Enhancer(OracleNetwork(tracks=1, bands=2), engine="plain", device="cpu")
    return Tasks(Store(tmp_path), oracle_separator(), enhancer)


@pytest.fixture
def start(tasks, monkeypatch):
    def start(password=None, keep_seconds=3600):
        app = create_app(tasks, worker, Limits(password, 1_000_000, keep_seconds), lambda: None)
        return stack.enter_context(TestClient(app, base_url="http://localhost:7860"))

    for name in ("GRADIO_TEMP_DIR", "GRADIO_ANALYTICS_ENABLED"):
        monkeypatch.setenv(name, "")  # so that it is restored
    with closing(Worker()) as worker, ExitStack() as stack:
        yield start


def upload(client, content=b"sound"):
    return client.post("/gradio_api/upload", files={"files": ("talk.wav", content)})


def file_object(path):
    return {"path": str(path), "meta": {"_type": "gradio.FileData"}}


def submit(client, *data):
    return client.post("/gradio_api/queue/join", json={"data": data, "fn_index": 2, "session_hash": "a"})


def test_only_its_own_files_are_served(start, tasks, tmp_path, monkeypatch):
    (private := tmp_path / "private.wav").write_text("private")
    monkeypatch.setenv("GRADIO_ALLOWED_PATHS", str(tmp_path))
    client = start()
    (own,) = upload(client).json()
    assert client.get(f"/gradio_api/file={own}").text == "sound"
    (result := tasks.store.new_result() / "a #1.wav").write_text("result")
    assert client.get(tasks.store.url(result)).text == "result"
    for url in (
        f"/gradio_api/file={private}",
        f"/gradio_api/file={tasks.store.uploads}/%2e%2e/private.wav",
        "/results/%2e%2e/private.wav",
        "/results/",
        "/archives/%2e%2e/sonoprism.zip",
        "/monitoring",
        "/gradio_api/runs",
    ):
        assert client.get(url).status_code in (403, 404), url
    assert submit(client, file_object(private), "wav", False).status_code == 403


def test_the_server_fetches_no_url_and_tells_the_browser_not_to(start):
    client = start()
    with socket.create_server(("127.0.0.1", 0)) as ours:
        url = f"http://127.0.0.1:{ours.getsockname()[1]}/talk.wav"
        assert client.get(f"/gradio_api/file={url}").status_code == 403
        assert client.get(f"/gradio_api/proxy={url}").status_code == 404
        assert submit(client, file_object(url), "wav", False).status_code == 403
        assert submit(client, None, [file_object(url)], False).status_code == 403
    assert client.get("/").headers["content-security-policy"].startswith("default-src 'self' data: blob: '")
    config = client.get("/config").json()
    assert not config["analytics_enabled"] and "://" not in json.dumps(config["stylesheets"])


def test_other_sites_and_large_requests_are_refused(start, tasks):
    client = start()
    assert client.get("/config", headers={"host": "[::1]:7860"}).status_code == 200
    assert client.get("/config", headers={"host": "site.invalid:7860"}).status_code == 403
    assert client.post("/gradio_api/upload", headers={"origin": "http://site.invalid"}).status_code == 403
    assert [upload(client, bytes(size)).status_code for size in (1_000_001, 2_000_000)] == [413, 413]
    assert client.post("/gradio_api/upload", content=iter([b"no length"])).status_code == 411
    assert submit(client, "x" * 200_000).status_code == 413
    assert not list(tasks.store.uploads.glob("*/*"))


def test_a_password_covers_every_route(start, tasks):
    client = start(password="pässword")
    (result := tasks.store.new_result() / "a.wav").write_text("result")
    for url in ("/", "/config", tasks.store.url(result), f"/archives/{result.parent.name}/sonoprism.zip"):
        assert client.get(url).status_code == client.get(url, auth=("a", "wrong")).status_code == 401
        assert client.get(url, auth=("a", "pässword"), headers={"host": "studio.invalid"}).status_code == 200
    assert upload(client).status_code == 401


@pytest.mark.parametrize("host", ["0.0.0.0", "", "::", "studio.invalid"])
def test_another_address_needs_a_password(host, monkeypatch):
    monkeypatch.setattr(socket, "create_server", lambda *a, **k: "listening")
    with pytest.raises(SonoprismError, match="SONOPRISM_PASSWORD"):
        listen(host, 0, "")
    assert listen(host, 0, "secret") == "listening"


def test_a_busy_port_is_explained():
    with listen("127.0.0.1", 0, None) as taken, pytest.raises(SonoprismError, match="change --port"):
        listen("127.0.0.1", taken.getsockname()[1], None)


def test_old_files_are_cleared_away(start, tasks):
    client = start(keep_seconds=0.2)
    upload(client)
    old, new = tasks.store.new_result(), tasks.store.new_result()
    os.utime(new, (time.time() + 3600,) * 2)
    deadline = time.monotonic() + 20
    while old.exists() or list(tasks.store.uploads.iterdir()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    assert new.exists()


def test_a_visitor_can_not_name_code_or_a_folder(tasks, tmp_path):
    (tmp_path / "codec.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    write_audio(talk := tmp_path / "talk.wav", conversation([0], 1, 0).sum(0), RATE)
    for name in (f"{tmp_path}/codec.py:build", str(tmp_path)):
        with pytest.raises(SonoprismError, match="from the list"):
            tasks.audit(Job(), tmp_path, name)
        with pytest.raises(SonoprismError, match="from the list"):
            tasks.edit(Job(), tmp_path, str(talk), name, "440", "500", False)
    assert not (tmp_path / "ran").exists()


@pytest.mark.slow
def test_an_audit_is_shown_and_can_be_downloaded(start, tasks, monkeypatch):
    monkeypatch.setattr(audit, "QUICK", audit.Effort("tiny", 4, 1, 4, 40, 2, 1, 1))
    client, html = start(), tasks.audit(Job(), tasks.store.new_result(), "stft")
    assert "stft" in client.get(re.search(r'<iframe src="(.*?)"', html)[1]).text
    archive = client.get(re.search(r'href="(.*?)" download>Download all', html)[1])
    assert {"audit.html", "audit.json"} <= set(ZipFile(BytesIO(archive.content)).namelist())


def test_a_result_shows_no_path_and_a_long_recording_is_refused(tasks, tmp_path, monkeypatch):
    write_audio(talk := tmp_path / ".<b>talk.wav", conversation([0, 1], 1, 1).sum(0), RATE)
    html = tasks.separate(Job(), folder := tasks.store.new_result(), str(talk), "flac", False)
    assert str(tmp_path) not in html and "<b>" not in html and html.count("speaks for 1.") == 2
    assert sorted(path.name for path in folder.glob("[!.]*")) == [
        "<b>talk.rttm",
        "<b>talk_1.flac",
        "<b>talk_2.flac",
    ]
    monkeypatch.setattr(tasks_module, "MAX_HOURS", 3 / 3600)
    with pytest.raises(SonoprismError, match="The page takes up to"):
        tasks.enhance(Job(), tasks.store.new_result(), str(talk), "wav", 0)


def test_the_queue_keeps_its_order_and_has_a_limit():
    go, order = threading.Event(), []

    def work(job):
        go.wait(20)
        job.report("Working")
        order.append(job)

    with closing(Worker()) as worker:
        jobs, futures = zip(*(worker.submit(work) for _ in range(MAX_JOBS)), strict=True)
        assert list(map(worker.ahead_of, jobs)) == list(range(MAX_JOBS))
        with pytest.raises(SonoprismError, match="waiting already"):
            worker.submit(work)
        jobs[0].cancelled = True
        go.set()
        futures[-1].result(20)
    assert isinstance(futures[0].exception(), Cancelled) and order == list(jobs[1:]) and not worker.jobs
