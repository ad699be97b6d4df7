"""The scores of a set, their summary, and the forms in which they are saved."""

import csv
import math
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from scipy.special import stdtrit

FORMAT_VERSION = 1
CONFIDENCE = 0.95
VIEWS = ("_mixture", "", "_improvement")  # what follows a metric's name in its three columns


@dataclass(frozen=True)
class SourceScore:
    source: int  # from 1, as in s1/
    track: int  # from 1, as in <stem>_1.wav
    values: dict[str, float]


@dataclass(frozen=True)
class ItemScore:
    id: str
    sources: tuple[SourceScore, ...] = ()
    notes: tuple[str, ...] = ()  # silence, and metrics that do not apply
    failure: str | None = None  # why the item could not be scored at all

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

    def summary(self) -> dict[str, Summary]:
        """By column, such as "si_sdr_improvement". Each item counts once, as the mean over its sources."""
        means = {c: [m for item in self.items if (m := item.mean(c)) is not None] for c in self.columns}
        return {column: summarize(values) for column, values in means.items() if values}

    def as_dict(self) -> dict[str, Any]:
        return {
            "version": FORMAT_VERSION,
            "items": len(self.items),
            "scored": self.scored,
            "confidence": CONFIDENCE,
            "metrics": {column: asdict(summary) for column, summary in self.summary().items()},
            "failures": [{"id": item.id, "reason": item.failure} for item in self.failures],
            "notes": [{"id": item.id, "note": note} for item in self.items for note in item.notes],
        }

    def write_csv(self, path: Path) -> None:
        """A row for each item, scored or not. `tracks` pairs sources with tracks: s1=2 s2=1."""
        with path.open("w", newline="", encoding="utf-8", errors="backslashreplace") as file:
            writer = csv.writer(file)
            writer.writerow(["id", "tracks", *self.columns, "note"])
            for item in self.items:
                pairs = " ".join(f"s{source.source}={source.track}" for source in item.sources)
                means = [None if (m := item.mean(column)) is None else round(m, 4) for column in self.columns]
                writer.writerow(
                    [_as_text(item.id), pairs, *means, _as_text(item.failure or "; ".join(item.notes))]
                )


def _as_text(cell: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{cell}" if cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell
