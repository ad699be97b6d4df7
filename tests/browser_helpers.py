"""Chromium, and a `sonoprism serve` of our own for it to visit."""

import os
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

FLAGS = (
    "--disable-gpu --disable-quic --disable-background-networking --disable-component-update --disable-sync "
    "--use-fake-device-for-media-stream --use-fake-ui-for-media-stream"
)


@contextmanager
def chromium():
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=120_000)
    program = os.environ.get("CHROMIUM") or shutil.which("chromium")
    assert program, "Install Chromium, or set CHROMIUM to its path"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=FLAGS.split())
        yield browser
        browser.close()


@contextmanager
def visit(browser, url, **options):
    """A page that fails the test if it throws, or asks for anything that isn't under `url`."""
    faults = []

    def check_request(request):
        if not request.url.startswith((url, "data:", "blob:")):
            faults.append(request.url)

    with browser.new_context(**options) as context:
        context.set_default_timeout(120_000)
        context.on("request", check_request)
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        page.goto(url)
        yield page
    assert not faults


def click(page, name, role="button"):
    page.get_by_role(role, name=name, exact=True).click()


def choose(page, path):
    box = page.locator(".upload:visible")
    if box.locator(".file-preview").count():
        box.get_by_label("Clear").click()
    box.locator("input[type=file]").set_input_files(path)


def upload(page, path):
    page.locator(".upload:visible").wait_for()
    choose(page, path)
    page.locator(".upload:visible .file-preview").wait_for()


def hear(page, lane, after):
    """Wait until `lane` is playing past `after` seconds, and give its URL."""
    script = """([lane, after]) => {
        const audio = document.querySelector("html > audio");
        const pick = [...document.querySelectorAll(".sp-pick[aria-pressed=true]")].find(
            (pick) => pick.textContent == lane && pick.dataset.sound == audio.getAttribute("src"));
        return pick && audio.played.length && audio.currentTime > after && audio.src;
    }"""
    return page.wait_for_function(script, arg=[lane, after]).json_value()


@dataclass
class Server:
    url: str
    process: subprocess.Popen
    temporary: Path

    def results(self):
        return list(self.temporary.glob("sonoprism-*/results/*"))


@contextmanager
def serving(temporary, *options, **environment):
    command = [sys.executable, "-m", "sonoprism", "serve", "--port", "0", *options]
    environment = os.environ | {"TMPDIR": str(temporary)} | environment
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as process:
        try:
            yield Server(re.search(r"http://\S+", process.stdout.readline())[0], process, temporary)
        finally:
            process.terminate()
