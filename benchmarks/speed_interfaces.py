"""Timing a job as a command, as a Python call, and on the web page."""

import os
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from huggingface_hub.constants import HF_HOME

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT / "tests"))
# The child reports its own peak. The parent's rusage would count the memory that the child was forked with.
MEASURED = """import atexit, runpy, sys
peak = lambda: open("/proc/self/status").read().split("VmHWM:")[1].split()[0]
atexit.register(lambda: print(peak(), file=sys.stderr))
runpy.run_module("sonoprism", run_name="__main__")"""


class Taken(NamedTuple):
    seconds: float
    megabytes: float


def timed(call, *arguments, **options):
    start = time.perf_counter()
    call(*arguments, **options)
    return time.perf_counter() - start


class Interfaces(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder = folder

    def output(self):
        """A folder that does not exist yet."""
        shutil.rmtree(path := self.folder / "out", ignore_errors=True)
        return path

    def command(self, *arguments, source=None, stdin=None, cores=None):
        """From start-up to exit. `source` is the folder of another version; `cores` limits the process."""
        words, start = [sys.executable, "-c", MEASURED, *map(str, arguments)], time.perf_counter()
        done = subprocess.run(
            ["taskset", "-c", ",".join(map(str, cores)), *words] if cores else words,
            input=stdin and stdin.read_bytes(),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            env=os.environ | ({"PYTHONPATH": str(source)} if source else {}),
        )
        if done.returncode:
            sys.exit(done.stderr.decode())
        return Taken(time.perf_counter() - start, int(done.stderr.split()[-1]) * 1024 / 1e6)

    @cached_property
    def _site(self):
        from browser_helpers import chromium, serving

        server, browser = map(self.enter_context, [serving(self.folder, HF_HOME=HF_HOME), chromium()])
        return browser, server.url

    def page(self, tab, path=None, choice=None):
        """In Chromium, from choosing the file until the result shows. The server is running already."""
        from browser_helpers import click, pane, press

        browser, url = self._site
        with browser.new_page() as page:
            page.goto(url)
            page.set_default_timeout(3_600_000)
            click(page, tab, "tab")
            if choice:
                click(page, choice, "radio")
            start = time.perf_counter()
            if path:
                pane(page).locator("input[type=file]").first.set_input_files(path)
                pane(page).get_by_text(path.name).first.wait_for()
            press(page)
            pane(page).locator(".result a[href]").first.wait_for(state="attached")
            return time.perf_counter() - start
