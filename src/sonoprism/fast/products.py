"""Matrix products, at each precision. Sums, and everything between the products, stay in float32."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from sonoprism.fast.arithmetic import ROUNDER, spans
from sonoprism.fast.jit import Array, Index, Int, Variable, Vector, loop
from sonoprism.fast.processor import FEATURES, LANES, REGISTERS

SPARE_ROWS = 12  # a product may read and write this many rows past the last
HEIGHT = 6  # rows of a linear layer's output that are summed at once

Parts = Iterator[tuple[Int, Index, Vector]]  # the row, first column and values of each part of a result


def multiply_add(total: Vector, a: Vector, b: Vector) -> Vector:
    return total + a * b


def product(
    a: Array, b: Array, rows: Index, depth: Index, width: int, height: int,
    add: Callable[[Vector, Vector, Vector], Vector] = multiply_add,
    upcoming: Array | None = None,
) -> Parts:  # fmt: skip
    """a (rows, depth) @ b (depth, width), with `height` rows of sums held in registers."""
    for top in loop(rows, height):
        sums = [[Variable(Vector.full(0, n)) for _, n in spans(width)] for _ in range(height)]
        for k in loop(depth):
            if upcoming:
                upcoming[top, k].prefetch()
            parts, column = [b[k, c].read(n) for c, n in spans(width)], a.after(top, k)
            for i, totals in enumerate(sums):
                factor = column[i].read(1)
                for total, part in zip(totals, parts, strict=True):
                    total.value = add(total.value, factor.repeat(part.width), part)
        for i, totals in enumerate(sums):
            for (c, _), total in zip(spans(width), totals, strict=True):
                yield top + i, c, total.value


def panel_width(columns: int) -> int:
    """How many columns of a linear layer's output to sum at once."""
    widths = [w for w in range(1, LANES * REGISTERS // 8 + 1) if columns % w == 0]
    return max(widths, key=lambda w: (w % LANES == 0, w))


def fitting_height(rows: int, width: int) -> int:
    """The most rows of sums that fit in the registers and divide `rows`."""
    most = max(1, REGISTERS * 3 // 4 // len(spans(width)))
    return max(height for height in range(1, most + 1) if rows % height == 0)


def add_outer_products(total: Array, a: Array, b: Array, rows: Index, height: int, width: int) -> None:
    """total (height, width) += a (rows, height).T @ b (rows, width): the gradient of a linear layer."""
    panel = panel_width(width)
    for column in loop(width, panel):
        for i, c, sums in product(
            a.swapped(), b.after(0, column), height, rows, panel, fitting_height(height, panel)
        ):
            total.view(width).add((i, column + c), sums)


class Float32:
    """Linear layers. The other precisions put several inputs into the space of one float."""

    feature = ""  # that the processor must have
    points = 12  # for Toom-Cook; more of them save work and magnify rounding errors
    per_float = 1
    extra_rows = 0  # in each panel of weights

    def pack(self, weight: Tensor) -> Tensor:
        """(..., outputs, inputs) -> (..., panels, depth, width)"""
        words = self.encode_weight(weight)
        return words.unflatten(-2, (-1, panel_width(weight.shape[-2]))).mT.clone(
            memory_format=torch.contiguous_format
        )

    def packed_shape(self, inputs: int, outputs: int) -> tuple[int, int, int]:
        width = panel_width(outputs)
        return outputs // width, inputs // self.per_float + self.extra_rows, width

    def packed_size(self, inputs: int, outputs: Index) -> Index:
        return outputs * (inputs // self.per_float + self.extra_rows)

    def linear(self, x: Array, packed: Array, rows: Index, inputs: int, outputs: int) -> Parts:
        """x @ weight.T, for rows that `encode` has seen."""
        width, depth = panel_width(outputs), inputs // self.per_float
        for column in loop(outputs, width):
            panel = packed[self.packed_size(inputs, column)].view(width)
            # The weights outgrow the nearer caches, so the next panel is fetched over this one's 96 rows.
            pace = max(1, width // 16)
            upcoming = panel[depth].view(depth * pace // HEIGHT, pace)
            for row, c, sums in product(x, panel, rows, depth, width, HEIGHT, self.add, upcoming):
                yield row, column + c, self.decode(sums, x[row, depth], panel.after(depth, c))

    def encode_weight(self, weight: Tensor) -> Tensor:
        return weight

    def encode(self, x: Array, rows: Index, inputs: int) -> None:
        """Convert rows of floats in place."""

    def add(self, total: Vector, a: Vector, b: Vector) -> Vector:
        return multiply_add(total, a, b)

    def decode(self, sums: Vector, after_row: Array, after_panel: Array) -> Vector:
        return sums


class BFloat16(Float32):
    feature, points, per_float = "+avx512bf16", 6, 2

    def encode_weight(self, weight: Tensor) -> Tensor:
        return weight.bfloat16().contiguous().view(torch.float32)

    def encode(self, x: Array, rows: Index, inputs: int) -> None:
        for i in loop(rows):
            for c in range(0, inputs, 16):
                halves = f"fptrunc {x[i, c].read(16)} to <16 x bfloat>"
                x[i, c // 2] = Vector.from_bits("<16 x bfloat>", halves, 8)

    def add(self, total: Vector, a: Vector, b: Vector) -> Vector:
        operands = f"{total}, {b.bits('bfloat', 32)}, {a.bits('bfloat', 32)}"
        return Vector.from_bits(
            total.type, f"call {total.type} @llvm.x86.avx512bf16.dpbf16ps.512({operands})", 16
        )


class Int8(Float32):
    """Each row of inputs and of weights has a scale of its own, stored after it."""

    feature, points, per_float, extra_rows = "+avx512vnni", 6, 4, 2

    def encode_weight(self, weight: Tensor) -> Tensor:
        scale = weight.abs().amax(-1, keepdim=True).clamp_min(1e-20) / 127
        steps = (weight / scale).round()
        offset = 128 * steps.sum(-1, keepdim=True)  # because the inputs are unsigned
        return torch.cat([steps.to(torch.int8).contiguous().view(torch.float32), offset, scale], dim=-1)

    def encode(self, x: Array, rows: Index, inputs: int) -> None:
        for i in loop(rows):
            parts, peak = [x[i, c].read(16) for c in range(0, inputs, 16)], Vector.full(1e-20, 16)
            for part in parts:
                peak = peak.at_least(part * part)
            scale = peak.max().sqrt() * (1 / 127)
            gain = (Vector.full(1, 1) / scale).repeat(16)
            for c, part in enumerate(parts):
                low_bytes = f"trunc {(part * gain + (ROUNDER + 128)).bits('i32', 16)} to <16 x i8>"
                x[i, 4 * c] = Vector.from_bits("<16 x i8>", low_bytes, 4)
            x[i, inputs // 4] = scale

    def add(self, total: Vector, a: Vector, b: Vector) -> Vector:
        operands = f"{total.bits('i32', 16)}, {a.bits('i8', 64)}, {b.bits('i8', 64)}"
        return Vector.from_bits(
            "<16 x i32>", f"call <16 x i32> @llvm.x86.avx512.vpdpbusd.512({operands})", 16
        )

    def decode(self, sums: Vector, after_row: Array, after_panel: Array) -> Vector:
        sums = Vector.from_bits(sums.type, f"sitofp {sums.bits('i32', 16)} to {sums.type}", 16)
        return (sums - after_panel[0].read(16)) * after_panel[1].read(16) * after_row.read(1).repeat(16)


PRECISIONS = {"float32": Float32(), "bf16": BFloat16(), "int8": Int8()}


def available_precisions() -> list[str]:
    return [name for name, products in PRECISIONS.items() if products.feature in FEATURES]
