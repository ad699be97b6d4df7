"""The short-time Fourier transform and its inverse. Spectra are real: (..., frames, bins, 2)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class STFT(nn.Module):
    """Centred, one-sided and unnormalised, with a periodic Hann window or its square root."""

    window: Tensor

    def __init__(self, n_fft: int, hop: int, window: str = "hann") -> None:
        super().__init__()
        self.n_fft, self.hop = n_fft, hop
        hann = torch.hann_window(n_fft)
        self.register_buffer("window", hann.sqrt() if window == "sqrt_hann" else hann, persistent=False)

    def forward(self, audio: Tensor) -> Tensor:
        """(batch, samples) -> (batch, frames, bins, 2). Needs more than n_fft / 2 samples."""
        padded = F.pad(audio, (self.n_fft // 2, self.n_fft // 2), mode="reflect")
        return torch.view_as_real(torch.fft.rfft(padded.unfold(-1, self.n_fft, self.hop) * self.window))

    def inverse(self, spectra: Tensor, samples: int) -> Tensor:
        """(..., frames, bins, 2) -> (..., samples).

        torch.istft would do, but it waits for the device, which rules out CUDA graphs.
        """
        frames = torch.fft.irfft(torch.view_as_complex(spectra.contiguous()), self.n_fft) * self.window
        weights = self.window.square().expand(frames.shape[-2:])
        kept = slice(self.n_fft // 2, self.n_fft // 2 + samples)
        return self._overlap_add(frames)[..., kept] / self._overlap_add(weights)[kept]

    def _overlap_add(self, frames: Tensor) -> Tensor:
        """(..., frames, n_fft) -> (..., samples)"""
        pieces = F.pad(frames, (0, -self.n_fft % self.hop)).split(self.hop, dim=-1)
        shifted = [F.pad(piece, (0, 0, i, len(pieces) - 1 - i)) for i, piece in enumerate(pieces)]
        return sum(shifted[1:], shifted[0]).flatten(-2)
