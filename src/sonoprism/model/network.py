"""TF-Locoformer, from a mixture's waveform to the waveforms of its tracks."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from sonoprism.model.config import ModelConfig
from sonoprism.model.forms import BandEncoder, BandHead, ConvEncoder, DirectHead, MaskHead
from sonoprism.model.gains import GainEncoder, GainHead
from sonoprism.model.layers import DualPathBlock
from sonoprism.model.stft import STFT

FORMS = {
    "direct": (ConvEncoder, DirectHead),
    "mask": (ConvEncoder, MaskHead),
    "bands": (BandEncoder, BandHead),
    "gains": (GainEncoder, GainHead),
}


class TFLocoformer(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.config = config
        encoder, head = FORMS[config.form]
        self.stft = STFT(config.n_fft, config.hop, config.window)
        self.encoder = encoder(config)
        self.blocks = nn.Sequential(*(DualPathBlock(config) for _ in range(config.blocks)))
        self.head = head(config)

    def forward(self, mixture: Tensor) -> Tensor:
        """(batch, samples) -> (batch, tracks, samples), at the config's sample rate."""
        spectrum, scale = self.analyse(mixture)
        return self.synthesise(self.separate_spectrum(spectrum), scale, mixture.shape[-1])

    def analyse(self, mixture: Tensor) -> tuple[Tensor, Tensor | None]:
        """(batch, samples) -> its spectrum, and the deviation that it was divided by, if any."""
        samples = mixture.shape[-1]
        # A length just short of a whole hop would have the inverse STFT divide its end by almost zero.
        mixture = F.pad(mixture, (0, max(-samples % self.config.hop, self.config.n_fft - samples)))
        if not self.config.normalize_variance:
            return self.stft(mixture), None
        scale = mixture[:, : max(samples, 2)].std(dim=-1, keepdim=True)
        return self.stft(mixture / torch.where(scale > 0, scale, 1.0)), scale

    def synthesise(self, spectra: Tensor, scale: Tensor | None, samples: int) -> Tensor:
        tracks = self.stft.inverse(spectra, samples)
        return tracks if scale is None else tracks * scale[:, None]

    def separate_spectrum(self, spectrum: Tensor) -> Tensor:
        """(batch, frames, bins, 2) -> (batch, tracks, frames, bins, 2). Float32, even under autocast."""
        return self.head(self.blocks(self.encoder(spectrum)), spectrum).to(spectrum.dtype)
