"""The optimisers and the learning rate."""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor, nn

from sonoprism.training.recipe import Recipe, Schedule

MOMENTUM = 0.95
NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)  # Keller Jordan's coefficients for Muon


def orthogonalize(matrices: Tensor) -> Tensor:
    """Bring the singular values of each matrix in (count, rows, columns) close to 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalize(matrices.mT).mT
    x = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    a, b, c = NEWTON_SCHULZ
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x


class Muon(torch.optim.Optimizer):
    """Orthogonalised momentum. Unlike torch's, it takes convolutions, and one batch for each shape."""

    def __init__(
        self, parameters: list[nn.Parameter], lr: float, weight_decay: float, dtype: torch.dtype
    ) -> None:
        self.dtype = dtype
        by_shape = defaultdict(list)
        for parameter in parameters:
            by_shape[parameter.shape].append(parameter)
        super().__init__(
            [{"params": same} for same in by_shape.values()], {"lr": lr, "weight_decay": weight_decay}
        )

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            parameters = group["params"]
            gradients = torch.stack([parameter.grad for parameter in parameters]).flatten(2)
            momentum = self.state[parameters[0]].setdefault("momentum", torch.zeros_like(gradients))
            momentum.lerp_(gradients, 1 - MOMENTUM)
            updates = orthogonalize(gradients.lerp(momentum, MOMENTUM).to(self.dtype)).to(gradients.dtype)
            updates *= -group["lr"] * max(1, updates.shape[1] / updates.shape[2]) ** 0.5
            torch._foreach_mul_(parameters, 1 - group["lr"] * group["weight_decay"])
            torch._foreach_add_(parameters, updates.reshape(-1, *parameters[0].shape).unbind())


class AdamW(torch.optim.AdamW):
    def _accelerator_graph_capture_health_check(self) -> None:
        """Torch's own wakes the GPU even to train on a CPU, and fails if it is busy. No step is captured."""


def build_optimizers(objective: nn.Module, recipe: Recipe, dtype: torch.dtype) -> list[torch.optim.Optimizer]:
    settings = recipe.optimizer
    matrices, rest = list[nn.Parameter](), list[nn.Parameter]()
    for name, parameter in objective.named_parameters():
        is_matrix = ".blocks." in name and parameter.ndim > 1 and parameter.shape[1] > 1
        (matrices if is_matrix and settings.muon_rate else rest).append(parameter)
    optimizers: list[torch.optim.Optimizer] = [
        AdamW(rest, settings.rate, weight_decay=settings.weight_decay, fused=True)
    ]
    if settings.muon_rate:
        ranged = torch.float32 if dtype == torch.float16 else dtype  # small gradients would vanish in fp16
        optimizers.append(Muon(matrices, settings.muon_rate, settings.weight_decay, ranged))
    return optimizers


def epochs_without_gain(valid_losses: list[float]) -> int:
    return len(valid_losses) - 1 - valid_losses.index(min(valid_losses)) if valid_losses else 0


def rate_factor(schedule: Schedule, step: int, done: float, valid_losses: list[float]) -> float:
    """The share of the full rate to use at `step`, when the share `done` of the run has passed."""
    factor = min(1, (step + 1) / max(schedule.warmup, 1))
    if schedule.cooldown:
        factor *= min(1, (1 - done) / schedule.cooldown)
    if schedule.halve_after:
        best, stale = float("inf"), 0
        for loss in valid_losses:
            best, stale = (loss, 0) if loss < best else (best, stale + 1)
            if stale > schedule.halve_after:
                factor, stale = factor / 2, 0
    return factor
