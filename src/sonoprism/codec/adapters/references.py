"""Two front ends with no weights, which an encoder is measured against."""

import numpy as np
import torch
from torch import Tensor, nn

from sonoprism.codec.adapters.architectures import Applied
from sonoprism.codec.adapters.wrapper import Codec
from sonoprism.model.stft import STFT

MEL_BANDS = 80
MEL_FLOOR = 1e-6  # of a full-scale sine's power


def stft_codec(sample_rate: int, window: int, hop: int) -> Codec:
    """A Hann STFT whose channels are each bin's real and imaginary parts."""
    stft = STFT(window + window % 2, hop)

    def decode(latent: Tensor) -> Tensor:
        spectra = latent.transpose(1, 2).unflatten(2, (-1, 2))
        return stft.inverse(spectra, latent.shape[-1] * hop)[:, None]

    def encode(transform: STFT, audio: Tensor) -> Tensor:
        return torch.flatten(transform(audio[:, 0]), 2).transpose(1, 2)

    return Codec(Applied(stft, encode), sample_rate, decode, name="stft", settings={"reference": "stft"})


class LogMel(nn.Module):
    """The log of a Hann STFT's power in triangles that are evenly spaced on HTK's mel scale."""

    triangles: Tensor  # (bands, bins)
    window: Tensor

    def __init__(self, sample_rate: int, window: int, hop: int) -> None:
        super().__init__()
        edges = 700 * np.expm1(np.linspace(0, np.log1p(sample_rate / 2 / 700), MEL_BANDS + 2))
        bins = np.fft.rfftfreq(window, 1 / sample_rate)
        triangles = [np.interp(bins, edges[band : band + 3], [0, 1, 0]) for band in range(MEL_BANDS)]
        self.register_buffer("triangles", torch.tensor(np.array(triangles), dtype=torch.float32))
        self.register_buffer("window", torch.hann_window(window) * 4 / window)
        self.hop = hop

    def forward(self, audio: Tensor) -> Tensor:
        spectra = torch.stft(
            audio[:, 0],
            len(self.window),
            self.hop,
            window=self.window,
            pad_mode="constant",
            return_complex=True,
        )
        return torch.log10(self.triangles @ (spectra.real**2 + spectra.imag**2) + MEL_FLOOR)


def mel_codec(sample_rate: int, window: int, hop: int) -> Codec:
    return Codec(
        LogMel(sample_rate, window, hop), sample_rate, name="log-mel", settings={"reference": "log-mel"}
    )


REFERENCES = {"stft": stft_codec, "log-mel": mel_codec}
