"""The fast engine: tuned layers that are swapped into a copy of a loaded network."""

from collections.abc import Callable
from copy import deepcopy
from functools import partial
from typing import Any

import torch
from torch import nn

from sonoprism.errors import ModelError
from sonoprism.fast import gpu
from sonoprism.model import forms, layers

__all__ = ["tune"]

GPU_PRECISIONS = {"float32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
KNOWN = {layers.DualPathBlock, layers.MacaronLayer, layers.Residual, layers.RMSGroupNorm, nn.LayerNorm}
KNOWN |= {layers.SelfAttention, layers.ConvSwiGLU, layers.DepthwiseSwiGLU, nn.Identity, nn.Linear}
KNOWN |= {nn.Conv1d, nn.ConvTranspose1d}
KNOWN |= {forms.ConvEncoder, forms.DirectHead, nn.Conv2d, nn.ConvTranspose2d, nn.GroupNorm}
LONGEST_KERNEL = 32  # the taps are unrolled, so a longer one would take long to build

Swaps = dict[type[nn.Module], Callable[[Any], nn.Module]]


def tune(network: nn.Module, precision: str = "float32") -> nn.Module:
    """A copy of `network` for inference, with the same call, for the device that it is on.

    A layer stays plain if it holds a class of your own, or has a hook. The copy can't move to another
    kind of device, and gives no gradients. On a processor it uses torch.get_num_threads() threads.
    """
    weight = next(network.parameters())
    if any((p.dtype, p.device) != (torch.float32, weight.device) for p in network.parameters()):
        raise ModelError("The fast engine takes a network that is all in float32, on one device")
    swaps = _cpu_swaps(precision) if weight.device.type == "cpu" else _gpu_swaps(precision, weight.device)
    with torch.no_grad():
        return _swap(deepcopy(network), swaps).eval().requires_grad_(False)


def _cpu_swaps(precision: str) -> Swaps:
    from sonoprism.fast.cpu import FusedBlock
    from sonoprism.fast.products import available_precisions

    _require(precision, available_precisions(), "this processor")
    return {layers.DualPathBlock: partial(FusedBlock, precision=precision)}


def _gpu_swaps(precision: str, device: torch.device) -> Swaps:
    offered = list(GPU_PRECISIONS)
    if device.type == "cuda" and torch.cuda.get_device_capability(device) < (8, 0):
        offered.remove("bf16")
    _require(precision, offered, str(device))
    return gpu.swaps(GPU_PRECISIONS[precision])


def _require(precision: str, offered: list[str], hardware: str) -> None:
    if precision not in offered:
        raise ModelError(f"There is no precision {precision!r} on {hardware}. Use {' or '.join(offered)}")


def _swap(module: nn.Module, swaps: Swaps) -> nn.Module:
    if type(module) in swaps and is_standard(module):
        return swaps[type(module)](module)
    for name, child in module.named_children():
        setattr(module, name, _swap(child, swaps))
    return module


def is_standard(module: nn.Module) -> bool:
    """Whether it is made of Sonoprism's own layers alone, with no hooks."""
    return all(map(_is_known, module.modules()))


def _is_known(module: nn.Module) -> bool:
    altered = module._forward_hooks or module._forward_pre_hooks or "forward" in vars(module)
    return type(module) in KNOWN and not altered and getattr(module, "kernel", 1) <= LONGEST_KERNEL
