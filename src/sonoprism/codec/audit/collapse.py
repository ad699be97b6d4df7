"""Alias collapse as an encoder shows it, set beside the prediction."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np
from scipy import fft, ndimage

from sonoprism.codec.adapters.wrapper import Codec
from sonoprism.codec.audit.probing import Probe, Tick
from sonoprism.codec.geometry.aliasing import PROBE_SECONDS, alias, collapse, predicted_collapse
from sonoprism.codec.geometry.signals import FAMILIES, Signal, draw_signals

WRONG_RATE = 1.04  # the control predicts with the latent rate off by this factor
MIXTURE_RANGE_DB = 20
OVERSAMPLING = 16
COMPARED_RATES = (48000, 44100, 22050)
COMPARED_FAMILIES = ("round", "notes", "continuous")


@dataclass(frozen=True)
class Response:
    peak_hz: float
    signature: np.ndarray  # (channels,), complex and of unit length, at the peak


class Observer:
    """Reads latent spectra. It never computes an alias: the latent rate only labels the axis."""

    def __init__(self, codec: Codec) -> None:
        self.probe = Probe(codec)
        frames = max(8, round(PROBE_SECONDS * codec.geometry.latent_rate))
        self.window, self.points = np.hanning(frames), OVERSAMPLING * frames
        self.step_hz = codec.geometry.latent_rate / self.points
        self.responses: dict[float, Response] = {}
        self.chance = np.random.default_rng(0)
        # The windowed energy of a cosine (less its mean) and of a sine, at each frequency.
        angles = np.outer(2 * np.pi * fft.rfftfreq(self.points), np.arange(frames) - (frames - 1) / 2)
        cosines, total = np.cos(angles), self.window.sum()
        self.sine_energy = np.sin(angles) ** 2 @ self.window + 1e-6 * total
        self.cosine_energy = cosines**2 @ self.window - (cosines @ self.window) ** 2 / total + 1e-6 * total
        self.to_middle = np.exp(-1j * angles[:, 0]).astype(np.complex64)

    def respond(self, hertz: float) -> Response:
        if hertz not in self.responses:
            spectra = self._spectra((hertz,))
            # The power that a fitted sinusoid explains. Unlike a plain spectrum's, its peak isn't pulled
            # by the mirror image near 0 Hz and near half the latent rate.
            power = (spectra.real**2).sum(0) / self.cosine_energy + (spectra.imag**2).sum(
                0
            ) / self.sine_energy
            signature = spectra[:, power.argmax()]
            unit = signature / (np.linalg.norm(signature) or 1)
            self.responses[hertz] = Response(_peak(power) * self.step_hz, unit)
        return self.responses[hertz]

    def alone(self, signal: Signal) -> float:
        return collapse([self.respond(hertz).peak_hz for hertz in signal])

    def mixed(self, signal: Signal) -> float:
        power = (np.abs(self._spectra(signal)) ** 2).sum(0)
        tops = power == ndimage.maximum_filter1d(power, 3, mode="mirror")
        peaks = np.count_nonzero(tops & (power > power.max() * 10 ** (-MIXTURE_RANGE_DB / 10)))
        return 1 - float(np.clip(peaks, 1, len(signal))) / len(signal)

    def _spectra(self, signal: Signal) -> np.ndarray:
        """Each channel's Hann spectrum, without its mean. A constant latent has none, so it peaks at 0."""
        phases = self.chance.uniform(0, 2 * np.pi, len(signal))
        latent = self.probe.encode([signal], phases, len(self.window))[0]
        centred = latent - np.average(latent, -1, self.window, keepdims=True)
        if centred.std() < 1e-4 * latent.std():
            centred[:] = 0
        return fft.rfft((centred * self.window).astype(np.float32), self.points) * self.to_middle


def _peak(power: np.ndarray) -> float:
    """The top of a parabola through the highest point and its neighbours."""
    top = int(power.argmax())
    if top in (0, len(power) - 1):
        return top
    left, middle, right = power[top - 1 : top + 2]
    return top + float((left - right) / (2 * (left - 2 * middle + right)))


def measure_collapse(codec: Codec, per_family: int, seed: int, tick: Tick) -> dict[str, Any]:
    observer, rate = Observer(codec), codec.geometry.latent_rate
    rows = []
    for family in FAMILIES:
        for signal in draw_signals(family, per_family, seed):
            predicted, control = (collapse(alias(signal, rate * factor)) for factor in (1, WRONG_RATE))
            observed = {"alone": observer.alone(signal), "mixed": observer.mixed(signal)}
            rows.append(
                {"family": family, "hertz": signal, "predicted": predicted, "control": control, **observed}
            )
            tick()
    families = {
        name: {
            "description": family.description,
            **_agreement([row for row in rows if row["family"] == name]),
        }
        for name, family in FAMILIES.items()
    }
    return {**_agreement(rows), **_tone_figures(observer, rate, rows), "families": families, "rows": rows}


def _agreement(rows: list[dict[str, Any]]) -> dict[str, Any]:
    column = {key: np.array([row[key] for row in rows]) for key in ("predicted", "alone", "mixed", "control")}

    def correlation(first: str, second: str) -> float | None:
        varies = np.ptp(column[first]) > 0 and np.ptp(column[second]) > 0
        return float(np.corrcoef(column[first], column[second])[0, 1]) if varies else None

    return {
        "signals": len(rows),
        **{key: float(column[key].mean()) for key in ("predicted", "alone", "mixed")},
        "r_alone": correlation("predicted", "alone"),
        "r_mixed": correlation("predicted", "mixed"),
        "r_control": correlation("control", "alone"),
    }


def _tone_figures(observer: Observer, rate: float, rows: list[dict[str, Any]]) -> dict[str, Any]:
    hertz = np.array(list(observer.responses))
    peaks = np.array([response.peak_hz for response in observer.responses.values()])
    at_alias = np.abs(peaks - alias(hertz, rate)) <= 1 / PROBE_SECONDS
    at_double = ~at_alias & (np.abs(peaks - alias(2 * hertz, rate)) <= 1 / PROBE_SECONDS)
    pairs = {pair for row in rows for pair in combinations(row["hertz"], 2)}
    overlaps = list(_overlaps(observer, sorted(pairs)))
    return {
        "tones": len(hertz),
        "peak_at_alias": float(at_alias.mean()),
        "peak_at_double_alias": float(at_double.mean()),
        "signature_overlap": float(np.median(overlaps)) if overlaps else None,
    }


def _overlaps(observer: Observer, pairs: Iterable[tuple[float, float]]) -> Iterable[float]:
    """|h^H h'| for tones that collapse together: 0 means that the channels still tell them apart."""
    for pair in pairs:
        first, second = map(observer.respond, pair)
        if first.peak_hz > 0 and abs(first.peak_hz - second.peak_hz) <= 1 / PROBE_SECONDS:
            yield float(abs(np.vdot(first.signature, second.signature)))


def compare_rates(codec: Codec, observed_signals: int, seed: int, tick: Tick) -> list[dict[str, Any]]:
    """The same strides at other sample rates, on 8 harmonics. An encoder can't tell what rate it is fed."""
    rows = []
    for sample_rate in COMPARED_RATES:
        observer = Observer(replace(codec, sample_rate=sample_rate)) if observed_signals else None
        for family in COMPARED_FAMILIES:
            signals = draw_signals(family, 400, seed, components=(8,))
            predicted = predicted_collapse(signals, sample_rate / codec.geometry.hop)
            row = {"sample_rate": sample_rate, "family": family, "predicted": float(predicted.mean())}
            row["predicted_at_hop_320"] = float(predicted_collapse(signals, sample_rate / 320).mean())
            if observer:
                row["sample_predicted"] = float(predicted[:observed_signals].mean())
                row["sample_observed"] = float(np.mean(list(map(observer.alone, signals[:observed_signals]))))
            rows.append(row)
            tick()
    return rows
