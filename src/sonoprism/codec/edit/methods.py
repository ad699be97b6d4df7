"""Ways to replace one sound by another inside a latent, given probes of both."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import signal

from sonoprism.codec.adapters.wrapper import Codec
from sonoprism.codec.edit.gabor import GaborBank

WIDTH_HZ = 1.0  # of the Gabor bins
REACH_HZ = 1.5  # around an alias
REACH_CYCLES = 3.3  # over a sound's duration, if that is more: a short sound is wider
SIGNATURE_SHARE = 0.95  # of the source's oscillation


@dataclass(frozen=True, eq=False)
class Source:
    """What is to go. Audio is mono at the codec's rate. Latents, (channels, frames), are made on use."""

    codec: Codec
    recording: np.ndarray
    sound: np.ndarray  # the partials that move
    hertz: np.ndarray  # their frequencies

    @cached_property
    def latent(self) -> np.ndarray:
        return self.codec.encode(self.recording[None])[0]

    @cached_property
    def probes(self) -> np.ndarray:
        """Four latents: the sound's phases turn by quarters, and those of the rest by halves."""
        analytic, rest = signal.hilbert(self.sound), self.recording - self.sound
        turned = [(analytic * 1j**turn).real + rest * (-1) ** turn for turn in (1, 2, 3)]
        return np.concatenate([self.latent[None], self.codec.encode(np.array(turned))])

    @property
    def without_level(self) -> np.ndarray:
        """Averaging over phases leaves what a sound's level alone adds. The decoder takes levels from it."""
        return self.latent - self.probes.mean(0)

    def band(self, latent: np.ndarray, hertz: np.ndarray | None = None) -> np.ndarray:
        """The part in the Gabor bins round the aliases of `hertz`, by default the sound's own."""
        bank = GaborBank.fit(self.codec.geometry.latent_rate, WIDTH_HZ)
        return bank.band(latent, bank.bins_near(self.hertz if hertz is None else hertz, self.reach_hz))

    @cached_property
    def reach_hz(self) -> float:
        power = np.abs(signal.hilbert(self.sound.astype(float))) ** 2 + 1e-20
        seconds = power.sum() ** 2 / (power**2).sum() / self.codec.sample_rate
        return max(REACH_HZ, REACH_CYCLES / float(seconds))

    @cached_property
    def signature(self) -> np.ndarray:
        """(channels, directions), orthonormal: where the sound oscillates, whatever its phase."""
        oscillation = np.hstack(list(self.band(self.probes[:2] - self.probes[2:])))
        directions, strengths, _ = np.linalg.svd(oscillation, full_matrices=False)
        energy = np.cumsum(strengths**2)
        return directions[:, : np.searchsorted(energy, SIGNATURE_SHARE * energy[-1]) + 1]


@dataclass(frozen=True, eq=False)
class Target:
    """What is to come: the sound at its new pitch, and the rest of the recording."""

    codec: Codec
    sound: np.ndarray
    rest: np.ndarray
    hertz: np.ndarray

    @cached_property
    def latent(self) -> np.ndarray:
        return self.codec.encode((self.sound + self.rest)[None])[0]

    @cached_property
    def response(self) -> np.ndarray:
        """The new sound's level and oscillation. The oscillation of the rest cancels."""
        return (self.latent + self.codec.encode((self.sound - self.rest)[None])[0]) / 2


Method = Callable[[Source, Target], np.ndarray]


def frame_swap(source: Source, target: Target) -> np.ndarray:
    """The probe's frames take the place of the recording's. It needs no basis."""
    return target.latent


def signature_swap(source: Source, target: Target) -> np.ndarray:
    """In the source's Gabor bins, remove only its own directions, so a tone that shares its alias stays."""
    rest, signature = source.without_level, source.signature
    return rest - signature @ (signature.T @ source.band(rest)) + target.response


def bin_swap(source: Source, target: Target) -> np.ndarray:
    """Empty the source's Gabor bins."""
    return source.without_level - source.band(source.without_level) + target.response


def bins_alone(source: Source, target: Target) -> np.ndarray:
    """The paper's method: the source's bins go, the target's come, and the latent's mean is left as it is."""
    new = source.codec.encode(target.sound[None])[0]
    old, new = (latent - latent.mean(1, keepdims=True) for latent in (source.latent, new))
    return source.latent - source.band(old) + source.band(new, target.hertz)


def signature_without_bins(source: Source, target: Target) -> np.ndarray:
    rest, signature = source.without_level, source.signature
    return rest - signature @ (signature.T @ rest) + target.response


METHODS: dict[str, Method] = {"frames": frame_swap, "signature": signature_swap, "paper": bins_alone}
