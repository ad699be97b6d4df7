"""Alias collapse as an encoder shows it, set beside the prediction."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np
from scipy import fft, ndimage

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
    """Reads the spectra of (channels, frames) at `rate`. It computes no alias: the rate labels an axis."""

    def __init__(self, rate: float) -> None:
        self.frames = frames = max(8, round(PROBE_SECONDS * rate))
        self.window, self.points = np.hanning(frames), OVERSAMPLING * frames
        self.step_hz = rate / self.points
        # The windowed energy of a cosine (less its mean) and of a sine, at each frequency.
        self.angles = np.outer(2 * np.pi * fft.rfftfreq(self.points), np.arange(frames) - (frames - 1) / 2)
        cosines, total = np.cos(self.angles), self.window.sum()
        self.sine_energy = np.sin(self.angles) ** 2 @ self.window + 1e-6 * total
        self.cosine_energy = cosines**2 @ self.window - (cosines @ self.window) ** 2 / total + 1e-6 * total

    def respond(self, latent: np.ndarray) -> Response:
        windowed = self._windowed(latent)
        spectra = self._spectra(windowed)
        # The power that a fitted sinusoid explains. Unlike a plain spectrum's, its peak isn't pulled
        # by the mirror image near 0 Hz and near half the latent rate.
        power = (spectra.real**2).sum(0) / self.cosine_energy + (spectra.imag**2).sum(0) / self.sine_energy
        signature = (windowed @ np.exp(-1j * self.angles[power.argmax()])).astype(np.complex64)
        return Response(_peak(power) * self.step_hz, signature / (np.linalg.norm(signature) or 1))

    def mixed(self, latent: np.ndarray, components: int) -> float:
        power = (np.abs(self._spectra(self._windowed(latent))) ** 2).sum(0)
        tops = power == ndimage.maximum_filter1d(power, 3, mode="mirror")
        peaks = np.count_nonzero(tops & (power > power.max() * 10 ** (-MIXTURE_RANGE_DB / 10)))
        return 1 - float(np.clip(peaks, 1, components)) / components

    def _windowed(self, latent: np.ndarray) -> np.ndarray:
        """Without each channel's mean. A constant latent has nothing left, so it peaks at 0."""
        centred = latent - (latent @ self.window / self.window.sum())[:, None]
        return centred * self.window * (centred.std() >= 1e-4 * latent.std())

    def _spectra(self, windowed: np.ndarray) -> np.ndarray:
        """Of at most as many rows as frames: a sum of powers over channels needs only their Gram matrix."""
        if len(windowed) > self.frames:
            energies, shapes = np.linalg.eigh(windowed.T @ windowed)
            windowed = (shapes * np.sqrt(energies.clip(0))).T
        return fft.rfft(windowed, self.points) * np.exp(-1j * self.angles[:, 0])


def draw_phases(signals: Iterable[Signal]) -> tuple[dict[float, float], list[np.ndarray]]:
    """For each distinct tone alone, and for each signal's components when mixed."""
    chance, alone, mixed = np.random.default_rng(0), dict[float, float](), []
    for signal in signals:
        alone |= {hertz: chance.uniform(0, 2 * np.pi) for hertz in signal if hertz not in alone}
        mixed.append(chance.uniform(0, 2 * np.pi, len(signal)))
    return alone, mixed


def latents_alone(probe: Probe, phases: dict[float, float], frames: int) -> Iterator[np.ndarray]:
    hertz, starts = np.reshape(list(phases.items()), (-1, 2)).T
    return (latents[0] for latents in probe.alone(hertz, starts[:, None], frames))


def respond_alone(probe: Probe, signals: Iterable[Signal], tick: Tick) -> dict[float, Response]:
    observer, phases, responses = Observer(probe.codec.geometry.latent_rate), draw_phases(signals)[0], {}
    for hertz, latent in zip(phases, latents_alone(probe, phases, observer.frames), strict=True):
        responses[hertz] = observer.respond(latent)
        tick()
    return responses


def collapse_alone(signal: Signal, responses: dict[float, Response]) -> float:
    return collapse([responses[hertz].peak_hz for hertz in signal])


def _peak(power: np.ndarray) -> float:
    """The top of a parabola through the highest point and its neighbours."""
    top = int(power.argmax())
    if top in (0, len(power) - 1):
        return top
    left, middle, right = power[top - 1 : top + 2]
    return top + float((left - right) / (2 * (left - 2 * middle + right)))


def measure_collapse(probe: Probe, per_family: int, seed: int, tick: Tick) -> dict[str, Any]:
    rate = probe.codec.geometry.latent_rate
    drawn = [(family, signal) for family in FAMILIES for signal in draw_signals(family, per_family, seed)]
    signals = [signal for _, signal in drawn]
    observer, responses, rows = Observer(rate), respond_alone(probe, signals, tick), []
    mixtures = probe.mixed(signals, draw_phases(signals)[1], observer.frames)
    for (family, signal), latent in zip(drawn, mixtures, strict=True):
        predicted, control = (collapse(alias(signal, rate * factor)) for factor in (1, WRONG_RATE))
        mixed = observer.mixed(latent, len(signal))
        observed = {"alone": collapse_alone(signal, responses), "mixed": mixed}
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
    return {**_agreement(rows), **_tone_figures(responses, rate, rows), "families": families, "rows": rows}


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


def _tone_figures(
    responses: dict[float, Response], rate: float, rows: list[dict[str, Any]]
) -> dict[str, Any]:
    hertz = np.array(list(responses))
    peaks = np.array([response.peak_hz for response in responses.values()])
    at_alias = np.abs(peaks - alias(hertz, rate)) <= 1 / PROBE_SECONDS
    at_double = ~at_alias & (np.abs(peaks - alias(2 * hertz, rate)) <= 1 / PROBE_SECONDS)
    pairs = {pair for row in rows for pair in combinations(row["hertz"], 2)}
    overlaps = list(_overlaps(responses, sorted(pairs)))
    return {
        "tones": len(hertz),
        "peak_at_alias": float(at_alias.mean()),
        "peak_at_double_alias": float(at_double.mean()),
        "signature_overlap": float(np.median(overlaps)) if overlaps else None,
        "each_overlap": np.round(overlaps, 4).tolist(),
    }


def _overlaps(responses: dict[float, Response], pairs: Iterable[tuple[float, float]]) -> Iterable[float]:
    """|h^H h'| for tones that collapse together: 0 means that the channels still tell them apart."""
    for pair in pairs:
        first, second = (responses[hertz] for hertz in pair)
        if first.peak_hz > 0 and abs(first.peak_hz - second.peak_hz) <= 1 / PROBE_SECONDS:
            yield float(abs(np.vdot(first.signature, second.signature)))


def compare_rates(probe: Probe, observed_signals: int, seed: int, tick: Tick) -> list[dict[str, Any]]:
    """The same strides at other sample rates, on 8 harmonics. An encoder can't tell what rate it is fed."""
    codec, rows = probe.codec, []
    for sample_rate in COMPARED_RATES:
        fed = Probe(replace(codec, sample_rate=sample_rate), probe.phases) if observed_signals else None
        for family in COMPARED_FAMILIES:
            signals = draw_signals(family, 400, seed, components=(8,))
            predicted = predicted_collapse(signals, sample_rate / codec.geometry.hop)
            row = {"sample_rate": sample_rate, "family": family, "predicted": float(predicted.mean())}
            row["predicted_at_hop_320"] = float(predicted_collapse(signals, sample_rate / 320).mean())
            if fed:
                sample = signals[:observed_signals]
                responses = respond_alone(fed, sample, tick)
                row["sample_predicted"] = float(predicted[:observed_signals].mean())
                row["sample_observed"] = float(np.mean([collapse_alone(each, responses) for each in sample]))
            rows.append(row)
            tick()
    return rows
