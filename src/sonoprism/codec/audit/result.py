"""An audit, or several side by side: as words, a page, JSON, tables and plots."""

import json
import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from sonoprism.codec.audit.conclusion import conclude
from sonoprism.codec.audit.figures import ENCODERS, Figure, list_figures
from sonoprism.codec.audit.tables import TABLES, audit_tables, figures_table
from sonoprism.codec.edit.gabor import GaborBank
from sonoprism.errors import SonoprismError
from sonoprism.publishing import staging
from sonoprism.report import codec as pages
from sonoprism.versions import CODEC_FIGURES

JSON, PAGE, BANK = "audit.json", "audit.html", "gabor.safetensors"
PLOT_FORMATS = ("svg", "pdf")
WIDTH = 100  # of the summary


@dataclass(frozen=True)
class Audit:
    data: dict[str, Any]  # the measurements, as in audit.json
    bank: GaborBank  # the one that edits use

    @classmethod
    def load(cls, folder: str | Path) -> Audit:
        """What `save` wrote, in this release or an earlier one."""
        path = Path(folder, JSON)
        try:
            data = json.loads(path.read_bytes())
            CODEC_FIGURES.check(data, path)
            if "audits" in data:
                raise SonoprismError(f"{folder} holds a comparison. Give the folders inside it.")
            audit = cls(data, GaborBank.load(Path(folder, BANK)))
            audit.summary()
        except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
            raise SonoprismError(f"Can't read the audit {path}: {type(error).__name__}: {error}") from error
        return audit

    @staticmethod
    def files(plots: Sequence[str] = ()) -> list[str]:
        """What `save` may write."""
        return [JSON, PAGE, BANK, *TABLES, *_plot_files(pages.AUDIT_PLOTS, plots)]

    @cached_property
    def figures(self) -> dict[str, Figure]:
        """Each with an estimate for the codec ("own") and for what it stands beside."""
        return list_figures(self.data)

    @cached_property
    def conclusion(self) -> dict[str, str]:
        return conclude(self.data, self.figures)

    def summary(self) -> str:
        shape, settings = self.data["geometry"], self.data.get("settings", {})
        title = (
            f"{self.data['codec']}: latent rate {shape['latent_rate']:.2f} Hz, "
            f"resolution bound {shape['resolution_hz']:.2f} Hz"
        )
        if self.data["quantized"] and "bandwidth_kbps" in settings:
            title += f", {settings['bandwidth_kbps']:g} kbit/s"
        notices = ["The weights are random."] * self.data["random_weights"] + self.data.get("notices", [])
        paragraphs = [
            *(f"{heading}: {words}" for heading, words in self.conclusion.items()),
            *(f"Note: {each}" for each in notices),
        ]
        return "\n".join(
            [
                title,
                *(
                    textwrap.fill(each, WIDTH, initial_indent="  ", subsequent_indent="    ")
                    for each in paragraphs
                ),
            ]
        )

    def html(self) -> str:
        return pages.render_audit(self.data, self.figures, self.conclusion, ENCODERS)

    def findings(self) -> dict[str, Any]:
        """The conclusion and the estimates, for JSON."""
        estimates = {
            key: {encoder: vars(each) for encoder, each in figure.of.items()}
            for key, figure in self.figures.items()
        }
        return {"conclusion": self.conclusion, "figures": estimates}

    def save(self, folder: str | Path, plots: Sequence[str] = ()) -> Path:
        """Write the page, the JSON, the bank, the tables, and plots as "svg" or "pdf". Gives the page."""
        self.files(plots)
        texts = {
            JSON: json.dumps(self.data | self.findings(), allow_nan=False),
            **audit_tables(self.data, self.figures),
        }
        with staging(Path(folder), PAGE) as stage:
            self.bank.save(stage.path / BANK)
            drawn = pages.export_plots(pages.audit_plots(self.data), plots) if plots else {}
            stage.publish([BANK, *_write(stage.path, texts | drawn | {PAGE: self.html()})])
        return Path(folder, PAGE)


@dataclass(frozen=True)
class Comparison:
    """Several audits in one report."""

    audits: Sequence[Audit]

    @staticmethod
    def folders(names: Sequence[str]) -> list[str]:
        """One for each audit: safe, and distinct in any case."""
        return [
            f"{place}-{re.sub(r'[^A-Za-z0-9]+', '-', Path(name).name).strip('-')[:60]}"
            for place, name in enumerate(names, 1)
        ]

    @staticmethod
    def files(plots: Sequence[str] = ()) -> list[str]:
        return [JSON, PAGE, TABLES[0], *_plot_files(pages.COMPARISON_PLOTS, plots)]

    @property
    def places(self) -> list[str]:
        return self.folders([audit.data["codec"] for audit in self.audits])

    def summary(self) -> str:
        return "\n\n".join(audit.summary() for audit in self.audits)

    def html(self) -> str:
        return pages.render_comparison(self.audits, self.places)

    def save(self, folder: str | Path, plots: Sequence[str] = ()) -> Path:
        """Each audit goes whole into a folder of its own. Gives the page that sets them side by side."""
        entries = []
        for audit, place in zip(self.audits, self.places, strict=True):
            audit.save(Path(folder, place), plots)
            entries.append({"codec": audit.data["codec"], "folder": place, **audit.findings()})
        texts = {
            JSON: json.dumps({**CODEC_FIGURES.stamp(), "audits": entries}, allow_nan=False),
            TABLES[0]: figures_table(zip(self.places, (audit.figures for audit in self.audits), strict=True)),
            PAGE: self.html(),
        }
        drawn = pages.export_plots(pages.comparison_plots(self.audits, self.places), plots) if plots else {}
        with staging(Path(folder), PAGE) as stage:
            stage.publish(_write(stage.path, drawn | texts))
        return Path(folder, PAGE)


def _plot_files(names: Sequence[str], formats: Sequence[str]) -> list[str]:
    if unknown := [each for each in formats if each not in PLOT_FORMATS]:
        raise SonoprismError(f"Plots are written as {' or '.join(PLOT_FORMATS)}, not {unknown[0]!r}.")
    return [pages.plot_file(name, suffix) for name in names for suffix in formats]


def _write(folder: Path, texts: dict[str, Any]) -> list[str]:
    for name, content in texts.items():
        (folder / name).write_bytes(
            content if isinstance(content, bytes) else content.encode("utf-8", "backslashreplace")
        )
    return list(texts)
