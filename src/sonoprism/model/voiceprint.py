"""A small speaker embedding: dilated convolutions over a log-mel spectrum, pooled by attention."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from sonoprism.model.config import VoiceprintConfig
from sonoprism.model.stft import STFT

MEL_BREAK_HZ = 700.0
POWER_FLOOR = 1e-3  # of the mean power, so that the depth of a pause carries no weight


def mel_filters(config: VoiceprintConfig) -> Tensor:
    """Triangular filters, evenly spaced in mels: (bins, mel_bands)."""
    mels = torch.log1p(torch.linspace(0, config.sample_rate / 2, config.n_fft // 2 + 1) / MEL_BREAK_HZ)
    centres = torch.linspace(0, mels[-1].item(), config.mel_bands + 2)[1:-1]
    return (1 - (mels[:, None] - centres).abs() / centres[0]).clamp_min(0)


def conv_unit(inputs: int, outputs: int, kernel: int, dilation: int = 1, stride: int = 1) -> nn.Sequential:
    conv = nn.Conv1d(inputs, outputs, kernel, stride, dilation * (kernel // 2), dilation)
    return nn.Sequential(conv, nn.ReLU(), nn.BatchNorm1d(outputs))


class Voiceprint(nn.Module):
    filters: Tensor

    def __init__(self, config: VoiceprintConfig) -> None:
        super().__init__()
        self.config = config
        width = config.channels
        self.stft = STFT(config.n_fft, config.hop)
        self.register_buffer("filters", mel_filters(config), persistent=False)
        self.stem = nn.Sequential(
            nn.BatchNorm1d(config.mel_bands), conv_unit(config.mel_bands, width, 5, stride=2)
        )
        self.blocks = nn.ModuleList(conv_unit(width, width, 3, dilation=1 + i) for i in range(config.blocks))
        self.widen = conv_unit(width, 2 * width, 1)
        self.attention = nn.Sequential(nn.Conv1d(2 * width, 64, 1), nn.Tanh(), nn.Conv1d(64, 2 * width, 1))
        self.project = nn.Sequential(nn.BatchNorm1d(4 * width), nn.Linear(4 * width, config.size))

    def forward(self, speech: Tensor) -> Tensor:
        """(batch, samples) -> unit vectors, (batch, size). The level of the speech does not matter."""
        power = self.stft(speech).square().sum(-1)
        power = power / power.mean(dim=(1, 2), keepdim=True).clamp_min(1e-20)
        x = self.stem((power @ self.filters + POWER_FLOOR).log().mT)  # (batch, channels, frames)
        for block in self.blocks:
            x = x + block(x)
        x = self.widen(x)
        weights = self.attention(x).softmax(dim=-1)
        mean = (weights * x).sum(-1)
        deviation = (weights * (x - mean[..., None]).square()).sum(-1).clamp_min(1e-5).sqrt()
        return F.normalize(self.project(torch.cat([mean, deviation], dim=1)).float(), dim=1)
