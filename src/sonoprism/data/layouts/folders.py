"""Corpora that are described by their folders alone."""

import os
import re
from collections.abc import Sequence
from itertools import count, takewhile
from pathlib import Path

from sonoprism.data.manifest import Entry
from sonoprism.errors import DataError

# Formats that a corpus can't use are listed too, so that the check names them and none is skipped quietly.
SUFFIXES = frozenset(
    {".wav", ".flac", ".opus", ".ogg", ".oga", ".aif", ".aiff", ".au", ".caf", ".rf64", ".sph", ".w64"}
    | {".aac", ".amr", ".m4a", ".mkv", ".mov", ".mp3", ".mp4", ".webm", ".wma"}
)
SPLIT_NAME = re.compile(r"(train|training|val|valid|validation|dev|eval|test)([-_](clean|other|\d).*)?", re.I)

# Each mixture folder, and the names of its sources' folders. Where a set has several, the first is used.
SOURCES = {
    "mix": "s{}",  # wsj0-2mix
    "mix_clean": "s{}",  # LibriMix and WHAM!
    "mix_both": "s{}",
    "mix_single": "s1",
    "mix_both_reverb": "s{}_anechoic",  # WHAMR!, whose targets are free of reverberation
    "mix_both_anechoic": "s{}_anechoic",
    "mix_clean_reverb": "s{}_anechoic",
    "mix_clean_anechoic": "s{}_anechoic",
    "mix_single_reverb": "s1_anechoic",
    "mix_single_anechoic": "s1_anechoic",
    "noisy": "clean",
}


def subfolders(folder: Path) -> list[Path]:
    with os.scandir(folder) as entries:
        return sorted(folder / entry.name for entry in entries if entry.is_dir() and entry.name[0] != ".")


def find_audio(folder: Path) -> dict[str, Path]:
    """Recordings at any depth, by their relative paths, in order. Follows links and skips hidden files."""
    found: dict[str, Path] = {}

    def visit(parent: Path, prefix: str, ancestors: frozenset[Path]) -> None:
        if (real := parent.resolve()) in ancestors:
            return
        with os.scandir(parent) as entries:
            visible = sorted((entry.name, entry.is_dir()) for entry in entries if entry.name[0] != ".")
        for name, is_folder in visible:
            if is_folder:
                visit(parent / name, f"{prefix}{name}/", ancestors | {real})
            elif name[name.rfind(".") :].lower() in SUFFIXES:
                found[prefix + name] = parent / name

    visit(folder, "", frozenset())
    return found


def find_mixture_folders(path: Path) -> tuple[Path, list[Path]] | None:
    """The folders of mixtures and of sources, if `path` is a set or one of a set's mixture folders."""
    named = path if path.name else path.resolve()  # "." has no name
    if named.name in SOURCES and (sources := _source_folders(named)):
        return named, sources
    candidates = [path / name for name in SOURCES if (path / name).is_dir()]
    for mixtures in candidates:
        if sources := _source_folders(mixtures):
            return mixtures, sources
    if candidates:
        first = SOURCES[candidates[0].name].format(1)
        raise DataError(f"{path} has {candidates[0].name}/, but no {first}/ with the sources")
    return None


def _source_folders(mixtures: Path) -> list[Path]:
    pattern = SOURCES[mixtures.name]
    names = map(pattern.format, count(1)) if "{}" in pattern else [pattern]
    return list(takewhile(Path.is_dir, (mixtures.parent / name for name in names)))


def read_mixtures(mixtures: Path, sources: Sequence[Path]) -> list[Entry]:
    """Files are joined by name. One that lacks a partner still gives an entry, for the check to name."""
    listings = {folder: audio_by_stem(folder) for folder in (mixtures, *sources)}
    entries = []
    for name in sorted({name for files in listings.values() for name in files}):
        suffix = next(files[name] for files in listings.values() if name in files).suffix
        mixture, *rest = (files.get(name) or folder / (name + suffix) for folder, files in listings.items())
        entries.append(Entry(name, tuple(rest), mixture))
    return entries


def audio_by_stem(folder: Path) -> dict[str, Path]:
    files: dict[str, Path] = {}
    for name, path in find_audio(folder).items():
        if (first := files.setdefault(name.rpartition(".")[0], path)) is not path:
            raise DataError(f"{first} and {path.name} have the same name. Keep one")
    return files


def read_speakers(folder: Path) -> list[Entry]:
    """Each subfolder is a speaker, with recordings at any depth."""
    files = find_audio(folder)
    if loose := [path for name, path in files.items() if "/" not in name]:
        raise DataError(
            f"{loose[0]} has no speaker. Put each speaker's recordings in a folder under {folder}"
        )
    return [Entry(name, (path,), speaker=name.partition("/")[0]) for name, path in files.items()]
