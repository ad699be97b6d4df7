"""What kernel sizes and strides alone say about an encoder. Plain arithmetic: no torch, no numpy."""

import math
import re
from dataclasses import dataclass
from typing import Any

from sonoprism.errors import SonoprismError
from sonoprism.versions import CODEC_FIGURES

MAX_SAMPLE_RATE = 768_000
MAX_LAYERS = 1000
MAX_RECEPTIVE_FIELD = 10**12

RECURRENT = "a recurrent layer: a frame also depends on everything before it"
GLOBAL_NORM = "a norm over time: a frame also depends on the whole input"
ATTENTION = "an attention layer: a frame also depends on frames outside the receptive field"


@dataclass(frozen=True)
class Layer:
    kernel: int
    stride: int = 1
    dilation: int = 1
    name: str = ""

    @property
    def reach(self) -> int:
        """How many steps of its own input the layer adds to the receptive field."""
        return (self.kernel - 1) * self.dilation


@dataclass(frozen=True)
class Geometry:
    """`layers` is the longest path from the waveform to the latent, residual branches included."""

    sample_rate: int
    layers: tuple[Layer, ...]
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        check_sample_rate(self.sample_rate)

    @property
    def hop(self) -> int:
        return math.prod(layer.stride for layer in self.layers)

    @property
    def latent_rate(self) -> float:
        return self.sample_rate / self.hop

    @property
    def receptive_field(self) -> int:
        """In samples."""
        field = 1
        for layer in reversed(self.layers):
            field = (field - 1) * layer.stride + layer.reach + 1
        return field

    @property
    def resolution_hz(self) -> float:
        """The physical bound on a filter's width."""
        return self.sample_rate / self.receptive_field

    @property
    def unstrided_field(self) -> int:
        return 1 + sum(layer.reach for layer in self.layers)

    def totals(self) -> dict[str, Any]:
        return {
            "hop": self.hop,
            "latent_rate": self.latent_rate,
            "receptive_field": self.receptive_field,
            "resolution_hz": self.resolution_hz,
        }

    def to_dict(self) -> dict[str, Any]:
        """The totals, and the same figures after each layer."""
        return {
            **CODEC_FIGURES.stamp(),
            "sample_rate": self.sample_rate,
            **self.totals(),
            "unstrided_field": self.unstrided_field,
            "unstrided_resolution_hz": self.latent_rate / self.unstrided_field,
            "notes": list(self.notes),
            "layers": [
                vars(layer) | Geometry(self.sample_rate, self.layers[: depth + 1]).totals()
                for depth, layer in enumerate(self.layers)
            ],
        }


def check_sample_rate(sample_rate: int) -> None:
    if not 1 <= sample_rate <= MAX_SAMPLE_RATE:
        raise SonoprismError(f"The sample rate must be from 1 to {MAX_SAMPLE_RATE} Hz, not {sample_rate}.")


def parse_layers(text: str) -> tuple[Layer, ...]:
    """Read "K:S[:D],...": each layer's kernel, stride and optional dilation."""
    entries = [entry.strip() for entry in text.split(",") if entry.strip()]
    if not 1 <= len(entries) <= MAX_LAYERS:
        raise SonoprismError(f"Give from 1 to {MAX_LAYERS} layers, as in 7:1,8:4,3:1:2.")
    layers: list[Layer] = []
    for entry in entries:
        if not re.fullmatch(r"[1-9]\d{0,6}(\s*:\s*[1-9]\d{0,6}){1,2}", entry):
            raise SonoprismError(
                f"Can't read the layer {entry!r}. Write KERNEL:STRIDE or KERNEL:STRIDE:DILATION "
                "in positive whole numbers, with commas between layers."
            )
        kernel, stride, *dilation = map(int, entry.split(":"))
        layers.append(Layer(kernel, stride, dilation[0] if dilation else 1, f"layer {len(layers) + 1}"))
    stack = Geometry(1, tuple(layers))
    if max(stack.hop, stack.receptive_field) > MAX_RECEPTIVE_FIELD:
        raise SonoprismError(f"These layers span more than {MAX_RECEPTIVE_FIELD:.0e} samples.")
    return tuple(layers)
