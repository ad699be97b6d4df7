"""From the paths on a command line to a list of inputs, each with an output name of its own."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from sonoprism.separation.destination import ENHANCED, FileId, file_id, read_manifest

AUDIO = ".aac .ac3 .aif .aifc .aiff .al .amr .ape .au .bwf .caf .flac .gsm .m4a .m4b .mka .mp2 .mp3 .oga .ogg"
MORE_AUDIO = ".opus .rf64 .sph .spx .ul .w64 .wav .wave .weba .wma .wv"
VIDEO = ".3gp .avi .flv .m2ts .m4v .mkv .mov .mp4 .mpeg .mpg .mts .mxf .ogv .ts .webm .wmv"
SUFFIXES = frozenset(f"{AUDIO} {MORE_AUDIO} {VIDEO}".split())


@dataclass(frozen=True)
class Item:
    path: Path
    folder: Path  # for its outputs, relative to the output folder
    stem: str


@dataclass
class Batch:
    items: list[Item] = field(default_factory=list)
    ids: set[FileId] = field(default_factory=set)  # of the inputs, which no output may replace
    problems: list[str] = field(default_factory=list)


def plan_batch(inputs: Iterable[Path]) -> Batch:
    """Folders are searched at any depth, for files that are neither hidden nor outputs of ours."""
    batch = Batch()
    found: dict[tuple[str, Path], Item] = {}
    for given in inputs:
        if given.is_dir():
            paths = [path for path in _walk(given, batch.problems, set()) if made_from(path) is None]
            items = [Item(path, path.parent.relative_to(given), path.stem) for path in paths]
            if not items:
                batch.problems.append(f"{given}: it holds no audio or video, other than outputs of Sonoprism")
        else:
            items = [Item(given, Path(), given.stem)]
        for item in items:
            found.setdefault((os.path.abspath(item.path), item.folder), item)  # noqa: PTH100
    for item in found.values():
        try:
            batch.ids.add(file_id(item.path))
            batch.items.append(item)
        except OSError as error:
            batch.problems.append(f"{item.path}: {error.strerror}")
    # A shell's *.wav also matches what an earlier run made from these same inputs.
    outputs = {item for item in batch.items if _is_among(made_from(item.path), batch.ids)}
    batch.ids -= {file_id(item.path) for item in outputs}
    batch.items = _with_distinct_stems([item for item in batch.items if item not in outputs])
    return batch


def made_from(path: Path) -> Path | None:
    """The input that `path` was made from, if a manifest beside it lists it as an output."""
    stems = {path.stem.rsplit("_", parts)[0] for parts in (1, 2)} - {path.stem}
    for name in [f"{stem}{kind}.json" for stem in stems for kind in ("", ENHANCED)]:
        manifest = read_manifest(path.with_name(name))
        if manifest and path.name in manifest["files"]:
            return Path(str(manifest["input"].get("path")))
    return None


def _is_among(path: Path | None, ids: set[FileId]) -> bool:
    return path is not None and os.path.isfile(path) and file_id(path) in ids  # noqa: PTH113


def _walk(folder: Path, problems: list[str], above: set[FileId]) -> Iterator[Path]:
    try:
        if (here := file_id(folder)) in above:  # a link back up the tree
            return
        for path in sorted(folder.iterdir()):
            if path.name.startswith("."):
                continue
            if path.is_dir():
                yield from _walk(path, problems, above | {here})
            elif path.suffix.lower() in SUFFIXES:
                yield path
    except OSError as error:
        problems.append(f"{folder}: {error.strerror}")


def _with_distinct_stems(items: list[Item]) -> list[Item]:
    """Inputs that share a stem are told apart by their suffix, their folder, or a hash of their path."""
    schemes: list[Callable[[Path], str]] = [
        lambda path: f"{path.stem}_{path.suffix[1:]}",
        lambda path: f"{path.parent.name}_{path.stem}",
        lambda path: f"{path.stem}_{hashlib.sha256(bytes(path)).hexdigest()[:10]}",
    ]

    def place(item: Item) -> str:
        return str(item.folder / item.stem).casefold()  # many file systems ignore case

    groups = defaultdict(list)
    for item in items:
        groups[place(item)].append(item)
    taken, distinct = set(groups), []
    for group in groups.values():
        for scheme in schemes if len(group) > 1 else []:
            group = [replace(item, stem=scheme(Path(os.path.abspath(item.path)))) for item in group]  # noqa: PTH100
            if len(places := set(map(place, group))) == len(group) and taken.isdisjoint(places):
                taken |= places
                break
        distinct += group
    return distinct
