"""The published encoders that we know by name. Their geometry needs no torch and no download."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from sonoprism.codec.geometry.layers import GLOBAL_NORM, RECURRENT, Geometry, Layer

# Dilations of the residual units before each downsampling, and their kernel.
BLOCK_STYLES = {"seanet": ((1,), 3), "dac": ((1, 3, 9), 7)}

MIMI_NOTE = (
    "These are Mimi's convolutions. A transformer with a 10 s window, a stride of 2 and the quantiser follow."
)


def block_layers(strides: Sequence[int], style: str, last_kernel: int = 3) -> tuple[Layer, ...]:
    """The usual codec encoder: residual units, then a kernel of twice the stride, for each stride."""
    dilations, kernel = BLOCK_STYLES[style]
    layers = [Layer(7, name="input")]
    for block, stride in enumerate(strides, 1):
        layers += [Layer(kernel, 1, dilation, f"block {block} residual") for dilation in dilations]
        layers.append(Layer(2 * stride, stride, name=f"block {block} downsample"))
    return (*layers, Layer(last_kernel, name="output"))


@dataclass(frozen=True)
class Preset:
    architecture: str
    repository: str | None
    geometry: Geometry
    config: dict[str, Any] = field(default_factory=dict)  # where it differs from the class's defaults


def _dac(kilohertz: int, sample_rate: int, strides: list[int]) -> Preset:
    geometry = Geometry(sample_rate, block_layers(strides, "dac"))
    config = {"sampling_rate": sample_rate, "downsampling_ratios": strides}
    return Preset("dac", f"descript/dac_{kilohertz}khz", geometry, config)


_WAV2VEC2_LAYERS = tuple(
    Layer(kernel, stride, name=f"layer {depth}")
    for depth, (kernel, stride) in enumerate([(10, 5), *[(3, 2)] * 4, (2, 2), (2, 2)], 1)
)

PRESETS = {
    "encodec": Preset(
        "encodec",
        "facebook/encodec_24khz",
        Geometry(24000, block_layers([2, 4, 5, 8], "seanet", 7), (f"The LSTM is {RECURRENT}.",)),
    ),
    "dac": _dac(44, 44100, [2, 4, 8, 8]),
    "dac-24khz": _dac(24, 24000, [2, 4, 5, 8]),
    "dac-16khz": _dac(16, 16000, [2, 4, 5, 8]),
    "stable-audio": Preset(
        "oobleck", "stabilityai/stable-audio-open-1.0", Geometry(44100, block_layers([2, 4, 4, 8, 8], "dac"))
    ),
    "mimi": Preset(
        "mimi", "kyutai/mimi", Geometry(24000, block_layers([4, 5, 6, 8], "seanet"), (MIMI_NOTE,))
    ),
    "wav2vec2": Preset(
        "wav2vec2",
        "facebook/wav2vec2-base-960h",
        Geometry(16000, _WAV2VEC2_LAYERS, (f"The GroupNorm is {GLOBAL_NORM}.",)),
    ),
    "stft": Preset("stft", None, Geometry(16000, (Layer(2048, 320, name="window"),))),
    "log-mel": Preset("log-mel", None, Geometry(16000, (Layer(2048, 320, name="window"),))),
}


def find_preset(name: str) -> Preset | None:
    """By short name, architecture, or repository with or without its owner, in any case."""
    wanted = name.lower().replace("_", "-")
    wanted = "log-mel" if wanted in ("mel", "logmel") else wanted
    for short_name, preset in PRESETS.items():
        repository = (preset.repository or short_name).replace("_", "-")
        if wanted in (short_name, preset.architecture, repository, repository.split("/")[-1]):
            return preset
    return None
