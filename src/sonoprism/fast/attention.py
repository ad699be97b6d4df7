"""A norm, self-attention and its residual as one kernel.

Each lane of a vector holds a query of its own, so the softmax needs no sums across lanes.
"""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor

from sonoprism.fast.arithmetic import Norm, accumulate, exp2, spans
from sonoprism.fast.jit import Array, Int, Variable, Vector, build, loop
from sonoprism.fast.processor import LANES, REGISTERS
from sonoprism.fast.products import PRECISIONS, SPARE_ROWS, product
from sonoprism.fast.workers import CACHE_LINE, scratch
from sonoprism.model.layers import Residual, rotary_angles

QUERIES = 2 * LANES  # at a time


@dataclass(frozen=True)
class Shape:
    norm: Norm
    heads: int
    head_size: int
    rotary: bool
    precision: str

    @property
    def pitch(self) -> int:
        """Floats from one position's q, k and v to the next. The gap spreads them over the cache's sets."""
        return 3 * self.heads * self.head_size + CACHE_LINE


class Attention:
    def __init__(self, residual: Residual, precision: str) -> None:
        layer: Any = residual.layer
        norm, affine = Norm.of(residual.norm)
        self.shape = Shape(norm, layer.heads, layer.out.in_features // layer.heads, layer.rotary, precision)
        query, key, value = layer.qkv.weight.chunk(3)
        query = query * (math.log2(math.e) / math.sqrt(self.shape.head_size))  # the softmax is in base 2
        pack = PRECISIONS[precision].pack
        self.weights = [affine, pack(torch.cat([query, key, value])), pack(layer.out.weight)]
        build(Kernel, self.shape)

    def __call__(self, address: int, rows: int, length: int) -> None:
        """Update (rows, length, dim) in place."""
        shape, padded = self.shape, length + QUERIES + SPARE_ROWS
        turns = _turns(length if shape.rotary else 0, shape.head_size)
        sizes = padded * shape.norm.dim, padded * shape.pitch, shape.head_size * QUERIES, padded * QUERIES
        weights = (weight.data_ptr() for weight in (turns, *self.weights))
        build(Kernel, shape)(address, rows, length, *weights, *scratch(*sizes))


@lru_cache(8)
def _turns(length: int, head_size: int) -> Tensor:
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
    branch: Array  # (length, dim)
    qkv: Array  # (length, pitch)
    block: Array  # (head_size, QUERIES)
    scores: Array  # (length, QUERIES)

    def run(self) -> None:
        shape, length, products = self.shape, self.length, PRECISIONS[self.shape.precision]
        dim, width = shape.norm.dim, shape.heads * shape.head_size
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
                for first in loop(length, QUERIES):
                    self.attend(
                        qkv.after(first, head), qkv.after(0, head + width), qkv.after(0, head + 2 * width)
                    )
            products.encode(qkv, length, width)
            for i, c, values in products.linear(qkv, self.merge, length, width, dim):
                branch[i, c] = values
            for i in loop(length):
                accumulate(x[row, i], [branch[i]], dim)

    def rotate(self, qkv: Array) -> None:
        size = self.shape.head_size
        turns = self.turns.view(2 * size, size)
        for i in loop(self.length):
            for head in loop(2 * self.shape.heads * size, size):
                for c, n in spans(size):
                    pairs = qkv[i, head + c].read(n)
                    partners = pairs.pick([lane ^ 1 for lane in range(n)])
                    qkv[i, head + c] = pairs * turns[i, 0, c].read(n) + partners * turns[i, 1, c].read(n)

    def attend(self, queries: Array, keys: Array, values: Array) -> None:
        """Replace QUERIES rows of `queries` by what they attend to."""
        size, block, scores = self.shape.head_size, self.block.view(QUERIES), self.scores.view(QUERIES)
        height = max(h for h in range(1, REGISTERS * 3 // 4 * LANES // QUERIES + 1) if size % h == 0)
        _transpose(queries, block, QUERIES, size)
        for key, i, score in product(keys, block, self.length, size, QUERIES, height):
            scores[key, i] = score
        shares = self.exponentiate(scores)
        for c, i, mixed in product(values.swapped(), scores, size, self.length, QUERIES, height):
            block[c, i] = mixed * shares[i].read(LANES)
        _transpose(block, queries, size, QUERIES)

    def exponentiate(self, scores: Array) -> Array:
        """The softmax, but for its division. Returns what to multiply by."""
        top, total = Variable(scores.read(QUERIES)), Variable(Vector.full(0, QUERIES))
        for key in loop(self.length):
            top.value = top.value.at_least(scores[key].read(QUERIES))
        for key in loop(self.length):
            scores[key] = weight = exp2(scores[key].read(QUERIES) - top.value)
            total.value += weight
        return Variable(Vector.full(1, QUERIES) / total.value).slot


def _transpose(source: Array, out: Array, rows: int, columns: int) -> None:
    for i in loop(rows):
        for c in range(columns):
            out[c, i] = source[i, c].read(1)
