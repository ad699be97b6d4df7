"""The pages of a codec audit and of a comparison, drawn from the same figures as their JSON."""

import io
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from sonoprism.report.page import ACCENT, CONTRAST, MUTED, figure_uri, new_figure, render_page

AUDIT_PLOTS = ("alone", "mixed", "control", "rates", "curve", "widths", "ratio", "overlap")
COMPARISON_PLOTS = ("collapse", "blur")
GREEN = "#1d8a5b"

Painters = Mapping[str, Callable[[Any], None]]  # each draws on Matplotlib axes


def render_audit(
    audit: dict[str, Any],
    figures: Mapping[str, Any],
    conclusion: Mapping[str, str],
    encoders: Mapping[str, str],
) -> str:
    plots = {name: figure_uri(figure) for name, figure in _drawn(audit_plots(audit))}
    return render_page(
        "codec.html", audit=audit, figures=figures, conclusion=conclusion, encoders=encoders, plots=plots
    )


def render_comparison(audits: Sequence[Any], folders: Sequence[str]) -> str:
    plots = {name: figure_uri(figure) for name, figure in _drawn(comparison_plots(audits, folders))}
    figures = {key: figure for audit in audits for key, figure in audit.figures.items()}
    return render_page("codec_comparison.html", audits=audits, folders=folders, figures=figures, plots=plots)


def audit_plots(audit: dict[str, Any]) -> Painters:
    agreement = partial(_agreement, audit=audit)
    aliases: Painters = {
        "alone": partial(agreement, predicted="predicted", observed="alone", colour=ACCENT),
        "mixed": partial(agreement, predicted="predicted", observed="mixed", colour=ACCENT),
        "control": partial(agreement, predicted="control", observed="alone", colour=CONTRAST),
        "rates": partial(_rates, audit=audit),
    }
    filters = {"curve": _curve, "widths": _widths, "ratio": _ratio, "overlap": _overlap}
    return {
        **({} if audit.get("phase_blind") else aliases),
        **{name: partial(paint, audit=audit) for name, paint in filters.items()},
    }


def comparison_plots(audits: Sequence[Any], names: Sequence[str]) -> Painters:
    return {
        "collapse": partial(
            _intervals, audits=audits, names=names, key="collapse_alone", label="Observed collapse"
        ),
        "blur": partial(
            _intervals, audits=audits, names=names, key="area_hz", label="Median area over peak (Hz)"
        ),
    }


def plot_file(name: str, suffix: str) -> str:
    return f"plot-{name}.{suffix}"


def export_plots(painters: Painters, suffixes: Sequence[str]) -> dict[str, bytes]:
    """By file name. They hold no date and no random id, so the same audit gives the same bytes."""
    import matplotlib

    files = {}
    with matplotlib.rc_context({"svg.hashsalt": "sonoprism", "pdf.fonttype": 42}):
        for name, figure in _drawn(painters):
            for suffix in suffixes:
                figure.savefig(
                    file := io.BytesIO(),
                    format=suffix,
                    metadata={"Date" if suffix == "svg" else "CreationDate": None},
                )
                files[plot_file(name, suffix)] = file.getvalue()
    return files


def _drawn(painters: Painters) -> Iterator[tuple[str, Any]]:
    for name, paint in painters.items():
        figure = new_figure(4.8, 3.1)
        axes = figure.subplots()
        axes.spines[["top", "right"]].set_visible(False)
        paint(axes)
        if labels := axes.get_legend_handles_labels()[1]:
            figure.legend(
                loc="outside upper center", ncols=2 if len(labels) == 4 else 3, frameon=False, fontsize=9
            )
        yield name, figure


def _intervals(axes: Any, audits: Sequence[Any], names: Sequence[str], key: str, label: str) -> None:
    for encoder, offset, colour, legend in (
        ("own", -0.12, ACCENT, "The encoder"),
        ("untrained", 0.12, MUTED, "Random weights"),
    ):
        found = [
            (place + offset, audit.figures[key].of.get(encoder))
            for place, audit in enumerate(audits)
            if key in audit.figures
        ]
        if found := [(row, estimate) for row, estimate in found if estimate]:
            axes.plot(
                [each.value for _, each in found], [row for row, _ in found], "o", color=colour, label=legend
            )
        for row, each in found:
            if each.low is not None:
                axes.hlines(row, each.low, each.high, color=colour)
    axes.set_yticks(range(len(names)), [name[:24] for name in names])
    axes.set(xlabel=label, xlim=(0, None), ylim=(len(names) - 0.5, -0.5))


def _agreement(axes: Any, audit: dict[str, Any], predicted: str, observed: str, colour: str) -> None:
    points = Counter((row[predicted], row[observed]) for row in audit["collapse"]["rows"])
    counts = np.array(list(points.values()))
    axes.plot([0, 1], [0, 1], color=MUTED, linewidth=1)
    axes.scatter(
        *np.transpose(list(points)), s=10 + 220 * counts / counts.max(), color=colour, alpha=0.55, lw=0
    )
    axes.set(xlabel="Predicted collapse", ylabel="Observed collapse", xlim=(-0.06, 1), ylim=(-0.08, 1))


def _rates(axes: Any, audit: dict[str, Any]) -> None:
    rows = audit["sample_rates"]
    rates = list(dict.fromkeys(row["sample_rate"] for row in rows))
    for place, (rate, colour) in enumerate(zip(rates, (CONTRAST, ACCENT, MUTED), strict=True)):
        heights = {row["family"]: row["predicted"] for row in rows if row["sample_rate"] == rate}
        positions = np.arange(len(heights))
        axes.bar(
            positions + 0.27 * (place - 1), heights.values(), 0.25, color=colour, label=f"{rate / 1000:g} kHz"
        )
        axes.set_xticks(positions, list(heights))
    axes.set(xlabel="Signal family", ylabel="Predicted collapse")


def _encoders(audit: dict[str, Any]) -> list[tuple[dict[str, Any], str, str]]:
    """Each one's bandwidth figures, colour and label."""
    styles = (
        (audit, ACCENT, "This encoder"),
        (audit.get("untrained"), GREEN, "Random weights"),
        (audit["stft_control"], MUTED, "STFT"),
    )
    return [(measured["bandwidth"], colour, label) for measured, colour, label in styles if measured]


def _curve(axes: Any, audit: dict[str, Any]) -> None:
    for figures, colour, label in _encoders(audit):
        curve, (lowest, highest) = figures["typical_curve"], figures["sweep_hz"]
        axes.plot(np.linspace(lowest, highest, len(curve)), curve, color=colour, linewidth=1, label=label)
    axes.axhline(0.5, color=CONTRAST, linewidth=1, linestyle=":", label="Half power")
    axes.set(xlabel="Input tone (Hz)", ylabel="Power")


def _widths(axes: Any, audit: dict[str, Any]) -> None:
    bound, channels = audit["geometry"]["resolution_hz"], audit["bandwidth"]["each_channel"]
    edges = np.geomspace(min(bound, 10) / 4, 1400, 50)
    for key, colour, label in (
        ("main_lobe_hz", ACCENT, "Main lobe"),
        ("area_hz", CONTRAST, "Area over peak"),
    ):
        axes.hist(channels[key], edges, color=colour, alpha=0.7, label=label)
    axes.axvline(bound, color="black", linewidth=1, linestyle="--", label="Bound")
    axes.set(xlabel="Width (Hz)", ylabel="Channels", xscale="log")
    axes.xaxis.set_major_formatter("{x:g}")


def _ratio(axes: Any, audit: dict[str, Any]) -> None:
    pitches = np.geomspace(55, 1760, 20)
    (own, *_), *others = _encoders(audit)
    for width, colour, label in (
        (own["main_lobe_hz"], ACCENT, "Main lobe"),
        (own["area_hz"], CONTRAST, "Area over peak"),
        *((figures["main_lobe_hz"], colour, label) for figures, colour, label in others),
    ):
        if width:
            axes.loglog(pitches, pitches * (2 ** (1 / 12) - 1) / width["median"], color=colour, label=label)
    axes.axhline(1, color="black", linewidth=1, linestyle="--")
    axes.set(xlabel="Pitch (Hz)", ylabel="A semitone over the width")
    axes.set_xticks([55, 110, 220, 440, 880, 1760])
    axes.minorticks_off()
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter("{x:g}")


def _overlap(axes: Any, audit: dict[str, Any]) -> None:
    for figures, colour, label in _encoders(audit):
        overlap = figures["overlap_by_spacing"]
        axes.plot(np.arange(len(overlap)) * figures["step_hz"], overlap, color=colour, label=label)
    axes.set(xlabel="Spacing of two tones (Hz)", ylabel="Overlap of their signatures")
