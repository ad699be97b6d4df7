"""Turns a Python function on vectors into machine code for this processor, through LLVM.

The function is run once, on symbols, and each operation adds a line of LLVM's assembly language.
So `for i in loop(n)` becomes a loop in the kernel, while Python's own loops and `if`s unroll.
"""

import ctypes
import struct
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, fields
from functools import cache
from threading import Lock
from typing import Any

import llvmlite.binding as llvm

from sonoprism.fast.processor import target_machine

_tracing = Lock()
_lines: list[str] = []
_variables: list[str] = []


def emit(instruction: str) -> str:
    """Add an instruction, and return the name of its result."""
    _lines.append(f"%v{len(_lines)} = {instruction}")
    return f"%v{len(_lines) - 1}"


@dataclass(frozen=True)
class Int:
    name: str

    def __str__(self) -> str:
        return self.name

    def __add__(self, other: Index) -> Int:
        return Int(emit(f"add nsw i64 {self}, {other}"))

    def __sub__(self, other: Index) -> Int:
        return Int(emit(f"sub nsw i64 {self}, {other}"))

    def __mul__(self, other: Index) -> Int:
        return Int(emit(f"mul nsw i64 {self}, {other}"))

    __radd__, __rmul__ = __add__, __mul__

    def at_most(self, other: Index) -> Int:
        return Int(emit(f"call i64 @llvm.smin.i64(i64 {self}, i64 {other})"))


type Index = Int | int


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
        return Vector(emit(f"{operation} contract {self}, {self._like(other).name}"), self.width)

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
        keep = emit(f"fcmp {comparison} {self}, {other.name}")
        return Vector(emit(f"select <{self.width} x i1> {keep}, {self}, {other}"), self.width)

    def at_least(self, other: Vector | float) -> Vector:
        return self._choose("ugt", other)

    def at_most(self, other: Vector | float) -> Vector:
        return self._choose("ult", other)

    def sqrt(self) -> Vector:
        return Vector(emit(f"call {self.type} @llvm.sqrt.v{self.width}f32({self})"), self.width)

    def sum(self) -> Vector:
        total = emit(f"call reassoc float @llvm.vector.reduce.fadd.v{self.width}f32(float -0.0, {self})")
        return Vector(emit(f"bitcast float {total} to <1 x float>"), 1)

    def max(self) -> Vector:
        top = emit(f"call nnan float @llvm.vector.reduce.fmax.v{self.width}f32({self})")
        return Vector(emit(f"bitcast float {top} to <1 x float>"), 1)

    def pick(self, lanes: list[int]) -> Vector:
        order = f"<{', '.join(f'i32 {lane}' for lane in lanes)}>" if any(lanes) else "zeroinitializer"
        picked = emit(f"shufflevector {self}, {self.type} poison, <{len(lanes)} x i32> {order}")
        return Vector(picked, len(lanes))

    def repeat(self, width: int) -> Vector:
        return self.pick([0] * width)

    def bits(self, element: str, count: int) -> str:
        """The same bits as an operand of another type."""
        return f"<{count} x {element}> " + emit(f"bitcast {self} to <{count} x {element}>")

    @staticmethod
    def from_bits(kind: str, instruction: str, width: int) -> Vector:
        """The bits that `instruction` gives, which are of type `kind`, as floats."""
        return Vector(emit(f"bitcast {kind} {emit(instruction)} to <{width} x float>"), width)


@dataclass(frozen=True)
class Array:
    """Floats in memory. Nothing checks the bounds."""

    pointer: str
    strides: tuple[Index, ...] = (1,)

    def view(self, *strides: Index) -> Array:
        """Rows of floats, with these steps between them."""
        return Array(self.pointer, (*strides, 1))

    def swapped(self) -> Array:
        return Array(self.pointer, (self.strides[1], self.strides[0], *self.strides[2:]))

    def after(self, *indices: Index) -> Array:
        """Like a[i:, j:]."""
        pointer = self.pointer
        for i, stride in zip(indices, self.strides[: len(indices)], strict=True):
            offset = i if stride == 1 else i * stride
            pointer = emit(f"getelementptr float, ptr {pointer}, i64 {offset}")
        return Array(pointer, self.strides)

    def __getitem__(self, index: Index | tuple[Index, ...]) -> Array:
        indices = index if isinstance(index, tuple) else (index,)
        return Array(self.after(*indices).pointer, self.strides[len(indices) :] or (1,))

    def prefetch(self) -> None:
        """Ask for this address to be brought near. It need not be valid."""
        _lines.append(f"call void @llvm.prefetch.p0(ptr {self.pointer}, i32 0, i32 2, i32 1)")

    def read(self, width: int) -> Vector:
        return Vector(emit(f"load <{width} x float>, ptr {self.pointer}, align 4"), width)

    def __setitem__(self, index: Index | tuple[Index, ...], value: Vector) -> None:
        _lines.append(f"store {value}, ptr {self[index].pointer}, align 4")

    def add(self, index: Index | tuple[Index, ...], value: Vector) -> None:
        self[index] = self[index].read(value.width) + value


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


def loop(stop: Index, step: Index = 1) -> Iterator[Int]:
    """Like range(0, stop, step), for a positive `stop`."""
    n = len(_lines)
    _lines.append(f"br label %enter{n}\nenter{n}:\nbr label %body{n}\nbody{n}:")
    _lines.append(f"%i{n} = phi i64 [0, %enter{n}], [%next{n}, %again{n}]")
    yield Int(f"%i{n}")
    _lines.append(f"br label %again{n}\nagain{n}:\n%next{n} = add nsw i64 %i{n}, {step}")
    _lines.append(f"%more{n} = icmp slt i64 %next{n}, {stop}")
    _lines.append(f"br i1 %more{n}, label %body{n}, label %done{n}\ndone{n}:")


def _trace(kernel: Any, shape: Hashable, kinds: list[type]) -> str:
    _lines.clear()
    _variables.clear()
    kernel(shape, *(kind(f"%a{i}") for i, kind in enumerate(kinds))).run()
    arguments = ", ".join(f"{'i64' if kind is Int else 'ptr noalias'} %a{i}" for i, kind in enumerate(kinds))
    header = f'define void @kernel({arguments}) nounwind "prefer-vector-width"="512" {{'
    return "\n".join([header, *_variables, *_lines, "ret void", "}"])


@cache
def build(kernel: Any, shape: Hashable) -> Any:
    """Compile `run` of a dataclass whose fields are a shape, then the Ints and Arrays that it is called with.

    The result takes integers and addresses unchecked, and releases the GIL. Call it through `calling`.
    """
    kinds: list[Any] = [field.type for field in fields(kernel)[1:]]
    with _tracing:
        module, machine = llvm.parse_assembly(_trace(kernel, shape, kinds)), target_machine()
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        passes = llvm.create_new_module_pass_manager()
        passes.add_sroa_pass()  # puts Variables in registers
        passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
        engine = llvm.create_mcjit_compiler(module, machine)
        engine.finalize_object()
    signature = ctypes.CFUNCTYPE(None, *(ctypes.c_int64 if k is Int else ctypes.c_void_p for k in kinds))
    function: Any = signature(engine.get_function_address("kernel"))
    function.engine = engine  # which owns the code
    return function
