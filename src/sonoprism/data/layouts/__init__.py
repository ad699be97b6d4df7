"""Recognising how a corpus is laid out. Every layout gives the same manifest type."""

import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from sonoprism.data.checking import check_entries
from sonoprism.data.layouts import folders, scp, table
from sonoprism.data.manifest import Entry, Manifest, Problem
from sonoprism.errors import DataError

NAMED_PROBLEMS = 10
SEARCH_DEPTH = 3  # reaches wav8k/min/tr from a corpus's root


def load_manifest(path: Path) -> Manifest:
    """The corpus at `path`. Raises if any file is missing, unreadable or mismatched."""
    return _require_sound(path, *scan_corpus(path))


def load_sounds(folder: Path) -> Manifest:
    """Every recording in a folder of noises or room responses, at any depth."""
    if not folder.is_dir():
        raise DataError(f"{folder} is not a folder")
    entries = [Entry(name, (file,)) for name, file in folders.find_audio(folder).items()]
    return _require_sound(folder, *_check(folder, entries))


def scan_corpus(path: Path) -> tuple[Manifest, tuple[Problem, ...]]:
    """The usable items of the corpus at `path`, and what is wrong with each of the others."""
    return _check(path, _join_spellings(_read_entries(path)))


def _read_entries(path: Path) -> list[Entry]:
    if not path.exists():
        raise DataError(f"{path} does not exist")
    if not path.is_dir():
        if path.suffix.lower() in {".csv", ".tsv", ".txt"}:
            return table.read_entries(path)
        if path.name == scp.MIXTURES:
            return scp.read_entries(path.parent)
        raise DataError(f"{path} is not a corpus. Give a folder, a CSV file or a wav.scp")
    if (path / scp.MIXTURES).exists():
        return scp.read_entries(path)
    if layout := folders.find_mixture_folders(path):
        return folders.read_mixtures(*layout)
    if sets := _inner_sets(path):
        raise folders.holds_whole_sets(path, sets)
    return folders.read_speakers(path)


def _join_spellings(entries: list[Entry]) -> list[Entry]:
    """Ann and ann are one speaker, under the first spelling. As two, training would mix her with herself."""
    first: dict[str, str] = {}

    def spelling(speaker: str) -> str:
        return first.setdefault(" ".join(unicodedata.normalize("NFKC", speaker).casefold().split()), speaker)

    return [replace(e, speaker=spelling(e.speaker)) if e.speaker else e for e in entries]


def _inner_sets(folder: Path) -> list[Path]:
    """Lists of mixtures in `folder`, or else the shallowest folders below it that are sets of their own."""
    if tables := [file for file in sorted(folder.glob("*.csv")) if table.lists_mixtures(file)]:
        return tables
    level, splits = folders.subfolders(folder), list[Path]()
    for _ in range(SEARCH_DEPTH):
        below = {child: folders.subfolders(child) for child in level}
        sets = [
            child
            for child, inner in below.items()
            if (child / scp.MIXTURES).exists() or (inner and folders.find_mixture_folders(child))
        ]
        if sets:
            return sets
        splits = splits or [child for child in level if folders.SPLIT_NAME.fullmatch(child.name)]
        level = [grandchild for inner in below.values() for grandchild in inner]
    return splits


def _check(path: Path, entries: Sequence[Entry]) -> tuple[Manifest, tuple[Problem, ...]]:
    if not entries:
        raise DataError(f"{path} has no recordings")
    return check_entries(entries)


def _require_sound(path: Path, manifest: Manifest, problems: Sequence[Problem]) -> Manifest:
    if problems:
        reasons = [problem.reason for problem in problems[:NAMED_PROBLEMS]]
        more = [f"and {len(problems) - len(reasons)} more"] if len(problems) > len(reasons) else []
        total = len(problems) + len(manifest.items)
        raise DataError(
            f"{len(problems)} of {total} items in {path} can't be used: {'; '.join(reasons + more)}"
        )
    return manifest
