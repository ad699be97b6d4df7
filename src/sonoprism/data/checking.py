"""The quick pass that turns entries into items. It reads headers only."""

from collections.abc import Sequence

from sonoprism.data.manifest import Entry, Item, Manifest, Problem
from sonoprism.data.reading import read_header
from sonoprism.errors import DataError


def check_entries(entries: Sequence[Entry]) -> tuple[Manifest, tuple[Problem, ...]]:
    results = [_check(entry) for entry in entries]
    items = tuple(result for result in results if isinstance(result, Item))
    return Manifest(items), tuple(result for result in results if isinstance(result, Problem))


def _check(entry: Entry) -> Item | Problem:
    first, *others = (entry.mixture, *entry.sources) if entry.mixture else entry.sources
    try:
        rate, samples = read_header(first)
        headers = [read_header(path) for path in others]
    except DataError as error:
        return Problem(entry.id, str(error))
    for path, (other_rate, other_samples) in zip(others, headers, strict=True):
        if other_rate != rate:
            return Problem(entry.id, f"{path} is at {other_rate} Hz, but its mixture is at {rate} Hz")
        if other_samples != samples:
            return Problem(entry.id, f"{path} has {other_samples} samples, but its mixture has {samples}")
    return Item(entry.id, entry.sources, entry.mixture, entry.speaker, rate, samples)
