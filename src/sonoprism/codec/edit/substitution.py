"""Replace one sound by another inside a latent.

The recording is encoded once and never filtered. What to take out and put in is learnt from probes:
sinusoids at the measured frequencies and levels, with phases of their own.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from sonoprism.codec.adapters.wrapper import Codec
from sonoprism.codec.edit.gabor import GaborBank
from sonoprism.codec.edit.partials import Partials, Scene, at_rate
from sonoprism.codec.edit.verdict import Meter, Reading

WIDTH_HZ = 1.0  # of the Gabor bins
REACH_HZ = 1.5  # around an alias
REACH_CYCLES = 3.3  # over a sound's duration, if that is more: a short sound is wider
SIGNATURE_SHARE = 0.95  # of the source's oscillation
TRIM_ROUNDS = 2
TRIM_WITHIN_DB = 1.5
TRIM_STEP_DB = 6.0


@dataclass(frozen=True)
class Evidence:
    """The recording's latent and the probes'. Each is (channels, frames), after any leading axis."""

    latent: np.ndarray
    source: np.ndarray  # 4 probes: the source turns by quarters, and the kept partials by halves
    target: np.ndarray  # the target beside the kept partials, then beside their negative if there are any
    bank: GaborBank
    source_bins: np.ndarray

    @property
    def without_source_level(self) -> np.ndarray:
        """Averaging over phases leaves what a sound's level alone adds. The decoder takes levels from it."""
        return self.latent - self.source.mean(0)

    @property
    def target_response(self) -> np.ndarray:
        """The target's level and oscillation. The kept partials' oscillation cancels."""
        return self.target.mean(0)

    @property
    def signature(self) -> np.ndarray:
        """(channels, directions), orthonormal: where the source oscillates, whatever its phase."""
        oscillation = np.hstack(list(self.bank.band(self.source[:2] - self.source[2:], self.source_bins)))
        directions, strengths, _ = np.linalg.svd(oscillation, full_matrices=False)
        energy = np.cumsum(strengths**2)
        return directions[:, : np.searchsorted(energy, SIGNATURE_SHARE * energy[-1]) + 1]


Method = Callable[[Evidence], np.ndarray]


def signature_swap(evidence: Evidence) -> np.ndarray:
    """In the source's Gabor bins, remove only its own directions, so a tone that shares its alias stays."""
    rest, signature = evidence.without_source_level, evidence.signature
    source = signature @ (signature.T @ evidence.bank.band(rest, evidence.source_bins))
    return rest - source + evidence.target_response


@dataclass(frozen=True)
class Attempt:
    audio: np.ndarray
    reading: Reading


class Substitution:
    """One edit of a few seconds of mono audio at the codec's rate, which begin at sample `start`."""

    def __init__(
        self, codec: Codec, audio: np.ndarray, scene: Scene, target: Partials, start: int = 0
    ) -> None:
        self.codec, self.scene, self.target = codec, scene, target
        self.samples, self.start = len(audio), start
        self.meter = Meter(audio, codec.sample_rate, scene, target)
        moved, kept = self._play(scene.moved), self._play(scene.kept).real
        probes = [(moved * 1j**turn).real + kept * (-1) ** turn for turn in range(4)]
        latents = codec.encode(np.array([audio, *probes]))
        bank = GaborBank.fit(codec.geometry.latent_rate, WIDTH_HZ)
        bins = bank.bins_near(scene.moved.hertz, max(REACH_HZ, REACH_CYCLES / scene.moved.seconds))
        self.evidence = Evidence(latents[0], latents[1:], self._encode_target(target, scene.kept), bank, bins)

    def attempts(self, method: Method = signature_swap, trim: bool = True) -> list[Attempt]:
        """The plain edit, then each trim: the probes' levels move against the decoded audio's errors."""
        target, kept = self.target, self.scene.kept
        attempts = [self._apply(method, self.evidence)]
        while trim and len(attempts) <= TRIM_ROUNDS and attempts[-1].reading.level_error > TRIM_WITHIN_DB:
            errors = self.meter.level_errors(attempts[-1].audio)
            target_step, kept_step = (-np.clip(error, -TRIM_STEP_DB, TRIM_STEP_DB) for error in errors)
            target, kept = target.louder(target_step), kept.louder(kept_step)
            evidence = replace(self.evidence, target=self._encode_target(target, kept))
            attempts.append(self._apply(method, evidence))
            if attempts[-1].reading.shortfall >= attempts[-2].reading.shortfall:
                break
        return attempts

    def plain_round_trip(self) -> Reading:
        """How the codec does on the target with no editing at all."""
        return self._decode(self.evidence.target[0]).reading

    def _encode_target(self, target: Partials, kept: Partials) -> np.ndarray:
        sound, context = self._play(target).real, self._play(kept).real
        return self.codec.encode(np.array([sound + context, sound - context] if len(kept) else [sound]))

    def _play(self, partials: Partials) -> np.ndarray:
        return partials.play(self.samples, self.codec.sample_rate, self.start)

    def _apply(self, method: Method, evidence: Evidence) -> Attempt:
        latent = evidence.latent
        active = at_rate(self.scene.active, latent.shape[-1], evidence.bank.latent_rate)
        return self._decode(latent + active * (method(evidence) - latent))

    def _decode(self, latent: np.ndarray) -> Attempt:
        audio = self.codec.decode(latent, self.samples)
        return Attempt(audio, self.meter.read(audio))


def best(attempts: list[Attempt]) -> Attempt:
    return min(attempts, key=lambda attempt: attempt.reading.shortfall)
