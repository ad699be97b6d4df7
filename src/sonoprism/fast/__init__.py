"""The fast engine: tuned layers that are swapped into a copy of a loaded network."""

from copy import deepcopy

import torch
from torch import nn

from sonoprism.errors import ModelError
from sonoprism.fast.cpu import Tiled, ToomCookSwiGLU
from sonoprism.model.layers import ConvSwiGLU, MacaronLayer


def tune(network: nn.Module, precision: str = "float32") -> nn.Module:
    """A copy of `network` for inference, with the same call, on the same device."""
    if precision != "float32":
        raise ModelError(f"Unknown precision {precision!r}.")
    tuned = deepcopy(network).eval().requires_grad_(False)
    if next(tuned.parameters()).device.type != "cpu":
        return tuned
    torch.empty(30 << 20, dtype=torch.uint8)
    for parent in list(tuned.modules()):
        for name, child in parent.named_children():
            if type(child) is ConvSwiGLU and child.stride == 1 and 1 < child.kernel <= 8:
                setattr(parent, name, ToomCookSwiGLU(child))
            elif type(child) is MacaronLayer:
                setattr(parent, name, Tiled(child))
    return tuned
