"""The page and the report in real browsers. Every visit also fails if it asks for anything from outside."""

import re
import shutil
import signal
import zipfile
from contextlib import ExitStack
from io import BytesIO
from pathlib import Path

import numpy as np
import pytest
from browser_helpers import (
    DESKTOP,
    PHONE,
    choose,
    chromium,
    click,
    download,
    drop,
    firefox,
    hear,
    pane,
    press,
    serving,
    upload,
    visit,
    wait_until,
)
from marionette_driver.keys import Keys
from PIL import Image
from playwright.sync_api import expect
from report_helpers import meeting, report_of
from web_helpers import hub  # noqa: F401

from sonoprism import Enhancer, Separator
from sonoprism.audio import read_audio, write_audio
from sonoprism.metrics import si_sdr
from sonoprism.outputs.values import Turn
from sonoprism.report import excerpts

pytestmark = pytest.mark.slow

EXAMPLES = Path(__file__).parents[1] / "examples"
TWO, THREE = EXAMPLES / "clip" / "two_voices.flac", EXAMPLES / "conversation" / "three_voices.flac"
AWKWARD = '<img src=x onerror=alert(1)> "{{7*7}}" ${value} #50% été'
AWKWARD_STEM = "_img src=x onerror=alert(1)_ _{{7_7}}_ ${value} #50% été"
QUICK = "--model", "separator"
SHORT_AUDIT = """from sonoprism.cli import main
from sonoprism.codec.audit import running as audit
audit.QUICK = audit.Effort("tiny", 4, 1, 4, 40, 2, 1, 1)
main()"""
SEVERAL_FILES = """from sonoprism.cli import main
from sonoprism.web import form, task, tasks
def names(run, clips):
    return task.Result(" ".join(clip.upload.name for clip in clips), "", [])
fields = [form.Recordings("clips", "Microphone", 4)]
tasks.all_tasks = lambda *models: [task.Task("list", "List", "List them", "", fields, names)]
main()"""


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def server(tmp_path_factory, hub):  # noqa: F811
    folder, launcher = tmp_path_factory.mktemp("server"), ("-c", SHORT_AUDIT)
    with serving(folder, *QUICK, "--max-upload", "60", launcher=launcher, HF_ENDPOINT=hub.url) as server:
        yield server


@pytest.fixture(params=[DESKTOP, PHONE], ids=["desktop", "phone"])
def screen(request):
    return request.param


@pytest.fixture
def page(browser, server, screen):
    with visit(browser, server.url, **screen) as page:
        yield page
        assert fits(page)


@pytest.fixture(scope="module")
def long_recording(tmp_path_factory):
    """An hour, which can't be finished while a test watches. Joined MP3 frames make it in no time."""
    path = tmp_path_factory.mktemp("long") / "long.mp3"
    audio, rate = read_audio(TWO)
    write_audio(path, audio[:, ::2], rate // 2)
    path.write_bytes(path.read_bytes()[2000:] * 400)
    return path


@pytest.fixture(scope="module")
def note(tmp_path_factory):
    path = tmp_path_factory.mktemp("note") / "note.wav"
    write_audio(path, 0.2 * np.sin(2 * np.pi * 440 * np.arange(32000) / 16000), 16000)
    return path


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]


def status(page):
    return pane(page).locator(".status:visible")


def error(page):
    return pane(page).locator(".message.error:visible")


def lanes(page):
    return pane(page).locator(".sp-pick")


def sounding(page):
    return page.evaluate("[...document.querySelectorAll('audio')].some((audio) => !audio.paused)")


def finish(page):
    """Press, and wait for the new result."""
    before = page.url
    press(page)
    wait_until(lambda: page.url != before, page)
    expect(pane(page).locator(f".result a[href*='{page.url.split('/')[-1]}']").first).to_be_visible()


def separate(page, path):
    upload(page, path)
    finish(page)


def start_long(page, path):
    upload(page, path)
    press(page)
    expect(status(page)).to_contain_text("Separating: ")


def cancel(page):
    click(page, "Cancel")
    expect(status(page).locator(".message")).to_have_text("Cancelled.")


def sound_of(page, label):
    return read_audio(download(page, label).path())


def edit(page, path, old, new):
    click(page, "Edit a pitch", "tab")
    upload(page, path)
    pane(page).get_by_label("From").fill(old)
    pane(page).get_by_label("To", exact=True).fill(new)


def test_upload_separate_play_name_and_download(page, tmp_path):
    separate(page, shutil.copy(TWO, tmp_path / f"{AWKWARD}.flac"))
    expect(page.locator(".result h2")).to_have_text(f"{AWKWARD}.flac")
    expect(lanes(page)).to_have_text(["Original", "Voice 1", "Voice 2"])
    click(page, "Play")
    assert hear(page, "Original", after=1).endswith("original.wav")
    click(page, "Voice 2")
    assert page.evaluate("document.querySelector('html > audio').currentTime") > 1
    assert hear(page, "Voice 2", after=1.2).endswith("_2.wav")
    page.locator("summary", has_text="Who spoke when").click()
    page.locator(".sp-turns button", has_text="Voice 1").last.click()
    assert hear(page, "Voice 1", after=0).endswith("_1.wav")
    page.get_by_label("Name of voice 2").fill("Zoë & {{7}}")
    click(page, "Save names")
    expect(lanes(page)).to_have_text(["Original", "Voice 1", "Zoë & {{7}}"])
    page.reload()
    expect(lanes(page)).to_have_text(["Original", "Voice 1", "Zoë & {{7}}"])
    assert page.locator("img[src=x]").count() == 0

    track = download(page, "Voice 1")
    assert track.suggested_filename == f"{AWKWARD_STEM}_1.wav"
    expected = Separator.load(QUICK[1]).separate(TWO).sources[0]
    np.testing.assert_allclose(read_audio(track.path())[0][0], expected, atol=1e-4)
    with zipfile.ZipFile(download(page, "Download all").path()) as archive:
        names = [name.removeprefix(AWKWARD_STEM) for name in archive.namelist()]
        assert names == ["_1.wav", "_Zoë & {{7}}.wav", ".rttm", ".labels.txt", ".json"]
        assert archive.read(track.suggested_filename) == track.path().read_bytes()


def test_the_main_path_in_firefox(server, tmp_path):
    def find(selector):
        return driver.find_element("css selector", f"#pane-separate {selector}")

    def playing(ending):
        script = "const audio = document.querySelector('html > audio'); return [audio.src, audio.currentTime]"
        source, time = driver.execute_script(script)
        return source.endswith(ending) and time > 1

    with firefox(tmp_path) as driver:
        driver.navigate(server.url)
        find("[type=file]").send_keys(str(shutil.copy(TWO, tmp_path / f"{AWKWARD}.flac")))
        find(".start").click()
        assert find(".result h2").text == f"{AWKWARD}.flac"
        # Firefox plays without a sound card only when it is muted.
        driver.execute_script("document.querySelector('html > audio').muted = true")
        find(".sp-play").click()
        wait_until(lambda: playing("original.wav"))
        find(".sp-pick[title='Voice 2']").click()
        wait_until(lambda: playing("_2.wav"))
        find("[name=name1]").send_keys("Zoë", Keys.ENTER)
        find(".sp-pick[title=Zoë]")
        driver.refresh()
        find(".downloads [download$='_Zoë.wav']").click()
        (saved,) = wait_until(lambda: [path for path in tmp_path.glob("*_Zoë.wav") if path.stat().st_size])
        assert read_audio(saved)[0].shape == read_audio(TWO)[0].shape

        find("[data-source=microphone]").click()
        wait_until(lambda: find(".recorder output").text >= "0:03")
        find(".start").click()  # which also ends the recording
        assert find(".result:has([download^=microphone]) h2").text.startswith("microphone")


def test_people_are_merged_counted_and_brought_back(page):
    separate(page, THREE)
    expect(lanes(page)).to_have_text(["Original", "Voice 1", "Voice 2", "Voice 3"])
    address, (first, third) = page.url, (sound_of(page, f"Voice {n}")[0][0] for n in (1, 3))
    for number in (1, 2):
        page.get_by_label(f"Name of voice {number}").fill("Ann")
    page.keyboard.press("Enter")
    expect(error(page)).to_have_text("Another track is named Ann. If they are one person, merge them.")
    expect(error(page)).to_be_in_viewport()
    page.get_by_label("Name of voice 2").fill("Bo")
    click(page, "Save names")
    expect(lanes(page)).to_have_text(["Original", "Ann", "Bo", "Voice 3"])
    page.get_by_label("Merge this voice").select_option(label="Voice 3")
    click(page, "Merge")
    expect(lanes(page)).to_have_text(["Original", "Ann", "Bo"])
    merged = download(page, "Ann")
    assert merged.suggested_filename == "three_voices_merged1+3_Ann.wav"
    assert si_sdr(read_audio(merged.path())[0][0], first + third) > 15
    click(page, "Undo the last change")
    expect(lanes(page)).to_have_text(["Original", "Ann", "Bo", "Voice 3"])
    page.get_by_label("Number of people").select_option("4")
    click(page, "Regroup")
    expect(lanes(page)).to_have_count(5)
    assert page.url == address


def test_a_reload_finds_the_upload_the_job_and_every_result(page, browser, server, screen, long_recording):
    click(page, "Enhance", "tab")
    upload(page, TWO)
    click(page, "Gentle", "radio")
    page.reload()
    expect(pane(page).locator(".file-name")).to_have_text(TWO.name)
    expect(page.get_by_role("radio", name="Gentle")).to_be_checked()
    finish(page)
    enhanced = page.url
    click(page, "Separate", "tab")
    start_long(page, long_recording)
    page.reload()
    expect(status(page)).to_contain_text("Separating: ")
    click(page, "Enhance", "tab")
    expect(lanes(page)).to_have_text(["Original", "Enhanced"])

    with visit(browser, enhanced, **screen) as elsewhere:
        expect(lanes(elsewhere)).to_have_text(["Original", "Enhanced"])
        expect(elsewhere.get_by_role("radio", name="Gentle")).to_be_checked()
        expect(pane(elsewhere).locator(".file-name")).to_have_text(TWO.name)
    page.goto("about:blank")
    new_tab = page.context.new_page()
    new_tab.goto(server.url)
    click(new_tab, "long.mp3", "link")
    expect(status(new_tab)).to_contain_text("Separating: ")
    cancel(new_tab)
    click(new_tab, "Remove")
    expect(new_tab.locator(".recent")).to_be_hidden()
    assert enhanced.split("/")[-1] not in {job.name for job in server.jobs()}
    page.goto(enhanced)
    expect(pane(page).locator(".gone")).to_be_visible()


def test_a_dropped_connection_loses_neither_an_upload_nor_a_job(page, tmp_path):
    audio, rate = read_audio(TWO)
    write_audio(path := tmp_path / "talk.wav", np.pad(audio, ((0, 0), (0, 2_200_000))), rate)
    pieces = []

    def lose_the_second_answer(route):
        pieces.append(route.request.url.split("=")[1])
        if len(pieces) != 2:
            return route.continue_()
        route.fetch()
        route.abort()

    page.route("**/api/uploads/*?offset=*", lose_the_second_answer)
    choose(page, path)
    page.get_by_text("Separate the voices").click()  # before the upload has ended
    page.wait_for_url("**/jobs/*")
    page.locator(".recent li").wait_for()
    assert pieces == ["0", "4000000", "4000000", "8000000"]
    page.context.set_offline(True)
    expect(page.locator(".offline")).to_be_in_viewport()
    expect(page.locator("progress:visible")).to_have_count(0)
    page.context.set_offline(False)
    expect(page.locator(".offline")).to_be_hidden()
    assert sound_of(page, "Voice 1")[0].shape[1] == audio.shape[1] + 2_200_000


def test_a_reload_that_cuts_off_an_upload_says_so(page):
    page.route("**/api/uploads/*?offset=*", lambda route: route.abort())
    choose(page, TWO)
    expect(pane(page).locator(".file-state")).to_have_text("Waiting for the server")
    page.reload()
    expect(error(page)).to_have_text("Leaving the page cut off two_voices.flac. Add it again.")


def test_a_failed_press_keeps_the_last_result_and_says_why_in_view(page, note, tmp_path):
    def refused(message):
        expect(error(page)).to_contain_text(message)
        expect(error(page)).to_be_in_viewport(ratio=0.9)
        assert page.url == address and page.request.get(edited).ok
        expect(lanes(page)).to_have_text(["Original", "Edited"])

    edit(page, note, "A4", "600")
    finish(page)
    address = page.url
    edited = page.get_by_role("link", name="Edited").evaluate("(link) => link.href")
    for pitch, message in (("", "Fill in To, as in C5 or 523."), ("H9", "Can't read the pitch 'H9'.")):
        pane(page).get_by_label("To", exact=True).fill(pitch)
        press(page)
        refused(message)
        expect(pane(page).get_by_label("To", exact=True)).to_be_focused()
    pane(page).get_by_label("To", exact=True).fill("C5")
    for codec, message in (
        ("dac", "Can't download dac: Hugging Face could not be reached or refused"),
        ("stable-audio", "accepted at https://huggingface.co/stabilityai/stable-audio-open-1.0"),
    ):
        click(page, codec, "radio")
        press(page)
        refused(message)
        assert "hf auth" not in error(page).inner_text()
    click(page, "Remove the file")
    press(page)
    refused("Add a recording first.")
    (tmp_path / "notes.wav").write_text("not audio")
    choose(page, tmp_path / "notes.wav")
    refused("notes.wav: it is not an audio or video file")
    with (tmp_path / "huge.wav").open("wb") as file:
        file.truncate(60_000_001)
    choose(page, tmp_path / "huge.wav")
    refused("huge.wav is larger than this server's limit of 60 MB.")


def test_a_second_click_does_not_cancel_and_cancelling_keeps_the_last_result(page, server, long_recording):
    separate(page, TWO)
    before = server.jobs()
    upload(page, long_recording)
    start = pane(page).locator(".start")
    start.evaluate("(button) => button.scrollIntoView({ block: 'end', behavior: 'instant' })")
    box = start.bounding_box()
    for _ in range(3):  # at the button's right end, where Cancel comes if the page scrolls
        page.mouse.click(box["x"] + box["width"] - 30, box["y"] + box["height"] / 2)
        page.wait_for_timeout(200)
    expect(status(page)).to_contain_text("Separating: ")
    assert len(server.jobs() - before) == 1
    cancel(page)
    assert server.jobs() == before
    click(page, "Voice 1")
    hear(page, "Voice 1", after=0.2)


def test_a_dropped_file_replaces_the_one_in_the_box(page, note):
    click(page, "Enhance", "tab")
    upload(page, TWO)
    drop(page, pane(page).locator("[type=file]"), note)
    finish(page)
    assert sound_of(page, "Enhanced")[0].shape == (1, 32000)
    drop(page, page.locator(".result h2"), TWO)
    expect(pane(page).locator(".file-name")).to_have_text(TWO.name)
    drop(page, page.locator(".result h2"), TWO, note)
    expect(error(page)).to_have_text("Drop one file at a time.")


def test_a_field_for_several_files_grows_a_box_at_a_time(browser, screen, note, tmp_path):
    with (
        serving(tmp_path, *QUICK, launcher=("-c", SEVERAL_FILES)) as server,
        visit(browser, server.url, **screen) as page,
    ):
        names = pane(page).locator(".file-name:visible")
        press(page)
        expect(error(page)).to_have_text("Add a recording first.")
        pane(page).locator("[type=file]:visible").set_input_files([TWO, note])
        expect(names).to_have_text([TWO.name, note.name, "Microphone"])
        drop(page, page.locator("h1"), TWO, note, THREE)
        expect(error(page)).to_have_text("There is room for 2 more.")
        drop(page, page.locator("h1"), THREE)
        page.get_by_role("button", name="Remove the file").first.click()
        press(page)
        expect(page.locator(".result h2")).to_have_text(f"{note.name} {THREE.name}")
        page.reload()
        expect(names).to_have_text(["Microphone", note.name, THREE.name])


def test_five_results_are_kept_and_an_older_ones_address_says_that_it_is_gone(browser, server, note):
    with visit(browser, f"{server.url}/#enhance") as page:
        addresses = []
        for _ in range(6):
            separate(page, note)
            addresses.append(page.url)
        ids = [address.split("/")[-1] for address in addresses]
        wait_until(lambda: {job.name for job in server.jobs()} & set(ids) == set(ids[1:]), page)
        page.locator(".recent a").nth(3).click()
        page.wait_for_url(addresses[2])
        expect(page.locator(f".result a[href*='{ids[2]}']")).to_be_visible()
        page.goto(addresses[0])
        expect(pane(page).locator(".gone")).to_be_visible()


def test_downloads_say_how_they_were_made(page, note):
    click(page, "FLAC", "radio")
    page.get_by_label("Mute each track").check()
    pane(page).get_by_label("People").select_option("2")
    separate(page, TWO)
    assert download(page, "Download all").suggested_filename == "two_voices_2-people_muted_tracks_flac.zip"
    click(page, "Enhance", "tab")
    upload(page, TWO)
    click(page, "Gentle", "radio")
    finish(page)
    gentle = download(page, "Enhanced")
    assert gentle.suggested_filename == "two_voices_gentle_enhanced.wav"
    expected = Enhancer.load().enhance(TWO, max_attenuation=12).sources
    np.testing.assert_allclose(read_audio(gentle.path())[0], expected, atol=1e-4)
    edit(page, note, "A4", "600 Hz")
    finish(page)
    edited = download(page, "Edited")
    assert edited.suggested_filename == "note_stft_note_A4-to-600Hz.wav"
    assert np.abs(np.fft.rfft(read_audio(edited.path())[0][0])).argmax() / 2 == pytest.approx(600, abs=2)


def test_a_codecs_download_shows_progress_holds_up_nothing_and_stops(page, server, hub):  # noqa: F811
    hub.hung_up.clear()
    click(page, "Audit a codec", "tab")
    click(page, "mimi", "radio")
    press(page)
    expect(status(page)).to_contain_text("Downloading mimi (100 MB): ")
    assert list(server.temporary.rglob("*.incomplete"))
    click(page, "Separate", "tab")
    separate(page, TWO)
    click(page, "Audit a codec", "tab")
    cancel(page)
    assert hub.hung_up.wait(10) and not list(server.temporary.rglob("*.incomplete"))


def test_a_stopped_server_and_an_expired_result_are_named(browser, screen, long_recording, tmp_path, capfd):
    login = {"username": "anyone", "password": "open sesame"}
    with (
        serving(tmp_path, *QUICK, "--keep", "0.002", SONOPRISM_PASSWORD="open sesame") as server,
        visit(browser, server.url, http_credentials=login, **screen) as page,
    ):
        separate(page, TWO)
        expect(pane(page).locator(".gone")).to_contain_text("no longer on the server")
        expect(error(page)).to_have_text("Your upload is no longer on the server. Add it again.")
        assert not lanes(page).count() and not server.jobs()
        start_long(page, long_recording)
        server.process.send_signal(signal.SIGINT)
        assert server.process.wait(30) == 0
        expect(page.locator(".offline")).to_be_in_viewport()
        expect(page.locator("progress:visible")).to_have_count(0)
        assert not [path for path in tmp_path.rglob("*") if path.is_file()]
        with serving(tmp_path, "--port", server.url.split(":")[-1]):
            expect(status(page)).to_contain_text("The server doesn't have that job.")
            expect(page.locator(".offline")).to_be_hidden()
    assert "Traceback" not in capfd.readouterr().err


def test_a_truncated_file_can_be_used_as_far_as_it_goes_and_damage_is_noted(page, tmp_path):
    audio, rate = read_audio(TWO)
    write_audio(cut := tmp_path / "cut; --duration.wav", audio, rate)
    cut.write_bytes(cut.read_bytes()[: cut.stat().st_size // 2])
    upload(page, cut)
    press(page)
    expect(error(page)).to_contain_text("cut; --duration.wav: it is truncated")
    assert error(page).inner_text().count("--") == 1
    page.get_by_role("button", name="Use the first 0:03").click()
    assert 3 < sound_of(page, "Voice 1")[0].shape[1] / rate < 3.6

    content = bytearray(TWO.read_bytes())
    content[len(content) // 2 : len(content) // 2 + 3000] = bytes(3000)
    (tmp_path / "damaged.flac").write_bytes(content)
    separate(page, tmp_path / "damaged.flac")
    expect(page.locator(".sp-notice", has_text="silence")).to_be_visible()


def record(page, source):
    click(page, source)
    expect(pane(page).locator(".recorder output")).to_have_text(re.compile("0:0[4-9]|0:[1-5]"))
    click(page, "Stop recording")
    expect(pane(page).locator(".file-name")).to_contain_text(source.lower())
    pane(page).locator(".trim").wait_for()


@pytest.mark.parametrize("source", ["Microphone", "Camera"])
def test_a_recording_is_trimmed_and_sound_stops_with_its_tab(page, source):
    click(page, "Enhance", "tab")
    record(page, source)
    pane(page).get_by_text("Listen and trim").click()
    preview = pane(page).locator("audio")
    wait_until(lambda: preview.evaluate("(audio) => audio.readyState > 0 && isFinite(audio.duration)"), page)
    preview.evaluate("(audio) => { audio.currentTime = 0.5 }")
    click(page, "Start here")
    pane(page).get_by_label("End", exact=True).fill("0:01,5")
    finish(page)
    trimmed = download(page, "Enhanced")
    assert trimmed.suggested_filename.endswith("_0.5s-1.5s_full_enhanced.wav")
    audio, rate = read_audio(trimmed.path())
    assert audio.shape[1] == rate
    for play in (lambda: click(page, "Play"), lambda: preview.evaluate("(audio) => audio.play()")):
        page.evaluate("for (const audio of document.querySelectorAll('audio')) audio.loop = true")
        play()
        wait_until(lambda: sounding(page), page)
        click(page, "Separate", "tab")
        assert not sounding(page)
        click(page, "Enhance", "tab")


def test_the_keyboard_works_and_every_control_is_large_enough(page, note):
    page.get_by_role("tab", name="Separate").press("ArrowLeft")
    upload(page, note)
    pane(page).get_by_text("Listen and trim").press("Tab")
    page.keyboard.press("ArrowRight")
    expect(page.get_by_role("radio", name="encodec")).to_be_checked()
    assert (
        pane(page).locator("label:has(:focus)").evaluate("(e) => getComputedStyle(e).outlineWidth") == "3px"
    )
    for key in ["ArrowLeft", "Tab", *"A4", "Tab", *"C5", "Enter"]:
        page.keyboard.press(key)
    expect(lanes(page)).to_have_text(["Original", "Edited"])
    page.get_by_label("Position").press("ArrowRight")
    expect(page.locator(".sp-time")).to_have_text("0:02")
    click(page, "Separate", "tab")
    separate(page, TWO)
    controls = page.locator(":is(button, input, select, summary, a):visible")
    small = """(all) => all.filter((e) => Math.min(e.getBoundingClientRect().width,
        e.getBoundingClientRect().height) < 24).map((e) => e.outerHTML)"""
    assert controls.count() > 25 and controls.evaluate_all(small) == []


def brightness(element):
    """Of its pixels, from 0 to 255."""
    return np.asarray(Image.open(BytesIO(element.screenshot())).convert("L"))


def test_the_dark_page_has_a_dark_audit_and_wide_tables_say_that_they_scroll(page, screen):
    page.emulate_media(color_scheme="dark")
    assert np.ptp(brightness(page.get_by_label("Mute each track"))) > 80
    click(page, "Audit a codec", "tab")
    finish(page)
    audit = page.frame_locator("iframe")
    expect(audit.locator("h1")).to_have_text("Frequency audit of stft")
    for part in (page.locator("iframe"), audit.locator("figure img").first):
        assert np.median(brightness(part)) < 50 < 150 < brightness(part).max()
    cues = """(boxes) => boxes.map((box) => [box.scrollWidth > box.clientWidth,
        getComputedStyle(box, "::before").content.includes("Scroll")])"""
    tables = audit.locator(".scroll:visible").evaluate_all(cues)
    assert all(wide == cue for wide, cue in tables) and any(wide for wide, _ in tables) == (screen is PHONE)
    assert download(page, "Report").suggested_filename == "stft_audit.html"
    archive = download(page, "Download all")
    assert archive.suggested_filename == "stft_audit.zip"
    assert "stft_audit.json" in zipfile.ZipFile(archive.path()).namelist()


def test_uploads_at_once_wait_in_line_and_each_get_their_own_result(
    browser, server, long_recording, tmp_path
):
    audio, rate = read_audio(TWO)
    with ExitStack() as stack:
        first, *pages = (stack.enter_context(visit(browser, server.url)) for _ in range(4))
        start_long(first, long_recording)  # holds the queue until all are in it
        for ahead, page in enumerate(pages, 1):
            write_audio(tmp_path / "talk.wav", audio[:, : (ahead + 1) * rate], rate)
            upload(page, tmp_path / "talk.wav")
            press(page)
            expect(status(page)).to_contain_text(f"Waiting for {ahead} other")
        cancel(first)
        assert [sound_of(page, "Voice 1")[0].shape[1] / rate for page in pages] == [2, 3, 4]


def test_a_report_of_twenty_plays_its_tracks_and_alone_its_doubts(browser, screen, tmp_path, monkeypatch):
    monkeypatch.setattr(excerpts, "AUDIO_SECONDS", 20)
    turns = [Turn(person, 2 * person, 2 * person + 2, doubtful=person == 17) for person in range(20)]
    report = report_of(
        tmp_path, meeting(turns, 40), turns, [AWKWARD, *[None] * 19], "a #1", ["it is damaged"]
    )
    with visit(browser, report.as_uri(), **screen) as page:
        overview = page.locator(".sp-player").first
        expect(overview.locator(".sp-pick").first).to_have_text(AWKWARD)
        expect(page.locator(".sp-notice")).to_have_text("It is damaged.")
        assert fits(page) and overview.locator(".sp-lane").count() == 21
        overview.locator(".sp-strip").last.click()  # in its middle
        assert hear(page, "Voice 20", after=20).endswith("_20.wav")
    with visit(browser, report.rename(tmp_path / "alone.html").as_uri(), offline=True, **screen) as page:
        page.locator(".sp-doubt").first.click()
        expect(page.locator(".sp-time").first).to_have_text("0:36")
        page.get_by_role("button", name="Voice 20", exact=True).first.click()
        expect(page.locator(".sp-failure").first).to_contain_text("It needs the tracks beside this page.")
        excerpt = page.locator(".sp-player").last
        excerpt.locator(".sp-strip").first.click()
        hear(page, "Original", after=2)
