"""The Transcribe tab."""

import os
import sys
from pathlib import Path

import pytest
from browser_helpers import DESKTOP, PHONE, chromium, click, download, hear, pane, press, serving, upload
from browser_helpers import visit as browse
from test_web_server import talk, visit  # noqa: F401
from transcribe_helpers import ChordWhisper

from sonoprism.web.tasks import transcribe

THREE = Path(__file__).parents[1] / "examples/conversation/three_voices.flac"


def test_lines_stay_text_and_follow_changes_without_being_heard_again(visit, talk, monkeypatch):  # noqa: F811
    whisper = ChordWhisper(["<b>Low</b>.", "High."])
    monkeypatch.setattr(transcribe, "Whisper", lambda *_: whisper)
    monkeypatch.setattr(transcribe, "cached_whisper", Path)
    visitor = visit()
    job = visitor.run("transcribe", clip=visitor.upload(talk), speakers="3", language="French")
    assert visitor.html(job).count("&lt;b&gt;Low&lt;/b&gt;.") == 2 and "<b>" not in visitor.html(job)
    job = visitor.finish(visitor.change(job, change="rename", name0="A & B"))
    assert [language for _, language in whisper.calls] == ["fr"] * 3
    assert "<v A &amp; B>" in visitor.client.get(visitor.downloads(job)["talk_3-people.vtt"]).text
    job = visitor.finish(visitor.change(job, change="merge", keep="1", other="2"))
    text = visitor.client.get(visitor.downloads(job)["talk_3-people_merged2+3.txt"]).text
    assert "Speaker 2: High." in text and "Speaker 3" not in text and len(whisper.calls) == 4


def test_an_unknown_language_and_a_missing_extra_are_named(visit, talk, monkeypatch):  # noqa: F811
    visitor = visit()
    refusal = visitor.start("transcribe", clip=(clip := visitor.upload(talk)), language="elvish").json()
    assert refusal["field"] == "language" and "elvish" in refusal["detail"]
    monkeypatch.setitem(sys.modules, "transformers", None)
    assert "'.[transcribe]'" in visitor.run("transcribe", clip=clip)["failure"]["message"]


@pytest.mark.slow
def test_a_click_on_a_line_plays_it(tmp_path):
    """The server starts with an empty cache, so this downloads whisper-tiny through the page."""
    hub = {"HF_ENDPOINT": "https://huggingface.co"} | {
        name: value for name, value in os.environ.items() if name.startswith(("HF_HUB_", "HF_ENDPOINT"))
    }
    with serving(tmp_path, "--model", "separator", **hub) as server, chromium() as browser:
        with browse(browser, server.url, **DESKTOP) as page:
            click(page, "Transcribe", "tab")
            upload(page, THREE)
            pane(page).get_by_label("Fastest").check()
            press(page)
            page.locator(".lines").wait_for(timeout=600_000)
            assert "young man" in Path(download(page, "Transcript").path()).read_text()
            address = page.url
        for screen in DESKTOP, PHONE:
            with browse(browser, address, **screen) as page:
                line = page.locator(".lines button", has_text="selfish")
                line.click()
                start = float(line.get_attribute("data-time"))
                assert 8 < start < 12 and start <= page.evaluate(
                    "document.querySelector('html > audio').currentTime"
                )
                assert hear(page, "Voice 1", start + 0.1).endswith("three_voices_1.wav")
                assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
