"""The gradients of a norm, self-attention and its residual."""

import math
from dataclasses import dataclass

from torch import Tensor

from sonoprism.fast.attention import Attention, Kernel, buffer_sizes, rotary_turns
from sonoprism.fast.jit import Array, Index, Variable, Vector, build, loop
from sonoprism.fast.products import (
    PRECISIONS,
    Parts,
    add_outer_products,
    fitting_height,
    panel_width,
    product,
)
from sonoprism.fast.workers import scratch

FLOAT32 = PRECISIONS["float32"]
BATCH = 256  # positions at a time


class TrainedAttention(Attention):
    def pack(self, *arranged: Tensor) -> None:
        super().pack(*arranged)
        self.transposes = [FLOAT32.pack(matrix.mT) for matrix in arranged[1:]]

    def backward(self, x: int, d_x: int, rows: int, length: int, gradients: list[Tensor]) -> None:
        """Turn the output's gradient at `d_x` into the input's, and add to those of the arranged weights."""
        shape = self.shape.for_length(length)
        turns = rotary_turns(length if shape.rotary else 0, shape.head_size)
        batch, row_bytes = max(1, BATCH // length), 4 * length * shape.norm.dim
        branch, qkv, block, scores = buffer_sizes(shape, batch * length, length)
        buffers = scratch(branch, qkv, block, scores, branch, qkv, scores, qkv)
        weights = [weight.data_ptr() for weight in (turns, *self.weights)]
        extras = [tensor.data_ptr() for tensor in self.transposes + gradients]
        kernel = build(Backward, shape)
        for first in range(0, rows, batch):
            count, skipped = min(batch, rows - first), first * row_bytes
            kernel(x + skipped, count, length, *weights, *buffers, d_x + skipped, *extras)


@dataclass
class Backward(Kernel):
    """Here `branch` and `qkv` hold all the rows."""

    d_branch: Array
    d_qkv: Array
    d_scores: Array
    mixed: Array  # (positions, pitch): what the queries attend to, then its gradient
    d_x: Array
    project_transposed: Array
    merge_transposed: Array
    d_affine: Array
    d_project: Array
    d_merge: Array

    def run(self) -> None:
        shape, positions = self.shape, self.rows * self.length
        dim, width = shape.norm.dim, shape.width
        x, d_x, branch, d_branch = (a.view(dim) for a in (self.x, self.d_x, self.branch, self.d_branch))
        qkv, d_qkv, mixed = (array.view(shape.pitch) for array in (self.qkv, self.d_qkv, self.mixed))
        for i in loop(positions):
            shape.norm(x[i], self.affine, branch[i])
            d_branch[i] = d_x[i].read(dim)  # a product reads past the last row, so it needs this copy
        for i, c, values in FLOAT32.linear(branch, self.project, positions, dim, 3 * width):
            qkv[i, c] = values
        for i, c, values in FLOAT32.linear(d_branch, self.merge_transposed, positions, dim, width):
            mixed[i, c + width] = values
        for start in loop(positions, self.length):
            self.row_backward(qkv.after(start), d_qkv.after(start), mixed.after(start))
        add_outer_products(self.d_merge, d_branch, mixed, positions, dim, width)
        add_outer_products(self.d_project, d_qkv, branch, positions, 3 * width, dim)
        for i, c, values in FLOAT32.linear(d_qkv, self.project_transposed, positions, 3 * width, dim):
            d_branch[i, c] = values
        for i in loop(positions):
            shape.norm.backward(x[i], self.affine, d_branch[i], d_x[i], self.d_affine)

    def row_backward(self, qkv: Array, d_qkv: Array, mixed: Array) -> None:
        shape, length, width = self.shape, self.length, self.shape.width
        weights, d_scores = self.scores.view(shape.queries), self.d_scores.view(shape.queries)
        if shape.rotary:
            self.rotate(qkv)
        for i in loop(length):
            d_qkv[i, width] = Vector.full(0, 2 * width)
        for head in loop(width, shape.head_size):
            keys, values = qkv.after(0, head + width), qkv.after(0, head + 2 * width)
            for first in loop(length, shape.queries):
                count = (length - first).at_most(shape.queries)
                queries, d_mixed = qkv.after(first, head), mixed.after(first, head + width)
                self.compare(queries, keys, weights)
                self.compare(d_mixed, values, d_scores)
                self.softmax_backward(weights, d_scores)
                for a, b, out in (weights, values, mixed), (d_scores, keys, d_qkv):
                    for i, c, sums in self.head_product(a.swapped(), b, count, length):
                        out[first + i, head + c] = sums
                for a, b, part in (d_scores, queries, width), (weights, d_mixed, 2 * width):
                    for key, c, sums in self.head_product(a, b, length, count):
                        d_qkv.add((key, head + part + c), sums)
        if shape.rotary:
            self.rotate(d_qkv, back=True)

    def head_product(self, a: Array, b: Array, rows: Index, depth: Index) -> Parts:
        """a (rows, depth) @ b (depth, head_size)"""
        width = panel_width(self.shape.head_size)
        height = fitting_height(min(self.shape.queries, 8), width)
        for column in loop(self.shape.head_size, width):
            for i, c, sums in product(a, b.after(0, column), rows, depth, width, height):
                yield i, column + c, sums

    def softmax_backward(self, scores: Array, d_weights: Array) -> None:
        """Replace the scores by their weights, and the weights' gradient by that of the scores."""
        count = self.shape.queries
        shares, mean = self.exponentiate(scores).read(count), Variable(Vector.full(0, count))
        for key in loop(self.length):
            scores[key] = weight = scores[key].read(count) * shares
            mean.value += weight * d_weights[key].read(count)
        for key in loop(self.length):
            d_weights[key] = (d_weights[key].read(count) - mean.value) * scores[key].read(count) * math.log(2)
