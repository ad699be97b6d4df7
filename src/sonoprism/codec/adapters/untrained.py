"""A copy of any encoder with its weights drawn afresh."""

from copy import deepcopy

import torch
from torch import nn


@torch.no_grad()
def redrawn(encoder: nn.Module) -> nn.Module:
    """By each layer's `reset_parameters`. A weight that it misses, as under weight norm, is shuffled."""
    with_gradient_history = {
        id(value): value.detach().clone()
        for module in encoder.modules()
        for value in vars(module).values()
        if isinstance(value, torch.Tensor) and not value.is_leaf
    }
    copy = deepcopy(encoder, with_gradient_history).cpu()  # deepcopy refuses those tensors
    for module in copy.modules():
        if callable(reset := getattr(module, "reset_parameters", None)):
            reset()
    for weight, trained in zip(copy.parameters(), encoder.parameters(), strict=True):
        if torch.equal(weight, trained.cpu()):
            weight.copy_(weight.flatten()[torch.randperm(weight.numel())].view_as(weight))
    return copy
