"""What the server answers, refuses and clears away. test_web_browser.py has the page itself."""

import re
import secrets
import socket
import threading
from contextlib import ExitStack, closing
from dataclasses import replace
from html import unescape
from io import BytesIO
from pathlib import Path
from zipfile import ZipFile

import av
import numpy as np
import pytest
from browser_helpers import wait_until
from hypothesis import example, given
from hypothesis import strategies as st
from oracles import RATE, OracleNetwork, conversation, oracle_separator, snr
from starlette.testclient import TestClient

from sonoprism import Enhancer, SonoprismError
from sonoprism.audio import read_audio, write_audio
from sonoprism.separation.conversation import Conversation
from sonoprism.separation.separator import Separator
from sonoprism.web.form import Text
from sonoprism.web.messages import explain, for_page
from sonoprism.web.server import Limits, create_app, listen
from sonoprism.web.task import Result, Task
from sonoprism.web.tasks import all_tasks, sound
from sonoprism.web.uploads import file_name
from sonoprism.web.worker import MOST_RUNS, Worker

VOICES = conversation([0, 1, 2, 0], turn=2, pause=0.5)


class Visitor:
    """Makes the calls that the page's script makes."""

    def __init__(self, client, root):
        self.client, self.root = client, root

    def upload(self, path, name=None):
        content = path.read_bytes()
        begun = self.client.post("/api/uploads", json={"name": name or path.name, "size": len(content)})
        return self.client.put(f"/api/uploads/{begun.json()['id']}?offset=0", content=content).json()["id"]

    def start(self, task, id=None, **form):
        return self.client.put(f"/api/jobs/{id or secrets.token_hex(16)}", json={"task": task, "form": form})

    def state(self, id):
        return self.client.get("/api/state", params={"job": id}).json()["jobs"].get(id)

    def finish(self, response):
        id = response.raise_for_status().json()["id"]
        wait_until(lambda: not self.state(id)["running"])
        return self.state(id)

    def run(self, task, **form):
        return self.finish(self.start(task, **form))

    def change(self, job, **form):
        sent = {"revision": job["revision"], "form": form}
        return self.client.post(f"/api/jobs/{job['id']}/changes", json=sent)

    def html(self, job):
        return self.client.get(f"/api/jobs/{job['id']}/result").json()["html"]

    def downloads(self, job):
        links = re.findall(r'href="(.*?)" download="(.*?)"', self.html(job))
        return {unescape(name): unescape(url) for url, name in links}

    def sound(self, url):
        (path := self.root / f"heard{Path(url).suffix}").write_bytes(self.client.get(url).content)
        return read_audio(path)[0]


@pytest.fixture
def visit(tmp_path):
    def visit(tasks=None, password=None, keep_seconds=3600):
        enhancer = Enhancer(OracleNetwork(tracks=1, bands=2), engine="plain", device="cpu")
        tasks = tasks or all_tasks(oracle_separator(3), enhancer)
        (root := tmp_path / "server").mkdir()
        app = create_app(tasks, root, worker, Limits(password, 1_000_000, keep_seconds), lambda: None)
        return Visitor(stack.enter_context(TestClient(app, base_url="http://localhost:7860")), root)

    with closing(Worker()) as worker, ExitStack() as stack:
        yield visit


@pytest.fixture
def talk(tmp_path):
    write_audio(path := tmp_path / "talk.wav", VOICES.sum(0), RATE)
    return path


class Notes:
    """A task of our own, which writes down a line once it is let through."""

    def __init__(self):
        self.go, self.written = threading.Event(), []
        self.task = Task("note", "Notes", "Write", "", [Text("line", "Line", "hello", str)], self.run)

    def run(self, run, line):
        while not self.go.wait(0.005):
            run.progress.report("Writing")
        self.written.append(line)
        (file := run.folder / "a #1.txt").write_text(line)
        return Result(line, "", [("Note", file)], "notes.zip")


def test_people_are_named_merged_and_counted_without_separating_again(visit, talk, monkeypatch):
    visitor = visit()
    job = visitor.run("separate", clip=visitor.upload(talk), speakers="3")
    monkeypatch.delattr(Separator, "listen")

    def tracks_after(**change):
        job.update(visitor.finish(visitor.change(job, **change)))
        files = visitor.downloads(job).items()
        return {
            name.removeprefix("talk_"): visitor.sound(url)[0] for name, url in files if name.endswith("wav")
        }

    tracks_after(change="rename", name0="Bo", name1="A & 'B'")
    named = tracks_after(change="rename", name0=" A & 'B' ", name1="Bo")
    assert list(named) == ["3-people_A & 'B'.wav", "3-people_Bo.wav", "3-people_3.wav"]
    assert min(map(snr, named.values(), VOICES, strict=True)) > 20 and "A & 'B'" not in visitor.html(job)
    merged = tracks_after(change="merge", keep="2", other="1", name2="Cy")
    assert len(merged) == 2 and snr(merged["3-people_merged2+3_Cy.wav"], VOICES[1] + VOICES[2]) > 20
    assert list(tracks_after(change="undo")) == list(named)
    (everyone,) = tracks_after(change="count", speakers="1").values()
    assert snr(everyone, VOICES.sum(0)) > 20
    assert {path.name for path in (visitor.root / "jobs" / job["id"]).iterdir()} == {"6", "original.wav"}
    assert snr(visitor.sound(f"/files/{job['id']}/original.wav")[0], VOICES.sum(0)) > 80


def test_a_change_that_fails_or_is_out_of_date_keeps_the_result(visit, talk):
    visitor = visit()
    job = visitor.run("separate", clip=visitor.upload(talk))
    before = visitor.downloads(job)
    for change, message in [
        ({"change": "rename", "name0": "<b>Ann"}, "so it can't hold '<'."),
        ({"change": "rename", "name0": "Ann", "name1": "ann"}, "Another track is named ann."),
        ({"change": "merge", "keep": "1", "other": "1"}, "Choose two different people"),
        ({"change": "merge", "keep": "1", "other": "-1"}, "Choose two voices from the lists."),
        ({"change": "count", "speakers": "21"}, "People: choose one from the list."),
        ({"change": "undo"}, "There is nothing to undo."),
        ({}, "no such change"),
    ]:
        assert message in visitor.finish(visitor.change(job, **change))["failure"]["message"]
    assert visitor.downloads(job) == before and all(
        visitor.client.get(url).content for url in before.values()
    )
    assert not visitor.finish(visitor.change(job, change="rename", name0="Ann"))["failure"]
    assert "another window" in visitor.change(job, change="merge", keep="0", other="1").json()["detail"]


def test_a_result_marks_doubts_gives_notices_and_shows_no_path(visit, talk, monkeypatch):
    turns = Conversation.turns.fget
    doubted = property(lambda self: [replace(turn, doubtful=turn.track == 1) for turn in turns(self)])
    monkeypatch.setattr(Conversation, "turns", doubted)
    write_audio(talk, np.stack([VOICES.sum(0), -VOICES.sum(0)]), RATE)
    visitor = visit()
    job = visitor.run("separate", clip=visitor.upload(talk, '../<b>"talk".wav'), format="flac", speakers="3")
    html = visitor.html(job)
    assert "<h2>../&lt;b&gt;&#34;talk&#34;.wav</h2>" in html and "<b>" not in html
    assert re.findall(r'class="sp-doubt".*?data-lane="(\d)"', html) == ["2"]
    assert "Took channel 1 of 2, as their average cancels the sound.</p>" in html
    (name, url), *files = visitor.downloads(job).items()
    archive = ZipFile(BytesIO(visitor.client.get(url).content))
    assert name == "__b__talk__3-people_tracks_flac.zip" and archive.namelist() == list(dict(files))
    assert all(archive.read(name) == visitor.client.get(url).content for name, url in files)
    assert str(visitor.root) not in html + archive.read("__b__talk__3-people.json").decode()


@pytest.mark.parametrize(("start", "end"), [("2.5", "4.5"), (" 0:02,5", "0:00:04.5"), ("2.5 s", "4.5s")])
def test_a_part_is_taken_as_its_times_are_typed(visit, talk, start, end):
    visitor = visit()
    trim = {"clip": visitor.upload(talk), "clip.start": start, "clip.end": end}
    job = visitor.run("separate", **trim)
    track = visitor.sound(visitor.downloads(job)["talk_2.5s-4.5s_1.wav"])[0]
    assert snr(track, VOICES[1, round(2.5 * RATE) : round(4.5 * RATE)]) > 20


def test_another_sound_stream_can_be_chosen(visit, tmp_path):
    with av.open(film := tmp_path / "film.mkv", "w") as container:
        streams = [container.add_stream("pcm_f32le", RATE, layout="mono") for _ in range(2)]
        for stream, gain in zip(streams, (1, 2), strict=True):
            frame = av.AudioFrame.from_ndarray(gain * VOICES[:1, : 2 * RATE], "flt", "mono")
            frame.rate, frame.pts = RATE, 0
            container.mux(stream.encode(frame))
    visitor = visit()
    clip = visitor.upload(film)
    assert "choose another under Sound stream" in visitor.html(visitor.run("enhance", clip=clip))
    job = visitor.run("enhance", clip=clip, strength="gentle", **{"clip.stream": "2"})
    enhanced = visitor.sound(visitor.downloads(job)["film_stream2_gentle_enhanced.wav"])
    assert snr(enhanced[0], 2 * VOICES[0, : 2 * RATE]) > 20


def test_an_edit_takes_the_trimmed_part_and_keeps_its_channels(visit, tmp_path):
    note = 0.2 * np.sin(2 * np.pi * 440 * np.arange(32000) / 16000)
    write_audio(path := tmp_path / "note.wav", np.stack([note, note / 2]), 16000)
    visitor = visit()
    job = visitor.run("edit", clip=visitor.upload(path), old="A4", new="600", **{"clip.start": "1"})
    edited = visitor.sound(visitor.downloads(job)["note_1s-end_stft_note_A4-to-600.wav"])
    assert edited.shape == (2, 16000) and np.abs(np.fft.rfft(edited)).argmax(1) == pytest.approx(600, abs=2)


def test_a_form_that_is_wrong_names_its_field_and_starts_nothing(visit, talk, tmp_path):
    (tmp_path / "codec.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    visitor = visit()
    good = {"clip": visitor.upload(talk), "old": "A4", "new": "C5", "clip.start": "2"}
    for field, value, message in [
        ("clip", "", "Add a recording first."),
        ("clip", str(talk), "no longer on the server"),
        ("codec", f"{tmp_path}/codec.py:build", "choose one from the list"),
        ("codec", str(tmp_path), "choose one from the list"),
        ("codec", "wav2vec2", "choose one from the list"),
        ("new", " ", "Fill in To, as in C5 or 523."),
        ("new", "4" * 300, "at most"),
        ("clip.start", "-1", "Can't read the start time."),
        ("clip.start", "0:10", "The recording ends before that start, at 10.0 s."),
        ("clip.end", "nan", "Can't read the end time."),
        ("clip.end", "2", "The end must come after the start."),
        ("clip.stream", "2", "Sound stream: choose one from the list."),
    ]:
        refusal = visitor.start("edit", **good | {field: value}).json()
        assert refusal["field"] == field and message in refusal["detail"]
    assert visitor.start("audit", codec=f"{tmp_path}/codec.py:build").status_code == 400
    assert [visitor.start("train").status_code, visitor.start("audit", id="a.b").status_code] == [404, 422]
    assert not (tmp_path / "ran").exists() and not list((visitor.root / "jobs").iterdir())


@pytest.mark.parametrize("task", ["separate", "enhance"])
def test_a_long_recording_is_refused_unless_it_is_trimmed(visit, talk, monkeypatch, task):
    monkeypatch.setattr(sound, "MOST_HOURS", 3 / 3600)
    visitor = visit()
    assert (
        "Trim the recording" in visitor.run(task, clip=(clip := visitor.upload(talk)))["failure"]["message"]
    )
    assert not list((visitor.root / "jobs").iterdir())
    assert visitor.run(task, clip=clip, **{"clip.end": "2"})["revision"]


def test_an_upload_takes_repeated_pieces_but_no_gap_and_is_never_a_page(visit, talk):
    client, content = visit().client, talk.read_bytes()
    url = (
        "/api/uploads/"
        + client.post("/api/uploads", json={"name": "a.html", "size": len(content)}).json()["id"]
    )
    pieces = [(0, 100), (200, 300), (0, 100), (100, None), (100, None)]
    answers = [client.put(f"{url}?offset={start}", content=content[start:end]) for start, end in pieces]
    assert [answer.json().get("ready") for answer in answers] == [False, None, False, True, True]
    assert client.put(f"{url}?offset={len(content)}", content=b"more").status_code == 400
    served = client.get(url)
    assert (served.content, served.headers["content-type"]) == (content, "application/octet-stream")
    for size, message in ((0, "a is empty."), (1_000_001, "a is larger than this server's limit of 1 MB.")):
        assert client.post("/api/uploads", json={"name": "a", "size": size}).json()["detail"] == message


@given(st.text(max_size=300))
@example("..")
@example("C:\\con.wav")
@example("é" * 200 + ".wav")
def test_any_name_gives_a_plain_file(name):
    assert re.fullmatch(r'[^./\\:*?"<>|][^/\\:*?"<>|\0]*\.\w+', plain := file_name(name))
    assert len(plain.encode()) <= 110


def test_messages_lose_the_commands_options_and_the_servers_paths(caplog):
    assert for_page("it has no header; give its sample rate with --input-rate") == "it has no header"
    assert for_page("a.wav exists. Give --overwrite to replace it.") == "a.wav exists."
    assert for_page("it ends before --start") == "it ends before the start that you chose"
    names = {(path := Path("server", "a; --b.wav")): "a; --b?.wav"}
    assert explain(SonoprismError(f"{path}: it is truncated; --duration 3.1 takes what is there"), names) == (
        "a; --b?.wav: it is truncated; trim the recording to take what is there."
    )
    assert explain(OSError(28, "No space left", str(path)), {}).endswith("keep the files: No space left.")
    assert "secret" not in explain(KeyError("secret"), {}) and "secret" in caplog.text


def test_a_new_task_needs_only_its_fields_and_its_function(visit, tmp_path):
    (notes := Notes()).go.set()
    visitor = visit([notes.task])
    assert '<input name="line" placeholder="hello"' in visitor.client.get("/").text
    job = visitor.run("note", line="hi")
    assert visitor.client.get(visitor.downloads(job)["a #1.txt"]).text == "hi"
    assert visitor.finish(visitor.start("note", id=job["id"], line="hi")) == job and notes.written == ["hi"]


def test_only_its_own_files_are_served_and_the_browser_may_load_no_others(visit):
    visitor = visit([Notes().task])
    (visitor.root / "private.wav").write_text("private")
    for url in ("/files/%2e%2e/private.wav", "/files/", "/static/%2e%2e/server.py", "/docs", "/openapi.json"):
        assert visitor.client.get(url).status_code == 404, url
    policy = visitor.client.get("/").headers["content-security-policy"]
    assert policy.startswith("default-src 'self';") and "script-src" not in policy


def test_other_sites_and_large_requests_are_refused(visit):
    client = (visitor := visit([Notes().task])).client
    assert client.get("/", headers={"host": "[::1]:7860"}).status_code == 200
    assert client.get("/", headers={"host": "site.invalid:7860"}).status_code == 403
    assert client.post("/api/uploads", headers={"origin": "http://site.invalid"}).status_code == 403
    assert client.put(f"/api/uploads/{'0' * 32}?offset=0", content=bytes(4_000_001)).status_code == 413
    assert client.post("/api/uploads", content=iter([b"no length"])).status_code == 411
    assert visitor.start("note", line="x" * 200_000).status_code == 413


def test_a_password_covers_every_route(visit):
    (notes := Notes()).go.set()
    client = (visitor := visit([notes.task], password="pässword")).client
    assert visitor.start("note", line="hi").status_code == 401
    client.auth = "anyone", "pässword"
    downloads = visitor.downloads(visitor.run("note", line="hi")).values()
    for url in ("/", "/static/page.js", "/api/state", *downloads):
        assert [client.get(url, auth=auth).status_code for auth in (None, ("a", "wrong"))] == [401, 401]
        assert client.get(url, headers={"host": "studio.invalid"}).status_code == 200


@pytest.mark.parametrize("host", ["0.0.0.0", "", "::", "studio.invalid"])
def test_another_address_needs_a_password(host, monkeypatch):
    monkeypatch.setattr(socket, "create_server", lambda *a, **k: "listening")
    with pytest.raises(SonoprismError, match="SONOPRISM_PASSWORD"):
        listen(host, 0, "")
    assert listen(host, 0, "secret") == "listening"


def test_a_busy_port_is_explained():
    with listen("127.0.0.1", 0, None) as taken, pytest.raises(SonoprismError, match="change --port"):
        listen("127.0.0.1", taken.getsockname()[1], None)


def test_old_files_are_cleared_away_while_another_job_runs(visit, talk):
    (notes := Notes()).go.set()
    visitor = visit([notes.task], keep_seconds=1)
    visitor.upload(talk)
    old = visitor.run("note", line="old")["id"]
    notes.go.clear()
    running = visitor.start("note", line="running").json()["id"]
    wait_until(lambda: not visitor.state(old) and not list(visitor.root.glob("uploads/*")))
    assert [path.name for path in visitor.root.glob("jobs/*")] == [running]
    assert visitor.client.delete(f"/api/jobs/{running}").json()["detail"] == "Cancel the job first."


def test_the_queue_keeps_its_order_and_has_a_limit(visit):
    visitor, ids = visit([(notes := Notes()).task]), []
    for ahead in range(MOST_RUNS):
        ids.append(visitor.start("note", line=str(ahead)).json()["id"])
        expected = f"Waiting for {ahead} other" if ahead else "Writing"
        wait_until(lambda text=expected: visitor.state(ids[-1])["running"]["text"].startswith(text))
    assert "waiting already" in visitor.start("note", line="one too many").json()["detail"]
    for id in (ids[5], ids[0]):  # one that waits leaves at once
        visitor.client.post(f"/api/jobs/{id}/cancel")
        wait_until(lambda id=id: visitor.state(id)["cancelled"])
    notes.go.set()
    wait_until(lambda: visitor.state(ids[-1])["revision"])
    assert notes.written == [str(n) for n in range(MOST_RUNS) if n not in (0, 5)]
