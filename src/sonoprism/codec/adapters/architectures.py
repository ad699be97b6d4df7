"""Where each supported architecture keeps its convolutional encoder, and how its latent is decoded."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn

from sonoprism.codec.adapters.products import fix_linears
from sonoprism.codec.adapters.seanet import Seanet
from sonoprism.codec.adapters.wrapper import Codec
from sonoprism.codec.geometry.presets import MIMI_NOTE
from sonoprism.errors import ModelError


class Applied(nn.Module):
    """`function(module, input)` as a module, so that hooks and tracing still find the layers."""

    def __init__(self, module: nn.Module, function: Callable[[Any, Tensor], Tensor]) -> None:
        super().__init__()
        self.module, self.function = module, function

    def forward(self, tensor: Tensor) -> Tensor:
        return self.function(self.module, tensor)


@dataclass(frozen=True)
class Options:
    quantize: bool = True
    bandwidth: float | None = None  # kbit/s; by default, every codebook
    frozen: bool = False  # the weights are on the CPU, and nobody else holds them


def _codebooks(options: Options, most: int, steps_a_second: float, size: int) -> dict[str, Any]:
    """As many codebooks as fit the bandwidth, and the bandwidth that they take."""
    each = steps_a_second * math.log2(size) / 1000
    count = most if options.bandwidth is None else options.bandwidth / each + 1e-6
    if not 1 <= count < most + 1:
        raise ModelError(f"This codec's bandwidth is from {each:g} to {most * each:g} kbit/s.")
    return {"codebooks": int(count), "bandwidth_kbps": round(int(count) * each, 4)}


def _quantized(
    encoder: nn.Module,
    sample_rate: int,
    options: Options,
    settings: dict[str, Any],
    tokenize: Callable[[Tensor], tuple[Tensor, Tensor]],
    synthesise: Callable[[Tensor], Tensor],
    bypass: Callable[[Tensor], Tensor] = lambda latent: latent,
) -> Codec:
    def decode(latent: Tensor) -> Tensor:
        return synthesise(tokenize(latent)[1] if options.quantize else bypass(latent))

    return Codec(
        encoder, sample_rate, decode, quantized=options.quantize, tokenizer=tokenize, settings=settings
    )


def _encodec(model: Any, options: Options) -> Codec:
    config, quantizer = model.config, model.quantizer
    if config.normalize:
        raise ModelError("This EnCodec rescales each chunk outside its latent, which isn't supported.")
    settings = _codebooks(options, len(quantizer.layers), config.frame_rate, config.codebook_size)

    def tokenize(latent: Tensor) -> tuple[Tensor, Tensor]:
        tokens = quantizer.encode(latent)[: settings["codebooks"]]
        return tokens.transpose(0, 1), quantizer.decode(tokens)

    codec = _quantized(model.encoder, config.sampling_rate, options, settings, tokenize, model.decoder)
    return replace(codec, audio_channels=config.audio_channels)


def _dac(model: Any, options: Options) -> Codec:
    config = model.config
    steps_a_second = config.sampling_rate / math.prod(config.downsampling_ratios)
    settings = _codebooks(options, config.n_codebooks, steps_a_second, config.codebook_size)

    def tokenize(latent: Tensor) -> tuple[Tensor, Tensor]:
        vectors, tokens, *_ = model.quantizer(latent, settings["codebooks"])
        return tokens, vectors

    return _quantized(model.encoder, config.sampling_rate, options, settings, tokenize, model.decoder)


def _mimi(model: Any, options: Options) -> Codec:
    front, back, quantizer = model.encoder, model.decoder, model.quantizer
    halves = (quantizer.semantic_residual_vector_quantizer, quantizer.acoustic_residual_vector_quantizer)
    settings = _codebooks(
        options, quantizer.max_num_quantizers, quantizer.frame_rate, quantizer.codebook_size
    )
    quick = options.frozen and Seanet.fits(front.config) and Seanet.fits(back.config)
    to_audio = Seanet(back.decoder_seanet) if quick else back.decoder_seanet
    if quick:
        fix_linears(front.encoder_transformer)
        fix_linears(back.decoder_transformer)

    def attend(transformer: nn.Module, latent: Tensor) -> Tensor:
        return transformer(latent.transpose(1, 2)).last_hidden_state.transpose(1, 2)

    def tokenize(latent: Tensor) -> tuple[Tensor, Tensor]:
        steps = front.downsample(attend(front.encoder_transformer, latent))
        tokens = quantizer.encode(steps, settings["codebooks"]).transpose(0, 1)
        return tokens, quantizer.decode(tokens)

    def bypass(latent: Tensor) -> Tensor:
        """The decoder reads the quantisers' output space, so their projections stay."""
        steps = front.downsample(attend(front.encoder_transformer, latent))
        return torch.stack([half.output_proj(half.input_proj(steps)) for half in halves]).sum(0)

    def synthesise(vectors: Tensor) -> Tensor:
        return to_audio(attend(back.decoder_transformer, back.upsample(vectors)))

    encoder, rate = front.encoder_seanet, model.config.sampling_rate
    codec = _quantized(encoder, rate, options, settings, tokenize, synthesise, bypass)
    return replace(codec, notes=(MIMI_NOTE,), shortcut=Seanet(encoder) if quick else None)


def _wav2vec2(model: Any, options: Options) -> Codec:
    return Codec(Applied(model.feature_extractor, lambda encoder, audio: encoder(audio[:, 0])), 16000)


def _oobleck(model: Any, options: Options) -> Codec:
    # The first half of the channels is the posterior's mean, the second its scale.
    mean = Applied(model.encoder, lambda encoder, audio: encoder(audio).chunk(2, dim=1)[0])
    return Codec(mean, model.config.sampling_rate, model.decoder, audio_channels=model.config.audio_channels)


@dataclass(frozen=True)
class Architecture:
    library: str
    model_class: str
    wrap: Callable[[Any, Options], Codec]


ARCHITECTURES = {
    "encodec": Architecture("transformers", "EncodecModel", _encodec),
    "dac": Architecture("transformers", "DacModel", _dac),
    "mimi": Architecture("transformers", "MimiModel", _mimi),
    "wav2vec2": Architecture("transformers", "Wav2Vec2Model", _wav2vec2),
    "oobleck": Architecture("diffusers", "AutoencoderOobleck", _oobleck),
}
