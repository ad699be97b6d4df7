"""A network with its optimisers: one step of training, and one round of validation."""

from collections import defaultdict
from contextlib import nullcontext
from copy import deepcopy
from statistics import fmean
from typing import Any

import torch
from torch import Tensor, nn
from torch._dynamo.exc import ShortenTraceback
from torch.nn.parallel import DistributedDataParallel

from sonoprism.data.examples import Examples
from sonoprism.errors import RecipeError
from sonoprism.fast import tune
from sonoprism.model.network import TFLocoformer
from sonoprism.training.acceleration import accelerate, autocast_dtype
from sonoprism.training.cluster import Cluster
from sonoprism.training.graph import Batches, Graphed
from sonoprism.training.objectives import Objective
from sonoprism.training.optimizer import build_optimizers
from sonoprism.training.recipe import Recipe


class Learner:
    def __init__(self, objective: Objective, recipe: Recipe, cluster: Cluster) -> None:
        self.objective, self.recipe, self.cluster = objective.to(cluster.device).train(), recipe, cluster
        # The plain copy that is validated and saved. It follows the trained weights by a moving average.
        self.averaged = deepcopy(objective.network).eval().requires_grad_(False)
        if isinstance(objective.network, TFLocoformer):
            accelerate(objective.network, recipe, cluster.device)
        self.parameters = list(objective.parameters())
        self.dtype = autocast_dtype(recipe.precision, cluster.device)
        self.optimizers = build_optimizers(objective, recipe, self.dtype)
        self.scaler = torch.amp.GradScaler(cluster.device.type, enabled=self.dtype == torch.float16)
        self.module: nn.Module = DistributedDataParallel(objective) if cluster.ranks > 1 else objective
        self.wants_graph = recipe.compile and cluster.device.type == "cuda" and cluster.ranks == 1
        self.graphed: Graphed | None = None
        self._trained, self._following = (
            [tensor for tensor in network.state_dict().values() if tensor.is_floating_point()]
            for network in (objective.network, self.averaged)
        )

    def find_gradients(self, batches: Batches) -> Tensor:
        """Leave the gradient of the batches' mean loss in the parameters, and return that loss."""
        for parameter in self.parameters:
            parameter.grad = None
        total = torch.zeros((), device=self.cluster.device)
        for number, batch in enumerate(batches, 1):
            inputs = tuple(tensor.to(self.cluster.device, non_blocking=True) for tensor in batch)
            postponed = isinstance(self.module, DistributedDataParallel) and number < len(batches)
            with self.module.no_sync() if postponed else nullcontext():  # type: ignore[operator]
                loss = self._loss(inputs) / len(batches)
                self.scaler.scale(loss).backward()
            total += loss.detach()
        return total

    def _loss(self, inputs: tuple[Tensor, ...]) -> Tensor:
        reduced = self.dtype != torch.float32
        with torch.autocast(self.cluster.device.type, self.dtype, reduced, cache_enabled=False):
            try:
                return self.module(*inputs)
            except ShortenTraceback as error:
                cause = str(error).strip().splitlines()[0]
                raise RecipeError(f"Compiling failed ({cause}). Add --set compile=false.") from error

    def step(self, batches: Batches, rate_factor: float, number: int) -> float | None:
        """Update the weights and return the loss. A step with a non-finite gradient is skipped: None."""
        if self.wants_graph and not self.graphed:
            self.graphed = Graphed(self.find_gradients, batches, self.cluster.device)
        loss = (self.graphed or self.find_gradients)(batches)
        for optimizer in self.optimizers:
            self.scaler.unscale_(optimizer)
        finite = nn.utils.clip_grad_norm_(self.parameters, self.recipe.optimizer.clip).isfinite()
        self.scaler.update()
        # Skipping by arithmetic lets the update be queued while a GPU is still busy with the gradients.
        for parameter in self.parameters:
            if parameter.grad is not None:
                parameter.grad.nan_to_num_(0, 0, 0)
        for optimizer in self.optimizers:
            for group in optimizer.param_groups:
                group["lr"] = finite * (optimizer.defaults["lr"] * rate_factor)
            optimizer.step()
        decay = min(self.recipe.moving_average, number / (number + 10))
        torch._foreach_lerp_(self._following, self._trained, 1 - decay)
        return loss.item() if finite else None

    @torch.no_grad()
    def validate(self, examples: Examples, count: int) -> dict[str, float]:
        """Mean scores of the averaged network. The ranks split the items, so each counts once."""
        network: nn.Module = self.averaged
        own = []
        if isinstance(network, TFLocoformer) and self.recipe.engine == "fast":
            network = tune(network)
        for index in range(self.cluster.rank, count, self.cluster.ranks):
            item = [torch.from_numpy(array)[None].to(self.cluster.device) for array in examples[index]]
            own.append(self.objective.score(network, *item))
        columns = defaultdict(list)
        for share in self.cluster.gather(own):
            for scores in share:
                for name, value in scores.items():
                    columns[name].append(value)
        return {name: fmean(values) for name, values in columns.items()}

    def _stateful(self) -> dict[str, Any]:
        optimizers = {f"optimizer_{i}": optimizer for i, optimizer in enumerate(self.optimizers)}
        return {"objective": self.objective, "averaged": self.averaged, "scaler": self.scaler, **optimizers}

    def state_dict(self) -> dict[str, Any]:
        return {name: part.state_dict() for name, part in self._stateful().items()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, part in self._stateful().items():
            if state[name]:  # a scaler has no state unless the precision was fp16
                part.load_state_dict(state[name])
