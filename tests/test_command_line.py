"""What every command shares: help, the version and completion."""

import os
import re
import shlex
import subprocess
import sys
from importlib.metadata import version

import pytest
import typer

from sonoprism.cli import app


def commands(command, path=("sonoprism",)):
    yield path, command
    for name, child in getattr(command, "commands", {}).items():
        yield from commands(child, (*path, name))


COMMANDS = dict(commands(typer.main.get_command(app)))


def sonoprism(*arguments, **environment):
    command = [sys.executable, "-X", "importtime", "-m", "sonoprism", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True, env=os.environ | environment)


@pytest.mark.parametrize("path", COMMANDS, ids=" ".join)
def test_help_has_an_example_that_parses(path):
    words = tuple(shlex.split(re.search("Example: (.*)", COMMANDS[path].help)[1]))
    assert words[: len(path)] == path
    used = max((known for known in COMMANDS if words[: len(known)] == known), key=len)
    COMMANDS[used].make_context(used[-1], list(words[len(used) :]))


def test_help_imports_nothing_heavy():
    done = sonoprism("--help")
    assert "Example: sonoprism separate" in done.stdout
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported and not imported & {"torch", "numpy", "scipy", "pydantic", "gradio", "av"}


def test_version():
    assert sonoprism("--version").stdout == f"sonoprism {version('sonoprism')}\n"


@pytest.mark.parametrize(
    ("typed", "offered"), [("se", {"separate", "serve"}), ("separate --format f", {"flac"})]
)
def test_completion(typed, offered):
    line = {"COMP_WORDS": f"sonoprism {typed}", "COMP_CWORD": str(len(typed.split()))}
    assert set(sonoprism(_SONOPRISM_COMPLETE="complete_bash", **line).stdout.split()) == offered
