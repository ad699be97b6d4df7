"""Mimi's causal convolutions on a CPU: the library's weights, as matrix products over cache-sized blocks."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import torch
from torch import Tensor, nn

from sonoprism.codec.adapters.products import FixedLinear, TiledFilter

BLOCK_ELEMENTS = 200_000  # of one activation, so that a few fit a core's cache
FEWEST_ROWS = 512  # with fewer, a product spends its time on reading the weights
TILED_WEIGHTS = range(10_000, 2_000_000)  # fewer save less than the transform costs; more get too few rows


def _elu(values: Tensor, out: Tensor) -> Tensor:
    """By exp2, since torch's own ELU takes twice as long."""
    below = torch.clamp(values, max=0, out=out).mul_(math.log2(math.e)).exp2_().sub_(1)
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
    tiled: TiledFilter | None  # the same, over time

    @classmethod
    def of(cls, layer: Any, activated: bool) -> Convolution:
        conv, (stride,), (kernel,) = layer.conv, layer.conv.stride, layer.conv.kernel_size
        weight, bias = conv.weight.detach(), conv.bias.detach()
        yielded, taps = 1, kernel // stride
        if isinstance(conv, nn.ConvTranspose1d):
            # (inputs, outputs, taps, yielded) -> (yielded, outputs, taps, inputs)
            weight = weight.unflatten(2, (-1, stride)).permute(3, 1, 2, 0).flip(2).flatten(0, 1)
            bias, kernel, stride, yielded = bias.repeat(stride), taps, 1, stride
        else:
            weight = weight.transpose(1, 2)
        weight = weight.flatten(1)
        pays = taps in (2, 3) and kernel == taps * stride and weight.numel() in TILED_WEIGHTS
        tiled = TiledFilter(weight.unflatten(1, (taps, -1)), bias) if pays else None
        return cls(FixedLinear(weight, bias), kernel, stride, yielded, conv.out_channels, activated, tiled)

    def over_time(self, block: Tensor, pasts: dict[Convolution, Tensor]) -> Tensor:
        """(batch, steps, inputs) -> (batch, steps, outputs). `pasts` carries the end of the last block."""
        (batch, steps, inputs), reach = block.shape, self.kernel - self.stride
        rows, end = steps // self.stride, reach + steps
        spare = self.tiled.spare(rows) * self.stride if self.tiled else 0
        padded = block.new_empty(batch, end + spare, inputs)
        padded[:, :reach], padded[:, end:] = pasts.get(self, 0), 0
        _elu(block, padded[:, reach:end]) if self.activated else padded[:, reach:end].copy_(block)
        pasts[self] = padded[:, steps:end].clone()
        if self.tiled:
            output = self.tiled(padded.view(batch, -1, self.stride * inputs))[:, :rows]
        else:
            windows = padded.flatten(1).unfold(1, self.kernel * inputs, self.stride * inputs)
            output = self.product(windows.contiguous())
        return output.view(batch, -1, self.outputs)

    def over_phase(self, cycle: Tensor, cycles_a_step: Tensor, turns: Tensor | None = None) -> Tensor:
        """(tones, phases, inputs) -> (tones, phases, outputs), or only at `turns`, (tones, count)."""
        phases = cycle.shape[1]
        if self.activated:
            cycle = _elu(cycle, torch.empty_like(cycle))
        turns = torch.arange(phases)[None] / phases if turns is None else turns
        # Trigonometric interpolation: (tones, turns * kernel, phases)
        angles = (
            -2
            * math.pi
            * self.taps_at(turns, cycles_a_step).float()[..., None]
            * torch.arange(phases // 2 + 1)
        )
        reading = torch.fft.irfft(torch.complex(angles.cos(), angles.sin()), phases)
        return self.product((reading @ cycle).view(len(cycle), turns.shape[1], -1))

    def taps_at(self, turns: Tensor, cycles_a_step: Tensor) -> Tensor:
        """(tones, count) -> (tones, count * kernel): the phase that each tap sees. A delay is a turn."""
        delays = torch.arange(self.kernel) - (self.kernel - self.stride)
        return (turns[..., None] + cycles_a_step[:, None, None] * delays).flatten(1) % 1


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

    def steady_cycle(
        self, cycles_a_sample: Tensor, amplitude: float, phases: int, turns: Tensor | None = None
    ) -> Tensor:
        """An encoder's frame for endless sines, by their phase at its start: (tones, phases, channels).

        Every layer's answer to a steady tone is periodic in the tone's phase, so one cycle stands for
        any length of audio. With `turns`, (tones, count), it gives only the frames at those phases, which
        spares most of the work of the two largest layers.
        """
        sine = amplitude * torch.sin(2 * math.pi * torch.arange(phases) / phases)
        cycle, cycles_a_step = sine[:, None].expand(len(cycles_a_sample), -1, 1), cycles_a_sample.double()
        *early, down, last = (step for stage in self.stages for step in stage)
        assert isinstance(down, Convolution) and isinstance(last, Convolution)
        for step in early:
            cycle = _through([step], cycle, partial(Convolution.over_phase, cycles_a_step=cycles_a_step))
            cycles_a_step = cycles_a_step * getattr(step, "stride", 1)
        cycles_a_frame = cycles_a_step * down.stride
        if turns is None:
            return last.over_phase(down.over_phase(cycle, cycles_a_step), cycles_a_frame)
        taps = down.over_phase(cycle, cycles_a_step, last.taps_at(turns, cycles_a_frame))
        return last.product(_elu(taps, torch.empty_like(taps)).view(*turns.shape, -1))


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
