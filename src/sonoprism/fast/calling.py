"""Calling a kernel. Its machine code trusts every address, so each array is checked here, by name."""

import math
from collections.abc import Hashable
from dataclasses import fields
from functools import lru_cache
from typing import Any, NamedTuple

import torch
from torch import Tensor

from sonoprism.fast.jit import build
from sonoprism.fast.workers import scratch

Shapes = dict[str, tuple[int, ...]]


class Layout(NamedTuple):
    """Every argument of a kernel. Its class gives this, from `layout(shape, **sizes)`."""

    integers: dict[str, int]
    given: Shapes  # arrays that the caller brings
    scratch: Shapes  # arrays that are lent for the call, with anything in them


class Call:
    """A kernel for inputs of one size."""

    def __init__(self, kernel: Any, shape: Hashable, layout: Layout) -> None:
        self.function, self.layout = build(kernel, shape), layout
        self.name, self.order = f"{kernel.__module__}.{kernel.__name__}", [f.name for f in fields(kernel)[1:]]
        self.scratch_sizes = [math.prod(extents) for extents in layout.scratch.values()]

    def __call__(self, **arrays: Tensor) -> None:
        integers, given, lent = self.layout
        if arrays.keys() != given.keys():
            raise TypeError(f"{self.name} takes {', '.join(given)}, not {', '.join(arrays)}")
        arguments = integers | dict(zip(lent, scratch(*self.scratch_sizes), strict=True))
        for name, array in arrays.items():
            usable = array.dtype is torch.float32 and array.is_cpu and array.is_contiguous()
            if not usable or array.shape != given[name]:
                raise ValueError(
                    f"{self.name} needs {name} as contiguous float32 {given[name]} on the processor, not "
                    f"{array.dtype} {tuple(array.shape)} with strides {array.stride()} on {array.device}"
                )
            arguments[name] = array.data_ptr()
        self.function(*[arguments[name] for name in self.order])


@lru_cache(256)
def prepare(kernel: Any, shape: Hashable, **sizes: int) -> Call:
    if min(sizes.values()) < 1:  # a kernel's loops run at least once
        raise ValueError(f"A kernel's sizes must be positive, not {sizes}")
    return Call(kernel, shape, kernel.layout(shape, **sizes))
