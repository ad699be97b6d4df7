"""Running a network on its device, in batches that fit in its memory."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
import torch
from torch import nn

from sonoprism.audio import Audio
from sonoprism.devices import is_out_of_memory, using_threads
from sonoprism.errors import ModelError
from sonoprism.parallel import in_order

GPU_BATCH = 16


class Runner:
    """(rows, samples) -> (rows, ...), from and to NumPy. A batch that runs out of memory is halved."""

    def __init__(self, module: nn.Module, device: torch.device, threads: int | None) -> None:
        self.module, self.device, self.threads = module, device, threads
        self.batch = 1 if device.type == "cpu" else GPU_BATCH

    def __call__(self, rows: Audio) -> Audio:
        with using_threads(self.threads):
            return self.run(rows)

    def map[Item, Result](self, work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """On a processor, several items at a time. `work` calls `run`."""
        if self.device.type != "cpu":
            return map(work, items)
        return in_order(work, items, self.threads)

    def run(self, rows: Audio) -> Audio:
        """On as many threads as this one is set to use."""
        outputs: list[Audio] = []
        while len(rows):
            batch = rows[: self.batch]
            try:
                outputs.append(self._forward(batch))
                rows = rows[len(batch) :]
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error):
                    raise
                if len(batch) == 1:
                    raise ModelError(f"The model ran out of memory on {self.device}") from error
                self.batch = len(batch) // 2
        joined = np.concatenate(outputs)
        if not np.isfinite(joined).all():
            raise ModelError("The model gave NaN or infinite samples; check its weights and --precision")
        return joined

    def _forward(self, batch: Audio) -> Audio:
        with torch.inference_mode():
            return self.module(torch.tensor(batch, device=self.device)).float().cpu().numpy()
