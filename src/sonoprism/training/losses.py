"""Losses between estimates and references of shape (..., samples). Each gives one value for each pair."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from sonoprism.metrics import projection_energies
from sonoprism.model.stft import STFT
from sonoprism.permutation import best_order

SI_SNR_LIMIT_DB = 70
WINDOWS = (256, 512, 768, 1024)


def energy(x: Tensor) -> Tensor:
    return x.square().sum(-1)


def si_snr_loss(estimate: Tensor, reference: Tensor) -> Tensor:
    """The paper's separation loss: negative zero-mean SI-SNR. A silent reference teaches nothing."""
    target, error = projection_energies(estimate, reference, 1e-12)
    loss = 10 * ((error + 1e-12).log10() - (target + 1e-20).log10())
    return loss.clamp(-SI_SNR_LIMIT_DB, SI_SNR_LIMIT_DB)


def multi_resolution_loss(estimate: Tensor, reference: Tensor) -> Tensor:
    """The paper's enhancement loss: absolute errors of the waveform and of four spectrograms."""
    estimate = estimate * ((estimate * reference).sum(-1) / (energy(estimate) + 1e-8))[..., None]

    def magnitudes(x: Tensor, window: int) -> Tensor:
        padded = F.pad(x.reshape(-1, x.shape[-1]), (window // 2, window // 2), mode="reflect")
        return torch.fft.rfft(padded.unfold(-1, window, window // 2)).abs().reshape(*x.shape[:-1], -1)

    spectral = [(magnitudes(estimate, w) - magnitudes(reference, w)).abs().sum(-1) for w in WINDOWS]
    return 0.5 * (estimate - reference).abs().sum(-1) + 0.5 * torch.stack(spectral).mean(0)


def snr_loss(estimate: Tensor, reference: Tensor, mixture: Tensor, floor_db: float) -> Tensor:
    """The error in dB against the mixture. It keeps the scale and allows silent references.

    The floor is added to the error's amplitude. That bounds the gradient of easy items, such as lone
    talkers, which would otherwise drown the rest, and yet it keeps improving them.
    """
    error = (energy(estimate - reference) / (energy(mixture) + 1e-12) + 1e-6).sqrt()
    return 20 * (error + 10 ** (floor_db / 20)).log10()


def compressed_magnitudes(stft: STFT, audio: Tensor) -> Tensor:
    """(..., samples) -> (..., frames * bins). Errors in these weigh quiet sounds more, as hearing does."""
    power = energy(stft(audio.reshape(-1, audio.shape[-1])))
    return ((power + 1e-8) ** 0.15).reshape(*audio.shape[:-1], -1)


def at_best_order(loss: Callable[[Tensor, Tensor], Tensor], estimates: Tensor, references: Tensor) -> Tensor:
    """From (batch, tracks, samples) to the loss of each reference at the best order, (batch, tracks)."""
    pairwise = loss(estimates[:, None], references[:, :, None])  # (batch, references, estimates)
    return pairwise.gather(2, best_order(-pairwise.detach())[..., None])[..., 0]
