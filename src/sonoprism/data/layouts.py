"""Recognising how a corpus is laid out."""

from pathlib import Path

from sonoprism.data.checking import check_entries
from sonoprism.data.manifest import Entry, Manifest
from sonoprism.errors import DataError

SUFFIXES = {".wav", ".flac", ".opus", ".ogg"}


def _sounds(folder: Path) -> list[Path]:
    return sorted(p for p in folder.rglob("*") if p.suffix.lower() in SUFFIXES)


def _checked(path: Path, entries: list[Entry]) -> Manifest:
    manifest, problems = check_entries(entries)
    if problems or not entries:
        raise DataError(f"{path}: {problems[0].reason if problems else 'no audio files'}")
    return manifest


def load_manifest(path: Path) -> Manifest:
    if (path / "mix").is_dir():
        sources = sorted(path.glob("s[1-9]"))
        entries = [Entry(p.stem, tuple(s / p.name for s in sources), p) for p in _sounds(path / "mix")]
    else:
        entries = [
            Entry(p.relative_to(path).as_posix(), (p,), None, p.relative_to(path).parts[0])
            for p in _sounds(path)
        ]
    return _checked(path, entries)


def load_sounds(folder: Path) -> Manifest:
    return _checked(folder, [Entry(p.relative_to(folder).as_posix(), (p,)) for p in _sounds(folder)])
