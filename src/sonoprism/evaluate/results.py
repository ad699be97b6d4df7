"""The scores of a set, their summary, and the forms in which they are saved."""

import csv
import math
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import fmean, median, stdev
from typing import Any, Protocol

from scipy.special import stdtrit

from sonoprism.publishing import replacing
from sonoprism.versions import SCORES

CONFIDENCE = 0.95
VIEWS = ("_mixture", "", "_improvement")  # what follows a metric's name in its three columns
TURN_COLUMNS = ("speakers", "found", "speech_seconds", "missed", "false_alarm", "confusion", "der")


class Remarked(Protocol):
    """What the scores of a mixture and of a recording's turns have in common."""

    @property
    def id(self) -> str: ...
    @property
    def notes(self) -> tuple[str, ...]: ...
    @property
    def failure(self) -> str | None: ...


@dataclass(frozen=True)
class SourceScore:
    source: int  # from 1, as in s1/
    track: int | None  # from 1, as in <stem>_1.wav; None if there were too few
    values: dict[str, float]


@dataclass(frozen=True)
class ItemScore:
    id: str
    sources: tuple[SourceScore, ...] = ()
    notes: tuple[str, ...] = ()  # silence, and metrics that do not apply
    failure: str | None = None  # why the item could not be scored at all
    found: int = 0  # tracks with sound

    def mean(self, column: str) -> float | None:
        values = [source.values[column] for source in self.sources if column in source.values]
        return fmean(values) if values else None


@dataclass(frozen=True)
class Summary:
    """A mean over items, with Student's 95% confidence interval. One item gives no interval."""

    mean: float
    low: float | None
    high: float | None
    items: int

    def text(self, digits: int) -> str:
        margin = "" if self.high is None else f" ± {self.high - self.mean:.{digits}f}"
        return f"{self.mean:z.{digits}f}{margin}"


def summarize(values: list[float]) -> Summary:
    count, mean = len(values), fmean(values)
    if count == 1:
        return Summary(mean, None, None, count)
    margin = float(stdtrit(count - 1, (1 + CONFIDENCE) / 2)) * stdev(values) / math.sqrt(count)
    return Summary(mean, mean - margin, mean + margin, count)


@dataclass(frozen=True)
class Evaluation:
    metrics: tuple[str, ...]
    items: tuple[ItemScore, ...]

    @property
    def columns(self) -> list[str]:
        return [metric + view for metric in self.metrics for view in VIEWS]

    @property
    def scored(self) -> int:
        return sum(bool(item.sources) for item in self.items)

    @property
    def failures(self) -> list[ItemScore]:
        return [item for item in self.items if item.failure]

    @property
    def counts(self) -> dict[str, int]:
        return tally_counts((item.found, len(item.sources)) for item in self.items if item.sources)

    def summary(self) -> dict[str, Summary]:
        """By column, such as "si_sdr_improvement". Each item counts once, as the mean over its sources."""
        return {column: summarize(values) for column, values in self._item_means().items()}

    def medians(self) -> dict[str, float]:
        return {column: median(values) for column, values in self._item_means().items()}

    def _item_means(self) -> dict[str, list[float]]:
        means = {c: [m for item in self.items if (m := item.mean(c)) is not None] for c in self.columns}
        return {column: values for column, values in means.items() if values}

    def as_dict(self) -> dict[str, Any]:
        return SCORES.stamp() | {
            "items": len(self.items),
            "scored": self.scored,
            "confidence": CONFIDENCE,
            "metrics": {column: asdict(summary) for column, summary in self.summary().items()},
            "medians": self.medians(),
            "counts": self.counts,
            **remarks(self.items),
        }

    def write_csv(self, path: Path) -> None:
        """A row for each item, scored or not. `tracks` pairs sources with tracks: s1=2 s2=1."""

        def cells(item: ItemScore) -> list[str | float | None]:
            pairs = " ".join(f"s{source.source}={source.track or 'none'}" for source in item.sources)
            return [pairs, *map(item.mean, self.columns)]

        write_rows(path, ["tracks", *self.columns], [(item, cells(item)) for item in self.items])


def tally_counts(found_and_true: Iterable[tuple[int, int]]) -> dict[str, int]:
    """How many items had the right number of people found in them, too few and too many."""
    excess = [found - true for found, true in found_and_true]
    return {
        "right": excess.count(0),
        "too_few": sum(n < 0 for n in excess),
        "too_many": sum(n > 0 for n in excess),
    }


def remarks(items: Sequence[Remarked]) -> dict[str, list[dict[str, str]]]:
    return {
        "failures": [{"id": item.id, "reason": item.failure} for item in items if item.failure],
        "notes": [{"id": item.id, "note": note} for item in items for note in item.notes],
    }


def write_rows(
    path: Path, columns: Sequence[str], rows: Iterable[tuple[Remarked, Sequence[str | float | None]]]
) -> None:
    with (
        replacing(path) as staged,
        staged.open("w", newline="", encoding="utf-8", errors="backslashreplace") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(["id", *columns, "note"])
        for item, cells in rows:
            rounded = [round(cell, 4) if isinstance(cell, float) else cell for cell in cells]
            writer.writerow([_as_text(item.id), *rounded, _as_text(item.failure or "; ".join(item.notes))])


def is_table_of_scores(path: Path) -> bool:
    """Whether `write_rows` wrote it, going by its header."""
    with path.open("rb") as file:
        header = file.readline(1000).rstrip().decode(errors="replace").split(",")
    of_tracks = header[:2] == ["id", "tracks"] and header[-1] == "note"
    return of_tracks or header == ["id", *TURN_COLUMNS, "note"]


def _as_text(cell: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{cell}" if cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell
