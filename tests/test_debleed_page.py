"""The Remove bleed tab, through the calls that the page's script makes."""

import re
from html import unescape

import browser_helpers as browsing
import pytest
from test_debleed import RATE, pair, snr
from test_web_server import visit  # noqa: F401

from sonoprism.audio import read_audio, write_audio
from sonoprism.web.tasks.debleed import DEBLEED


def test_files_of_one_name_each_come_back_clean_and_can_be_heard_before_and_after(visit, tmp_path):  # noqa: F811
    visitor, (own, heard), form = visit([DEBLEED]), pair(8), {}
    for number, sound in enumerate([heard[0], heard[1, : 7 * RATE]], 1):
        write_audio(path := tmp_path / "mic.wav", sound, RATE)
        form[f"microphone{number}"] = visitor.upload(path)
    job = visitor.run("debleed", **form)
    urls = [url for name, url in visitor.downloads(job).items() if name.endswith("_debled.wav")]
    for url, voice in zip(urls, own, strict=True):
        assert snr(visitor.sound(url)[0, : 6 * RATE], voice[: 6 * RATE]) > 22
    lanes = dict.fromkeys(re.findall(r'/files/[^"]*', unescape(visitor.html(job))))
    before = [visitor.sound(url)[0] for url in lanes if url not in urls and url.endswith(".wav")]
    assert [snr(sound, heard[row, : len(sound)]) > 90 for row, sound in enumerate(before)] == [True, True]


def test_one_microphone_is_refused_and_a_file_of_two_is_taken(visit, tmp_path):  # noqa: F811
    visitor, heard = visit([DEBLEED]), pair(4)[1]
    write_audio(one := tmp_path / "one.wav", heard[0], RATE)
    write_audio(two := tmp_path / "two.wav", heard, RATE)
    assert "two or more microphones" in str(visitor.run("debleed", microphone1=visitor.upload(one)))
    job = visitor.run("debleed", microphone1=visitor.upload(two))
    assert "two, channel 2 before" in visitor.html(job)
    assert visitor.sound(visitor.downloads(job)["two_debled.wav"]).shape == heard.shape


@pytest.mark.slow
def test_in_a_browser_two_files_are_cleaned_heard_and_downloaded(tmp_path):
    (own, heard), paths = pair(8), [tmp_path / "host.wav", tmp_path / "guest.wav"]
    for path, sound in zip(paths, heard, strict=True):
        write_audio(path, sound, RATE)
    with (
        browsing.chromium() as browser,
        browsing.serving(tmp_path) as server,
        browsing.visit(browser, f"{server.url}/#debleed") as page,
    ):
        browsing.pane(page).locator("[type=file]:visible").set_input_files(paths)
        browsing.press(page)
        browsing.click(page, "guest")
        assert browsing.hear(page, "guest", after=0.2).endswith("guest_debled.wav")
        assert snr(read_audio(browsing.download(page, "host.wav").path())[0][0], own[0]) > 22
