"""Choosing a device that works, and using a number of threads without leaving torch's setting changed."""

import logging
import re
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from sonoprism.errors import SonoprismError

# Only CUDA's allocator has a type for it. These are the words of the CPU's on POSIX and on Windows, of
# MPS's for a full device and for one oversized buffer, and of cuBLAS, cuDNN and cuFFT.
OUT_OF_MEMORY = re.compile(
    r"out of memory|can't allocate memory|not enough memory|invalid buffer size|alloc_failed|bad.alloc", re.I
)

_worker = threading.local()


def resolve_device(name: str | torch.device = "auto") -> torch.device:
    """`auto` is the first CUDA device that works, then Apple's GPU, then the CPU.

    A GPU that is passed over is logged as a warning. A named device that is missing or unusable is an error.
    """
    name = str(name)
    if name in {"cpu", "cpu:0"}:
        return torch.device("cpu")
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    gpus += ["mps:0"] * torch.backends.mps.is_available()
    if name == "auto":
        return _first_usable(gpus)
    if name not in gpus and f"{name}:0" not in gpus:
        choices = ", ".join(device.removesuffix(":0") for device in [*gpus, "cpu"])
        raise SonoprismError(f"There is no device '{name}' here. Choose from: auto, {choices}")
    if fault := _fault_of(name):
        raise SonoprismError(f"{name} can't be used: {fault}. Give --device cpu, or fix the installation")
    return torch.device(name)


def _first_usable(gpus: list[str]) -> torch.device:
    for gpu in gpus:
        name = gpu.removesuffix(":0")
        if not (fault := _fault_of(gpu)):
            return torch.device(name)
        following = "the CPU" if gpu == gpus[-1] else "the next GPU"
        logging.getLogger(__name__).warning(
            "notice: taking %s, as %s can't be used: %s", following, name, fault
        )
    return torch.device("cpu")


def _fault_of(gpu: str) -> str | None:
    """Torch counts GPUs whose driver is too old, or that it has no kernels for. Only running one tells."""
    try:
        with warnings.catch_warnings(action="ignore"):  # they say the same, at length
            torch.ones(1, device=gpu).add(1).item()
    except Exception as error:  # RuntimeError, AssertionError or DeferredCudaCallError, by the cause
        return str(error).strip().partition("\n")[0].partition(". Please")[0].rstrip(".")
    return None


def is_out_of_memory(error: BaseException) -> bool:
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or (
        isinstance(error, RuntimeError) and bool(OUT_OF_MEMORY.search(str(error)))
    )


def become_worker() -> None:
    """This thread works beside others. It keeps its share of the cores, whatever its callers ask for."""
    _worker.share = torch.get_num_threads()  # a thread takes torch's setting at its first call


def is_worker() -> bool:
    return hasattr(_worker, "share")


def thread_count(threads: int | None = None) -> int:
    """How many threads the caller may use, if it was told `threads`."""
    return getattr(_worker, "share", threads or torch.get_num_threads())


@contextmanager
def using_threads(threads: int | None) -> Iterator[None]:
    """Run with `threads` CPU threads, or with torch's own number if None."""
    before, threads = torch.get_num_threads(), thread_count(threads)
    if threads == before:
        yield
        return
    torch.set_num_threads(threads)
    try:
        yield
    finally:
        torch.set_num_threads(before)
