"""How each form turns a spectrum into tokens, and tokens into the spectra of the tracks.

An encoder maps (batch, frames, bins, 2) to (batch, frames, tokens, dim). A head maps the tokens
and the mixture's spectrum to (batch, tracks, frames, bins, 2). All of it is real-valued, for ONNX.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from sonoprism.model.config import ModelConfig

COMPRESSION = 0.3  # the power that magnitudes are raised to
POWER_FLOOR = 1e-6
TAP_GAIN = 0.1  # keeps an untrained filter close to a plain mask


def multiply(a: Tensor, b: Tensor) -> Tensor:
    """The complex product of two (..., 2) tensors."""
    (a_real, a_imag), (b_real, b_imag) = a.unbind(-1), b.unbind(-1)
    return torch.stack([a_real * b_real - a_imag * b_imag, a_real * b_imag + a_imag * b_real], dim=-1)


class ConvEncoder(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.conv = nn.Conv2d(2, config.dim, 3 if config.form == "direct" else 1, padding="same")
        self.norm = nn.GroupNorm(1, config.dim, config.eps)

    def forward(self, spectrum: Tensor) -> Tensor:
        return self.norm(self.conv(spectrum.permute(0, 3, 1, 2))).permute(0, 2, 3, 1)


class DirectHead(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.conv = nn.ConvTranspose2d(config.dim, 2 * config.tracks, 3, padding=1)

    def forward(self, tokens: Tensor, mixture: Tensor) -> Tensor:
        return self.conv(tokens.permute(0, 3, 1, 2)).unflatten(1, (-1, 2)).movedim(2, -1)


class MaskHead(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.linear = nn.Linear(config.dim, 2 * config.tracks)

    def forward(self, tokens: Tensor, mixture: Tensor) -> Tensor:
        masks = self.linear(tokens).unflatten(-1, (-1, 2)).movedim(3, 1)
        return multiply(masks, mixture[:, None])


class BandLinear(nn.Module):
    """A linear layer of its own for each band: (batch, bands, inputs, frames) -> (..., outputs, frames)."""

    def __init__(self, bands: int, inputs: int, outputs: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(bands, inputs, outputs) * inputs**-0.5)
        self.bias = nn.Parameter(torch.zeros(bands, outputs))

    def forward(self, x: Tensor) -> Tensor:
        return self.weight.mT @ x + self.bias[..., None]


class BandEncoder(nn.Module):
    """One token for each band of bins. The bin at the Nyquist frequency is not read."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.bands, self.phase_features = config.bands, config.phase_features
        features = 7 if config.phase_features else 3
        self.groups = nn.ModuleList(BandLinear(n, width * features, config.dim) for n, width in config.bands)
        self.scale = config.n_fft**-0.5  # white noise of unit variance has magnitudes near 1

    def forward(self, spectrum: Tensor) -> Tensor:
        spectrum = spectrum[:, :, :-1] * self.scale
        power = spectrum.square().sum(-1, keepdim=True) + POWER_FLOOR
        magnitude, phase = power ** (COMPRESSION / 2), spectrum * power.rsqrt()
        features = [magnitude, magnitude * phase]
        if self.phase_features:
            # Phase steps along time and frequency locate a harmonic or an onset within its bin.
            conjugate = torch.cat([phase[..., :1], -phase[..., 1:]], dim=-1)
            for neighbour in F.pad(conjugate, (0, 0, 0, 0, 1, -1)), F.pad(conjugate, (0, 0, 1, -1)):
                features.append(magnitude * multiply(phase, neighbour))
        parts = torch.cat(features, dim=-1).split([n * width for n, width in self.bands], dim=2)
        tokens = [
            group(part.unflatten(2, band).flatten(3).movedim(1, 3)).movedim(3, 1)
            for group, part, band in zip(self.groups, parts, self.bands, strict=True)
        ]
        return torch.cat(tokens, dim=2)


class BandHead(nn.Module):
    """For each track and bin, a complex filter over the mixture's neighbouring frames."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.counts = [n for n, _ in config.bands]
        self.tracks, self.taps = config.tracks, config.filter_frames
        outputs = self.tracks * (1 + 2 * self.taps)  # a gate, and each tap's real and imaginary parts
        self.norm = nn.RMSNorm(config.dim, config.eps)
        self.groups = nn.ModuleList(BandLinear(n, config.dim, width * outputs) for n, width in config.bands)

    def forward(self, tokens: Tensor, mixture: Tensor) -> Tensor:
        # Frames go last, so that every step runs along long rows of memory.
        frames, reach = mixture.shape[1], self.taps // 2
        parts = self.norm(tokens).permute(0, 2, 3, 1).split(self.counts, dim=1)
        outputs = [group(part) for group, part in zip(self.groups, parts, strict=True)]
        raw = torch.cat([output.flatten(1, 2) for output in outputs], dim=1)
        # Each is (batch, bins - 1, tracks, frames).
        gate, *taps = raw.unflatten(1, (mixture.shape[2] - 1, self.tracks, -1)).unbind(3)
        padded = F.pad(mixture[:, :, :-1].permute(0, 2, 3, 1), (reach, reach)).contiguous()
        real, imag = padded.narrow(3, reach, frames).split(1, dim=2)
        for shift, (tap_real, tap_imag) in enumerate(zip(taps[::2], taps[1::2], strict=True)):
            near_real, near_imag = (TAP_GAIN * padded.narrow(3, shift, frames)).split(1, dim=2)
            real = real.addcmul(tap_real, near_real).addcmul(tap_imag, near_imag, value=-1)
            imag = imag.addcmul(tap_real, near_imag).addcmul(tap_imag, near_real)
        # The gate can close fully, which keeps a spare track silent.
        return F.pad((gate.sigmoid() * torch.stack([real, imag])).permute(1, 3, 4, 2, 0), (0, 0, 0, 1))
