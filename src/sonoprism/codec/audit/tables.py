"""An audit's tables, as CSV."""

import csv
import io
from collections.abc import Iterable, Sequence
from typing import Any

from sonoprism.codec.audit.figures import ENCODERS, Figure

TABLES = ("figures.csv", "signals.csv", "channels.csv", "layers.csv", "sample_rates.csv", "strides.csv")


def figures_table(audits: Iterable[tuple[str, dict[str, Figure]]]) -> str:
    """A row for each figure of each encoder. A share is from 0 to 1."""
    return _csv(
        {
            "codec": codec,
            "encoder": ENCODERS[encoder],
            "section": figure.section,
            "figure": key,
            "label": figure.label,
        }
        | vars(estimate)
        for codec, figures in audits
        for key, figure in figures.items()
        for encoder, estimate in figure.of.items()
    )


def audit_tables(audit: dict[str, Any], figures: dict[str, Figure]) -> dict[str, str]:
    channels = audit["bandwidth"]["each_channel"]
    tables = (
        figures_table([(audit["codec"], figures)]),
        _csv(audit["collapse"]["rows"]),
        _csv(dict(zip(channels, row, strict=True)) for row in zip(*channels.values(), strict=True)),
        _csv(audit["geometry"]["layers"]),
        _csv(audit["sample_rates"]),
        _csv(audit["design"]["schedules"] if audit["design"] else []),
    )
    return dict(zip(TABLES, tables, strict=True))


def _csv(records: Iterable[dict[str, Any]]) -> str:
    rows, text = list(records), io.StringIO()
    csv.writer(text).writerows([*map(list, rows[:1]), *(map(_cell, row.values()) for row in rows)])
    return text.getvalue()


def _cell(value: Any) -> Any:
    if isinstance(value, str):  # a spreadsheet would run a cell that starts like a formula
        return "'" * value.startswith(tuple("=+-@\t\r")) + value
    return " ".join(map(str, value)) if isinstance(value, Sequence) else value
