"""This process's place among those that torchrun started. Alone, it is rank 0 of 1."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist

from sonoprism.errors import OutputError, RecipeError
from sonoprism.publishing import locked


@dataclass(frozen=True)
class Cluster:
    device: torch.device
    rank: int = 0
    ranks: int = 1

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def gather(self, value: Any) -> list[Any]:
        """Every rank's value, on every rank."""
        values = [value] * self.ranks
        if self.ranks > 1:
            dist.all_gather_object(values, value)
        return values

    @contextmanager
    def claiming(self, folder: Path) -> Iterator[None]:
        """The first rank locks `folder` for all. If it can't, every rank raises."""
        with ExitStack() as stack:
            refusal = None
            if self.leads:
                try:
                    stack.enter_context(locked(folder))
                except OutputError as error:
                    refusal = str(error)
            if refusal := self.gather(refusal)[0]:
                raise RecipeError(refusal)
            yield


@contextmanager
def join_cluster(device: torch.device) -> Iterator[Cluster]:
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield Cluster(device)
        return
    if device.type == "cuda":
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield Cluster(device, dist.get_rank(), dist.get_world_size())
        dist.barrier()  # no rank tears the group down while another is still busy with it
    finally:
        dist.destroy_process_group()
