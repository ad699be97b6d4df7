"""A norm, a ConvSwiGLU and its residual as one kernel.

The rows of a tile lie end to end with zeros between them, as one long line. Both convolutions work on
pieces of that line by Toom-Cook, so each is one matrix product for each point.
"""

import math
import os
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch
import torch.nn.functional as F

from sonoprism.fast.arithmetic import SPARE_ROWS, Norm, accumulate, exp2, linear, pack, round_up, transform
from sonoprism.fast.jit import Array, Int, Vector, compile_kernel, loop
from sonoprism.fast.processor import PROCESSOR
from sonoprism.fast.toom_cook import ToomCook, transposed
from sonoprism.fast.workers import scratch
from sonoprism.model.layers import ConvSwiGLU, Residual

PIECES = int(os.environ.get("PIECES", 120))  # at a time
SLICE = int(os.environ.get("SLICE", 32))  # hidden channels at a time
PLANE = PIECES + 1  # rows for each point; odd, so that the points don't compete for the same cache sets


@dataclass(frozen=True)
class Shape:
    norm: Norm
    hidden: int
    kernel: int
    stride: int
    depthwise: bool

    @property
    def channels(self) -> int:
        """A strided convolution is a plain one over `stride` positions stacked as channels."""
        return self.norm.dim * self.stride

    @property
    def taps(self) -> int:
        return 1 if self.depthwise else math.ceil(self.kernel / self.stride)


class FeedForward:
    def __init__(self, residual: Residual) -> None:
        layer: Any = residual.layer
        norm, affine = Norm.of(residual.norm)
        full = isinstance(layer, ConvSwiGLU)
        hidden = len(layer.up.bias) // 2
        self.shape = Shape(norm, round_up(hidden, SLICE), layer.kernel, layer.stride if full else 1, not full)
        self.method = ToomCook(self.shape.taps)
        up, down = (
            (layer.up.weight, layer.down.weight)
            if full
            else (layer.up.weight[..., None], layer.down.weight.T[..., None])
        )
        local = affine if full else torch.cat([layer.local.weight[:, 0].T, layer.local.bias[None]])
        up = self._interleave(self._at_points(up))  # (slices, 2 * SLICE, points, channels)
        down = F.pad(self._at_points(down), (0, 0, 0, 0, 0, self.shape.hidden - hidden))
        self.weights = [
            affine,
            local.contiguous(),
            pack(up.transpose(1, 2)),
            self._interleave(layer.up.bias).contiguous(),
            pack(down.permute(1, 2, 0)),
            layer.down.bias.clone(),
        ]
        _compile(self.shape)

    def _at_points(self, weight: torch.Tensor) -> torch.Tensor:
        """(hidden, dim, kernel) -> (hidden, points, channels)"""
        weight = F.pad(weight, (0, self.shape.taps * self.shape.stride - weight.shape[-1]))
        stacked = weight.mT.reshape(len(weight), self.shape.taps, -1)
        return torch.from_numpy(self.method.taps).float() @ stacked

    def _interleave(self, x: torch.Tensor) -> torch.Tensor:
        """Put each slice of the values beside its gates: (2 * hidden, ...) -> (slices, 2 * SLICE, ...)."""
        halves = x.unflatten(0, (2, -1))
        halves = F.pad(halves, (0, 0) * (x.ndim - 1) + (0, -halves.shape[1] % SLICE))
        return halves.unflatten(1, (-1, SLICE)).transpose(0, 1).flatten(1, 2)

    def __call__(self, address: int, rows: int, length: int) -> None:
        """Update (rows, length, dim) in place."""
        shape, method = self.shape, self.method
        period = round_up(length + shape.kernel - shape.stride, shape.stride)
        pieces = math.ceil(rows * period / shape.stride / method.step)
        batch = round_up(math.ceil(pieces / math.ceil(pieces / PIECES)), 6)
        line = pieces * method.step + shape.kernel
        plane = method.points * PLANE + SPARE_ROWS
        buffers = scratch(
            *[line * shape.channels] * 2, plane * shape.channels, plane * 2 * SLICE, plane * shape.hidden
        )
        weights = (weight.data_ptr() for weight in self.weights)
        _compile(shape)(address, rows, length, period, line * shape.stride, pieces, batch, *weights, *buffers)


@cache
def _compile(shape: Shape) -> Any:
    method = ToomCook(shape.taps)
    dim, channels, hidden, points = shape.norm.dim, shape.channels, shape.hidden, method.points
    margin = shape.kernel - shape.stride
    lead_in, lead_out = (margin // 2, 0) if shape.depthwise else (margin, margin)
    lanes = math.gcd(channels, PROCESSOR.lanes)

    def to_points(line: Array, local: Array, out: Array) -> None:
        for c in loop(channels, lanes):
            if shape.depthwise:
                total = local[shape.kernel, c].read(lanes)
                for k in range(shape.kernel):
                    total += local[k, c].read(lanes) * line[k, c].read(lanes)
                out[0, c] = total
                continue
            inputs = [line[i, c].read(lanes) for i in range(points)]
            for point, value in enumerate(transform(transposed(method.wide), inputs)):
                out[point, c] = value

    def gate(products: Array, bias: Array, out: Array) -> None:
        width = PROCESSOR.lanes
        for c in loop(SLICE, width):
            halves = []
            for start in c + SLICE, c:
                at_points = [products[p, start].read(width) for p in range(points)]
                # A constant is worth itself at every finite point, so it can't be added there.
                offset = bias[start].read(width)
                half = [v + offset for v in transform(transposed(method.narrow), at_points)]
                if not halves:
                    half = [g / (exp2((g * -math.log2(math.e)).at_most(60)) + 1) for g in half]
                halves.append(half)
            gated = [g * v for g, v in zip(*halves, strict=True)]
            for point, value in enumerate(transform(method.narrow, gated)):
                out[point, c] = value

    def from_points(products: Array, line: Array) -> None:
        for c in loop(channels, lanes):
            at_points = [products[p, c].read(lanes) for p in range(points)]
            for i, value in enumerate(transform(method.wide, at_points)):
                line[i, c] = value + line[i, c].read(lanes) if i < shape.taps - 1 else value

    def kernel(
        x: Array, rows: Int, length: Int, period: Int, positions: Int, pieces: Int, batch: Int,
        affine: Array, local: Array, up: Array, up_bias: Array, down: Array, down_bias: Array,
        source: Array, result: Array, narrow: Array, sliced: Array, wide: Array,
    ) -> None:  # fmt: skip
        x = x.view(length * dim, dim, 1)
        source, result = source.view(dim, 1), result.view(dim, 1)
        narrow, sliced, wide = (
            a.view(w, PLANE * w, 1) for a, w in ((narrow, channels), (sliced, 2 * SLICE), (wide, hidden))
        )
        plane = lambda a, p: a.view(a.strides[1])[p].view(a.strides[0], 1)
        piece = lambda a, i: a.view(method.step * channels)[i].view(channels, 1)
        for i in loop(positions):
            source[i] = Vector.full(0, dim)
        for i in loop(shape.kernel):
            result[i] = Vector.full(0, dim)
        for row in loop(rows):
            for i in loop(length):
                shape.norm(x[row, i], affine, source[row * period + i + lead_in])
        for first in loop(pieces, batch):
            count = (pieces - first).at_most(batch)
            for i in loop(count):
                to_points(piece(source, first + i), local.view(dim, 1), narrow[i])
            for start in loop(hidden, SLICE):
                for p in loop(points):
                    weight = up.view(2 * points * channels, 2 * SLICE * channels, 1)[start, p]
                    for i, c, values in linear(plane(narrow, p), weight, count, channels, 2 * SLICE):
                        sliced[i, p, c] = values
                for i in loop(count):
                    gate(sliced[i], up_bias[start * 2], wide[i, 0, start].view(PLANE * hidden, 1))
            for p in loop(points):
                for i, c, values in linear(
                    plane(wide, p), down[p * channels * hidden], count, hidden, channels
                ):
                    narrow[i, p, c] = values
            for i in loop(count):
                from_points(narrow[i], piece(result, first + i))
        for row in loop(rows):
            for i in loop(length):
                accumulate(x[row, i], [result[row * period + i + lead_out], down_bias], dim)

    return compile_kernel(kernel)
