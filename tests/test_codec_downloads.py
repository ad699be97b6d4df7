"""Every request here goes to a mock of Hugging Face on loopback. Its client reads the address on import."""

import hashlib
import os
import pickle
import subprocess
import sys

import pytest
from test_downloads import server  # noqa: F401

from sonoprism.hub import GatedError

pytest.importorskip("huggingface_hub")

FILES = {"config.json": b"{}", "model.safetensors": bytes(5000), "model.py": b"raise SystemExit"}
PIPELINE = {"vae/config.json": b"{}", "vae/diffusion_pytorch_model.safetensors": bytes(5000)}
DOWNLOAD = """import io, sys, tqdm
from sonoprism.codec.adapters.downloading import cached_codec, download_codec
class Bar(tqdm.tqdm):
    counts = []
    def __init__(self, **options):
        super().__init__(file=io.StringIO())
    def update(self, n):
        self.counts.append(n)
assert cached_codec("mimi") is None
folder = download_codec("mimi", Bar)
assert cached_codec("kyutai/mimi") == folder and "torch" not in sys.modules
print(sum(Bar.counts), *sorted(path.name for path in folder.iterdir()))
"""


def repository(files, lost=0):
    """`lost` bytes of the weights never arrive."""

    def answer(path):
        if (body := files.get(path.partition("/resolve/main/")[2])) is None:
            return 404, {"X-Error-Code": "EntryNotFound"}, b""
        headers = {"X-Repo-Commit": "a" * 40, "ETag": hashlib.sha256(body).hexdigest()}
        return 200, headers | {"Content-Length": len(body) + lost * path.endswith("safetensors")}, body

    return answer


@pytest.fixture
def python(server, tmp_path):  # noqa: F811
    def run(answer, *arguments):
        server.answer = answer
        environment = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
        environment |= {"HF_ENDPOINT": server.url, "HF_HOME": str(tmp_path), "HF_HUB_DISABLE_TELEMETRY": "1"}
        command = [sys.executable, *arguments]
        return subprocess.run(command, env=environment, cwd=tmp_path, capture_output=True, text=True)

    return run


@pytest.mark.parametrize("files", [FILES, PIPELINE | {"model.safetensors": bytes(9000)}])
def test_only_a_config_and_its_weights_are_fetched_and_counted(files, python):
    done = python(repository(files), "-c", DOWNLOAD)
    names = [name.removeprefix("vae/") for name in files][:2]
    assert done.stdout.split() == ["5002", *names], done.stderr


def refusal(status, code):
    return lambda path: (status, {"X-Error-Code": code}, b"")


FAILURES = [
    (refusal(401, "GatedRepo"), "accepted at https://huggingface.co/stabilityai/stable-audio-open-1.0. Then"),
    *(
        pytest.param(*case, marks=pytest.mark.slow)
        for case in [
            (refusal(403, "GatedRepo"), "its licence must be accepted"),  # logged in, but not yet allowed
            (refusal(404, "RepoNotFound"), "no such repository"),
            (repository({}), "neither config.json nor"),
            (repository({"vae/config.json": b"{}"}), "it has no vae/diffusion"),
            (repository(PIPELINE, lost=1000), "the connection was lost"),
        ]
    ),
]


@pytest.mark.parametrize(("answer", "message"), FAILURES)
def test_a_failed_download_is_one_line_and_leaves_no_weights(answer, message, python, tmp_path):
    done = python(answer, "-m", "sonoprism", "codec", "audit", "stable-audio", "-o", "audit")
    assert (done.returncode, done.stderr.count("\n")) == (1, 1), done.stderr
    assert message in done.stderr
    assert not [*tmp_path.rglob("*.safetensors"), *tmp_path.rglob("*.incomplete"), *tmp_path.glob("audit")]


def test_an_error_passes_between_processes():
    error = pickle.loads(pickle.dumps(GatedError("lab/codec", "it is gated", "Log in.")))
    assert (type(error), str(error)) == (GatedError, "Can't download lab/codec: it is gated. Log in.")
