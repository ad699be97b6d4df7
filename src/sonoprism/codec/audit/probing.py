"""Play steady tones into an encoder and keep the frames that see no padding."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from sonoprism.codec.adapters.wrapper import Codec

AMPLITUDE = 0.07
SETTLE_SECONDS = 0.25  # for recurrent and global layers

Tick = Callable[[], None]  # called after each unit of work


def tones(hertz: ArrayLike, phases: ArrayLike, samples: int, rate: int) -> np.ndarray:
    """(..., samples), where the leading axes are those of `hertz` and `phases` broadcast together."""
    cycles = np.asarray(hertz)[..., None] * (np.arange(samples) / rate)
    return AMPLITUDE * np.sin(2 * np.pi * cycles + np.asarray(phases)[..., None])


class Probe:
    """Finds once where the clean frames start, whether the encoder pads before, around or not at all."""

    def __init__(self, codec: Codec) -> None:
        self.codec, self.hop = codec, codec.geometry.hop
        settle = 0 if codec.is_local else math.ceil(SETTLE_SECONDS * codec.geometry.latent_rate)
        self.spare = codec.edge_frames + settle
        span = self.spare + 1
        noise = np.random.default_rng(0).normal(0, AMPLITUDE, (1, 3 * span * self.hop))
        middle = codec.encode(noise[:, span * self.hop : 2 * span * self.hop])[0]
        whole = codec.encode(noise)[0, :, span : span + middle.shape[-1]]
        self.first = int(np.abs(middle - whole).sum(0).argmin())

    def samples(self, frames: int) -> int:
        return (frames + self.spare) * self.hop

    def encode(self, hertz: ArrayLike, phases: ArrayLike, frames: int) -> np.ndarray:
        """(signals, components) -> (signals, channels, frames)"""
        audio = tones(hertz, phases, self.samples(frames), self.codec.sample_rate).sum(1)
        return self.codec.encode(audio)[..., self.first : self.first + frames]
