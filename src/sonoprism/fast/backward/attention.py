"""The gradients of a norm, self-attention and its residual."""

import math
from dataclasses import dataclass

from torch import Tensor

from sonoprism.fast.attention import Attention, Kernel, Shape, buffer_shapes
from sonoprism.fast.calling import Layout
from sonoprism.fast.jit import Array, Index, Variable, Vector, loop
from sonoprism.fast.products import (
    PRECISIONS,
    Parts,
    add_outer_products,
    fitting_height,
    panel_width,
    product,
)

FLOAT32 = PRECISIONS["float32"]
BATCH = 256  # positions at a time


class TrainedAttention(Attention):
    def pack(self, *, affine: Tensor, project: Tensor, merge: Tensor) -> None:
        super().pack(affine=affine, project=project, merge=merge)
        self.transposes = {
            "project_transposed": FLOAT32.pack(project.mT),
            "merge_transposed": FLOAT32.pack(merge.mT),
        }

    def backward(self, x: Tensor, d_x: Tensor, gradients: dict[str, Tensor]) -> None:
        """Turn the output's gradient in `d_x` into the input's, and add to those of the arranged weights."""
        batch = max(1, BATCH // x.shape[1])
        for rows, d_rows in zip(x.split(batch), d_x.split(batch), strict=True):
            self.run(Backward, rows, d_x=d_rows, **self.transposes, **gradients)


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

    @staticmethod
    def layout(shape: Shape, rows: int, length: int) -> Layout:
        dim, width = shape.norm.dim, shape.width
        integers, given, _ = Kernel.layout(shape, rows, length)
        given |= {
            "d_x": given["x"],
            "project_transposed": FLOAT32.packed_shape(3 * width, dim),
            "merge_transposed": FLOAT32.packed_shape(dim, width),
            "d_affine": given["affine"],
            "d_project": (3 * width, dim),
            "d_merge": (dim, width),
        }
        scratch = buffer_shapes(shape, rows * length, length)
        scratch |= {f"d_{name}": scratch[name] for name in ("branch", "qkv", "scores")}
        return Layout(integers, given, scratch | {"mixed": scratch["qkv"]})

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
