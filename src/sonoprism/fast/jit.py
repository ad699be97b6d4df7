"""Turns a Python function on vectors into machine code for this processor, through LLVM.

The function is run once, on symbols, and each operation adds a line of LLVM's assembly language.
So `for i in loop(n)` becomes a loop in the kernel, while Python's own loops and `if`s unroll.
"""

from __future__ import annotations

import ctypes
import inspect
import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from threading import Lock
from typing import Any

import llvmlite.binding as llvm

from sonoprism.fast.processor import PROCESSOR

_tracing = Lock()
_lines: list[str] = []
_variables: list[str] = []


def _emit(instruction: str) -> str:
    """Add an instruction, and return the name of its result."""
    _lines.append(f"%v{len(_lines)} = {instruction}")
    return f"%v{len(_lines) - 1}"


@dataclass(frozen=True)
class Int:
    name: str

    def __str__(self) -> str:
        return self.name

    def __add__(self, other: Index) -> Int:
        return Int(_emit(f"add nsw i64 {self}, {other}"))

    def __sub__(self, other: Index) -> Int:
        return Int(_emit(f"sub nsw i64 {self}, {other}"))

    def __mul__(self, other: Index) -> Int:
        return Int(_emit(f"mul nsw i64 {self}, {other}"))

    __radd__, __rmul__ = __add__, __mul__

    def at_most(self, other: Index) -> Int:
        return Int(_emit(f"call i64 @llvm.smin.i64(i64 {self}, i64 {other})"))


Index = Int | int


@dataclass(frozen=True)
class Vector:
    """Any number of floats. LLVM spreads them over as many registers as they need."""

    name: str
    width: int

    @staticmethod
    def full(value: float, width: int) -> Vector:
        (single,) = struct.unpack("f", struct.pack("f", value))
        return Vector(f"splat (float 0x{struct.pack('>d', single).hex()})", width)

    @property
    def type(self) -> str:
        return f"<{self.width} x float>"

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    def _like(self, other: Vector | float) -> Vector:
        return other if isinstance(other, Vector) else Vector.full(other, self.width)

    def _apply(self, operation: str, other: Vector | float) -> Vector:
        return Vector(_emit(f"{operation} contract {self}, {self._like(other).name}"), self.width)

    def __add__(self, other: Vector | float) -> Vector:
        return self._apply("fadd", other)

    def __sub__(self, other: Vector | float) -> Vector:
        return self._apply("fsub", other)

    def __mul__(self, other: Vector | float) -> Vector:
        return self._apply("fmul", other)

    def __truediv__(self, other: Vector | float) -> Vector:
        return self._apply("fdiv", other)

    def _choose(self, comparison: str, other: Vector | float) -> Vector:
        other = self._like(other)
        keep = _emit(f"fcmp {comparison} {self}, {other.name}")
        return Vector(_emit(f"select <{self.width} x i1> {keep}, {self}, {other}"), self.width)

    def at_least(self, other: Vector | float) -> Vector:
        return self._choose("ugt", other)

    def at_most(self, other: Vector | float) -> Vector:
        return self._choose("ult", other)

    def sqrt(self) -> Vector:
        return Vector(_emit(f"call {self.type} @llvm.sqrt.v{self.width}f32({self})"), self.width)

    def sum(self) -> Vector:
        total = _emit(f"call reassoc float @llvm.vector.reduce.fadd.v{self.width}f32(float -0.0, {self})")
        return Vector(_emit(f"bitcast float {total} to <1 x float>"), 1)

    def pick(self, lanes: list[int]) -> Vector:
        order = f"<{', '.join(f'i32 {lane}' for lane in lanes)}>" if any(lanes) else "zeroinitializer"
        picked = _emit(f"shufflevector {self}, {self.type} poison, <{len(lanes)} x i32> {order}")
        return Vector(picked, len(lanes))

    def repeat(self, width: int) -> Vector:
        return self.pick([0] * width)

    def low_bits_as_exponent(self) -> Vector:
        integers = f"<{self.width} x i32>"
        shifted = _emit(f"shl {integers} {_emit(f'bitcast {self} to {integers}')}, splat (i32 23)")
        return Vector(_emit(f"bitcast {integers} {shifted} to {self.type}"), self.width)


@dataclass(frozen=True)
class Array:
    """Floats in memory. Indexing moves the start, and drops the dimensions that it used."""

    pointer: str
    strides: tuple[Index, ...] = (1,)

    def view(self, *strides: Index) -> Array:
        return Array(self.pointer, strides)

    def __getitem__(self, index: Index | tuple[Index, ...]) -> Array:
        indices = index if isinstance(index, tuple) else (index,)
        pointer = self.pointer
        for i, stride in zip(indices, self.strides[: len(indices)], strict=True):
            pointer = _emit(f"getelementptr inbounds float, ptr {pointer}, i64 {i * stride}")
        return Array(pointer, self.strides[len(indices) :] or (1,))

    def read(self, width: int) -> Vector:
        return Vector(_emit(f"load <{width} x float>, ptr {self.pointer}, align 4"), width)

    def __setitem__(self, index: Index | tuple[Index, ...], value: Vector) -> None:
        pointer = self[index].pointer
        _lines.append(f"store {value}, ptr {pointer}, align 4")


class Variable:
    """A vector that a loop can change."""

    def __init__(self, start: Vector) -> None:
        self.slot, self.width = Array(f"%slot{len(_variables)}"), start.width
        _variables.append(f"{self.slot.pointer} = alloca {start.type}")
        self.value = start

    @property
    def value(self) -> Vector:
        return self.slot.read(self.width)

    @value.setter
    def value(self, value: Vector) -> None:
        self.slot[()] = value


def loop(stop: Index, step: int = 1) -> Iterator[Int]:
    """Like range(0, stop, step), for a positive `stop`."""
    n = len(_lines)
    _lines.append(f"br label %enter{n}\nenter{n}:\nbr label %body{n}\nbody{n}:")
    _lines.append(f"%i{n} = phi i64 [0, %enter{n}], [%next{n}, %again{n}]")
    yield Int(f"%i{n}")
    _lines.append(f"br label %again{n}\nagain{n}:\n%next{n} = add nsw i64 %i{n}, {step}")
    _lines.append(f"%more{n} = icmp slt i64 %next{n}, {stop}")
    _lines.append(f"br i1 %more{n}, label %body{n}, label %done{n}\ndone{n}:")


def _trace(function: Callable[..., None], kinds: list[type]) -> str:
    _lines.clear()
    _variables.clear()
    function(*(kind(f"%a{i}") for i, kind in enumerate(kinds)))
    arguments = ", ".join(f"{'i64' if kind is Int else 'ptr noalias'} %a{i}" for i, kind in enumerate(kinds))
    header = f'define void @kernel({arguments}) nounwind "prefer-vector-width"="512" {{'
    return "\n".join([header, *_variables, *_lines, "ret void", "}"])


def compile_kernel(function: Callable[..., None]) -> Any:
    """`function` takes Ints and Arrays. The result takes integers and addresses, and releases the GIL."""
    kinds = [p.annotation for p in inspect.signature(function, eval_str=True).parameters.values()]
    with _tracing:
        module = llvm.parse_assembly(_trace(function, kinds))
        machine = PROCESSOR.machine()
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        module.verify()
        passes = llvm.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
        engine = llvm.create_mcjit_compiler(module, machine)
        engine.finalize_object()
    signature = ctypes.CFUNCTYPE(None, *(ctypes.c_int64 if k is Int else ctypes.c_void_p for k in kinds))
    kernel: Any = signature(engine.get_function_address("kernel"))
    kernel.engine = engine  # owns the code
    return kernel
