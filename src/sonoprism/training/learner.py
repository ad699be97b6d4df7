"""A network with its optimisers: one step of training, and one round of validation."""

from collections import defaultdict
from collections.abc import Sequence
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
        self._trained, self._following = (
            [tensor for tensor in network.state_dict().values() if tensor.is_floating_point()]
            for network in (objective.network, self.averaged)
        )

    def find_gradients(self, batches: Sequence[Sequence[Tensor]]) -> Tensor:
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
            # A graph reuses its gradient buffers, so it can't accumulate over passes.
            if self.wants_graph and self.recipe.accumulate == 1:
                self.wants_graph = False
                with torch.backends.cudnn.flags(enabled=True, benchmark=True):
                    torch.cuda.make_graphed_callables(self.module, tuple(tensor.clone() for tensor in inputs))
            try:
                return self.module(*inputs)
            except ShortenTraceback as error:
                cause = str(error).strip().splitlines()[0]
                raise RecipeError(f"Compiling failed ({cause}). Add --set compile=false.") from error

    def step(self, batches: Sequence[Sequence[Tensor]], rate_factor: float, number: int) -> float | None:
        """Update the weights and return the loss. A step with a non-finite gradient is skipped: None."""
        loss = self.find_gradients(batches)
        for optimizer in self.optimizers:
            self.scaler.unscale_(optimizer)
        norm = nn.utils.clip_grad_norm_(self.parameters, self.recipe.optimizer.clip)
        self.scaler.update()
        value = loss.item()
        if not norm.isfinite():
            return None
        for optimizer in self.optimizers:
            for group in optimizer.param_groups:
                group["lr"] = optimizer.defaults["lr"] * rate_factor
            optimizer.step()
        decay = min(self.recipe.moving_average, number / (number + 10))
        torch._foreach_lerp_(self._following, self._trained, 1 - decay)
        return value

    @torch.no_grad()
    def validate(self, examples: Examples, count: int) -> dict[str, float]:
        """Mean scores of the averaged network. The ranks split the items, so each counts once."""
        own, network = [], self.averaged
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
