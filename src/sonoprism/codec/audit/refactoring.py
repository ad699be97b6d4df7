"""What GLRF does for a given encoder: fidelity, bandwidth, and how local and stable an edit becomes."""

from itertools import combinations
from typing import Any

import numpy as np

from sonoprism.codec.adapters.wrapper import Codec
from sonoprism.codec.audit.bandwidth import Tuning, circular_width, spread
from sonoprism.codec.audit.probing import AMPLITUDE, Probe, Tick, tones
from sonoprism.codec.audit.trials import TRIAL_SECONDS, draw_trials
from sonoprism.codec.edit.gabor import GaborBank
from sonoprism.codec.edit.verdict import decibels
from sonoprism.codec.geometry.aliasing import alias

CONTEXTS = 3
TUNING_CHANNELS = 64


def cosine(first: np.ndarray, second: np.ndarray) -> float:
    lengths = float(np.linalg.norm(first) * np.linalg.norm(second))
    return float(np.vdot(first, second).real) / lengths if lengths else 0.0


def sample_latents(codec: Codec, seed: int) -> np.ndarray:
    """A chord, a glide and noise bursts. The inverse was fitted on none of them."""
    chance, rate = np.random.default_rng(seed), codec.sample_rate
    seconds = np.arange(round(TRIAL_SECONDS * rate)) / rate
    chord = tones(chance.uniform(100, 1500, 5), 0, len(seconds), rate).sum(0)
    glide = AMPLITUDE * np.sin(2 * np.pi * 150 * seconds * (1 + seconds))
    bursts = chance.normal(0, AMPLITUDE, len(seconds)) * (seconds % 0.5 < 0.2)
    return codec.encode(np.array([chord, glide, bursts])).astype(np.float64)


def measure_bank(bank: GaborBank, latents: np.ndarray, tuning: Tuning) -> dict[str, Any]:
    """Fidelity is that of the worst latent."""
    cosines, centred_snrs, constant_cosines = [], [], []
    for latent in latents:
        coefficients, means = bank.analyse(latent)
        restored = bank.synthesise(coefficients, means)
        cosines.append(cosine(latent, restored))
        centred_snrs.append(float(decibels(np.sum((latent - means) ** 2), np.sum((latent - restored) ** 2))))
        constant_cosines.append(cosine(latent, np.broadcast_to(means, latent.shape)))
    widths = _through_bank(bank, tuning.tuned).widths()
    return {
        "width_hz": bank.width_hz,
        "bins": len(bank.centres),
        "cosine": min(cosines),
        "centred_snr_db": min(centred_snrs),
        "constant_latent_cosine": max(constant_cosines),
        "filter_width_hz": circular_width(bank.kernels[0], bank.latent_rate, 32 * bank.kernels.shape[1]),
        **{name: spread(values) for name, values in widths.items()},
        "each": {"cosine": cosines, "centred_snr_db": centred_snrs}
        | {name: values.round(2).tolist() for name, values in widths.items()},
    }


def _through_bank(bank: GaborBank, tuning: Tuning) -> Tuning:
    """Channels' tuning curves times the response of the bin that each one's peak falls in."""
    hertz = np.arange(tuning.hertz[0], tuning.hertz[-1], min(tuning.step, bank.width_hz / 8))
    lags = np.arange(bank.kernels.shape[1])
    gains = np.abs(
        bank.kernels @ np.exp(-2j * np.pi * np.outer(lags, alias(hertz, bank.latent_rate)) / bank.latent_rate)
    )
    curves = []
    for response in np.abs(tuning.response[:: len(tuning.response) // TUNING_CHANNELS + 1]):
        curve = np.interp(hertz, tuning.hertz, response)
        curves.append(curve * gains[gains[:, curve.argmax()].argmax()])
    return Tuning(hertz, np.reshape(curves, (-1, len(hertz)))).tuned if curves else tuning


def measure_edit_directions(
    probe: Probe, bank: GaborBank, edits: int, seed: int, tick: Tick
) -> dict[str, Any]:
    """The true change of the latent when one tone replaces another, beside several other tones."""
    frames = round(TRIAL_SECONDS * bank.latent_rate)
    chance = np.random.default_rng(seed)
    changes = []
    for trial in draw_trials(edits, seed):
        others = [hertz for hertz in chance.uniform(120, 800, 50) if trial.admits(hertz)][:CONTEXTS]
        before, after = (
            probe.encode([[hertz, other] for other in others], 0, frames)
            for hertz in (trial.source, trial.target)
        )
        changes.append([_views(bank, change) for change in after - before])
        tick()
    flat = [views for edit in changes for views in edit]
    each: dict[str, list[float]] = {
        "channels_for_80_percent": [_holding_most(views["channel_energies"]) for views in flat],
        "bins_for_80_percent": [_holding_most(views["bin_energies"]) for views in flat],
        "share_in_mean": [float(views["share_in_mean"]) for views in flat],
    }
    return {
        "channels": len(flat[0]["raw"]),
        "bins": len(bank.centres),
        **{name: float(np.median(values)) for name, values in each.items()},
        "each": each,
        "stability": {
            view: _stability(changes, view) for view in ("raw", "gabor", "bin_energies", "channel_energies")
        },
    }


def _views(bank: GaborBank, change: np.ndarray) -> dict[str, np.ndarray]:
    coefficients, means = bank.analyse(change)
    return {
        "raw": change,
        "gabor": coefficients.astype(np.complex64),
        "bin_energies": (np.abs(coefficients) ** 2).sum((0, 2)),
        "channel_energies": ((change - means) ** 2).sum(1),
        "share_in_mean": np.mean(means**2) / (np.mean(change**2) or 1),
    }


def _holding_most(energies: np.ndarray) -> int:
    return int(np.searchsorted(np.cumsum(np.sort(energies)[::-1]), 0.8 * energies.sum())) + 1


def _stability(changes: list[list[dict[str, np.ndarray]]], view: str) -> dict[str, Any]:
    """Mean cosines. Unrelated edits are the control: energies are never negative, so theirs isn't 0."""
    same = [cosine(first[view], second[view]) for edit in changes for first, second in combinations(edit, 2)]
    unrelated = [cosine(first[0][view], second[0][view]) for first, second in combinations(changes, 2)]
    return {
        "same_edit": float(np.mean(same)),
        "unrelated": float(np.mean(unrelated)),
        "each": {"same_edit": same, "unrelated": unrelated},
    }
