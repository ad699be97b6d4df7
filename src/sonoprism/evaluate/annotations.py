"""Finding the turns of each recording in RTTM files, and pairing them with recordings or with other turns."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from sonoprism.data.layouts import folders, scp
from sonoprism.errors import DataError
from sonoprism.outputs.labels import Label, read_turns, turns_of
from sonoprism.outputs.names import folded, rttm_name
from sonoprism.walking import SUFFIXES, find_recordings

RTTM = ".rttm"


@dataclass(frozen=True)
class Named:
    id: str  # the path below the folder given, with no suffix; or its name in an RTTM of several recordings
    path: Path
    alias: str = ""  # what the lines of an RTTM call it
    alone: bool = False  # a file that was given by itself, and is of one recording


@dataclass(frozen=True)
class Annotation(Named):
    """Who spoke when in one recording."""

    turns: Sequence[Label] = ()
    problem: str | None = None  # why its file can't be read


def holds_turns(path: Path) -> bool:
    """Whether `path` is an RTTM file, or a folder that has some and is no set of mixtures with sources."""
    if not path.is_dir():
        return path.suffix.lower() == RTTM
    with suppress(DataError):  # mix/ with no sources
        if (path / scp.MIXTURES).exists() or folders.find_mixture_folders(path):
            return False
    return any(_rttm_files(path))


def load_annotations(path: Path, apart_from: Path | None = None) -> list[Annotation]:
    """From an RTTM file, or from those at any depth of a folder, less any in its subfolder `apart_from`."""
    if not path.exists():
        raise DataError(f"{path} does not exist")
    if not path.is_dir():
        in_file = _read(path, path.stem)
        return [replace(annotation, alone=len(in_file) == 1) for annotation in in_file]
    files = _rttm_files(path)
    if apart_from and (other := apart_from.resolve()).is_relative_to(path.resolve()):
        files = [file for file in files if not file.resolve().is_relative_to(other)]
    if not files:
        raise DataError(f"{path} has no RTTM files" + f" apart from {apart_from}" * bool(apart_from))
    annotations: dict[str, Annotation] = {}
    for file in files:
        name = file.relative_to(path).with_suffix("").as_posix()
        try:
            found = _read(file, name)
        except DataError as error:
            found = [Annotation(name, file, problem=str(error))]
        for annotation in found:
            if (first := annotations.setdefault(annotation.id, annotation)) is not annotation:
                raise DataError(f"{first.path} and {file} both have the turns of {first.id}. Keep one")
    return list(annotations.values())


def _rttm_files(folder: Path) -> list[Path]:
    return list(find_recordings(folder, suffixes={RTTM}))


def _read(file: Path, name: str) -> list[Annotation]:
    groups = defaultdict[str, list[Label]](list)
    for label in read_turns(file):
        groups[_key(label.recording or "")].append(label)
    annotations = []
    for labels in groups.values():
        alias = _without_suffix(labels[0].recording or "")
        turns = turns_of(labels, labels[0].recording or name)
        annotations.append(Annotation(alias if len(groups) > 1 else name, file, alias, turns=turns))
    return annotations or [Annotation(name, file)]


def list_recordings(path: Path, deep: bool = True) -> list[Named]:
    """A recording, or those in a folder."""
    if not path.exists():
        raise DataError(f"{path} does not exist")
    if not path.is_dir():
        return [Named(path.stem, path, alone=True)]
    files = find_recordings(path) if deep else (p for p in path.iterdir() if p.suffix.lower() in SUFFIXES)
    return [Named(file.relative_to(path).with_suffix("").as_posix(), file) for file in sorted(files)]


def _key(name: str) -> str:
    return folded(rttm_name(name))


def _without_suffix(name: str) -> str:
    """Some diarizers write the recording's path."""
    stem, _, suffix = name.replace("\\", "/").rpartition(".")
    return stem if f".{suffix.lower()}" in SUFFIXES else name


def _file_name(named: Named) -> str:
    return PurePosixPath(named.id).name


def _stated_name(named: Named) -> str:
    return PurePosixPath(named.alias or named.id).name


# What a reference and its partner are known by, the surest first. The last finds AMI's ES2002a.Mix-Headset.
PAIRINGS: Sequence[tuple[Callable[[Named], str], Callable[[Named], str]]] = [
    (lambda reference: reference.id, lambda other: other.id),
    (_file_name, _file_name),
    (_stated_name, _stated_name),
    (_file_name, lambda other: _file_name(other).partition(".")[0]),
]


def pair_by_name[T: Named](references: Sequence[Named], others: Sequence[T]) -> dict[str, list[T]]:
    """By a reference's id, those of `others` that bear its name. None goes to two references."""
    if len(references) == len(others) == 1 and others[0].alone:
        return {references[0].id: [others[0]]}
    partners: dict[str, list[T]] = {}
    for name_of_reference, name_of_other in PAIRINGS:
        taken = {id(other) for found in partners.values() for other in found}
        offered = defaultdict[str, list[T]](list)
        for other in others:
            if id(other) not in taken:
                offered[_key(name_of_other(other))].append(other)
        names = {reference.id: _key(name_of_reference(reference)) for reference in references}
        bearers = Counter(names.values())
        for reference, name in names.items():
            if bearers[name] == 1 and name in offered:
                partners.setdefault(reference, offered[name])
    return partners
