"""A norm, a ConvSwiGLU and its residual as one kernel.

The rows of a tile lie end to end with zeros between them, as one long line. Both convolutions work on
pieces of that line by Toom-Cook, so each is one matrix product for each point.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from sonoprism.fast.arithmetic import Norm, accumulate, clear, logistic_divisor, round_up, transform
from sonoprism.fast.calling import Layout, prepare
from sonoprism.fast.jit import Array, Int, Vector, build, loop
from sonoprism.fast.processor import LANES
from sonoprism.fast.products import HEIGHT, PRECISIONS, Float32
from sonoprism.model.layers import DepthwiseSwiGLU, Residual
from sonoprism.toom_cook import ToomCook, transposed

BATCH = 20 * HEIGHT  # pieces at a time
SLICE = 32  # hidden channels that are gated at a time


def plane(batch: int) -> int:
    """Rows kept for each point; odd, so that the points don't compete for the cache's sets."""
    return batch + 1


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
    def leads(self) -> tuple[int, int]:
        """Where a row starts within its period, on the source line and on the result line."""
        margin = self.kernel - self.stride
        return (margin // 2, 0) if self.depthwise else (margin, margin)

    @property
    def products(self) -> Float32:
        return PRECISIONS[self.precision]

    @cached_property
    def method(self) -> ToomCook:
        return ToomCook(self.taps, self.products.points)


class FeedForward:
    def __init__(self, residual: Residual, precision: str) -> None:
        layer: Any = residual.layer
        depthwise = isinstance(residual.layer, DepthwiseSwiGLU)
        norm, hidden = Norm.of(residual.norm)[0], round_up(len(layer.up.bias) // 2, SLICE)
        # A lower precision bears fewer points, so with a long kernel it can be no faster than float32.
        shapes = (
            Shape(norm, hidden, layer.kernel, 1 if depthwise else layer.stride, depthwise, p)
            for p in ("float32", precision)
        )
        self.shape = min(shapes, key=lambda s: s.method.cost / s.products.per_float)
        self.pack(**self.arrange(residual))
        build(Kernel, self.shape)

    def arrange(self, residual: Residual) -> dict[str, Tensor]:
        """The parameters as the kernel uses them. Gradients flow back through this."""
        layer: Any = residual.layer
        up, down, local = layer.up.weight, layer.down.weight, torch.empty(0)
        if self.shape.depthwise:
            up, down = up[..., None], down.T[..., None]
            local = torch.cat([layer.local.weight[:, 0].T, layer.local.bias[None]])
        return {
            "affine": Norm.of(residual.norm)[1],
            "local": local,
            "up": self._at_points(_interleave(up)),  # (points, 2 * hidden, channels)
            "up_bias": _interleave(layer.up.bias),
            "down": self._at_points(F.pad(down, (0, 0, 0, 0, 0, self.shape.hidden - len(down)))),
            "down_bias": layer.down.bias.clone(),
        }

    def pack(self, *, up: Tensor, down: Tensor, **vectors: Tensor) -> None:
        pack, slices = self.shape.products.pack, up.unflatten(1, (-1, 2 * SLICE)).transpose(0, 1)
        self.weights = {"up": pack(slices), "down": pack(down.mT), **vectors}

    def _at_points(self, weight: Tensor) -> Tensor:
        """(hidden, dim, kernel) -> (points, hidden, channels)"""
        shape = self.shape
        weight = F.pad(weight, (0, shape.taps * shape.stride - weight.shape[-1]))
        taps = weight.unflatten(2, (shape.taps, -1)).permute(2, 0, 3, 1).flatten(2)
        return torch.tensordot(torch.from_numpy(shape.method.taps).float(), taps, 1)

    def __call__(self, x: Tensor) -> None:
        """Update (rows, length, dim) in place."""
        self.run(Kernel, x)

    def run(self, kernel: type, x: Tensor, **arrays: Tensor) -> None:
        rows, length, _ = x.shape
        prepare(kernel, self.shape, rows=rows, length=length)(x=x, **self.weights, **arrays)


class Line(NamedTuple):
    period: int  # from the start of one row to the next
    positions: int
    pieces: int
    batch: int

    @staticmethod
    def of(shape: Shape, rows: int, length: int, largest_batch: int) -> Line:
        period = round_up(length + shape.kernel - shape.stride, shape.stride)
        pieces = math.ceil(rows * period / shape.stride / shape.method.step)
        batch = round_up(math.ceil(pieces / math.ceil(pieces / largest_batch)), HEIGHT)
        return Line(period, (pieces * shape.method.step + shape.kernel) * shape.stride, pieces, batch)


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
    period: Int
    positions: Int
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
    outer: Array
    sliced: Array
    inner: Array

    @staticmethod
    def layout(shape: Shape, rows: int, length: int, batch: int = BATCH) -> Layout:
        dim, points, packed = shape.norm.dim, shape.method.points, shape.products.packed_shape
        line = Line.of(shape, rows, length, batch)
        given = {
            "x": (rows, length, dim),
            "affine": (2, dim),
            "local": (shape.kernel + 1, dim) if shape.depthwise else (0,),
            "up": (shape.hidden // SLICE, points, *packed(shape.channels, 2 * SLICE)),
            "up_bias": (2 * shape.hidden,),
            "down": (points, *packed(shape.hidden, shape.channels)),
            "down_bias": (dim,),
        }
        scratch = {
            "source": (line.positions, dim),
            "result": (line.positions, dim),
            "outer": (points, plane(batch), shape.channels),
            "sliced": (points, plane(batch), 2 * SLICE),
            "inner": (points, plane(batch), shape.hidden),
        }
        return Layout({"rows": rows, "length": length, **line._asdict()}, given, scratch)

    def run(self) -> None:
        shape, dim = self.shape, self.shape.norm.dim
        x, result = self.x.view(self.length * dim, dim), self.result.view(self.period * dim, dim)
        self.convolve_rows()
        for row in loop(self.rows):
            for i in loop(self.length):
                accumulate(x[row, i], [result[row, i + shape.leads[1]], self.down_bias], dim)

    def convolve_rows(self) -> None:
        """Lay the normalised rows on the source line, and fill the result line."""
        shape, dim = self.shape, self.shape.norm.dim
        x, source = self.x.view(self.length * dim, dim), self.source.view(self.period * dim, dim)
        clear(self.source, self.positions, dim)
        clear(self.result, shape.taps * shape.stride, dim)
        for row in loop(self.rows):
            for i in loop(self.length):
                shape.norm(x[row, i], self.affine, source[row, i + shape.leads[0]])
        for first in loop(self.pieces, self.batch):
            self.convolve(first, (self.pieces - first).at_most(self.batch))

    def convolve(self, first: Int, count: Int) -> None:
        """Take `count` pieces from the source line to the result line."""
        shape, products = self.shape, self.shape.products
        channels, hidden, points = shape.channels, shape.hidden, shape.method.points
        outer, sliced, inner = (
            array.view(plane(BATCH) * width, width)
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
        for c in loop(SLICE, LANES):
            gates = [g / logistic_divisor(g) for g in self.at_positions(at_points, c + SLICE, bias)]
            gated = [v * g for v, g in zip(self.at_positions(at_points, c, bias), gates, strict=True)]
            for p, value in enumerate(transform(self.shape.method.narrow, gated)):
                out[p, c] = value

    def at_positions(self, at_points: Array, c: Int, bias: Array | None = None) -> list[Vector]:
        """One register of hidden channels, at each position of a piece."""
        method = self.shape.method
        sums = [at_points[p, c].read(LANES) for p in range(method.points)]
        values = transform(transposed(method.narrow), sums)
        return [value + bias[c].read(LANES) for value in values] if bias else values

    def from_points(self, at_points: Array, piece: Array) -> None:
        shape, n = self.shape, math.gcd(self.shape.channels, LANES)
        for c in loop(shape.channels, n):
            sums = [at_points[p, c].read(n) for p in range(shape.method.points)]
            for i, value in enumerate(transform(shape.method.wide, sums)):
                overlaps = i < shape.taps - 1  # with the piece before
                piece[i, c] = value + piece[i, c].read(n) if overlaps else value
