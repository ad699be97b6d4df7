"""A norm, self-attention and its residual as one kernel.

Each lane of a vector holds a query of its own, so the softmax needs no sums across lanes.
"""

import math
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor

from sonoprism.fast.arithmetic import Norm, accumulate, exp2, round_up, spans
from sonoprism.fast.calling import Layout, Shapes, prepare
from sonoprism.fast.jit import Array, Int, Variable, Vector, loop
from sonoprism.fast.processor import LANES
from sonoprism.fast.products import PRECISIONS, SPARE_ROWS, fitting_height, product
from sonoprism.fast.workers import CACHE_LINE
from sonoprism.model.layers import Residual, rotary_angles


@dataclass(frozen=True)
class Shape:
    norm: Norm
    heads: int
    head_size: int
    rotary: bool
    precision: str
    queries: int = 2 * LANES  # at a time

    def for_length(self, length: int) -> Shape:
        return self if length > LANES else replace(self, queries=LANES)

    @property
    def width(self) -> int:
        return self.heads * self.head_size

    @property
    def pitch(self) -> int:
        """Floats from one position's q, k and v to the next. The gap spreads them over the cache's sets."""
        return 3 * self.width + CACHE_LINE


class Attention:
    def __init__(self, residual: Residual, precision: str) -> None:
        layer: Any = residual.layer
        head_size = layer.out.in_features // layer.heads
        self.shape = Shape(Norm.of(residual.norm)[0], layer.heads, head_size, layer.rotary, precision)
        self.pack(**self.arrange(residual))

    def arrange(self, residual: Residual) -> dict[str, Tensor]:
        """The parameters as the kernel uses them. Gradients flow back through this."""
        layer: Any = residual.layer
        query, key, value = layer.qkv.weight.chunk(3)
        query = query * (math.log2(math.e) / math.sqrt(self.shape.head_size))  # the softmax is in base 2
        affine = Norm.of(residual.norm)[1]
        return {"affine": affine, "project": torch.cat([query, key, value]), "merge": layer.out.weight}

    def pack(self, *, affine: Tensor, project: Tensor, merge: Tensor) -> None:
        pack = PRECISIONS[self.shape.precision].pack
        self.weights = {"affine": affine, "project": pack(project), "merge": pack(merge)}

    def __call__(self, x: Tensor) -> None:
        """Update (rows, length, dim) in place."""
        self.run(Kernel, x)

    def run(self, kernel: type, x: Tensor, **arrays: Tensor) -> None:
        rows, length, _ = x.shape
        shape = self.shape.for_length(length)
        turns = rotary_turns(length if shape.rotary else 0, shape.head_size)
        prepare(kernel, shape, rows=rows, length=length)(x=x, turns=turns, **self.weights, **arrays)


def buffer_shapes(shape: Shape, positions: int, length: int) -> Shapes:
    padded = positions + shape.queries + SPARE_ROWS
    return {
        "branch": (padded, shape.norm.dim),
        "qkv": (padded, shape.pitch),
        "block": (shape.head_size, shape.queries),
        "scores": (length + SPARE_ROWS, shape.queries),
    }


@lru_cache(8)
def rotary_turns(length: int, head_size: int) -> Tensor:
    """What multiplies each channel, and what multiplies its partner: (length, 2, head_size)."""
    angles = rotary_angles(length, head_size, torch.device("cpu"))
    cos, sin = angles.cos(), angles.sin()
    return torch.stack([torch.stack([cos, cos], -1), torch.stack([-sin, sin], -1)], 1).flatten(2)


@dataclass
class Kernel:
    shape: Shape
    x: Array
    rows: Int
    length: Int
    turns: Array
    affine: Array
    project: Array
    merge: Array
    branch: Array
    qkv: Array
    block: Array
    scores: Array

    @staticmethod
    def layout(shape: Shape, rows: int, length: int) -> Layout:
        dim, packed = shape.norm.dim, PRECISIONS[shape.precision].packed_shape
        given = {
            "x": (rows, length, dim),
            "turns": (length if shape.rotary else 0, 2, round_up(shape.head_size, 2)),
            "affine": (2, dim),
            "project": packed(dim, 3 * shape.width),
            "merge": packed(shape.width, dim),
        }
        return Layout({"rows": rows, "length": length}, given, buffer_shapes(shape, length, length))

    def run(self) -> None:
        shape, length, products = self.shape, self.length, PRECISIONS[self.shape.precision]
        dim, width = shape.norm.dim, shape.width
        x, branch, qkv = self.x.view(length * dim, dim), self.branch.view(dim), self.qkv.view(shape.pitch)
        for row in loop(self.rows):
            for i in loop(length):
                shape.norm(x[row, i], self.affine, branch[i])
            products.encode(branch, length, dim)
            for i, c, values in products.linear(branch, self.project, length, dim, 3 * width):
                qkv[i, c] = values
            if shape.rotary:
                self.rotate(qkv)
            for head in loop(width, shape.head_size):
                for first in loop(length, shape.queries):
                    self.attend(
                        qkv.after(first, head), qkv.after(0, head + width), qkv.after(0, head + 2 * width)
                    )
            products.encode(qkv, length, width)
            for i, c, values in products.linear(qkv, self.merge, length, width, dim):
                branch[i, c] = values
            for i in loop(length):
                accumulate(x[row, i], [branch[i]], dim)

    def rotate(self, qkv: Array, back: bool = False) -> None:
        size = self.shape.head_size
        turns = self.turns.view(2 * size, size)
        for i in loop(self.length):
            for head in loop(2 * self.shape.width, size):
                for c, n in spans(size):
                    pairs = qkv[i, head + c].read(n)
                    partners = pairs.pick([lane ^ 1 for lane in range(n)])
                    kept, crossed = pairs * turns[i, 0, c].read(n), partners * turns[i, 1, c].read(n)
                    qkv[i, head + c] = kept - crossed if back else kept + crossed

    def attend(self, queries: Array, keys: Array, values: Array) -> None:
        """Replace a block of rows of `queries` by what they attend to."""
        size, count = self.shape.head_size, self.shape.queries
        block, scores = self.block.view(count), self.scores.view(count)
        self.compare(queries, keys, scores)
        shares = self.exponentiate(scores)
        for c, i, mixed in product(
            values.swapped(), scores, size, self.length, count, fitting_height(size, 2 * LANES)
        ):
            block[c, i] = mixed * shares[i].read(LANES)
        _transpose(block, queries, size, count)

    def compare(self, queries: Array, keys: Array, scores: Array) -> None:
        """scores = keys @ queries.T, for a block of queries."""
        size, count = self.shape.head_size, self.shape.queries
        block = self.block.view(count)
        _transpose(queries, block, count, size)
        for key, i, score in product(keys, block, self.length, size, count, fitting_height(size, 2 * LANES)):
            scores[key, i] = score

    def exponentiate(self, scores: Array) -> Array:
        """The softmax, but for its division. Returns what to multiply by."""
        count = self.shape.queries
        top, total = Variable(scores.read(count)), Variable(Vector.full(0, count))
        for key in loop(self.length):
            top.value = top.value.at_least(scores[key].read(count))
        for key in loop(self.length):
            scores[key] = weight = exp2(scores[key].read(count) - top.value)
            total.value += weight
        return Variable(Vector.full(1, count) / total.value).slot


def _transpose(source: Array, out: Array, rows: int, columns: int) -> None:
    for i in loop(rows):
        for c in range(columns):
            out[c, i] = source[i, c].read(1)
