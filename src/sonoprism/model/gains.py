"""The form that reads magnitudes alone, and gives each track a real gain for each bin.

It can't repair phase, but for a given time it learns much more than the forms that can.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from sonoprism.model.config import ModelConfig
from sonoprism.model.forms import COMPRESSION, POWER_FLOOR
from sonoprism.model.phase import LowFilter, PhaseSteps

TYPICAL_MAGNITUDE = 0.6  # after compression; inputs that are centred are learnt sooner
LARGEST_GAIN = 1.2  # where two voices cancel, each is louder than their sum


class GainEncoder(nn.Module):
    """One token for each band of bins. The bin at the Nyquist frequency is not read."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.widths, self.context_bins, self.n_fft = config.token_widths, config.context_bins, config.n_fft
        self.bands = nn.ModuleList(nn.Linear(width + self.context_bins, config.dim) for width in self.widths)
        self.phase = PhaseSteps(config) if config.phase_features else None

    def forward(self, spectrum: Tensor) -> Tensor:
        real, imag = spectrum[:, :, :-1].unbind(-1)
        power = (real * real + imag * imag) / self.n_fft + POWER_FLOOR
        magnitude = (power.log() * (COMPRESSION / 2)).exp()
        parts = (2 * (magnitude - TYPICAL_MAGNITUDE)).split(self.widths, dim=-1)
        if self.context_bins:  # a band is too narrow to show the pitch that its harmonics belong to
            context = magnitude[..., : self.context_bins]
            context = context - context.mean(-1, keepdim=True)
            parts = [torch.cat([part, context], dim=-1) for part in parts]
        tokens = [band(part) for band, part in zip(self.bands, parts, strict=True)]
        for index, addition in enumerate(self.phase(spectrum, magnitude) if self.phase else []):
            tokens[index] = tokens[index] + addition
        return torch.stack(tokens, dim=2)


class GainHead(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.tracks, self.eps = config.tracks, config.eps
        self.bands = nn.ModuleList(
            nn.Linear(config.dim, self.tracks * width) for width in config.token_widths
        )
        self.filter = LowFilter(config) if config.filter_frames > 1 else None

    def forward(self, tokens: Tensor, mixture: Tensor) -> Tensor:
        rms = torch.linalg.vector_norm(tokens, dim=-1, keepdim=True) * tokens.shape[-1] ** -0.5
        normalised = (tokens / (rms + self.eps)).unbind(2)
        pairs = zip(self.bands, normalised, strict=True)
        logits = torch.cat([band(token).unflatten(-1, (self.tracks, -1)) for band, token in pairs], dim=-1)
        gains = F.pad(LARGEST_GAIN * logits.float().sigmoid(), (0, 1)).transpose(1, 2)
        parts = [gains * part[:, None] for part in mixture.unbind(-1)]
        for part, correction in zip(
            parts, self.filter(normalised, mixture) if self.filter else [], strict=False
        ):
            part[..., : correction.shape[-1]] += correction
        return torch.stack(parts, dim=-1)
