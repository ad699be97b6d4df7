"""Every request here goes to a server that the test starts on the loopback interface."""

import hashlib
import os
import subprocess
import sys
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import pytest
import torch
from espnet_cases import OPTIONS, WEIGHTS, write_experiment
from typer.testing import CliRunner

from sonoprism.checkpoint import catalogue, load_network
from sonoprism.checkpoint.native import save_checkpoint
from sonoprism.cli import app
from sonoprism.errors import ModelError

COMMIT = "a" * 40


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def do_HEAD(self):
        self.server.requests.append(self.path)
        status, headers, body = self.server.answer(self.path)
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        return body

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.url = [], f"http://127.0.0.1:{server.server_port}"
        Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """A small network, and the .pth file that it was loaded from."""
    folder = write_experiment(OPTIONS, tmp_path_factory.mktemp("official"))
    return load_network(folder), (folder / WEIGHTS).read_bytes()


@pytest.fixture
def cache(original, server, tmp_path, monkeypatch):
    """Makes the small network stand in for libri2mix, on the local server."""
    network, data = original
    facts = {"size_bytes": len(data), "sha256": hashlib.sha256(data).hexdigest()}
    model = replace(catalogue.OFFICIAL["libri2mix"], **facts, settings=network.config.model_dump())
    monkeypatch.setitem(catalogue.OFFICIAL, "libri2mix", model)
    monkeypatch.setattr(catalogue, "RELEASE_URL", server.url)
    monkeypatch.setenv("SONOPRISM_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_download_follows_a_redirect_and_is_cached(original, server, cache):
    network, data = original
    server.answer = lambda path: (200, {}, data) if path == "/lfs" else (302, {"Location": "/lfs"}, b"")
    for _ in range(2):
        torch.testing.assert_close(load_network("libri2mix").state_dict(), network.state_dict())
    assert server.requests == [f"/egs2/librimix/enh1/exp/enh_train_enh_tflocoformer_raw/{WEIGHTS}", "/lfs"]
    assert list(cache.iterdir()) == [cache / "libri2mix.pth"]


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (lambda data: (200, {"Content-Length": len(data)}, data[:100_000]), "cut short"),
        (lambda data: (200, {}, data[::-1]), "wrong checksum"),
        (lambda data: (404, {}, b""), "answered 404"),
    ],
)
def test_failed_download_leaves_nothing_and_says_what_to_do(answer, cause, original, server, cache):
    network, data = original
    server.answer = lambda path: answer(data)
    with pytest.raises(ModelError, match=cause) as error:
        load_network("libri2mix")
    assert not list(cache.iterdir())
    url, target = catalogue.OFFICIAL["libri2mix"].url, cache / "libri2mix.pth"
    assert str(error.value).endswith(f"Fetch {url} by hand and save it as {target}")
    target.write_bytes(data)
    assert load_network("libri2mix").config == network.config


def test_damaged_cache_is_replaced(original, server, cache):
    cache.mkdir()
    (cache / "libri2mix.pth").write_bytes(original[1][:-1])
    server.answer = lambda path: (200, {}, original[1])
    load_network("libri2mix")
    assert (cache / "libri2mix.pth").read_bytes() == original[1]


def test_models_command(original, server, cache):
    def state():
        lines = CliRunner().invoke(app, ["models"], catch_exceptions=False).stdout.splitlines()
        assert {line.split()[0] for line in lines if line} >= {*catalogue.BUNDLED, *catalogue.OFFICIAL}
        return next(line for line in lines if "libri2mix" in line)

    server.answer = lambda path: (200, {}, original[1])
    assert "not downloaded" in state()
    assert CliRunner().invoke(app, ["models", "get", "libri2mix"]).stdout == f"{cache / 'libri2mix.pth'}\n"
    assert "not" not in state()


@pytest.fixture
def hub(original, server, tmp_path):
    """Runs `models get` against a mock of Hugging Face. Its client reads the address once, on import."""
    pytest.importorskip("huggingface_hub")
    save_checkpoint(original[0], tmp_path / "ours")
    files = {"/lab/voices/resolve/main/model.safetensors", "/lab/voices/resolve/v2/small/a.safetensors"}

    def answer(path):
        if path in files:
            return 200, {"X-Repo-Commit": COMMIT, "ETag": '"1234"'}, (tmp_path / "ours").read_bytes()
        return 404, {"X-Error-Code": "EntryNotFound" if "voices" in path else "RepoNotFound"}, b""

    def get(address, **variables):
        variables |= {"HF_ENDPOINT": server.url, "HF_HOME": str(tmp_path), "HF_HUB_DISABLE_TELEMETRY": "1"}
        environment = {k: v for k, v in os.environ.items() if not k.startswith("HF_")} | variables
        command = [sys.executable, "-m", "sonoprism", "models", "get", address]
        return subprocess.run(command, env=environment, capture_output=True, text=True)

    server.answer = answer
    return get


@pytest.mark.parametrize("address", ["hf://lab/voices", "hf://lab/voices@v2/small/a.safetensors"])
def test_hugging_face(address, hub, original):
    path = hub(address).stdout.strip()
    torch.testing.assert_close(load_network(Path(path)).state_dict(), original[0].state_dict())
    assert hub(address, HF_HUB_OFFLINE="1").stdout.strip() == path


@pytest.mark.parametrize(
    ("address", "message"),
    [
        ("hf://lab/other", "no such repository"),
        ("hf://lab/voices/b.safetensors", "has no b.safetensors"),
        ("hf://lab/voices/model.pth", "only Sonoprism's .safetensors"),
        ("hf://lab", "not of the form"),
    ],
)
def test_hugging_face_errors(address, message, hub):
    result = hub(address)
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert message in result.stderr
