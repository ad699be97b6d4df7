"""From the paths on a command line to a list of inputs, each with an output name of its own."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from sonoprism.outputs.manifest import Manifest, read_manifest
from sonoprism.outputs.names import folded
from sonoprism.outputs.ownership import Protected, is_ours
from sonoprism.walking import find_recordings


@dataclass(frozen=True)
class Item:
    path: Path
    folder: Path  # for its outputs, relative to the output folder
    stem: str
    size: int = 0  # bytes


@dataclass(frozen=True)
class Batch:
    items: list[Item]
    inputs: Protected  # which no output may replace
    problems: list[str]


def plan_batch(inputs: Iterable[Path]) -> Batch:
    """Every file that is named, and the recordings in each folder that are not outputs of ours."""
    problems: list[str] = []
    found: dict[tuple[str, Path], Item] = {}
    for given in inputs:
        for item in _search(given, problems) if given.is_dir() else [Item(given, Path(), given.stem)]:
            found.setdefault((os.path.abspath(item.path), item.folder), item)  # noqa: PTH100
    items = []
    for item in found.values():
        try:
            items.append(replace(item, size=item.path.stat().st_size))
        except OSError as error:
            problems.append(f"{item.path}: {error.strerror}")
    return Batch(_with_distinct_stems(items), Protected(item.path for item in items), problems)


def _search(folder: Path, problems: list[str]) -> list[Item]:
    listed_in = cache(_listed_outputs)
    items = [
        Item(path, path.parent.relative_to(folder), path.stem)
        for path in find_recordings(folder, lambda e: problems.append(f"{e.filename}: {e.strerror}"))
        if not any(is_ours(path, *listing) for listing in listed_in(path.parent).get(path.name, []))
    ]
    if not items:
        problems.append(f"{folder}: it holds no audio or video, other than outputs of Sonoprism")
    return items


def _listed_outputs(folder: Path) -> dict[str, list[tuple[Path, Manifest]]]:
    """The manifests in `folder` that list each name."""
    listings = defaultdict(list)
    for path in folder.glob("*.json"):
        if manifest := read_manifest(path):
            for name in manifest["files"]:
                listings[name].append((path, manifest))
    return listings


def _with_distinct_stems(items: list[Item]) -> list[Item]:
    """Inputs that share a stem are told apart by their suffix, their folder, or a hash of their path."""
    schemes: list[Callable[[Path], str]] = [
        lambda path: f"{path.stem}_{path.suffix[1:]}",
        lambda path: f"{path.parent.name}_{path.stem}",
        lambda path: f"{path.stem}_{hashlib.sha256(bytes(path)).hexdigest()[:10]}",
    ]

    def place(item: Item) -> str:
        return folded(str(item.folder / item.stem))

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
