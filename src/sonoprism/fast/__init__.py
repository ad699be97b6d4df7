"""The fast engine: tuned layers that are swapped into a copy of a loaded network."""

from copy import deepcopy

from torch import nn

from sonoprism.errors import ModelError
from sonoprism.fast.cpu import FusedMacaron, can_fuse


def tune(network: nn.Module, precision: str = "float32") -> nn.Module:
    """A copy of `network` for inference, with the same call, on the same device."""
    if precision != "float32":
        raise ModelError(f"Unknown precision {precision!r}.")
    tuned = deepcopy(network).eval().requires_grad_(False)
    if next(tuned.parameters()).device.type != "cpu":
        return tuned
    for parent in list(tuned.modules()):
        for name, child in parent.named_children():
            if can_fuse(child):
                setattr(parent, name, FusedMacaron(child))
    return tuned
