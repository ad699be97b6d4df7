"""A norm, a ConvSwiGLU and its residual as one kernel.

The rows of a tile lie end to end with zeros between them, as one long line. Both convolutions work on
pieces of that line by Toom-Cook, so each is one matrix product for each point.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from sonoprism.fast.arithmetic import Norm, accumulate, exp2, round_up, transform
from sonoprism.fast.jit import Array, Int, Vector, build, loop
from sonoprism.fast.processor import LANES
from sonoprism.fast.products import HEIGHT, PRECISIONS, Float32
from sonoprism.fast.toom_cook import ToomCook, transposed
from sonoprism.fast.workers import scratch
from sonoprism.model.layers import DepthwiseSwiGLU, Residual

BATCH = 20 * HEIGHT  # pieces at a time
PLANE = BATCH + 1  # rows kept for each point; odd, so that the points don't compete for the cache's sets
SLICE = 32  # hidden channels that are gated at a time


@dataclass(frozen=True)
class Shape:
    norm: Norm
    hidden: int
    kernel: int
    stride: int
    depthwise: bool
    precision: str

    @property
    def channels(self) -> int:
        """A strided convolution is an ordinary one over `stride` positions stacked as channels."""
        return self.norm.dim * self.stride

    @property
    def taps(self) -> int:
        return 1 if self.depthwise else math.ceil(self.kernel / self.stride)

    @property
    def products(self) -> Float32:
        return PRECISIONS[self.precision]

    @cached_property
    def method(self) -> ToomCook:
        return ToomCook(self.taps, self.products.points)


class FeedForward:
    def __init__(self, residual: Residual, precision: str) -> None:
        layer: Any = residual.layer
        norm, affine = Norm.of(residual.norm)
        up, down, hidden = layer.up.weight, layer.down.weight, len(layer.up.bias) // 2
        if depthwise := isinstance(residual.layer, DepthwiseSwiGLU):
            up, down, stride = up[..., None], down.T[..., None], 1
            local = torch.cat([layer.local.weight[:, 0].T, layer.local.bias[None]])
        else:
            stride, local = layer.stride, torch.empty(0)
        # A lower precision bears fewer points, so with a long kernel it can be no faster than float32.
        shapes = (
            Shape(norm, round_up(hidden, SLICE), layer.kernel, stride, depthwise, p)
            for p in ("float32", precision)
        )
        self.shape = shape = min(shapes, key=lambda s: s.method.cost / s.products.per_float)
        up = self._at_points(_interleave(up))  # (points, 2 * hidden, channels)
        down = self._at_points(F.pad(down, (0, 0, 0, 0, 0, shape.hidden - hidden)))
        self.weights = [
            affine,
            local,
            shape.products.pack(up.unflatten(1, (-1, 2 * SLICE)).transpose(0, 1)),
            _interleave(layer.up.bias),
            shape.products.pack(down.mT),
            layer.down.bias.clone(),
        ]
        build(Kernel, shape)

    def _at_points(self, weight: Tensor) -> Tensor:
        """(hidden, dim, kernel) -> (points, hidden, channels)"""
        shape = self.shape
        weight = F.pad(weight, (0, shape.taps * shape.stride - weight.shape[-1]))
        taps = weight.unflatten(2, (shape.taps, -1)).permute(2, 0, 3, 1).flatten(2)
        return torch.tensordot(torch.from_numpy(shape.method.taps).float(), taps, 1)

    def __call__(self, address: int, rows: int, length: int) -> None:
        """Update (rows, length, dim) in place."""
        shape, method = self.shape, self.shape.method
        period = round_up(length + shape.kernel - shape.stride, shape.stride)
        pieces = math.ceil(rows * period / shape.stride / method.step)
        batch = round_up(math.ceil(pieces / math.ceil(pieces / BATCH)), HEIGHT)
        positions = (pieces * method.step + shape.kernel) * shape.stride
        planes = (method.points * PLANE * width for width in (shape.channels, 2 * SLICE, shape.hidden))
        buffers = scratch(positions * shape.norm.dim, positions * shape.norm.dim, *planes)
        weights = (weight.data_ptr() for weight in self.weights)
        build(Kernel, shape)(address, rows, length, period, positions, pieces, batch, *weights, *buffers)


def _interleave(x: Tensor) -> Tensor:
    """Put each slice of values beside its gates, along the first dimension."""
    halves = F.pad(x.unflatten(0, (2, -1)), (0, 0) * (x.ndim - 1) + (0, -(len(x) // 2) % SLICE))
    return halves.unflatten(1, (-1, SLICE)).transpose(0, 1).flatten(0, 2).contiguous()


@dataclass
class Kernel:
    shape: Shape
    x: Array
    rows: Int
    length: Int
    period: Int  # from the start of one row on the line to the next
    positions: Int  # on the line
    pieces: Int
    batch: Int
    affine: Array
    local: Array  # the depthwise taps, then their bias
    up: Array
    up_bias: Array
    down: Array
    down_bias: Array
    source: Array  # the line before the convolutions
    result: Array  # and after
    outer: Array  # (points, pieces, channels)
    sliced: Array  # (points, pieces, 2 * SLICE)
    inner: Array  # (points, pieces, hidden)

    def run(self) -> None:
        shape, dim = self.shape, self.shape.norm.dim
        x, source, result = self.x.view(self.length * dim, dim), self.source.view(dim), self.result.view(dim)
        margin = shape.kernel - shape.stride
        source_lead, result_lead = (margin // 2, 0) if shape.depthwise else (margin, margin)
        for line, count in (source, self.positions), (result, shape.taps * shape.stride):
            for i in loop(count):
                line[i] = Vector.full(0, dim)
        for row in loop(self.rows):
            for i in loop(self.length):
                shape.norm(x[row, i], self.affine, source[row * self.period + i + source_lead])
        for first in loop(self.pieces, self.batch):
            self.convolve(first, (self.pieces - first).at_most(self.batch))
        for row in loop(self.rows):
            for i in loop(self.length):
                accumulate(x[row, i], [result[row * self.period + i + result_lead], self.down_bias], dim)

    def convolve(self, first: Int, count: Int) -> None:
        """Take `count` pieces from the source line to the result line."""
        shape, products = self.shape, self.shape.products
        channels, hidden, points = shape.channels, shape.hidden, shape.method.points
        outer, sliced, inner = (
            array.view(PLANE * width, width)
            for array, width in ((self.outer, channels), (self.sliced, 2 * SLICE), (self.inner, hidden))
        )
        source, result = (a.view(shape.method.step * channels, channels) for a in (self.source, self.result))
        up_size = products.packed_size(channels, 2 * SLICE)
        up, down = (
            self.up.view(points * up_size, up_size),
            self.down.view(products.packed_size(hidden, channels)),
        )
        for i in loop(count):
            self.to_points(source[first + i], outer.swapped()[i])
            products.encode(outer.swapped()[i], points, channels)
        for s in loop(hidden // SLICE):
            for p in loop(points):
                for i, c, values in products.linear(outer[p], up[s, p], count, channels, 2 * SLICE):
                    sliced[p, i, c] = values
            for i in loop(count):
                self.gate(
                    sliced.swapped()[i], self.up_bias[s * 2 * SLICE], inner.swapped()[i].after(0, s * SLICE)
                )
        for p in loop(points):
            products.encode(inner[p], count, hidden)
            for i, c, values in products.linear(inner[p], down[p], count, hidden, channels):
                outer[p, i, c] = values
        for i in loop(count):
            self.from_points(outer.swapped()[i], result[first + i])

    def to_points(self, piece: Array, out: Array) -> None:
        shape, n = self.shape, math.gcd(self.shape.channels, LANES)
        for c in loop(shape.channels, n):
            if shape.depthwise:
                local = self.local.view(shape.channels)
                terms = (local[k, c].read(n) * piece[k, c].read(n) for k in range(shape.kernel))
                values = [sum(terms, local[shape.kernel, c].read(n))]
            else:
                inputs = [piece[i, c].read(n) for i in range(shape.method.points)]
                values = transform(transposed(shape.method.wide), inputs)
            for p, value in enumerate(values):
                out[p, c] = value

    def gate(self, at_points: Array, bias: Array, out: Array) -> None:
        """From the first convolution's points, through value * silu(gate), to the second's."""
        method = self.shape.method

        def positions(c: Int) -> list[Vector]:
            sums, offset = [at_points[p, c].read(LANES) for p in range(method.points)], bias[c].read(LANES)
            return [value + offset for value in transform(transposed(method.narrow), sums)]

        for c in loop(SLICE, LANES):
            gates = [g / (exp2((g * -math.log2(math.e)).at_most(60)) + 1) for g in positions(c + SLICE)]
            gated = [value * gate for value, gate in zip(positions(c), gates, strict=True)]
            for p, value in enumerate(transform(method.narrow, gated)):
                out[p, c] = value

    def from_points(self, at_points: Array, piece: Array) -> None:
        shape, n = self.shape, math.gcd(self.shape.channels, LANES)
        for c in loop(shape.channels, n):
            sums = [at_points[p, c].read(n) for p in range(shape.method.points)]
            for i, value in enumerate(transform(shape.method.wide, sums)):
                overlaps = i < shape.taps - 1  # with the piece before
                piece[i, c] = value + piece[i, c].read(n) if overlaps else value
