"""What lets the `gains` form read and repair phase in its low bands, where most of a voice's energy is.

Both parts start at zero, so a network that grows them gives what it gave before.
"""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from sonoprism.model.config import ModelConfig
from sonoprism.model.forms import POWER_FLOOR, TAP_GAIN, multiply


def zero_linear(inputs: int, outputs: int) -> nn.Linear:
    linear = nn.Linear(inputs, outputs, bias=False)
    nn.init.zeros_(linear.weight)
    return linear


class Neighbours(nn.Module):
    """The points around each low bin, turned so that a steady tone or a click at its centre is in phase."""

    turns: Tensor

    def __init__(self, config: ModelConfig, frame_steps: Sequence[int], bin_steps: Sequence[int]) -> None:
        super().__init__()
        self.bins, self.frame_steps, self.bin_steps = sum(config.low_widths), frame_steps, bin_steps
        advance = -2 * math.pi * config.hop / config.n_fft * torch.arange(self.bins, dtype=torch.float64)
        angles = torch.tensor(frame_steps)[:, None] * advance
        self.register_buffer("turns", torch.stack([angles.cos(), angles.sin()], -1).float(), persistent=False)

    def forward(self, spectrum: Tensor) -> list[Tensor]:
        """(batch, frames, all bins, 2) -> a (batch, frames, low bins, 2) for each step."""
        low = spectrum[:, :, : self.bins]
        earlier = [
            multiply(F.pad(low, (0, 0, 0, 0, -step, step)), turn)
            for step, turn in zip(self.frame_steps, self.turns, strict=True)
        ]
        return earlier + [-F.pad(low, (0, 0, -step, step)) for step in self.bin_steps]


class PhaseSteps(nn.Module):
    """Steps of phase along time and frequency, which locate a harmonic or an onset within its bin."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.widths, self.floor = config.low_widths, POWER_FLOOR * config.n_fft
        self.neighbours = Neighbours(config, [-1], [-1])
        self.bands = nn.ModuleList(zero_linear(4 * width, config.dim) for width in self.widths)

    def forward(self, spectrum: Tensor, magnitude: Tensor) -> list[Tensor]:
        """What to add to each low token."""
        bins = sum(self.widths)
        real, imag = spectrum[:, :, :bins].unbind(-1)
        features = []
        for near in self.neighbours(spectrum):
            near_real, near_imag = near.unbind(-1)
            cos, sin = real * near_real + imag * near_imag, imag * near_real - real * near_imag
            scale = 0.5 * magnitude[..., :bins] * (cos * cos + sin * sin + self.floor**2).rsqrt()
            features += [cos * scale, sin * scale]
        parts = torch.stack(features, dim=-1).split(self.widths, dim=2)
        return [band(part.flatten(2)) for band, part in zip(self.bands, parts, strict=True)]


class LowFilter(nn.Module):
    """For each track and low bin, a complex filter over that bin and its neighbours in time and frequency."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        reach = config.filter_frames // 2
        self.neighbours = Neighbours(config, range(-reach, reach + 1), [-1, 1])
        self.shape = (2 * (config.filter_frames + 2), config.tracks, -1)
        outputs = self.shape[0] * config.tracks
        self.bands = nn.ModuleList(zero_linear(config.dim, outputs * width) for width in config.low_widths)

    def forward(self, tokens: Sequence[Tensor], mixture: Tensor) -> list[Tensor]:
        """The real and imaginary parts to add, each (batch, tracks, frames, low bins)."""
        outputs = [
            band(token).unflatten(-1, self.shape) for band, token in zip(self.bands, tokens, strict=False)
        ]
        taps = torch.cat(outputs, dim=-1).float()  # (batch, frames, 2 * taps, tracks, bins)
        near_real, near_imag = (TAP_GAIN * torch.stack(self.neighbours(mixture), dim=2)).unbind(-1)
        factors = torch.cat([near_real, -near_imag], dim=2), torch.cat([near_imag, near_real], dim=2)
        return [(taps * factor[:, :, :, None]).sum(2).transpose(1, 2) for factor in factors]
