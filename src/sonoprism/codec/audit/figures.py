"""Every figure of an audit, with its interval if the audit stored the sample behind it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from sonoprism.codec.audit.bandwidth import SPACINGS
from sonoprism.codec.audit.estimates import Estimate, bootstrap, correlation, proportion

ENCODERS = {
    "own": "This encoder",
    "untrained": "Random weights",
    "stft_control": "STFT",
    "mel_control": "Log-mel",
}
SHARE, HERTZ, RATIO, DECIBELS = "{:.1%}", "{:.1f} Hz", "{:z.2f}", "{:z.0f} dB"
LOBE_FLOOR_STEPS = 2  # a narrower lobe has one point of the sweep in it
VIEWS = {
    "raw": "raw latent",
    "gabor": "Gabor coefficients",
    "channel_energies": "energy in each channel",
    "bin_energies": "energy in each bin",
}

Entry = tuple[str, str, str, Estimate | None]  # key, label, format


@dataclass(frozen=True)
class Figure:
    section: str
    label: str
    form: str
    of: dict[str, Estimate]  # by encoder

    def say(self, encoder: str = "own") -> str:
        """With its interval."""
        estimate = self.of[encoder]
        interval = estimate.say_interval(self.form)
        return estimate.say(self.form) + f" ({interval})" * bool(interval)


def list_figures(audit: dict[str, Any]) -> dict[str, Figure]:
    """Those that the codec itself has, in the page's order."""
    figures: dict[str, Figure] = {}
    for encoder in ENCODERS:
        measured = audit if encoder == "own" else audit.get(encoder) or {}
        for section, (key, label, form, estimate) in _entries(measured, audit["geometry"]):
            if estimate and encoder == "own":
                figures[key] = Figure(section, label, form, {})
            if estimate and key in figures:
                figures[key].of[encoder] = estimate
    return figures


def _entries(measured: dict[str, Any], geometry: dict[str, Any]) -> Iterator[tuple[str, Entry]]:
    oscillates = not measured.get("phase_blind")
    for section, needs, entries in (
        ("collapse", oscillates and "collapse", _collapse),
        ("families", oscillates and "collapse", _families),
        ("tokens", "tokens", _tokens),
        ("bandwidth", "bandwidth", _bandwidth),
        ("audio", "audio", _audio),
        ("glrf", oscillates and "glrf", _glrf),
        ("directions", oscillates and "edit_directions", _directions),
        ("substitution", "substitution", _substitution),
    ):
        if needs and measured.get(needs):
            yield from ((section, entry) for entry in entries(measured | {"geometry": geometry}))


def _column(rows: list[dict[str, Any]], key: str) -> list[float]:
    return [row[key] for row in rows if key in row]


def _agreement(prefix: str, name: str, rows: list[dict[str, Any]], stored: dict[str, Any]) -> Iterator[Entry]:
    for key, label in (
        ("predicted", "predicted"),
        ("alone", "observed, tones alone"),
        ("mixed", "observed, tones mixed"),
    ):
        yield (
            f"{prefix}{key}",
            f"{name}: {label}",
            SHARE,
            bootstrap(np.mean, _column(rows, key), stored=stored.get(key)),
        )
    for key, first, second, label in (
        ("r_alone", "predicted", "alone", "alone"),
        ("r_mixed", "predicted", "mixed", "mixed"),
        ("r_control", "control", "alone", "with the rate 4% off"),
    ):
        columns = (_column(rows, first), _column(rows, second))
        if stored and (all(columns) or not rows):
            estimate = bootstrap(correlation, *columns, stored=stored.get(key))
            yield f"{prefix}{key}", f"{name}: r against the prediction, {label}", "{:z.3f}", estimate


def _collapse(measured: dict[str, Any]) -> Iterator[Entry]:
    found = measured["collapse"]
    yield from _agreement("collapse_", "Collapse", found.get("rows", []), found)
    for key, label in (
        ("peak_at_alias", "their alias"),
        ("peak_at_double_alias", "the alias of twice their frequency"),
    ):
        yield (
            key,
            f"Tones that peak at {label}",
            SHARE,
            proportion(found[key] * found["tones"], found["tones"]),
        )
    overlap = bootstrap(np.median, found.get("each_overlap", []), stored=found["signature_overlap"])
    yield "signature_overlap", "Overlap of two collapsed tones' signatures", RATIO, overlap


def _families(measured: dict[str, Any]) -> Iterator[Entry]:
    for name, stored in measured["collapse"]["families"].items():
        rows = [row for row in measured["collapse"].get("rows", []) if row["family"] == name]
        yield from _agreement(f"{name}_", name, rows, stored)


def _tokens(measured: dict[str, Any]) -> Iterator[Entry]:
    tokens = measured["tokens"]
    if not measured.get("phase_blind"):
        yield from _agreement("token_collapse_", "Collapse in the tokens", tokens["rows"], {})
    for books, name in (("first", "first codebook"), ("all", "all codebooks")):
        for pairs, label in (("same_alias", "a tone of the same alias"), ("other", "any other tone")):
            estimate = bootstrap(np.mean, tokens["shared"][books][pairs])
            yield f"tokens_{books}_{pairs}", f"Tokens shared with {label}, {name}", SHARE, estimate


def _widths(found: dict[str, Any], each: dict[str, list[float]], floor: float) -> dict[str, Estimate]:
    medians = {
        key: bootstrap(np.median, each.get(key, []), stored=found[key] and found[key]["median"])
        for key in ("main_lobe_hz", "area_hz", "lobes")
    }
    return {
        key: median if key == "lobes" else median.floored(floor) for key, median in medians.items() if median
    }


def _bandwidth(measured: dict[str, Any]) -> Iterator[Entry]:
    found, geometry = measured["bandwidth"], measured["geometry"]
    widths = _widths(found, found["each_channel"], LOBE_FLOOR_STEPS * found["step_hz"])
    lobe, area = widths.get("main_lobe_hz"), widths.get("area_hz")
    yield "main_lobe_hz", "Median main lobe", HERTZ, lobe
    yield (
        "main_lobe_over_bound",
        "Median main lobe over the bound",
        RATIO,
        lobe and lobe.over(geometry["resolution_hz"]),
    )
    yield "area_hz", "Median area over peak", HERTZ, area
    yield "lobes", "Median lobes above half power", "{:g}", widths.get("lobes")
    apart = bootstrap(np.median, found.get("told_apart_hz", []))
    yield (
        "told_apart_hz",
        "Spacing at which all channels together tell two tones apart",
        HERTZ,
        apart and apart.floored(found["step_hz"]),
    )
    if kernel := found["final_kernel"]:
        median, least = (
            estimate and estimate.floored(kernel["floor_hz"])
            for key, statistic in (("median", np.median), ("min", np.min))
            for estimate in [bootstrap(statistic, kernel.get("each", []), stored=kernel["width_hz"][key])]
        )
        yield "kernel_median_hz", "Median filter in the final kernel", HERTZ, median
        yield "kernel_narrowest_hz", "Narrowest filter in the final kernel", HERTZ, least
        ratio = least and least.over(geometry["unstrided_resolution_hz"])
        yield "kernel_narrowest_ratio", "Narrowest filter over fs / R0", "{:.1f} times", ratio
    for spacing, hertz in SPACINGS.items():
        for name, width in (("main lobe", lobe), ("area", area)):
            key = f"separability_{hertz:.0f}_hz_{name.replace(' ', '_')}"
            yield key, f"{spacing}, over the {name}", RATIO, width and width.into(hertz)


def _audio(measured: dict[str, Any]) -> Iterator[Entry]:
    rows, lobe = measured["audio"]["rows"], measured["bandwidth"]["main_lobe_hz"]
    if not measured.get("phase_blind"):
        yield from _agreement("audio_collapse_", "Collapse of its partials", rows, {})
    if lobe:
        gaps = [np.diff(row["hertz"]) for row in rows if len(row["hertz"]) > 1]
        for key, name in (("main_lobe_hz", "main lobe"), ("area_hz", "area")):
            close = [float(np.mean(each < measured["bandwidth"][key]["median"])) for each in gaps]
            yield (
                f"audio_within_{key}",
                f"Neighbouring partials within one {name}",
                SHARE,
                bootstrap(np.mean, close),
            )
    for key, label, form in (
        ("partials_kept", "Partials that a round trip keeps within 3 dB", SHARE),
        ("round_trip_snr_db", "SNR of a round trip", "{:z.1f} dB"),
        ("glrf_snr_db", "Centred SNR of GLRF's round trip", DECIBELS),
    ):
        yield f"audio_{key}", label, form, bootstrap(np.mean, _column(rows, key))


def _glrf(measured: dict[str, Any]) -> Iterator[Entry]:
    for name, bank in zip(("bound", "editing"), measured["glrf"], strict=True):
        each, title = bank.get("each", {}), f"B = {bank['width_hz']:.3g} Hz"
        for key, label, form in (("cosine", "cosine", "{:.4f}"), ("centred_snr_db", "centred SNR", DECIBELS)):
            yield (
                f"glrf_{name}_{key}",
                f"{title}: least {label}",
                form,
                bootstrap(np.min, each.get(key, []), stored=bank[key]),
            )
        widths = _widths(bank, each, 0)
        for key, label, form in (
            ("main_lobe_hz", "main lobe", HERTZ),
            ("area_hz", "area", HERTZ),
            ("lobes", "lobes", "{:g}"),
        ):
            yield f"glrf_{name}_{key}", f"{title}: median {label}", form, widths.get(key)


def _directions(measured: dict[str, Any]) -> Iterator[Entry]:
    found = measured["edit_directions"]
    for key, label, form in (
        ("share_in_mean", "Share of an edit in the latent's mean", SHARE),
        ("bins_for_80_percent", f"Bins, of {found['bins']}, that hold 80% of the rest", "{:g}"),
        ("channels_for_80_percent", f"Channels, of {found['channels']}, that hold 80% of the rest", "{:g}"),
    ):
        yield key, label, form, bootstrap(np.median, found.get("each", {}).get(key, []), stored=found[key])
    for view, name in VIEWS.items():
        cosines = found["stability"][view]
        for key, label in (("same_edit", "One edit in different mixtures"), ("unrelated", "Unrelated edits")):
            estimate = bootstrap(np.mean, cosines.get("each", {}).get(key, []), stored=cosines[key])
            yield f"stability_{view}_{key}", f"{label}: cosine of the {name}", RATIO, estimate


def _substitution(measured: dict[str, Any]) -> Iterator[Entry]:
    for kind, name in (("random", "Any two tones"), ("shared_alias", "Two of one alias")):
        trials = measured["substitution"][kind]
        counts = {"Encode the true target (ceiling)": trials["ceiling"]}
        for method, wins in trials["methods"].items():
            counts |= {method: wins["plain"], f"{method}, with trim": wins["trimmed"]}
        for method, count in counts.items():
            yield f"{kind}: {method}", f"{name}. {method}", "{:.0%}", proportion(count, trials["trials"])
