"""A small speaker embedding: dilated convolutions over a log-mel spectrum, pooled by attention."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from sonoprism.model.config import VoiceprintConfig
from sonoprism.model.stft import STFT

MEL_BREAK_HZ = 700.0
POWER_FLOOR = 1e-3  # of the mean power, so that the depth of a pause carries no weight
PATTERN_BANDS, PATTERN_FLOOR = 80, 1e-4  # enough to show harmonics, and the faint treble
PATTERN_LAYERS = 5


def mel_filters(config: VoiceprintConfig, bands: int) -> Tensor:
    """Triangular filters, evenly spaced in mels: (bins, bands)."""
    mels = torch.log1p(torch.linspace(0, config.sample_rate / 2, config.n_fft // 2 + 1) / MEL_BREAK_HZ)
    centres = torch.linspace(0, mels[-1].item(), bands + 2)[1:-1]
    return (1 - (mels[:, None] - centres).abs() / centres[0]).clamp_min(0)


def conv_unit(inputs: int, outputs: int, kernel: int, dilation: int = 1, stride: int = 1) -> nn.Sequential:
    conv = nn.Conv1d(inputs, outputs, kernel, stride, dilation * (kernel // 2), dilation)
    return nn.Sequential(conv, nn.ReLU(), nn.BatchNorm1d(outputs))


class Patterns(nn.Module):
    """2-D convolutions. They share weights along frequency, and so learn more from few voices."""

    filters: Tensor

    def __init__(self, config: VoiceprintConfig) -> None:
        super().__init__()
        width = config.pattern_channels

        def unit(inputs: int, outputs: int, kernel: int, stride: tuple[int, int]) -> nn.Sequential:
            conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
            return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))

        self.register_buffer("filters", mel_filters(config, PATTERN_BANDS), persistent=False)
        self.first = unit(1, width, 5, (2, 2))
        self.blocks = nn.ModuleList(unit(width, width, 3, (1, 1 if i else 2)) for i in range(PATTERN_LAYERS))
        self.out = nn.Linear(width * PATTERN_BANDS // 4, config.channels)

    def forward(self, power: Tensor) -> Tensor:
        """(batch, frames, bins) -> (batch, channels, frames / 2)"""
        image = (power @ self.filters + PATTERN_FLOOR).log()[..., None].permute(0, 3, 1, 2) / 4 + 0.5
        x = self.blocks[0](self.first(image).contiguous(memory_format=torch.channels_last))
        for block in self.blocks[1:]:
            x = x + block(x)
        return self.out(x.permute(0, 2, 3, 1).flatten(2)).mT


class Voiceprint(nn.Module):
    filters: Tensor

    def __init__(self, config: VoiceprintConfig) -> None:
        super().__init__()
        self.config = config
        width = config.channels
        self.stft = STFT(config.n_fft, config.hop)
        self.register_buffer("filters", mel_filters(config, config.mel_bands), persistent=False)
        self.stem = nn.Sequential(
            nn.BatchNorm1d(config.mel_bands), conv_unit(config.mel_bands, width, 5, stride=2)
        )
        self.patterns = Patterns(config) if config.pattern_channels else None
        self.blocks = nn.ModuleList(conv_unit(width, width, 3, dilation=1 + i) for i in range(config.blocks))
        self.widen = conv_unit(width, 2 * width, 1)
        self.attention = nn.Sequential(nn.Conv1d(2 * width, 64, 1), nn.Tanh(), nn.Conv1d(64, 2 * width, 1))
        self.project = nn.Sequential(nn.BatchNorm1d(4 * width), nn.Linear(4 * width, config.size))

    def forward(self, speech: Tensor) -> Tensor:
        """(batch, samples) -> unit vectors, (batch, size). The level of the speech does not matter."""
        real, imag = self.stft(speech).unbind(-1)
        power = real * real + imag * imag
        power = power / power.mean(dim=(1, 2), keepdim=True).clamp_min(1e-20)
        x = self.stem((power @ self.filters + POWER_FLOOR).log().mT)  # (batch, channels, frames)
        if self.patterns:
            x = x + self.patterns(power)
        for block in self.blocks:
            x = x + block(x)
        x = self.widen(x)
        weights = self.attention(x).softmax(dim=-1)
        mean = (weights * x).sum(-1)
        deviation = (weights * (x - mean[..., None]).square()).sum(-1).clamp_min(1e-5).sqrt()
        return F.normalize(self.project(torch.cat([mean, deviation], dim=1)).float(), dim=1)
