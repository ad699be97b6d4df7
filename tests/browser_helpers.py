"""Chromium and Firefox, and a `sonoprism serve` of our own for them to visit."""

import base64
import gc
import os
import re
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

CHROMIUM_FLAGS = [
    *("--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"),
    *("--disable-sync", "--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream"),
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
FIREFOX_SETTINGS = {
    "network.dns.disabled": True,
    "media.autoplay.default": 0,
    "media.navigator.streams.fake": True,
    "media.navigator.permission.disabled": True,
}
DESKTOP = {"viewport": {"width": 1280, "height": 800}}
PHONE = {"viewport": {"width": 360, "height": 640}, "has_touch": True, "is_mobile": True}
PATIENCE = 120  # seconds


def program(variable, *names):
    found = os.environ.get(variable) or next(filter(None, map(shutil.which, names)), None)
    assert found, f"Install {names[0]}, or set {variable} to its path"
    return str(Path(found).resolve())


@contextmanager
def chromium():
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=PATIENCE * 1000)
    path = program("CHROMIUM", "chromium")
    with (
        sync_playwright() as tool,
        tool.chromium.launch(executable_path=path, args=CHROMIUM_FLAGS) as browser,
    ):
        yield browser


@contextmanager
def firefox(folder):
    """Through Mozilla's client, as Playwright needs a newer Firefox than Debian's. Saves to `folder`."""
    from marionette_driver.marionette import Marionette

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    settings = FIREFOX_SETTINGS | {"browser.download.folderList": 2, "browser.download.dir": str(folder)}
    path = program("FIREFOX", "firefox-esr", "firefox")
    driver = Marionette(
        bin=path,
        port=port,
        headless=True,
        prefs=settings,
        workspace=str(folder),
        gecko_log=str(folder / "log"),
    )
    try:
        driver.start_session()
        driver.timeout.implicit = PATIENCE
        yield driver
    finally:
        driver.cleanup()
        driver.instance = None
        gc.collect()  # its profile clears up on deletion, which fails if left until Python exits


@contextmanager
def visit(browser, url, **options):
    """A page that fails the test if it throws, or asks for anything from another place."""
    faults = []
    own = re.match(r"file:|http://[^/]+", url)[0]

    def check_request(request):
        if not request.url.startswith((own, "data:", "blob:")):
            faults.append(request.url)

    def check_console(line):
        if re.search(
            "Content.Security.Policy|(Reference|Syntax)Error|TypeError(?!: (Failed to f|Network))", line.text
        ):
            faults.append(line.text)

    with browser.new_context(**options) as context:
        context.set_default_timeout(PATIENCE * 1000)
        context.on("request", check_request)
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", check_console)
        page.on("dialog", lambda dialog: dialog.accept())
        page.goto(url)
        yield page
    assert not faults


def wait_until(condition, page=None):
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline
        page.wait_for_timeout(50) if page else time.sleep(0.02)
    return value


def pane(page):
    return page.locator("[role=tabpanel]:visible")


def click(page, name, role="button"):
    page.get_by_role(role, name=name, exact=True).click()


def press(page):
    pane(page).locator(".start:not([aria-disabled=true])").click()


def choose(page, path):
    pane(page).locator("input[type=file]").set_input_files(path)


def upload(page, path):
    choose(page, path)
    pane(page).locator(".trim").wait_for()


def drop(page, target, *paths):
    script = """(target, files) => {
        const dataTransfer = new DataTransfer();
        for (const [name, content] of files) {
            dataTransfer.items.add(new File([Uint8Array.fromBase64(content)], name));
        }
        target.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true }));
    }"""
    target.evaluate(script, [[path.name, base64.b64encode(path.read_bytes()).decode()] for path in paths])


def download(page, label):
    with page.expect_download() as started:
        pane(page).get_by_role("link", name=label).click()
    return started.value


def hear(page, lane, after):
    """Wait until `lane` is playing past `after` seconds, and give its URL."""
    script = """([lane, after]) => {
        const audio = document.querySelector("html > audio");
        const pick = [...document.querySelectorAll(".sp-pick[aria-pressed=true]")].find(
            (pick) => pick.textContent == lane && pick.dataset.sound == audio.getAttribute("src"));
        return pick && audio.played.length && audio.currentTime > after && audio.src;
    }"""
    return wait_until(lambda: page.evaluate(script, [lane, after]), page)


@dataclass
class Server:
    url: str
    process: subprocess.Popen
    temporary: Path

    def jobs(self):
        return set(self.temporary.glob("sonoprism-*/jobs/*"))


@contextmanager
def serving(temporary, *options, launcher=("-m", "sonoprism"), **environment):
    command = [sys.executable, *launcher, "serve", "--port", "0", *options]
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
    hub = {
        "HF_HOME": str(temporary / "hub"),
        "HF_HUB_DISABLE_TELEMETRY": "1",
        "HF_HUB_OFFLINE": str(int("HF_ENDPOINT" not in environment)),
    }
    environment = inherited | hub | {"TMPDIR": str(temporary), "no_proxy": "127.0.0.1"} | environment
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as process:
        try:
            yield Server(re.search(r"http://\S+", process.stdout.readline())[0], process, temporary)
        finally:
            process.terminate()
