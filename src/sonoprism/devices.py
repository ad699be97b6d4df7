"""Choosing a device, and using a number of threads without leaving torch's setting changed."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from sonoprism.errors import SonoprismError


def resolve_device(name: str | torch.device = "auto") -> torch.device:
    """`auto` is CUDA if there is one, then Apple's GPU, then the CPU. A missing device is an error."""
    if name == "cpu":
        return torch.device("cpu")
    present = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    present += ["mps:0"] * torch.backends.mps.is_available() + ["cpu:0"]
    wanted = present[0].partition(":")[0] if name == "auto" else str(name)
    if wanted not in present and f"{wanted}:0" not in present:
        choices = ", ".join(device.removesuffix(":0") for device in present)
        raise SonoprismError(f"There is no device '{name}' here. Choose from: auto, {choices}")
    return torch.device(wanted)


@contextmanager
def using_threads(threads: int | None) -> Iterator[None]:
    """Run with `threads` CPU threads, or with torch's own number if None."""
    before = torch.get_num_threads()
    if threads is None or threads == before:
        yield
        return
    torch.set_num_threads(threads)
    try:
        yield
    finally:
        torch.set_num_threads(before)
