"""Mimi's causal convolutions on a CPU: the library's weights, as matrix products over cache-sized blocks."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import torch
from torch import Tensor, nn

BLOCK_ELEMENTS = 200_000  # of one activation, so that a few fit a core's cache
FEWEST_ROWS = 512  # with fewer, a product spends its time on reading the weights


def _elu(values: Tensor, out: Tensor) -> Tensor:
    """By exp(x) - 1 = 1 / sigmoid(-x) - 2, since torch's sigmoid is three times as fast as its exp."""
    below = torch.neg(values, out=out).relu_().sigmoid_().reciprocal_().sub_(2)
    return torch.maximum(below, values, out=out)


@dataclass(frozen=True, eq=False)
class Convolution:
    """With the ELU before it, if there is one. A transposed one yields several steps from each."""

    taps: Tensor  # (kernel, inputs, steps yielded * outputs)
    bias: Tensor  # (steps yielded * outputs,)
    stride: int
    outputs: int
    activated: bool

    @classmethod
    def of(cls, layer: Any, activated: bool) -> Convolution:
        conv, (stride,) = layer.conv, layer.conv.stride
        weight, bias = conv.weight.detach(), conv.bias.detach()
        if isinstance(conv, nn.ConvTranspose1d):
            taps = weight.unflatten(2, (-1, stride)).permute(2, 0, 3, 1).flip(0).flatten(2)
            return cls(taps.contiguous(), bias.repeat(stride), 1, conv.out_channels, activated)
        return cls(weight.permute(2, 1, 0).contiguous(), bias, stride, conv.out_channels, activated)

    @cached_property
    def summed_groups(self) -> Tensor:
        return self.taps.view(2, -1, len(self.bias)).sum(0)

    def over_time(self, block: Tensor, pasts: dict[Convolution, Tensor]) -> Tensor:
        """(batch, steps, inputs) -> (batch, steps, outputs). `pasts` carries the end of the last block."""
        (batch, steps, inputs), reach = block.shape, len(self.taps) - self.stride
        padded = block.new_empty(batch, reach + steps, inputs)
        padded[:, :reach] = pasts.get(self, 0)
        _elu(block, padded[:, reach:]) if self.activated else padded[:, reach:].copy_(block)
        pasts[self] = padded[:, steps:].clone()
        if inputs == 1:
            windows = padded[..., 0].unfold(1, len(self.taps), self.stride).contiguous()
            return nn.functional.linear(windows, self.taps[:, 0].T, self.bias)
        # A stride's steps lie side by side as one row, and each group of taps multiplies shifted rows.
        rows = padded.view(-1, self.stride * inputs)
        groups = self.taps.view(-1, rows.shape[1], len(self.bias))
        output, count = block.new_empty(len(rows), len(self.bias)), len(rows) - len(groups) + 1
        paired = count // 2 * 2 if len(groups) == 2 and count >= FEWEST_ROWS // 2 else 0
        if paired:  # Karatsuba: two rows in three products
            even, odd, middle = output[0:paired:2], output[1:paired:2], rows[1:paired:2]
            odd.copy_(torch.addmm(self.bias, middle, self.summed_groups, out=even))
            even.addmm_(rows[0:paired:2] - middle, groups[0])
            odd.addmm_(rows[2 : paired + 1 : 2] - middle, groups[1])
        if paired < count:
            torch.addmm(self.bias, rows[paired:count], groups[0], out=output[paired:count])
            for shift in range(1, len(groups)):
                output[paired:count].addmm_(rows[paired + shift : count + shift], groups[shift])
        return output.view(batch, -1, len(self.bias))[:, : steps // self.stride].reshape(
            batch, -1, self.outputs
        )

    def over_phase(self, cycle: Tensor, cycles_a_step: Tensor) -> Tensor:
        """(tones, phases, inputs) -> (tones, phases, outputs). A delay is a turn of the phase."""
        phases = cycle.shape[1]
        if self.activated:
            cycle = _elu(cycle, torch.empty_like(cycle))
        delays = torch.arange(len(self.taps)) - (len(self.taps) - self.stride)
        turns = (cycles_a_step[:, None] * delays % 1).float()  # (tones, kernel)
        # Trigonometric interpolation, as a circulant matrix for each tone and tap.
        spectra = torch.exp(2j * math.pi * turns[..., None] * torch.arange(phases // 2 + 1))
        lags = (torch.arange(phases)[:, None] - torch.arange(phases)) % phases
        turning = torch.fft.irfft(spectra, phases)[..., lags].transpose(1, 2).flatten(1, 2)
        windows = (turning @ cycle).view(len(cycle), phases, -1)
        return nn.functional.linear(windows, self.taps.flatten(0, 1).T, self.bias)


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
            if isinstance(step, Convolution) and len(step.bias) > step.outputs:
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
            whole = [step for step in stage if isinstance(step, Convolution)]
            stride, width = whole[-1].stride, len(whole[0].bias) if len(stage) > 1 else whole[0].outputs
            rows = max(FEWEST_ROWS * stride, BLOCK_ELEMENTS * torch.get_num_threads() // width)
            items = []
            for batch in signal.split(max(1, rows // signal.shape[1])):
                run = partial(Convolution.over_time, pasts={})
                blocks = batch.split(rows // stride * stride, 1)
                items.append(torch.cat([_through(stage, block, run) for block in blocks], 1))
            signal = torch.cat(items) if len(items) > 1 else items[0]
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


def _through(steps: Any, signal: Tensor, run: Callable[[Convolution, Tensor], Tensor]) -> Tensor:
    for step in steps:
        signal = _through(step, signal, run).add_(signal) if isinstance(step, tuple) else run(step, signal)
    return signal
