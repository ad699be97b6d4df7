"""Corpora that are described by their folders alone."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import count, takewhile
from pathlib import Path

from sonoprism.data.manifest import Entry
from sonoprism.errors import DataError
from sonoprism.walking import find_recordings

NAMED_SETS = 10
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
}
FILE_ID = re.compile(r"[^/]*(fileid_\d+)$")  # all that the names of a pair share in the DNS Challenge


def subfolders(folder: Path) -> list[Path]:
    with os.scandir(folder) as entries:
        return sorted(folder / entry.name for entry in entries if entry.is_dir() and entry.name[0] != ".")


def find_audio(folder: Path) -> dict[str, Path]:
    """By relative path. Formats that a corpus can't use are among them, for the check to name."""
    depth = len(folder.parts)
    return {"/".join(path.parts[depth:]): path for path in find_recordings(folder)}


def find_mixture_folders(path: Path) -> tuple[Path, list[Path]] | None:
    """The folders of mixtures and of sources, if `path` is a set or one of a set's mixture folders."""
    named = path if path.name not in {"", ".."} else path.resolve()
    if _source_pattern(named.name) and (sources := _source_folders(named)):
        return named, sources
    inner = {folder.name.lower(): folder for folder in subfolders(path)}
    candidates = [inner[name] for name in SOURCES if name in inner]
    if any("clean" in name for name in inner) or "noisy" in inner:  # else "noisy_ann" may be a speaker
        pairs = [folder for name, folder in inner.items() if "noisy" in name]
        if len(sets := list(filter(_source_folders, pairs))) > 1:
            raise holds_whole_sets(path, sets)
        candidates += pairs
    for mixtures in candidates:
        if sources := _source_folders(mixtures):
            return mixtures, sources
    if candidates:
        first = _source_pattern(candidates[0].name).replace("{}", "1")
        raise DataError(f"{path} has {candidates[0].name}/, but no {first}/ with the sources")
    return None


def holds_whole_sets(path: Path, sets: Sequence[Path]) -> DataError:
    """Taken for speakers, or for one set, these would quietly mix the test set into training."""
    return DataError(f"{path} holds whole sets. Name one: {', '.join(map(str, sets[:NAMED_SETS]))}")


def _source_pattern(name: str) -> str:
    """Empty unless `name` is that of a mixture folder, such as VoiceBank-DEMAND's noisy_testset_wav."""
    name = name.lower()
    return SOURCES.get(name) or (name.replace("noisy", "clean") if "noisy" in name else "")


def _source_folders(mixtures: Path) -> list[Path]:
    pattern = _source_pattern(mixtures.name)
    siblings = {folder.name.lower(): folder for folder in subfolders(mixtures.parent)}
    names = (pattern.replace("{}", str(n)) for n in count(1)) if "{}" in pattern else [pattern]
    return [siblings[name] for name in takewhile(siblings.__contains__, names)]


def read_mixtures(mixtures: Path, sources: Sequence[Path]) -> list[Entry]:
    """Files are joined by name. One that lacks a partner still gives an entry, for the check to name."""
    mixed = audio_by_stem(mixtures)
    listings = {folder: _named_as_mixtures(audio_by_stem(folder), mixed) for folder in sources}
    listings = {mixtures: mixed} | listings
    entries = []
    for name in sorted({name for files in listings.values() for name in files}):
        suffix = next(files[name] for files in listings.values() if name in files).suffix
        mixture, *rest = (files.get(name) or folder / (name + suffix) for folder, files in listings.items())
        entries.append(Entry(name, tuple(rest), mixture))
    return entries


def _named_as_mixtures(sources: dict[str, Path], mixtures: dict[str, Path]) -> dict[str, Path]:
    """Give clean_fileid_7 or a_clean the name of each mixture that it belongs to, unless that is in doubt."""
    alike = defaultdict[str, list[str]](list)
    for name in sources:
        alike[_shared_part(name)].append(name)
    partners = {name: found[0] for name in mixtures if len(found := alike[_shared_part(name)]) == 1} | {
        name: name for name in mixtures if name in sources
    }
    unused = sources.keys() - partners.values()
    return {name: sources[own] for name, own in partners.items()} | {name: sources[name] for name in unused}


def _shared_part(name: str) -> str:
    return re.sub("(?i)[-_ .]?(noisy|clean)[-_ .]?", "", FILE_ID.sub(r"\1", name))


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
    entries = [Entry(name, (path,), speaker=name.partition("/")[0]) for name, path in files.items()]
    if noises := {entry.speaker for entry in entries if str(entry.speaker).lower() in {"noise", "noises"}}:
        raise DataError(
            f"{folder} has {noises.pop()}/ among its speakers. Move it out, and give it as --noise"
        )
    return entries
