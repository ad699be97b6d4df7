"""The pieces that the kernels share: small transforms, exponentials and norms."""

import math
from dataclasses import dataclass
from functools import reduce
from operator import add

import numpy as np
import torch
from torch import Tensor, nn

from sonoprism.fast.jit import Array, Index, Vector, loop
from sonoprism.fast.processor import LANES
from sonoprism.model.layers import RMSGroupNorm

EXP2_TERMS = (1.3266971e-3, 9.6754597e-3, 5.5507426e-2, 0.24022122, 0.69314695, 1.0000001)  # on [-1/2, 1/2]
ROUNDER = 1.5 * 2**23  # adding it leaves the nearest integer in the low bits


def round_up(value: int, multiple: int) -> int:
    return value + -value % multiple


def spans(width: int) -> list[tuple[int, int]]:
    """Split `width` floats into registers: (start, count) for each."""
    return [(start, min(LANES, width - start)) for start in range(0, width, LANES)]


def accumulate(total: Array, terms: list[Array], width: int) -> None:
    for c, n in spans(width):
        total[c] = reduce(add, (term[c].read(n) for term in terms), total[c].read(n))


def clear(array: Array, rows: Index, width: int) -> None:
    for i in loop(rows):
        array.view(width)[i] = Vector.full(0, width)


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
    rounded = x + (ROUNDER + 127)  # with the bias of an exponent
    fraction = x - (rounded - (ROUNDER + 127))
    power = Vector.full(EXP2_TERMS[0], x.width)
    for term in EXP2_TERMS[1:]:
        power = power * fraction + term
    exponent = f"shl {rounded.bits('i32', x.width)}, splat (i32 23)"
    return power * Vector.from_bits(f"<{x.width} x i32>", exponent, x.width)


def logistic_divisor(x: Vector) -> Vector:
    """1 / sigmoid(x)"""
    return exp2((x * -math.log2(math.e)).at_most(60)) + 1


@dataclass(frozen=True)
class Norm:
    """RMSGroupNorm or, if `centred`, LayerNorm."""

    dim: int
    groups: int
    eps: float
    centred: bool

    @staticmethod
    def of(norm: nn.Module) -> tuple[Norm, Tensor]:
        """The norm's shape, and its gain and offset: (2, dim)."""
        if isinstance(norm, RMSGroupNorm):
            affine = torch.stack([norm.gamma, torch.zeros_like(norm.gamma)])
            return Norm(len(norm.gamma), norm.groups, norm.eps, False), affine
        assert isinstance(norm, nn.LayerNorm)
        return Norm(len(norm.weight), 1, norm.eps, True), torch.stack([norm.weight, norm.bias])

    def __call__(self, x: Array, affine: Array, out: Array) -> None:
        size = self.dim // self.groups
        for start in loop(self.dim, size):
            unit = self._scaled(x[start].read(size))[0]
            out[start] = unit * affine[start].read(size) + affine[start + self.dim].read(size)

    def backward(self, x: Array, affine: Array, d_out: Array, d_x: Array, d_affine: Array) -> None:
        """Add to the gradients d_x and d_affine."""
        size = self.dim // self.groups
        for start in loop(self.dim, size):
            (unit, scale, root), d_result = self._scaled(x[start].read(size)), d_out[start].read(size)
            d_affine.add(start, d_result * unit)
            d_affine.add(start + self.dim, d_result)
            d_unit = d_result * affine[start].read(size)
            along = (d_unit * unit).sum() / (root.at_least(1e-30) * size)
            d_x.add(start, self._centre(d_unit * scale) - unit * along.repeat(size))

    def _centre(self, group: Vector) -> Vector:
        return group - (group.sum() / group.width).repeat(group.width) if self.centred else group

    def _scaled(self, group: Vector) -> tuple[Vector, Vector, Vector]:
        """The normalised group, the factor that made it, and the square root within that factor."""
        group = self._centre(group)
        power = (group * group).sum() * (1 / group.width)
        root = (power + self.eps).sqrt() if self.centred else power.sqrt()
        scale = (Vector.full(1, 1) / (root if self.centred else root + self.eps)).repeat(group.width)
        return group * scale, scale, root
