"""A transcript as text, SRT and WebVTT. Names and words stay text in each."""

import html
import textwrap
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import count

from sonoprism.transcribe.segments import CUE, Segment, shortened

SHORTEST_CUE = 0.8  # seconds: time enough to read a word
# SRT has no escapes, and players act on <tags> and {\codes}, so their brackets give way to others.
NO_MARKUP = str.maketrans("<>{}", "\u2039\u203a()")


def as_text(segments: Sequence[Segment]) -> str:
    return "".join(f"[{_clock(s.start)[:-4]}] {_name(s)}: {s.text}\n" for s in segments)


def as_srt(segments: Sequence[Segment]) -> str:
    return "".join(
        f"{number}\n{times.replace('.', ',')}\n{_lines(f'{_name(cue)}: {cue.text}').translate(NO_MARKUP)}\n\n"
        for number, (times, cue) in enumerate(_cues(segments, named=True), 1)
    )


def as_vtt(segments: Sequence[Segment]) -> str:
    return "WEBVTT\n\n" + "".join(
        f"{times}\n<v {html.escape(_name(cue), False)}>{html.escape(_lines(cue.text), False)}</v>\n\n"
        for times, cue in _cues(segments, named=False)
    )


WRITERS: dict[str, Callable[[Sequence[Segment]], str]] = {".txt": as_text, ".srt": as_srt, ".vtt": as_vtt}


def _cues(segments: Sequence[Segment], named: bool) -> Iterator[tuple[str, Segment]]:
    """By their start. A short one stays up for longer, unless its speaker goes on."""
    seconds, characters = CUE
    cues = [
        replace(segment, words=tuple(words))
        for segment in segments
        for words in shortened(segment.words, seconds, characters - named * min(len(segment.speaker) + 2, 40))
    ]
    cues.sort(key=lambda cue: cue.start)
    ends, following = [], dict[int, float]()
    for cue in reversed(cues):
        held = min(cue.start + SHORTEST_CUE, following.get(cue.track, float("inf")))
        ends.append(max(cue.end, held, cue.start + 0.001))
        following[cue.track] = cue.start
    for cue, end in zip(cues, reversed(ends), strict=True):
        yield f"{_clock(cue.start)} --> {_clock(end)}", cue


def _lines(text: str) -> str:
    """One line, or two of about one length."""
    if len(text) <= CUE[1] // 2:
        return text
    wrapped = (
        textwrap.wrap(text, n, break_long_words=False, break_on_hyphens=False) for n in count(len(text) // 2)
    )
    return "\n".join(next(lines for lines in wrapped if len(lines) <= 2))


def _name(segment: Segment) -> str:
    return " ".join(segment.speaker.split())


def _clock(seconds: float) -> str:
    minutes, milliseconds = divmod(round(seconds * 1000), 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds / 1000:06.3f}"
