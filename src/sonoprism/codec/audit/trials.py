"""Substitution trials on two-tone mixtures, with baselines that get the same probes and the same trim."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import fft, signal

from sonoprism.codec.adapters.wrapper import Codec
from sonoprism.codec.audit.probing import AMPLITUDE, Tick, tones
from sonoprism.codec.edit import methods
from sonoprism.codec.edit.choosing import Request, plan_moves
from sonoprism.codec.edit.methods import Method, Source, Target
from sonoprism.codec.edit.peaks import find_peaks
from sonoprism.codec.edit.substitution import Substitution, best
from sonoprism.codec.edit.verdict import decibels
from sonoprism.codec.edit.waveform import shift_pitch
from sonoprism.codec.geometry.aliasing import alias

BAND_HZ = 2.0  # either side of a tone
SOURCE_AT_MOST_DB, LEVEL_WITHIN_DB, PURITY_AT_LEAST = -20.0, 3.0, 0.9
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
        middle = audio[ignored:-ignored]
        taper, size = signal.windows.tukey(len(middle), 0.2 * rate / len(middle)), 4 * rate
        power = np.abs(fft.rfft((middle - middle.mean()) * taper, size)) ** 2 * 2 / (size * taper @ taper)
        hertz = fft.rfftfreq(size, 1 / rate)
        powers = [
            power[np.abs(hertz - tone) < BAND_HZ].sum() for tone in (self.source, self.target, self.kept)
        ]
        source_db, *wanted_db = (decibels(each, AMPLITUDE**2 / 2) for each in powers)
        level = source_db <= SOURCE_AT_MOST_DB and max(map(abs, wanted_db)) <= LEVEL_WITHIN_DB
        return bool(level and sum(powers[1:]) >= PURITY_AT_LEAST * power.sum())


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


def _no_removal(source: Source, target: Target) -> np.ndarray:
    return source.without_level + target.response


def _subtraction(source: Source, target: Target) -> np.ndarray:
    """With the old tone half a cycle from the recording's. In phase, this would be a frame swap."""
    return source.latent - source.probes[2] + target.latent


def _top_channels(share: float, source: Source, target: Target) -> np.ndarray:
    """Every channel gets the change of mean. Those that change most are overwritten by the target probe."""
    change = target.latent - source.latent
    top = np.argsort(-(change**2).sum(1))[: max(1, round(share * len(change)))]
    edited = source.latent + change.mean(1, keepdims=True)
    edited[top] = target.latent[top]
    return edited


OURS = "Gabor signature swap (codec edit)"
PAPER_ALONE = "The paper's method alone: bins, with the mean untouched"
WAVEFORM = "A pitch shift of the waveform, which moves both tones"
GABOR_METHODS: dict[str, Method] = {
    OURS: methods.signature_swap,
    "Gabor bin swap, as in the paper": methods.bin_swap,
    PAPER_ALONE: methods.bins_alone,
}
RAW_METHODS: dict[str, Method] = {
    "Raw: swap the frames": methods.frame_swap,
    "Raw: project out the signature, no bins": methods.signature_without_bins,
    "Raw: change the mean and add the target": _no_removal,
    "Raw: subtract a probe out of phase, add the other": _subtraction,
    "Raw: top half of the channels": partial(_top_channels, 1 / 2),
    "Raw: top eighth of the channels": partial(_top_channels, 1 / 8),
}


def run_trials(codec: Codec, trials: list[Trial], every_method: bool, tick: Tick) -> dict[str, Any]:
    """Successes of each method, without trim and with it. Unless `every_method`, only ours is trimmed."""
    rate, tried = codec.sample_rate, GABOR_METHODS | (RAW_METHODS if every_method else {})
    trimmed = [name for name in tried if name == OURS or (every_method and name != PAPER_ALONE)]
    wins: dict[str, Any] = {
        name: {"plain": 0, "trimmed": 0 if name in trimmed else None} for name in [*tried, WAVEFORM]
    }
    ceiling = 0
    for trial in trials:
        mixture = trial.mixture(rate)
        truth = codec.encode(trial.mixture(rate, edited=True)[None])[0]
        wins[WAVEFORM]["plain"] += trial.succeeded(
            shift_pitch(mixture, rate, trial.target / trial.source), rate
        )
        (moves,) = plan_moves(
            [find_peaks(mixture, rate)], Request(trial.source, trial.target, harmonic=False)
        ).moves
        substitution = Substitution(codec, mixture, 0, moves, rate / 2)
        latents = [truth, *(method(substitution.source, substitution.target) for method in tried.values())]
        true_sound, *sounds = codec.decode(np.array(latents), len(mixture))
        ceiling += trial.succeeded(true_sound, rate)
        for (name, method), sound in zip(tried.items(), sounds, strict=True):
            attempts = substitution.attempts(method, name in trimmed, substitution.heard(sound))
            wins[name]["plain"] += trial.succeeded(attempts[0].audio, rate)
            if name in trimmed:
                wins[name]["trimmed"] += trial.succeeded(best(attempts).audio, rate)
            tick()
    return {"trials": len(trials), "ceiling": ceiling, "methods": wins}
