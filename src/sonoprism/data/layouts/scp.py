"""ESPnet's data folder: wav.scp, spk1.scp, spk2.scp, ..., with lines of `id path`."""

import re
from itertools import count, islice, takewhile
from pathlib import Path

from sonoprism.data.layouts.listing import listed_path, read_text
from sonoprism.data.manifest import Entry
from sonoprism.errors import DataError

MIXTURES = "wav.scp"
ARCHIVE_OFFSET = re.compile(r"\.ark:\d+")
PROBES = 100  # paths tried when looking for the folder that they are relative to


def read_entries(folder: Path) -> list[Entry]:
    if (folder / "segments").exists():
        raise DataError(f"{folder} cuts its recordings with a segments file. Use the folder under dump/raw")
    listings = list(takewhile(Path.exists, (folder / f"spk{n}.scp" for n in count(1))))
    if not listings:
        raise DataError(f"{folder} has a wav.scp, but no spk1.scp with the sources")
    mixtures = _read_listing(folder / MIXTURES)
    sources = [_read_listing(listing) for listing in listings]
    for listing, paths in zip(listings, sources, strict=True):
        if lacking := sorted(mixtures.keys() - paths.keys()):
            raise DataError(f"{listing} lacks {len(lacking)} of the ids in wav.scp, such as {lacking[0]}")
        if lacking := sorted(paths.keys() - mixtures.keys()):
            raise DataError(f"{listing} has {len(lacking)} ids that wav.scp lacks, such as {lacking[0]}")
    return [Entry(name, tuple(paths[name] for paths in sources), path) for name, path in mixtures.items()]


def _read_listing(listing: Path) -> dict[str, Path]:
    paths: dict[str, Path] = {}
    for number, line in enumerate(read_text(listing).split("\n"), 1):
        fields = line.strip().split(maxsplit=1)
        if not fields or fields[0].startswith("#"):
            continue
        if len(fields) == 1:
            raise DataError(f"{listing}, line {number} needs an id, a space and a path")
        name, text = fields
        if name in paths:
            raise DataError(f"{listing}, line {number} repeats the id {name}")
        paths[name] = listed_path(text, listing, number)
        if ARCHIVE_OFFSET.search(text):
            raise DataError(f"{listing}, line {number} points into a Kaldi archive. List WAV or FLAC files")
    base = _base_folder(listing, list(islice(paths.values(), PROBES)))
    return {name: base / path for name, path in paths.items()}


def _base_folder(listing: Path, paths: list[Path]) -> Path:
    """ESPnet's paths are relative to the recipe's folder: the current one, or one above the listing."""
    relative = [path for path in paths if not path.is_absolute()]
    bases = (Path(), *listing.absolute().parents)
    return next((base for base in bases if any((base / path).exists() for path in relative)), Path())
