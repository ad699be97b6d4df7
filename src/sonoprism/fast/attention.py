"""A norm, self-attention and its residual as one kernel.

Each lane of a vector holds a query of its own, so the softmax needs no sums across lanes.
"""

import math
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

import torch
from torch import Tensor

from sonoprism.fast.arithmetic import SPARE_ROWS, Norm, accumulate, exp2, linear, pack, product
from sonoprism.fast.jit import Array, Int, Variable, Vector, compile_kernel, loop
from sonoprism.fast.processor import PROCESSOR
from sonoprism.fast.workers import CACHE_LINE, scratch
from sonoprism.model.layers import Residual, rotary_angles

QUERIES = 2 * PROCESSOR.lanes  # at a time


@dataclass(frozen=True)
class Shape:
    norm: Norm
    heads: int
    head_size: int
    rotary: bool

    @property
    def pitch(self) -> int:
        """Floats from one position's q, k and v to the next. The gap spreads them over the cache's sets."""
        return 3 * self.heads * self.head_size + CACHE_LINE


class Attention:
    def __init__(self, residual: Residual) -> None:
        layer: Any = residual.layer
        norm, affine = Norm.of(residual.norm)
        self.shape = Shape(norm, layer.heads, layer.out.in_features // layer.heads, layer.rotary)
        query, key, value = layer.qkv.weight.chunk(3)
        query = query * (math.log2(math.e) / math.sqrt(self.shape.head_size))  # the softmax is in base 2
        self.weights = [affine, pack(torch.cat([query, key, value])), pack(layer.out.weight)]
        _compile(self.shape)

    def __call__(self, address: int, rows: int, length: int) -> None:
        """Update (rows, length, dim) in place."""
        shape, spare = self.shape, length + QUERIES + SPARE_ROWS
        turns = _turns(length if shape.rotary else 0, shape.head_size)
        buffers = scratch(
            spare * shape.norm.dim,
            spare * shape.pitch,
            (shape.head_size + SPARE_ROWS) * QUERIES,
            spare * QUERIES,
        )
        _compile(shape)(address, rows, length, *(w.data_ptr() for w in (turns, *self.weights)), *buffers)


@lru_cache(8)
def _turns(length: int, head_size: int) -> Tensor:
    """What multiplies each channel, and what multiplies its partner: (length, 2, head_size)."""
    angles = rotary_angles(length, head_size, torch.device("cpu"))
    cos, sin = angles.cos(), angles.sin()
    return torch.stack([torch.stack([cos, cos], -1), torch.stack([-sin, sin], -1)], 1).flatten(2)


@cache
def _compile(shape: Shape) -> Any:
    dim, size, width = shape.norm.dim, shape.head_size, shape.heads * shape.head_size
    tallest = PROCESSOR.registers * 3 // 8
    height = max(h for h in range(1, tallest + 1) if size % h == 0)

    def rotate(qk: Array, turn: Array) -> None:
        for start in loop(2 * width, size):
            head = qk[start].read(size)
            qk[start] = head * turn.read(size) + head.pick([i ^ 1 for i in range(size)]) * turn[size].read(
                size
            )

    def attend(queries: Array, keys: Array, values: Array, length: Int, block: Array, scores: Array) -> None:
        """Replace QUERIES rows of `queries` by what they attend to."""
        for i in loop(QUERIES):
            for c in range(size):
                block[c, i] = queries[i, c].read(1)
        for key, i, score in product(keys, block, length, size, QUERIES, height):
            scores[key, i] = score
        top, total = Variable(scores.read(QUERIES)), Variable(Vector.full(0, QUERIES))
        for key in loop(length):
            top.value = top.value.at_least(scores[key].read(QUERIES))
        for key in loop(length):
            scores[key] = weight = exp2(scores[key].read(QUERIES) - top.value)
            total.value += weight
        total.value = Vector.full(1, QUERIES) / total.value
        for c, i, mixed in product(values.view(1, shape.pitch), scores, size, length, QUERIES, height):
            block[c, i] = mixed * total.slot[i].read(mixed.width)
        for i in loop(QUERIES):
            for c in range(size):
                queries[i, c] = block[c, i].read(1)

    def kernel(
        x: Array, rows: Int, length: Int, turns: Array, affine: Array, project: Array, merge: Array,
        normed: Array, qkv: Array, block: Array, scores: Array,
    ) -> None:  # fmt: skip
        x, normed, qkv = x.view(length * dim, dim, 1), normed.view(dim, 1), qkv.view(shape.pitch, 1)
        for row in loop(rows):
            for i in loop(length):
                shape.norm(x[row, i], affine, normed[i])
            for i, c, values in linear(normed, project, length, dim, 3 * width):
                qkv[i, c] = values
            if shape.rotary:
                for i in loop(length):
                    rotate(qkv[i], turns[i * 2 * size])
            for head in loop(width, size):
                q, k, v = (qkv[0, head + part * width].view(shape.pitch, 1) for part in range(3))
                for first in loop(length, QUERIES):
                    attend(
                        q[first].view(shape.pitch, 1),
                        k,
                        v,
                        length,
                        block.view(QUERIES, 1),
                        scores.view(QUERIES, 1),
                    )
            for i, c, values in linear(qkv, merge, length, width, dim):
                normed[i, c] = values
            for i in loop(length):
                accumulate(x[row, i], [normed[i]], dim)

    return compile_kernel(kernel)
