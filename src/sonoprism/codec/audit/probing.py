"""Play steady tones into an encoder and keep the frames that see no padding."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import batched

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft

from sonoprism.codec.adapters.wrapper import Codec

AMPLITUDE = 0.07
SETTLE_SECONDS = 0.25  # for recurrent and global layers

MIXTURES_AT_ONCE, CYCLE_POINTS_AT_ONCE = 8, 1024
NEGLIGIBLE = 1e-4  # of the power of a cycle
ROUNDING = 2e-5  # of a latent: frames that differ by less are equally clean

Tick = Callable[[], None]  # called after each unit of work


def tones(hertz: ArrayLike, phases: ArrayLike, samples: int, rate: int) -> np.ndarray:
    """(..., samples), where the leading axes are those of `hertz` and `phases` broadcast together."""
    cycles = np.asarray(hertz)[..., None] * (np.arange(samples) / rate)
    # Within a turn or two, float32 is exact enough, and its sine is ten times as fast.
    turn = (cycles - np.rint(cycles)).astype(np.float32)
    return AMPLITUDE * np.sin(2 * np.pi * turn + np.asarray(phases, np.float32)[..., None])


class Probe:
    """Finds once where the clean frames start, whether the encoder pads before, around or not at all.

    `phases` is how finely a shortcut samples a steady tone's cycle.
    """

    def __init__(self, codec: Codec, phases: int = 32) -> None:
        self.codec, self.hop, self.phases = codec, codec.geometry.hop, phases
        settle = 0 if codec.is_local else math.ceil(SETTLE_SECONDS * codec.geometry.latent_rate)
        self.spare = codec.edge_frames + settle
        span = self.spare + 1
        noise = np.random.default_rng(0).normal(0, AMPLITUDE, (1, 3 * span * self.hop))
        middle, inverted = codec.encode(noise[:, span * self.hop : 2 * span * self.hop] * [[1], [-1]])
        # A spectrogram's magnitudes, and whatever is built on them, hold a tone as a level.
        self.phase_blind = bool(np.abs(middle - inverted).max() < 1e-4 * np.ptp(middle, axis=1).max())
        whole = codec.encode(noise)[0, :, span : span + middle.shape[-1]]
        errors = np.abs(middle - whole).mean(0)
        self.first = int((errors <= errors.min() + ROUNDING * np.abs(whole).mean()).argmax())

    def samples(self, frames: int) -> int:
        return (frames + self.spare) * self.hop

    def encode(self, hertz: ArrayLike, phases: ArrayLike, frames: int) -> np.ndarray:
        """(signals, components) -> (signals, channels, frames)"""
        audio = tones(hertz, phases, self.samples(frames), self.codec.sample_rate).sum(1)
        return self.codec.encode(audio)[..., self.first : self.first + frames]

    def mixed(
        self, signals: Sequence[Sequence[float]], phases: Sequence[np.ndarray], frames: int
    ) -> Iterator[np.ndarray]:
        """(channels, frames) for each signal. They may differ in their number of components."""
        rate, pairs = self.codec.sample_rate, zip(signals, phases, strict=True)
        for some in batched(pairs, MIXTURES_AT_ONCE, strict=False):
            distinct = self._period(np.concatenate([signal for signal, _ in some]), frames)
            audio = np.array([tones(*pair, self.samples(distinct), rate).sum(0) for pair in some])
            yield from self.codec.encode(audio)[..., self.first + np.arange(frames) % distinct]

    def alone(self, hertz: np.ndarray, phases: np.ndarray, frames: int) -> Iterator[np.ndarray]:
        """Each of (tones,) by itself, from each of (tones, starts) phases: (starts, channels, frames)."""
        if not self.codec.shortcut:
            for each, starts in zip(hertz, phases, strict=True):
                yield self.encode([[each]], starts[:, None], frames)
            return
        points, rate = self.cycle_points, self.codec.geometry.latent_rate
        few = phases.shape[1] * frames * self.codec.geometry.layers[-1].kernel < points
        for some in map(list, batched(range(len(hertz)), CYCLE_POINTS_AT_ONCE // points, strict=False)):
            seconds = (self.first + np.arange(frames)) / rate
            angles = phases[some, :, None] + 2 * np.pi * hertz[some, None, None] * seconds
            if few:
                turns = angles.reshape(len(some), -1) / (2 * np.pi)
                latents = self.codec.encode_steady(hertz[some], AMPLITUDE, points, turns)
            else:
                reading = fft.irfft(np.exp(-1j * angles[..., None] * np.arange(points // 2 + 1)), points)
                cycles = self.codec.encode_steady(hertz[some], AMPLITUDE, points)
                latents = reading.astype(np.float32) @ cycles[:, None]
            yield from latents.reshape(*angles.shape, -1).swapaxes(2, 3)

    def _period(self, hertz: np.ndarray, frames: int) -> int:
        """The frames after which the audio repeats, and so must a stack of convolutions; at most `frames`."""
        if not self.codec.shortcut:
            return frames
        cycles = np.outer(np.arange(1, frames), hertz / self.codec.geometry.latent_rate)
        return 1 + int(np.append(np.abs(cycles - cycles.round()).max(1) < 1e-9, True).argmax())

    @cached_property
    def cycle_points(self) -> int:
        """Up to `phases`. An encoder that distorts little, as an untrained one, needs fewer."""
        cycles = self.codec.encode_steady(np.array([103.7, 1033.7, 3037.3]), AMPLITUDE, self.phases)
        power = (np.abs(fft.rfft(cycles, axis=1)[:, 1:]) ** 2).sum(2)  # (tones, harmonics)
        harmonics = (power > power.sum(1, keepdims=True) * NEGLIGIBLE).any(0).nonzero()[0].max(initial=0) + 1
        return min(self.phases, 2 * int(harmonics) + 2)
