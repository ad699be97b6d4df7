"""The Transcribe tab: what Separate gives, with the words. A change to the people changes their lines too."""

import hashlib
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Any

from sonoprism.audio import Audio
from sonoprism.report.player import clock
from sonoprism.separation.conversation import Conversation
from sonoprism.separation.separator import Separator
from sonoprism.transcribe.models import cached_whisper
from sonoprism.transcribe.segments import Word
from sonoprism.transcribe.transcriber import Transcriber
from sonoprism.transcribe.whisper import Whisper, language_code
from sonoprism.web.downloading import download
from sonoprism.web.form import Choice, Field, Recording, Text
from sonoprism.web.task import Result, Run, Task
from sonoprism.web.tasks.separate import SPEAKERS, first_draft
from sonoprism.web.tasks.sound import progress_of
from sonoprism.web.uploads import Clip

SIZES = {"small": "Balanced", "turbo": "Best", "tiny": "Fastest"}
DOWNLOADS = (
    "Whisper small (1 GB), turbo (1.6 GB) or tiny (0.2 GB) is downloaded the first time that you use it."
)
LABELS = {".txt": "Transcript", ".srt": "Subtitles", ".vtt": "Web subtitles", ".json": "Timed words"}


def transcribe_task(separator: Separator) -> Task:
    @cache
    def load(asr: str) -> Whisper:
        return Whisper(asr, separator.device, separator.threads)

    fields: list[Field] = [
        Recording(),
        SPEAKERS,
        Text("language", "Language", "Detect it", language_code, optional=True),
        Choice("asr", "Recogniser", SIZES, DOWNLOADS),
    ]
    hint = "Who said what will appear here. Click a line to hear it."
    run = partial(_transcribe, separator, load)
    return Task("transcribe", "Transcribe", "Write it down", hint, fields, run, _fetch)


class Remembering(Transcriber):
    """Hears a passage once, so that a change costs only the speech that it moves to another person."""

    def __init__(self, separator: Separator, whisper: Whisper) -> None:
        super().__init__(separator, whisper)
        self.heard: dict[tuple[bytes, str | None], tuple[list[Word], str]] = {}

    def hear_passage(self, audio: Audio, language: str | None) -> tuple[list[Word], str]:
        if (key := (hashlib.sha256(audio.tobytes()).digest(), language)) not in self.heard:
            self.heard[key] = super().hear_passage(audio, language)
        return self.heard[key]


def _fetch(run: Run, asr: str, **others: Any) -> None:
    if not cached_whisper(asr):
        download("sonoprism.transcribe.models:download_whisper", f"whisper-{asr}", run.progress)


def _transcribe(
    separator: Separator,
    load: Callable[[str], Whisper],
    run: Run,
    clip: Clip,
    speakers: str,
    language: str | None,
    asr: str,
) -> Result:
    run.progress.report("Loading Whisper")
    with_words = partial(_with_words, Remembering(separator, load(asr)), language)
    return replace(first_draft(separator, run, clip, speakers, "wav", False), extend=with_words).save(run)


def _with_words(
    transcriber: Transcriber,
    language: str | None,
    run: Run,
    conversation: Conversation,
    stem: str,
    result: Result,
) -> Result:
    transcript = transcriber.write_down(
        conversation, language=language, progress=progress_of(run, "Transcribing")
    )
    files = transcript.save(run.folder, stem).files
    return replace(
        result,
        settings=", ".join([result.settings, f"Whisper {transcript.asr}", *filter(None, [language])]),
        downloads=[*((LABELS[file.suffix], file) for file in files), *result.downloads],
        archive=f"{stem}_transcript.zip",
        notices=transcript.notices,
        template="transcript.html",
        shown={**result.shown, "segments": transcript.segments, "clock": clock},
    )
