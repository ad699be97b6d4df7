"""The codec audit's page, drawn from the same figures as its JSON."""

from collections import Counter
from typing import Any

import numpy as np

from sonoprism.report.page import ACCENT, CONTRAST, MUTED, figure_uri, new_figure, render_page


def render_audit(audit: dict[str, Any]) -> str:
    painters = {
        "alone": lambda axes: _agreement(axes, audit, "predicted", "alone", ACCENT),
        "mixed": lambda axes: _agreement(axes, audit, "predicted", "mixed", ACCENT),
        "control": lambda axes: _agreement(axes, audit, "control", "alone", CONTRAST),
        "rates": lambda axes: _rates(axes, audit),
        "curve": lambda axes: _curve(axes, audit),
        "widths": lambda axes: _widths(axes, audit),
        "ratio": lambda axes: _ratio(axes, audit),
        "overlap": lambda axes: _overlap(axes, audit),
    }
    plots = {}
    for name, paint in painters.items():
        figure = new_figure(4.8, 3.1)
        axes = figure.subplots()
        axes.spines[["top", "right"]].set_visible(False)
        paint(axes)
        if axes.get_legend_handles_labels()[0]:
            figure.legend(loc="outside upper center", ncols=3, frameon=False, fontsize=9)
        plots[name] = figure_uri(figure)
    return render_page("codec.html", plots=plots, **audit)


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


def _both(audit: dict[str, Any]) -> tuple[tuple[dict[str, Any], str, str], ...]:
    return (audit["bandwidth"], ACCENT, "This encoder"), (audit["stft_control"]["bandwidth"], MUTED, "STFT")


def _curve(axes: Any, audit: dict[str, Any]) -> None:
    for figures, colour, label in _both(audit):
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
    own, control = audit["bandwidth"], audit["stft_control"]["bandwidth"]
    for width, colour, label in (
        (own["main_lobe_hz"], ACCENT, "Main lobe"),
        (own["area_hz"], CONTRAST, "Area over peak"),
        (control["main_lobe_hz"], MUTED, "STFT"),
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
    for figures, colour, label in _both(audit):
        overlap = figures["overlap_by_spacing"]
        axes.plot(np.arange(len(overlap)) * figures["step_hz"], overlap, color=colour, label=label)
    axes.set(xlabel="Spacing of two tones (Hz)", ylabel="Overlap of their signatures")
