"""Mimi's causal convolutions on a CPU: the library's weights, as matrix products over cache-sized blocks."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import torch
from torch import Tensor, nn

from sonoprism.codec.adapters.products import FixedLinear

BLOCK_ELEMENTS = 200_000  # of one activation, so that a few fit a core's cache
FEWEST_ROWS = 512  # with fewer, a product spends its time on reading the weights


def _elu(values: Tensor, out: Tensor) -> Tensor:
    """By exp(x) - 1 = 1 / sigmoid(-x) - 2, since torch's sigmoid is three times as fast as its exp."""
    below = torch.neg(values, out=out).relu_().sigmoid_().reciprocal_().sub_(2)
    return torch.maximum(below, values, out=out)


@dataclass(frozen=True, eq=False)
class Convolution:
    """With the ELU before it, if there is one. A transposed one yields several steps from each."""

    product: FixedLinear  # (kernel * inputs) -> (steps yielded * outputs)
    kernel: int
    stride: int
    yielded: int
    outputs: int
    activated: bool

    @classmethod
    def of(cls, layer: Any, activated: bool) -> Convolution:
        conv, (stride,), (kernel,) = layer.conv, layer.conv.stride, layer.conv.kernel_size
        weight, bias = conv.weight.detach(), conv.bias.detach()
        if isinstance(conv, nn.ConvTranspose1d):
            # (inputs, outputs, taps, yielded) -> (yielded, outputs, taps, inputs)
            weight = weight.unflatten(2, (-1, stride)).permute(3, 1, 2, 0).flip(2)
            product = FixedLinear(weight.reshape(stride * conv.out_channels, -1), bias.repeat(stride))
            return cls(product, kernel // stride, 1, stride, conv.out_channels, activated)
        product = FixedLinear(weight.transpose(1, 2).flatten(1), bias)
        return cls(product, kernel, stride, 1, conv.out_channels, activated)

    def over_time(self, block: Tensor, pasts: dict[Convolution, Tensor]) -> Tensor:
        """(batch, steps, inputs) -> (batch, steps, outputs). `pasts` carries the end of the last block."""
        (batch, steps, inputs), reach = block.shape, self.kernel - self.stride
        padded = block.new_empty(batch, reach + steps, inputs)
        padded[:, :reach] = pasts.get(self, 0)
        _elu(block, padded[:, reach:]) if self.activated else padded[:, reach:].copy_(block)
        pasts[self] = padded[:, steps:].clone()
        windows = padded.flatten(1).unfold(1, self.kernel * inputs, self.stride * inputs)
        return self.product(windows).view(batch, -1, self.outputs)

    def over_phase(self, cycle: Tensor, cycles_a_step: Tensor) -> Tensor:
        """(tones, phases, inputs) -> (tones, phases, outputs). A delay is a turn of the phase."""
        phases = cycle.shape[1]
        if self.activated:
            cycle = _elu(cycle, torch.empty_like(cycle))
        delays = torch.arange(self.kernel) - (self.kernel - self.stride)
        turns = (cycles_a_step[:, None] * delays % 1).float()  # (tones, kernel)
        # Trigonometric interpolation, as a circulant matrix for each tone and tap.
        spectra = torch.exp(2j * math.pi * turns[..., None] * torch.arange(phases // 2 + 1))
        lags = (torch.arange(phases)[:, None] - torch.arange(phases)) % phases
        turning = torch.fft.irfft(spectra, phases)[..., lags].transpose(1, 2).flatten(1, 2)
        return self.product((turning @ cycle).view(len(cycle), phases, -1))


Step = Convolution | tuple[Convolution, ...]  # a tuple is a residual branch


class Seanet:
    """Stands in for a `MimiEncoder` or a `MimiDecoder` whose weights no longer change."""

    def __init__(self, module: Any) -> None:
        self.module = module

    @staticmethod
    def fits(config: Any) -> bool:
        plain = not config.use_conv_shortcut and config.num_residual_layers == config.audio_channels == 1
        causal = config.use_causal_conv and config.trim_right_ratio == 1
        return plain and causal and config.pad_mode == "constant"

    @cached_property
    def stages(self) -> list[list[Step]]:
        """Cut where the rate changes, on the side with the smaller activations."""
        stages: list[list[Step]] = [[]]
        for step in _steps(self.module.layers):
            if isinstance(step, Convolution) and step.yielded > 1:
                stages.append([])
            stages[-1].append(step)
            if isinstance(step, Convolution) and step.stride > 1:
                stages.append([])
        return stages

    @cached_property
    def hop(self) -> int:
        return math.prod(getattr(stage[-1], "stride", 1) for stage in self.stages)

    def __call__(self, signal: Tensor) -> Tensor:
        """(batch, channels, steps) in and out. The steps must be a whole number of hops."""
        signal = signal.transpose(1, 2)
        for stage in self.stages:
            signal = _in_blocks(stage, signal)
        return signal.transpose(1, 2)

    def steady_cycle(self, cycles_a_sample: Tensor, amplitude: float, phases: int) -> Tensor:
        """An encoder's frame for endless sines, by their phase at its start: (tones, phases, channels).

        Every layer's answer to a steady tone is periodic in the tone's phase, so one cycle stands for
        any length of audio.
        """
        sine = amplitude * torch.sin(2 * math.pi * torch.arange(phases) / phases)
        cycle, cycles_a_step = sine[:, None].expand(len(cycles_a_sample), -1, 1), cycles_a_sample.double()
        for stage in self.stages:
            cycle = _through(stage, cycle, partial(Convolution.over_phase, cycles_a_step=cycles_a_step))
            cycles_a_step = cycles_a_step * getattr(stage[-1], "stride", 1)
        return cycle


def _steps(layers: Any) -> list[Any]:
    steps: list[Step] = []
    for before, layer in zip([None, *layers], layers, strict=False):
        if hasattr(layer, "block"):
            steps.append(tuple(_steps(layer.block)))
        elif not isinstance(layer, nn.ELU):
            steps.append(Convolution.of(layer, isinstance(before, nn.ELU)))
    return steps


def _in_blocks(stage: list[Step], signal: Tensor) -> Tensor:
    """(batch, steps, channels) in and out."""
    whole = [step for step in stage if isinstance(step, Convolution)]
    stride, yielded = whole[-1].stride, whole[0].yielded
    width = whole[0].outputs * yielded
    rows = max(
        FEWEST_ROWS, BLOCK_ELEMENTS * torch.get_num_threads() // width // stride
    )  # of the last product
    output = signal.new_empty(len(signal), signal.shape[1] // stride * yielded, whole[-1].outputs)
    together = max(1, rows * stride // signal.shape[1])
    for batch, places in zip(signal.split(together), output.split(together), strict=True):
        run = partial(Convolution.over_time, pasts={})
        for block, place in zip(batch.split(rows * stride, 1), places.split(rows * yielded, 1), strict=True):
            place.copy_(_through(stage, block, run))
    return output


def _through(steps: Any, signal: Tensor, run: Callable[[Convolution, Tensor], Tensor]) -> Tensor:
    for step in steps:
        signal = _through(step, signal, run).add_(signal) if isinstance(step, tuple) else run(step, signal)
    return signal
