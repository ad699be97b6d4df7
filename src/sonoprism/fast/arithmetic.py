"""The pieces that the kernels share: matrix products, exponentials and norms."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from operator import add

import numpy as np
import torch
from torch import Tensor, nn

from sonoprism.fast.jit import Array, Index, Int, Variable, Vector, loop
from sonoprism.fast.processor import PROCESSOR
from sonoprism.model.layers import RMSGroupNorm

SPARE_ROWS = 12  # a product may read and write this many rows past the last
EXP2_TERMS = (1.3266971e-3, 9.6754597e-3, 5.5507426e-2, 0.24022122, 0.69314695, 1.0000001)  # on [-1/2, 1/2]
ROUNDER = 1.5 * 2**23 + 127  # adding it leaves the nearest integer, as an exponent, in the low bits


def round_up(value: int, multiple: int) -> int:
    return value + -value % multiple


def panel_width(columns: int) -> int:
    """How many columns of a product to hold in registers at once."""
    widths = [w for w in range(1, PROCESSOR.lanes * PROCESSOR.registers // 8 + 1) if columns % w == 0]
    return max(widths, key=lambda w: (w % PROCESSOR.lanes == 0, w))


def spans(width: int) -> list[tuple[int, int]]:
    """Split `width` floats into registers: (start, count) for each."""
    return [(start, min(PROCESSOR.lanes, width - start)) for start in range(0, width, PROCESSOR.lanes)]


def product(
    a: Array, b: Array, rows: Index, depth: Index, width: int, height: int = 6
) -> Iterator[tuple[Int, int, Vector]]:
    """Yields the row, column and values of each part of a (rows, depth) @ b (depth, width)."""
    for top in loop(rows, height):
        sums = [[Variable(Vector.full(0, n)) for _, n in spans(width)] for _ in range(height)]
        for k in loop(depth):
            parts, column = [b[k, c].read(n) for c, n in spans(width)], a[top, k].view(a.strides[0])
            for i, totals in enumerate(sums):
                factor = column[i].read(1)
                for total, part in zip(totals, parts, strict=True):
                    total.value += factor.repeat(part.width) * part
        for i, totals in enumerate(sums):
            for (c, _), total in zip(spans(width), totals, strict=True):
                yield top + i, c, total.value


def accumulate(total: Array, terms: list[Array], width: int) -> None:
    for c, n in spans(width):
        total[c] = reduce(add, (term[c].read(n) for term in terms), total[c].read(n))


def pack(weight: Tensor, columns: int | None = None) -> Tensor:
    """Lay (..., outputs, inputs) out for `linear`, which will take `columns` outputs at a time."""
    width = panel_width(columns or weight.shape[-2])
    panels = weight.unflatten(-2, (-1, width)).mT
    return torch.empty(panels.shape, dtype=torch.float32).copy_(panels)


def linear(
    x: Array, packed: Array, rows: Index, inputs: int, outputs: int
) -> Iterator[tuple[Int, Int, Vector]]:
    """Yields the row, the first column and the values of each part of x @ weight.T."""
    width = panel_width(outputs)
    for column in loop(outputs, width):
        for row, c, values in product(x, packed[column * inputs].view(width, 1), rows, inputs, width):
            yield row, column + c, values


def transform(factors: list[np.ndarray], vectors: list[Vector]) -> list[Vector]:
    """Multiply by a product of small constant matrices, skipping their zeros."""
    for matrix in reversed(factors):
        vectors = [
            reduce(add, (v if c == 1 else v * c for c, v in zip(row, vectors, strict=True) if abs(c) > 1e-9))
            for row in matrix.round(12).tolist()
        ]
    return vectors


def exp2(x: Vector) -> Vector:
    """2 ** x, for x up to 127. Results stop at 2 ** -60, since subnormal numbers are slow."""
    x = x.at_least(-60)
    rounded = x + ROUNDER
    fraction = x - (rounded - ROUNDER)
    power = Vector.full(EXP2_TERMS[0], x.width)
    for term in EXP2_TERMS[1:]:
        power = power * fraction + term
    return power * rounded.low_bits_as_exponent()


@dataclass(frozen=True)
class Norm:
    """RMSGroupNorm or, if `centred`, LayerNorm."""

    dim: int
    groups: int
    eps: float
    centred: bool

    @staticmethod
    def of(norm: nn.Module) -> tuple["Norm", Tensor]:
        """The norm's shape, and its gain and offset: (2, dim)."""
        if isinstance(norm, RMSGroupNorm):
            affine = torch.stack([norm.gamma, torch.zeros_like(norm.gamma)])
            return Norm(len(norm.gamma), norm.groups, norm.eps, False), affine
        assert isinstance(norm, nn.LayerNorm)
        return Norm(len(norm.weight), 1, norm.eps, True), torch.stack([norm.weight, norm.bias])

    def __call__(self, x: Array, affine: Array, out: Array) -> None:
        size = self.dim // self.groups
        for start in loop(self.dim, size):
            group = x[start].read(size)
            if self.centred:
                group -= (group.sum() / size).repeat(size)
            power = (group * group).sum() * (1 / size)
            divisor = (power + self.eps).sqrt() if self.centred else power.sqrt() + self.eps
            group *= (Vector.full(1, 1) / divisor).repeat(size)
            out[start] = group * affine[start].read(size) + affine[start + self.dim].read(size)
