"""Who spoke when, as text: RTTM and Audacity's labels, written and read."""

import csv
import re
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from sonoprism.errors import AudioError, DataError
from sonoprism.outputs.names import folded, rttm_name
from sonoprism.outputs.values import Turn
from sonoprism.walking import SUFFIXES

LARGEST_FILE = 256 << 20  # bytes: some four million turns
LATEST_TIME = 1e6  # seconds; past ten days, the numbers are samples or milliseconds
TIME = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")  # Audacity has written decimal commas
CONFIDENCE = re.compile(r"-?\d*\.\d+")  # a whole number is part of a name, as in "Speaker 2"
# A comment, or the frequencies of Audacity's spectral selection. A spreadsheet's #N/A is neither.
IGNORED_LINE = re.compile(r";;|#(?![A-Z/0]+[!?]?[\t;,])|\\")
# RTTM's other kinds of line, which say nothing of turns.
OTHER_KINDS = {
    *("SEGMENT", "NOSCORE", "NO_RT_METADATA", "LEXEME", "NON-LEX", "NON-SPEECH", "FILLER"),
    *("EDIT", "IP", "SU", "CB", "A/P", "SPKR-INFO"),
}


class Label(NamedTuple):
    speaker: str
    start: float  # seconds
    end: float
    recording: str | None = None  # RTTM's file field; Audacity's labels have none


def write_rttm(path: Path, recording: str, speakers: Sequence[str], turns: Sequence[Turn]) -> None:
    lines = [
        f"SPEAKER {rttm_name(recording)} 1 {turn.start:.3f} {turn.end - turn.start:.3f}"
        f" <NA> <NA> {speakers[turn.track]} <NA> <NA>\n"
        for turn in turns
    ]
    path.write_text("".join(lines), encoding="utf-8")


def write_audacity(path: Path, speakers: Sequence[str], turns: Sequence[Turn]) -> None:
    lines = [f"{turn.start:.6f}\t{turn.end:.6f}\t{speakers[turn.track]}\n" for turn in turns]
    path.write_text("".join(lines), encoding="utf-8")


def read_turns(path: str | PathLike[str]) -> list[Label]:
    """The turns in RTTM or in Audacity's labels, in the file's order. Those of no length are left out."""
    path, labels = Path(path), []
    for number, line in enumerate(_text(path).split("\n"), 1):
        try:
            if label := _parse(line.strip()):
                labels.append(label)
        except DataError as error:
            raise DataError(f"{path}, line {number}: {error}") from None
    turns = [label for label in labels if label.end > label.start]
    if labels and not turns:
        raise DataError(f"{path} marks only points in time; give each turn a start and a later end")
    return turns


def turns_of(labels: Sequence[Label], stem: str, *, strict: bool = False) -> list[Label]:
    """The turns of the recording `stem`, in order of time, with one spelling for each speaker.

    Our own labels lose their stem: `talk_2` becomes `2`, and `talk_Ann` becomes `Ann`. Turns of a single
    recording are taken whatever they call it, unless `strict`, which is for a batch.
    """
    recordings = list(dict.fromkeys(label.recording for label in labels))
    own = [name for name in recordings if name and _key(name) == _key(stem)]
    own = own or [name for name in recordings if name and _key(_stem(name)) == _key(stem)]
    if not own and len(recordings) > (0 if strict else 1):
        named = ", ".join(name for name in recordings[:5] if name) + ", ..." * (len(recordings) > 5)
        raise AudioError(
            f"the turns are those of {named}, and none is of {rttm_name(stem)}"
            if named
            else "Audacity's labels don't name their recording, so give one input at a time"
        )
    spellings: dict[str, str] = {}
    turns = []
    for label in sorted(labels, key=lambda label: label.start):
        if not own or label.recording in own:
            speaker = _without_prefix(label.speaker, label.recording or stem)
            turns.append(label._replace(speaker=spellings.setdefault(_key(speaker), speaker)))
    return turns


def _text(path: Path) -> str:
    try:
        if not path.is_file() and path.exists():
            raise DataError(f"{path} is not a regular file")
        if path.stat().st_size > LARGEST_FILE:
            raise DataError(f"{path} is over {LARGEST_FILE >> 20} MB, too large for a list of turns")
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise DataError(f"{path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise DataError(f"{path} is not UTF-8 text. Give RTTM or Audacity labels, saved as UTF-8") from error
    if "\0" in text:
        raise DataError(f"{path} is not UTF-8 text: it has zero bytes. Save it as UTF-8")
    return unicodedata.normalize("NFC", text.replace("\ufeff", ""))  # joined files keep each one's mark


def _parse(line: str) -> Label | None:
    words = line.split()
    if not words or IGNORED_LINE.match(line) or words[0].upper() in OTHER_KINDS:
        return None
    if words[0].upper() == "SPEAKER":
        return _parse_rttm(words)
    for cells in _readings(line):
        if not cells or [cell.casefold() for cell in cells[:2]] == ["start", "end"]:
            return None
        if len(cells) > 1 and TIME.fullmatch(cells[0]):
            return _parse_audacity(cells)
    raise DataError(
        f"{line[:60]!r} is neither RTTM (SPEAKER file 1 start duration <NA> <NA> name) "
        "nor an Audacity label (start, end and name, with tabs between)"
    )


def _readings(line: str) -> Iterator[list[str]]:
    """The cells of a label as Audacity writes it, as a person types it, and as a spreadsheet saves it."""
    for delimiter in "\t ;,":
        with suppress(csv.Error):
            cells = [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter))]
            yield [cell for cell in cells if cell]


def _parse_rttm(fields: list[str]) -> Label:
    """SPEAKER file channel start duration <NA> <NA> name [confidence [lookahead]]. Names may hold spaces."""
    missing = [field.upper() == "<NA>" for field in fields]
    gap = next((i for i in range(5, len(fields) - 2) if missing[i] and missing[i + 1]), 5)
    name = fields[gap + 2 :]
    for _ in range(2):
        if len(name) > 1 and (name[-1].upper() == "<NA>" or CONFIDENCE.fullmatch(name[-1])):
            name.pop()
    if not name or any(missing[gap + 2 :][: len(name)]):
        raise DataError("RTTM has one turn a line: SPEAKER file 1 start duration <NA> <NA> name <NA> <NA>")
    start, duration = _seconds(fields[gap - 2]), _seconds(fields[gap - 1])
    return Label(" ".join(name), start, round(start + duration, 9), " ".join(fields[1 : gap - 3]))


def _parse_audacity(fields: list[str]) -> Label:
    if len(fields) > 3 and TIME.fullmatch(fields[2]):
        raise DataError("it starts with three numbers; a label is a start, an end and a name")
    start, end, speaker = _seconds(fields[0]), _seconds(fields[1]), " ".join(" ".join(fields[2:]).split())
    if end < start:
        raise DataError(f"it ends at {fields[1]}, before its start at {fields[0]}")
    if end > start and not speaker:
        raise DataError("the label has no text; give it the speaker's name")
    return Label(speaker, start, end)


def _seconds(text: str) -> float:
    if not TIME.fullmatch(text) or not 0 <= (seconds := float(text.replace(",", "."))) < LATEST_TIME:
        raise DataError(f"{text[:30]!r} is not a number of seconds from 0 to {LATEST_TIME:.0f}, such as 75.2")
    return seconds


def _key(name: str) -> str:
    return folded(rttm_name(name))


def _stem(recording: str) -> str:
    """Some diarizers write the recording's path."""
    path = Path(recording.replace("\\", "/"))
    return path.stem if path.suffix.lower() in SUFFIXES else path.name


def _without_prefix(speaker: str, stem: str) -> str:
    prefix = f"{stem}_"
    has_it = len(speaker) > len(prefix) and _key(speaker[: len(prefix)]) == _key(prefix)
    return speaker[len(prefix) :] if has_it else speaker
