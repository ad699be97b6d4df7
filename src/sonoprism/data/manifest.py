"""The one description of a corpus. It holds paths and lengths only, so a corpus may exceed memory."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, slots=True)
class Item:
    """A ready-made mixture with its sources, or a single recording: one source and no mixture."""

    id: str
    sources: tuple[Path, ...]
    mixture: Path | None
    speaker: str | None
    sample_rate: int
    samples: int


@dataclass(frozen=True)
class Manifest:
    """Either every item has a mixture and the same number of sources, or none has a mixture."""

    items: tuple[Item, ...]


@dataclass(frozen=True, slots=True)
class Entry:
    """What a layout says of an item, before its files have been looked at."""

    id: str
    sources: tuple[Path, ...]
    mixture: Path | None = None
    speaker: str | None = None


@dataclass(frozen=True, slots=True)
class Problem:
    """Why an item can't be used."""

    id: str
    reason: str
