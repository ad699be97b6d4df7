"""The page and the report in Chromium. Every visit also fails if it asks for anything from outside."""

import shutil
import signal
import time
import zipfile
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
from browser_helpers import choose, chromium, click, hear, serving, upload, visit
from playwright.sync_api import expect

from sonoprism import Enhancer, Separator
from sonoprism.audio import read_audio, write_audio

pytestmark = pytest.mark.slow

MIXTURE = Path(__file__).parents[1] / "examples" / "clip" / "two_voices.flac"
SEPARATE = "Separate the voices"
AWKWARD = "<img src=x onerror=alert(1)> {{value}} ${value} #50% été"
# A busy machine can record for seconds and produce nothing, so tests wait for data, not for time.
COUNT_RECORDED_PARTS = """() => {
    const start = MediaRecorder.prototype.start;
    MediaRecorder.prototype.start = function () {
        window.parts = 0;
        this.addEventListener("dataavailable", ({ data }) => (window.parts += data.size > 0));
        start.call(this, 200);
    };
}"""


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("server"), "--max-upload", "20") as server:
        yield server


@pytest.fixture
def page(browser, server):
    with visit(browser, server.url) as page:
        yield page


@pytest.fixture(scope="module")
def long_recording(tmp_path_factory):
    """An hour, which can't be finished while a test watches. Joined MP3 frames make it in no time."""
    path = tmp_path_factory.mktemp("long") / "long.mp3"
    audio, rate = read_audio(MIXTURE)
    write_audio(path, audio[:, ::2], rate // 2)
    path.write_bytes(path.read_bytes()[2000:] * 400)
    return path


def download(page, label):
    with page.expect_download() as started:
        page.get_by_role("link", name=label).click()
    return started.value


def wait_until(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def test_upload_separate_play_and_download(page, tmp_path):
    upload(page, shutil.copy(MIXTURE, tmp_path / f"{AWKWARD}.flac"))
    click(page, SEPARATE)
    click(page, "Play")
    assert "été" in page.locator(".result h2").inner_text() and not page.locator(".result h2 *").count()
    assert hear(page, "Original", after=1).endswith("original.wav")
    click(page, "Voice 2")
    assert page.evaluate("document.querySelector('html > audio').currentTime") > 1
    assert hear(page, "Voice 2", after=1.2).endswith("_2.wav")
    page.get_by_text("Who spoke when", exact=True).click()
    page.locator(".sp-turns button", has_text="Voice 1").first.click()
    assert hear(page, "Voice 1", after=0).endswith("_1.wav")

    track = download(page, "Voice 1")
    assert track.suggested_filename.endswith("été_1.wav")
    np.testing.assert_allclose(
        read_audio(track.path())[0][0], Separator.load().separate(MIXTURE).sources[0], atol=1e-4
    )
    names = zipfile.ZipFile(download(page, "Download all").path()).namelist()
    assert [name.split("été")[1] for name in names] == [".rttm", "_1.wav", "_2.wav"]


def test_bad_uploads_are_explained_and_a_job_can_be_cancelled(page, server, long_recording, tmp_path):
    before = server.results()
    click(page, SEPARATE)
    expect(page.locator(".notice[role=alert]")).to_contain_text("Add a recording first")
    (tmp_path / "huge.wav").write_bytes(bytes(21_000_000))
    choose(page, tmp_path / "huge.wav")
    expect(page.locator(".toast-body")).to_contain_text("exceed")
    (tmp_path / "notes.wav").write_text("not audio")
    upload(page, tmp_path / "notes.wav")
    click(page, SEPARATE)
    expect(page.locator(".notice[role=alert]")).to_have_text(
        "notes.wav: it is not an audio or video file, or it is truncated"
    )

    upload(page, long_recording)
    click(page, SEPARATE)
    expect(page.locator(".notice:visible")).to_contain_text("Separating: ")
    click(page, "Cancel")
    expect(page.locator(".notice:visible")).to_have_text("Cancelled.")
    wait_until(lambda: server.results() == before)

    click(page, SEPARATE)
    expect(page.locator(".notice:visible")).to_contain_text("Separating: ")
    page.close()
    wait_until(lambda: server.results() == before)


def test_four_uploads_at_once_each_get_their_own_result(browser, server, long_recording, tmp_path):
    audio, rate = read_audio(MIXTURE)
    with ExitStack() as stack:
        first, *pages = (stack.enter_context(visit(browser, server.url)) for _ in range(5))
        for number, page in enumerate(pages):
            (tmp_path / str(number)).mkdir()
            write_audio(
                tmp_path / str(number) / "talk.wav", audio[:, number * rate : (number + 2) * rate], rate
            )
            upload(page, tmp_path / str(number) / "talk.wav")
        upload(first, long_recording)  # holds the queue until all four are in it
        click(first, SEPARATE)
        expect(first.locator(".notice:visible progress")).to_be_visible()
        for ahead, page in enumerate(pages, 1):
            click(page, SEPARATE)
            expect(page.locator(".notice:visible")).to_contain_text(f"Waiting for {ahead} other")
        click(first, "Cancel")
        separator = Separator.load()
        for number, page in enumerate(pages):
            expected = separator.separate(tmp_path / str(number) / "talk.wav").sources[1]
            np.testing.assert_allclose(
                read_audio(download(page, "Voice 2").path())[0][0], expected, atol=1e-4
            )


def test_recording_from_the_microphone_and_the_camera(page):
    def separated_seconds(name):
        expect(page.locator(".upload:visible .file-preview")).to_contain_text(name)
        click(page, SEPARATE)
        expect(page.locator(".result h2")).to_contain_text(name)
        audio, rate = read_audio(download(page, "Voice 1").path())
        return audio.shape[1] / rate

    page.evaluate(COUNT_RECORDED_PARTS)
    page.get_by_role("button", name="Or record now").click()
    click(page, "Record")
    page.wait_for_function("window.parts > 6")
    click(page, "Stop")
    assert separated_seconds(".wav") > 0.5

    page.evaluate("window.parts = 0")
    click(page, "Camera", "tab")
    page.get_by_text("Click to Access Webcam").click()
    page.get_by_label("start recording").click()
    page.wait_for_function("window.parts > 6")
    page.get_by_label("stop recording").or_(page.get_by_label("start recording")).first.click()
    assert separated_seconds(".webm") > 0.5


def test_enhancing_and_the_codec_tools(page, tmp_path):
    click(page, "Enhance", "tab")
    upload(page, MIXTURE)
    click(page, "Gentle", "radio")
    click(page, "Remove the noise")
    expected = Enhancer.load().enhance(MIXTURE, max_attenuation=12).sources
    np.testing.assert_allclose(read_audio(download(page, "Enhanced").path())[0], expected, atol=1e-4)

    click(page, "Codecs", "tab")
    click(page, "Audit")
    expect(page.locator(".notice:visible")).to_contain_text("Auditing: ")
    click(page, "Cancel")  # test_web_server.py finishes a shorter one

    click(page, "Edit a pitch", "tab")
    write_audio(tmp_path / "tone.wav", 0.2 * np.sin(2 * np.pi * 440 * np.arange(32000) / 16000), 16000)
    upload(page, tmp_path / "tone.wav")
    page.get_by_placeholder("A4 or 440").fill("A4")
    page.get_by_placeholder("C5 or 523").fill("600")
    click(page, "Edit")
    (edited,), _ = read_audio(download(page, "Edited").path())
    assert np.abs(np.fft.rfft(edited)).argmax() / 2 == pytest.approx(600, abs=2)


def test_a_password_lets_the_page_work_and_stopping_removes_everything(
    browser, long_recording, tmp_path, capfd
):
    login = {"username": "anyone", "password": "open sesame"}
    with (
        serving(tmp_path, SONOPRISM_PASSWORD="open sesame") as server,
        visit(browser, server.url, http_credentials=login, viewport={"width": 360, "height": 700}) as page,
    ):
        upload(page, MIXTURE)
        click(page, SEPARATE)
        click(page, "Voice 1")
        hear(page, "Voice 1", after=0.2)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        upload(page, long_recording)
        click(page, SEPARATE)
        expect(page.locator(".notice:visible")).to_contain_text("Separating: ")
        assert len(server.results()) == 1  # the new one has replaced the old
        server.process.send_signal(signal.SIGINT)
        assert server.process.wait(30) == 0
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]
    assert "Traceback" not in capfd.readouterr().err


def test_the_report_plays_by_itself_and_keeps_its_place(browser, tmp_path):
    recording = shutil.copy(MIXTURE, tmp_path / f"{AWKWARD}.flac")
    Separator.load().separate_file(recording, tmp_path / "out", report=True)
    alone = (tmp_path / "out" / f"{AWKWARD}.html").rename(tmp_path / "report.html")
    with visit(browser, alone.as_uri(), viewport={"width": 360, "height": 700}, offline=True) as page:
        expect(page.locator("h1")).to_have_text(f"{AWKWARD}.flac")
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        page.locator(".sp-strip").first.click()  # in its middle
        mixture = hear(page, "Original", after=3.5)
        click(page, "Voice 1")
        assert page.evaluate("document.querySelector('html > audio').currentTime") > 3.5
        assert hear(page, "Voice 1", after=3.6) != mixture
