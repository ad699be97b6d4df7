"""Substitution trials on two-tone mixtures, with baselines that get the same probes and the same trim."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from sonoprism.codec.adapters.wrapper import Codec
from sonoprism.codec.audit.probing import AMPLITUDE, Tick, tones
from sonoprism.codec.edit.partials import Spectrum, find_scene
from sonoprism.codec.edit.substitution import Evidence, Method, Substitution, best, signature_swap
from sonoprism.codec.edit.verdict import Reading, decibels
from sonoprism.codec.geometry.aliasing import alias

TRIAL_SECONDS, IGNORED_SECONDS = 2.4, 0.4
APART_HZ = 40


@dataclass(frozen=True)
class Trial:
    source: float
    kept: float
    target: float
    phases: tuple[float, float]

    def admits(self, hertz: float) -> bool:
        return min(abs(hertz - self.source), abs(hertz - self.target)) >= APART_HZ

    def mixture(self, rate: int, edited: bool = False) -> np.ndarray:
        hertz = [self.target if edited else self.source, self.kept]
        return tones(hertz, self.phases, round(TRIAL_SECONDS * rate), rate).sum(0)

    def succeeded(self, audio: np.ndarray, rate: int) -> bool:
        """Judged against the truth, in bands of 2 Hz either side. The edit never sees this."""
        ignored = round(IGNORED_SECONDS * rate)
        spectrum = Spectrum(audio[ignored:-ignored], rate)
        powers = spectrum.near(np.array([self.source, self.target, self.kept]), 2.0)
        source_db, target_db, kept_db = decibels(powers, AMPLITUDE**2 / 2)
        purity = powers[1:].sum() / (spectrum.power.sum() or 1)
        return Reading(source_db, target_db, kept_db, purity).outcome == "worked"


def draw_trials(count: int, seed: int, shared_alias_at: float | None = None) -> list[Trial]:
    """Tones from 120 to 800 Hz. Given a latent rate, the kept tone shares the source's alias."""
    chance = np.random.default_rng([seed, shared_alias_at is not None])
    trials = []
    for _ in range(100 * count):
        source, kept, target = chance.uniform(120, 800, 3).tolist()
        if rate := shared_alias_at:
            kept = rate * round(kept / rate) + float(chance.choice([-1, 1]) * alias(source, rate))
        trial = Trial(source, kept, target, (chance.uniform(0, 2 * np.pi), chance.uniform(0, 2 * np.pi)))
        if 120 <= kept <= 800 and trial.admits(kept) and abs(source - target) >= APART_HZ:
            trials.append(trial)
    return trials[:count]


def _bin_swap(evidence: Evidence) -> np.ndarray:
    rest = evidence.without_source_level
    return rest - evidence.bank.band(rest, evidence.source_bins) + evidence.target_response


def _signature_in_every_bin(evidence: Evidence) -> np.ndarray:
    rest, signature = evidence.without_source_level, evidence.signature
    return rest - signature @ (signature.T @ rest) + evidence.target_response


def _no_removal(evidence: Evidence) -> np.ndarray:
    return evidence.without_source_level + evidence.target_response


def _subtraction(evidence: Evidence) -> np.ndarray:
    return evidence.latent - evidence.source[0] + evidence.target[0]


def _top_channels(share: float, evidence: Evidence) -> np.ndarray:
    """Every channel gets the change of mean. Those that change most are overwritten by the target probe."""
    change = evidence.target[0] - evidence.source[0]
    top = np.argsort(-(change**2).sum(1))[: max(1, round(share * len(change)))]
    edited = evidence.latent + change.mean(1, keepdims=True)
    edited[top] = evidence.target[0][top]
    return edited


OURS = "Gabor signature swap (codec edit)"
METHODS: dict[str, Method] = {
    OURS: signature_swap,
    "Gabor bin swap, as in the paper": _bin_swap,
    "Raw: project out the signature, no bins": _signature_in_every_bin,
    "Raw: change the mean and add the target": _no_removal,
    "Raw: subtract one probe, add the other": _subtraction,
    "Raw: top half of the channels": partial(_top_channels, 1 / 2),
    "Raw: top eighth of the channels": partial(_top_channels, 1 / 8),
}


def run_trials(codec: Codec, trials: list[Trial], tick: Tick) -> dict[str, Any]:
    """Successes of each method, without trim and with it."""
    rate = codec.sample_rate
    wins = {name: {"plain": 0, "trimmed": 0} for name in METHODS}
    ceiling = 0
    for trial in trials:
        mixture = trial.mixture(rate)
        truth = codec.encode(trial.mixture(rate, edited=True)[None])[0]
        ceiling += trial.succeeded(codec.decode(truth, len(mixture)), rate)
        scene = find_scene(mixture, rate, trial.source, harmonic=False)
        assert scene is not None
        substitution = Substitution(
            codec, mixture, scene, scene.moved.transposed(trial.target / scene.pitch, rate)
        )
        for name, method in METHODS.items():
            attempts = substitution.attempts(method)
            wins[name]["plain"] += trial.succeeded(attempts[0].audio, rate)
            wins[name]["trimmed"] += trial.succeeded(best(attempts).audio, rate)
        tick()
    return {"trials": len(trials), "ceiling": ceiling, "methods": wins}
