"""Where each supported architecture keeps its convolutional encoder, and how its latent is decoded."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from sonoprism.codec.adapters.wrapper import Codec
from sonoprism.codec.presets import MIMI_NOTE
from sonoprism.errors import ModelError
from sonoprism.model.stft import STFT


class Applied(nn.Module):
    """`function(module, input)` as a module, so that hooks and tracing still find the layers."""

    def __init__(self, module: nn.Module, function: Callable[[Any, Tensor], Tensor]) -> None:
        super().__init__()
        self.module, self.function = module, function

    def forward(self, tensor: Tensor) -> Tensor:
        return self.function(self.module, tensor)


def _encodec(model: Any, quantize: bool) -> Codec:
    if model.config.normalize:
        raise ModelError("This EnCodec rescales each chunk outside its latent, which isn't supported.")

    def decode(latent: Tensor) -> Tensor:
        return model.decoder(model.quantizer.decode(model.quantizer.encode(latent)) if quantize else latent)

    rate, channels = model.config.sampling_rate, model.config.audio_channels
    return Codec(model.encoder, rate, decode, audio_channels=channels, quantized=quantize)


def _dac(model: Any, quantize: bool) -> Codec:
    def decode(latent: Tensor) -> Tensor:
        return model.decoder(model.quantizer(latent)[0] if quantize else latent)

    return Codec(model.encoder, model.config.sampling_rate, decode, quantized=quantize)


def _mimi(model: Any, quantize: bool) -> Codec:
    quantizer = model.quantizer
    halves = (quantizer.semantic_residual_vector_quantizer, quantizer.acoustic_residual_vector_quantizer)

    def decode(latent: Tensor) -> Tensor:
        attended = model.encoder.encoder_transformer(latent.transpose(1, 2)).last_hidden_state
        frames = model.encoder.downsample(attended.transpose(1, 2))
        if quantize:
            return model.decode(quantizer.encode(frames).transpose(0, 1)).audio_values
        # The decoder reads the quantisers' output space, so their projections stay.
        return model.decoder(sum(half.output_proj(half.input_proj(frames)) for half in halves)).audio_values

    encoder = model.encoder.encoder_seanet
    return Codec(encoder, model.config.sampling_rate, decode, notes=(MIMI_NOTE,), quantized=quantize)


def _wav2vec2(model: Any, quantize: bool) -> Codec:
    return Codec(Applied(model.feature_extractor, lambda encoder, audio: encoder(audio[:, 0])), 16000)


def _oobleck(model: Any, quantize: bool) -> Codec:
    # The first half of the channels is the posterior's mean, the second its scale.
    mean = Applied(model.encoder, lambda encoder, audio: encoder(audio).chunk(2, dim=1)[0])
    return Codec(mean, model.config.sampling_rate, model.decoder, audio_channels=model.config.audio_channels)


@dataclass(frozen=True)
class Architecture:
    library: str
    model_class: str
    wrap: Callable[[Any, bool], Codec]


ARCHITECTURES = {
    "encodec": Architecture("transformers", "EncodecModel", _encodec),
    "dac": Architecture("transformers", "DacModel", _dac),
    "mimi": Architecture("transformers", "MimiModel", _mimi),
    "wav2vec2": Architecture("transformers", "Wav2Vec2Model", _wav2vec2),
    "oobleck": Architecture("diffusers", "AutoencoderOobleck", _oobleck),
}


def stft_codec(sample_rate: int, window: int, hop: int) -> Codec:
    """The control: a Hann STFT whose channels are each bin's real and imaginary parts."""
    stft = STFT(window + window % 2, hop)

    def decode(latent: Tensor) -> Tensor:
        spectra = latent.transpose(1, 2).unflatten(2, (-1, 2))
        return stft.inverse(spectra, latent.shape[-1] * hop)[:, None]

    def encode(transform: STFT, audio: Tensor) -> Tensor:
        return torch.flatten(transform(audio[:, 0]), 2).transpose(1, 2)

    return Codec(Applied(stft, encode), sample_rate, decode, name="stft")
