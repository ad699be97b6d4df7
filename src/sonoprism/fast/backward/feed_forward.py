"""The gradients of a norm, a ConvSwiGLU and its residual.

Toom-Cook's transforms are each other's transposes, so the way back reuses those of the way forward.
"""

from dataclasses import dataclass

from torch import Tensor

from sonoprism.fast.arithmetic import accumulate, clear, logistic_divisor, transform
from sonoprism.fast.calling import Layout
from sonoprism.fast.feed_forward import SLICE, FeedForward, Kernel, Shape, plane
from sonoprism.fast.jit import Array, Int, Vector, loop
from sonoprism.fast.processor import LANES
from sonoprism.fast.products import HEIGHT, add_outer_products

BATCH = 10 * HEIGHT  # fewer pieces than on the way forward, since each needs more of the cache
PLANE = plane(BATCH)


class TrainedFeedForward(FeedForward):
    def pack(self, *, up: Tensor, down: Tensor, **vectors: Tensor) -> None:
        super().pack(up=up, down=down, **vectors)
        pack = self.shape.products.pack
        self.transposes = {"up_transposed": pack(up.mT), "down_transposed": pack(down)}

    def backward(self, x: Tensor, d_x: Tensor, gradients: dict[str, Tensor]) -> None:
        """Turn the output's gradient in `d_x` into the input's, and add to those of the arranged weights."""
        self.run(Backward, x, d_x=d_x, **self.transposes, **gradients)


@dataclass
class Backward(Kernel):
    """Here `sliced` holds all the slices, and `result` gets the gradient of the source line."""

    d_outer: Array
    d_line: Array  # the gradient of the result line
    d_x: Array
    up_transposed: Array
    down_transposed: Array
    d_affine: Array
    d_local: Array  # empty, since depthwise layers don't come here
    d_up: Array
    d_up_bias: Array
    d_down: Array
    d_down_bias: Array

    @staticmethod
    def layout(shape: Shape, rows: int, length: int, batch: int = BATCH) -> Layout:
        channels, hidden, points = shape.channels, shape.hidden, shape.method.points
        integers, given, scratch = Kernel.layout(shape, rows, length, batch)
        given |= {f"d_{name}": given[name] for name in ("x", "affine", "local", "up_bias", "down_bias")}
        given |= {
            "up_transposed": (points, *shape.products.packed_shape(2 * hidden, channels)),
            "down_transposed": (points, *shape.products.packed_shape(channels, hidden)),
            "d_up": (points, 2 * hidden, channels),
            "d_down": (points, hidden, channels),
        }
        scratch |= {
            "sliced": (points, PLANE, 2 * hidden),
            "d_outer": scratch["outer"],
            "d_line": scratch["result"],
        }
        return Layout(integers, given, scratch)

    def run(self) -> None:
        shape, dim = self.shape, self.shape.norm.dim
        x, d_x = (array.view(self.length * dim, dim) for array in (self.x, self.d_x))
        d_line, d_source = (array.view(self.period * dim, dim) for array in (self.d_line, self.result))
        clear(self.d_line, self.positions, dim)
        for row in loop(self.rows):
            for i in loop(self.length):
                d_line[row, i + shape.leads[1]] = d_x[row, i].read(dim)
                accumulate(self.d_down_bias, [d_x[row, i]], dim)
        self.convolve_rows()
        for row in loop(self.rows):
            for i in loop(self.length):
                d_normalised = d_source[row, i + shape.leads[0]]
                shape.norm.backward(x[row, i], self.affine, d_normalised, d_x[row, i], self.d_affine)

    def convolve(self, first: Int, count: Int) -> None:
        shape, linear = self.shape, self.shape.products.linear
        channels, hidden, points = shape.channels, shape.hidden, shape.method.points
        outer, d_outer = (array.view(PLANE * channels, channels) for array in (self.outer, self.d_outer))
        sliced, inner = (
            self.sliced.view(PLANE * 2 * hidden, 2 * hidden),
            self.inner.view(PLANE * hidden, hidden),
        )
        source, d_line, d_source = (
            line.view(shape.method.step * channels, channels)
            for line in (self.source, self.d_line, self.result)
        )
        up = self.up.view(points * channels * 2 * SLICE, channels * 2 * SLICE)
        up_transposed, d_up = (array.view(channels * 2 * hidden) for array in (self.up_transposed, self.d_up))
        down_transposed, d_down = (a.view(channels * hidden) for a in (self.down_transposed, self.d_down))
        for i in loop(count):
            self.to_points(source[first + i], outer.swapped()[i])
            self.to_points(d_line[first + i], d_outer.swapped()[i])
        for p in loop(points):
            for s in loop(hidden // SLICE):
                for i, c, values in linear(outer[p], up[s, p], count, channels, 2 * SLICE):
                    sliced[p, i, s * 2 * SLICE + c] = values
            for i, c, values in linear(d_outer[p], down_transposed[p], count, channels, hidden):
                inner[p, i, c] = values
        for i in loop(count):
            for s in loop(hidden, SLICE):
                self.gate_backward(sliced.swapped()[i], inner.swapped()[i], s)
        for p in loop(points):
            add_outer_products(d_down[p], inner[p], d_outer[p], count, hidden, channels)
            add_outer_products(d_up[p], sliced[p], outer[p], count, 2 * hidden, channels)
            for i, c, values in linear(sliced[p], up_transposed[p], count, 2 * hidden, channels):
                outer[p, i, c] = values
        for i in loop(count):
            self.from_points(outer.swapped()[i], d_source[first + i])

    def gate_backward(self, sliced: Array, inner: Array, start: Int) -> None:
        """Replace the gate's inputs by their gradients, and its output's gradient by that output."""
        narrow = self.shape.method.narrow
        for c in loop(SLICE, LANES):
            at_value, at_gate, at_output = start * 2 + c, start * 2 + c + SLICE, start + c
            values, gates = (self.at_positions(sliced, at, self.up_bias) for at in (at_value, at_gate))
            outputs, d_values, d_gates = [], [], []
            for value, gate, d_output in zip(values, gates, self.at_positions(inner, at_output), strict=True):
                sigmoid = Vector.full(1, LANES) / logistic_divisor(gate)
                silu = gate * sigmoid
                outputs.append(value * silu)
                d_values.append(d_output * silu)
                d_gates.append(d_output * value * (sigmoid + silu - silu * sigmoid))
            for at, (first, *others) in (at_value, d_values), (at_gate, d_gates):
                self.d_up_bias.add(at, sum(others, first))
            results = (inner, at_output, outputs), (sliced, at_value, d_values), (sliced, at_gate, d_gates)
            for out, at, positions in results:
                for p, value in enumerate(transform(narrow, positions)):
                    out[p, at] = value
