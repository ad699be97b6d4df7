"""A CSV file: LibriMix's metadata, or a user's own list of mixtures or of speakers' recordings."""

import csv
import re
from collections.abc import Iterator
from dataclasses import replace
from io import StringIO
from itertools import islice
from pathlib import Path

from sonoprism.data.layouts.listing import listed_path, read_text
from sonoprism.data.manifest import Entry
from sonoprism.errors import DataError

DELIMITERS = ",;\t|"
HEADER_SEARCH_LINES = 20  # a spreadsheet may have a title above its header

# What each column may be called, in lower case and without spaces or punctuation.
ENDING = "(?:file)?(?:path|name|wav)?"
ROLES = {
    "id": re.compile("(?:mixture|item|utterance|utt)?id"),
    "mixture": re.compile(f"(?:mixture|mix|noisy){ENDING}"),
    "source_1": re.compile(f"clean{ENDING}"),
    "speaker": re.compile("(?:speaker|spk)(?:id|name)?"),
    "path": re.compile(f"(?:audio|file|path|wav){ENDING}"),
}
SOURCE = re.compile(rf"(?:source|src|s|speaker|spk|reference|ref)0*(\d{{1,2}}){ENDING}")


def read_entries(table: Path) -> list[Entry]:
    text = read_text(table)
    try:
        header, rows = _find_header(text, table)
        columns = _name_columns(header, table)
        entries: dict[str, Entry] = {}
        for line, row in rows:
            if row == header:  # files joined end to end
                continue
            if any(row[len(header) :]):
                raise DataError(f"{table}, line {line} has more cells than the header. Put paths in quotes")
            entry = _read_row(dict(enumerate(row)), columns, table, line)
            if entries.setdefault(entry.id, entry) is not entry:
                raise DataError(f"{table}, line {line} repeats {entry.id}")
    except csv.Error as error:
        raise DataError(f"{table} is not a valid CSV file: {error}") from error
    return (
        _follow_moved_corpus(list(entries.values()), table) if "mixture_ID" in header else [*entries.values()]
    )


def lists_mixtures(table: Path) -> bool:
    try:
        return "mixture" in map(_role, _find_header(read_text(table), table)[0])
    except DataError, csv.Error:
        return False


def _rows(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(StringIO(text), delimiter=delimiter, skipinitialspace=True)
    for row in reader:
        if any(cells := [cell.strip() for cell in row]):
            yield reader.line_num, cells


def _role(title: str) -> str | None:
    word = re.sub(r"[\W_]", "", title.lower())
    if source := SOURCE.fullmatch(word):
        return f"source_{source[1]}"
    return next((role for role, pattern in ROLES.items() if pattern.fullmatch(word)), None)


def _find_header(text: str, table: Path) -> tuple[list[str], Iterator[tuple[int, list[str]]]]:
    """The header, and the rows below it. The delimiter is the one that gives a header."""
    for delimiter in DELIMITERS:
        rows = _rows(text, delimiter)
        for _, row in islice(rows, HEADER_SEARCH_LINES):
            roles = set(map(_role, row))
            if roles >= {"mixture", "source_1"} or roles >= {"speaker", "path"}:
                return row, rows
    raise DataError(f"{table} needs a header with mixture, source_1, source_2, ... or with path and speaker")


def _name_columns(header: list[str], table: Path) -> dict[str, int]:
    """The position of each column that is used: the mixture and its sources in order, or path and speaker."""
    roles = [_role(title) for title in header]
    if "mixture" in roles:
        highest = max(int(role.removeprefix("source_")) for role in roles if role and "source_" in role)
        used = ["mixture", *(f"source_{n}" for n in range(1, highest + 1))]
    else:
        used = ["path", "speaker"]
    used += ["id"] if "id" in roles else []
    for role in used:
        if roles.count(role) != 1:
            raise DataError(f"{table} needs one column for {role}, and has {roles.count(role)}")
    return {role: roles.index(role) for role in used}


def _read_row(row: dict[int, str], columns: dict[str, int], table: Path, line: int) -> Entry:
    cells = {role: row.get(position, "") for role, position in columns.items()}
    name = cells.pop("id", "")
    if empty := [role for role, cell in cells.items() if not cell]:
        raise DataError(f"{table}, line {line} has no {empty[0]}")
    speaker = cells.pop("speaker", None)
    first, *rest = (listed_path(cell, table, line) for cell in cells.values())
    name = name or first.as_posix()
    if speaker:
        return Entry(name, (table.parent / first,), speaker=speaker)
    return Entry(name, tuple(table.parent / path for path in rest), table.parent / first)


def _follow_moved_corpus(entries: list[Entry], table: Path) -> list[Entry]:
    """LibriMix lists absolute paths, ending in <split>/<type>/<id>.wav. The splits lie beside metadata/."""
    root = table.resolve().parent.parent

    def moved(path: Path) -> Path:
        return root.joinpath(*path.parts[-3:])

    if not any(entry.mixture and moved(entry.mixture).parent.is_dir() for entry in entries[:1]):
        return entries
    return [
        replace(e, sources=tuple(map(moved, e.sources)), mixture=e.mixture and moved(e.mixture))
        for e in entries
    ]
