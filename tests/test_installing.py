"""Installs outside the checkout, used with no network.

Each environment gets links to just those installed packages that its extra asks for, directly or not. That
finds a missing requirement as a real install would, without a copy of torch for each.
"""

import subprocess
import sys
import sysconfig
import tomllib
import urllib.request
import venv
import zipfile
from importlib.metadata import distribution
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from sonoprism.audio import read_audio

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[1]
CLIP = ROOT / "examples" / "clip"
MIXTURE = CLIP / "two_voices.flac"
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
NO_NETWORK = """import os, sys
def refuse(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname", "socket.sendto"):
        os.write(2, f"used the network: {event} {arguments}".encode())
        os._exit(99)
sys.addaudithook(refuse)
"""


def run(*command, status=0, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=900, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


def required(name, extras, seen):
    """Add `name`, and all that it needs, to `seen`."""
    for extra in {"", *extras}:
        if (name, extra) in seen:
            continue
        seen.add((name, extra))
        own = PROJECT["optional-dependencies"].get(extra, PROJECT["dependencies"])
        for need in map(Requirement, own if name == "sonoprism" else distribution(name).requires or []):
            if not need.marker or need.marker.evaluate({"extra": extra}):
                required(need.name, need.extras, seen)
    return {name for name, _ in seen}


class Install:
    def __init__(self, folder, source, extra=""):
        venv.create(folder / "venv", symlinks=True)
        self.folder, self.python = folder, folder / "venv" / "bin" / "python"
        packages = Path(sysconfig.get_path("purelib", "venv", {"base": folder / "venv"}))
        for package in map(distribution, required("sonoprism", [extra], set()) - {"sonoprism"}):
            for top in {file.parts[0] for file in package.files} - {"..", "__pycache__"}:
                if not (packages / top).exists():
                    (packages / top).symlink_to(package.locate_file(top))
        wanted = f"{source}[{extra}]" if extra else source
        run(sys.executable, "-m", "pip", "--python", self.python, "install", "--no-compile", wanted)
        (packages / "sitecustomize.py").write_text(NO_NETWORK)
        self.command = self.python.with_name("sonoprism")
        self.options = {"cwd": folder, "env": {"HOME": str(folder), "PATH": "", "OMP_NUM_THREADS": "1"}}

    def __call__(self, *arguments, status=0):
        return run(self.command, *arguments, status=status, **self.options)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built from the sdist, so what it holds is in both."""
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "build", "--outdir", folder, ROOT)
    return next(folder.glob("*.whl"))


def test_the_wheel_and_the_sdist_carry_models_recipes_and_templates(wheel):
    names = set(zipfile.ZipFile(wheel).namelist())
    for kind in (
        "weights/*.safetensors",
        "recipes/*.yaml",
        "report/templates/*",
        "web/static/*",
        "web/templates/*",
        "py.typed",
    ):
        files = {path.relative_to(ROOT / "src").as_posix() for path in ROOT.glob(f"src/sonoprism/{kind}")}
        assert files and files <= names
    assert wheel.stat().st_size < 40e6


@pytest.mark.parametrize(
    ("target", "version", "message"),
    [
        ("demo", None, "needs Python 3.14 or later, and ./python does not run. Install python3.14"),
        ("demo", "3.9", "needs Python 3.14 or later, and ./python is 3.9."),
        ("test", "3.15", "and ./python is 3.15. Install python3.14"),
        ("demo", "3.15", ".venv-3.15/bin/python examples/demo.py"),
        ("test", "3.14", ".venv/bin/pytest"),
    ],
)
def test_make_takes_an_interpreter_or_names_the_one_that_it_lacks(target, version, message, tmp_path):
    for name in ("Makefile", ".python-version", "pyproject.toml"):
        (tmp_path / name).symlink_to(ROOT / name)
    if version:
        (tmp_path / "python").write_text(f"#!/bin/sh\necho {version}")
        (tmp_path / "python").chmod(0o755)
    status = 0 if ".venv" in message else 2
    assert message in run("make", "--dry-run", target, "PYTHON=./python", status=status, cwd=tmp_path)


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_the_base_install_separates_and_enhances(origin, wheel, tmp_path):
    if origin == "git" and not (ROOT / ".git").exists():
        pytest.skip("not a clone")
    sonoprism = Install(tmp_path, wheel if origin == "wheel" else f"git+{ROOT.as_uri()}")
    sonoprism("separate", MIXTURE, "-o", "out")
    sonoprism("enhance", MIXTURE, "-o", "out")
    for name in ("1", "2", "enhanced"):
        track, _ = read_audio(tmp_path / "out" / f"two_voices_{name}.wav")
        assert track.shape == read_audio(MIXTURE)[0].shape and track.std() > 0.01
    assert "pip install '.[web]'" in sonoprism("serve", status=1)
    assert "pip install '.[report]'" in sonoprism("separate", MIXTURE, "-o", "more", "--report", status=1)


TINY = ["--steps", "1", "--set", "seconds=1", "--set", "batch=1"]
USES = {
    "report": (["separate", MIXTURE, "-o", ".", "--duration", "1", "--report"], "two_voices.html"),
    "train": (
        [
            "train",
            "finetune",
            "--init",
            "separator",
            "--train",
            CLIP / "clip.csv",
            "--valid",
            CLIP / "clip.csv",
            "-o",
            "run",
            *TINY,
        ],
        "run/model.safetensors",
    ),
    "eval": (["evaluate", CLIP / "clip.csv", "--metrics", "si-sdr,stoi"], "STOI"),
    "pesq": (["evaluate", CLIP / "clip.csv", "--metrics", "pesq"], "PESQ"),
    "onnx": (["export", "--model", "enhancer", "-o", "model.onnx"], "model.onnx"),
}


@pytest.mark.parametrize("extra", USES)
def test_an_extra_works_alone(extra, wheel, tmp_path):
    arguments, result = USES[extra]
    output = Install(tmp_path, wheel, extra)(*arguments)
    assert (tmp_path / result).is_file() if "." in result else result in output


SNIPPETS = {
    "codec": """from sonoprism.codec import load_codec
for name in ("encodec", "stable-audio"):  # one from each library
    assert load_codec(name, random_weights=True).geometry.hop
from sonoprism.report.page import figure_uri, new_figure
assert figure_uri(new_figure())""",
    "hub": """import os, sonoprism
os.environ["HF_HUB_OFFLINE"] = "1"
try:
    sonoprism.Separator.load("hf://owner/model")
except sonoprism.SonoprismError as error:
    assert "pip install" not in str(error)""",
    "transcribe": """from sonoprism import Transcriber
from sonoprism.transcribe.whisper import language_code
from transformers import WhisperFeatureExtractor, WhisperForConditionalGeneration
assert language_code("French") == "fr" and WhisperFeatureExtractor()([0.0] * 400, sampling_rate=16000)""",
}


@pytest.mark.parametrize("extra", SNIPPETS)
def test_an_extra_works_alone_in_python(extra, wheel, tmp_path):
    install = Install(tmp_path, wheel, extra)
    run(install.python, "-c", SNIPPETS[extra], **install.options)


def test_the_page_works_alone(wheel, tmp_path):
    install = Install(tmp_path, wheel, "web")
    command = [install.command, "serve", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **install.options) as server:
        try:
            url = server.stdout.readline().split()[3]
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as page:
                assert b"Separate the voices" in page.read()
        finally:
            server.terminate()
    assert server.returncode == 0


def test_no_extra_is_left_untried():
    assert set(PROJECT["optional-dependencies"]) == {*USES, *SNIPPETS, "web", "dev"}
