"""Gabor latent refactorisation (GLRF): a fixed bank of narrow filters over each channel, and its inverse."""

import math
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save
from scipy import fft, ndimage

from sonoprism.codec.geometry.aliasing import alias
from sonoprism.errors import ModelError, SonoprismError
from sonoprism.publishing import replacing
from sonoprism.versions import GABOR_BANK

WINDOW_SIGMAS = 3.5
RIDGE = 1e-4  # of the Gram matrix's mean diagonal
MAX_BINS = 2048


@dataclass(frozen=True, eq=False)
class GaborBank:
    """Filters of half-power width `width_hz`, spread over a latent's band. A bin is an alias class."""

    latent_rate: float
    width_hz: float
    inverse: np.ndarray  # (bins,), complex: a channel is the real part of its bins weighted by these

    @classmethod
    def fit(cls, latent_rate: float, width_hz: float) -> GaborBank:
        """Ridge regression on white noise, whose Gram matrix is known exactly, so no data is needed."""
        kernels = _kernels(latent_rate, width_hz)
        features = np.concatenate([kernels.real, kernels.imag])  # (2 * bins, taps)
        gram = features @ features.T
        ridge = RIDGE * gram.diagonal().mean() * np.eye(len(gram))
        real, imaginary = np.split(np.linalg.solve(gram + ridge, features[:, features.shape[1] // 2]), 2)
        return cls(latent_rate, width_hz, real - 1j * imaginary)

    @cached_property
    def kernels(self) -> np.ndarray:
        """(bins, taps), complex"""
        return _kernels(self.latent_rate, self.width_hz)

    @property
    def centres(self) -> np.ndarray:
        return np.linspace(0, self.latent_rate / 2, len(self.inverse))

    def analyse(self, latent: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(channels, frames) -> complex (channels, bins, frames), and the (channels, 1) means taken out."""
        means = latent.mean(-1, keepdims=True)
        return _convolve((latent - means)[:, None], self.kernels), means

    def synthesise(self, coefficients: np.ndarray, means: np.ndarray) -> np.ndarray:
        return (self.inverse @ coefficients).real + means

    def bins_near(self, frequencies: ArrayLike, within_hz: float) -> np.ndarray:
        """(bins,) mask of the bins around the aliases of audio frequencies."""
        aliases = np.atleast_1d(alias(frequencies, self.latent_rate))
        return (np.abs(self.centres[:, None] - aliases) <= within_hz).any(1)

    def band(self, centred: np.ndarray, bins: np.ndarray) -> np.ndarray:
        """Analyse, keep `bins` and synthesise, folded into one filter. (..., frames) in and out."""
        kernel = (self.inverse[bins] @ self.kernels[bins]).real
        return ndimage.convolve1d(centred, kernel, mode="constant")

    def save(self, path: str | Path) -> None:
        shape = np.array([self.latent_rate, self.width_hz], np.float64)
        tensors = {"rate_and_width": shape, "inverse": np.stack([self.inverse.real, self.inverse.imag])}
        with replacing(path) as staged:
            staged.write_bytes(save(tensors, GABOR_BANK.text_stamp()))

    @classmethod
    def load(cls, path: str | Path) -> GaborBank:
        try:
            with safe_open(path, "np") as file:
                GABOR_BANK.check(file.metadata(), path, ModelError)
                latent_rate, width_hz = file.get_tensor("rate_and_width").tolist()
                real, imaginary = file.get_tensor("inverse")
        except (SafetensorError, OSError, ValueError) as error:
            raise ModelError(f"Can't read the Gabor bank {path}: {error}") from error
        bank = cls(latent_rate, width_hz, real + 1j * imaginary)
        if bank.inverse.shape != bank.kernels.shape[:1]:
            raise ModelError(f"The inverse in {path} doesn't fit its bank.")
        return bank


def _kernels(latent_rate: float, width_hz: float) -> np.ndarray:
    if not (width_hz > 0 and 0 < latent_rate / (2 * width_hz) < MAX_BINS):
        raise SonoprismError(
            f"A width of {width_hz:g} Hz at a latent rate of {latent_rate:g} Hz is out of range: "
            f"both must be positive and give at most {MAX_BINS} bins."
        )
    centres = np.linspace(0, 0.5, math.ceil(latent_rate / (2 * width_hz)) + 1)  # cycles a frame
    sigma = math.sqrt(math.log(2)) * latent_rate / (math.pi * width_hz)
    lags = np.arange(-int(WINDOW_SIGMAS * sigma), int(WINDOW_SIGMAS * sigma) + 1)
    window = np.exp(-0.5 * (lags / sigma) ** 2)
    return window / window.sum() * np.exp(2j * np.pi * centres[:, None] * lags)


def _convolve(signals: np.ndarray, kernels: np.ndarray) -> np.ndarray:
    """Centred and zero-padded, along the last axis. The others broadcast."""
    frames, half = signals.shape[-1], kernels.shape[-1] // 2
    size = fft.next_fast_len(frames + 2 * half)
    return fft.ifft(fft.fft(signals, size) * fft.fft(kernels, size))[..., half : half + frames]
