"""A CUDA graph of the forward and backward passes, whose kernels take longer to launch than to run."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

Batches = Sequence[Sequence[Tensor]]

REHEARSALS = 2  # these compile, choose kernels and plan FFTs, none of which can be recorded


class Graphed:
    """`passes`, replayed on batches of one shape. Its result and its gradients reuse their memory."""

    def __init__(self, passes: Callable[[Batches], Tensor], example: Batches, device: torch.device) -> None:
        self.inputs = [[tensor.to(device, copy=True) for tensor in batch] for batch in example]
        self.graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream(device)
        torch.cuda.synchronize(device)
        with torch.backends.cudnn.flags(enabled=True, benchmark=True):
            with torch.cuda.stream(stream):
                for _ in range(REHEARSALS):
                    passes(self.inputs)
            # The data loader's thread goes on pinning memory meanwhile.
            with torch.cuda.graph(self.graph, stream=stream, capture_error_mode="thread_local"):
                self.result = passes(self.inputs)

    def __call__(self, batches: Batches) -> Tensor:
        for places, batch in zip(self.inputs, batches, strict=True):
            for place, tensor in zip(places, batch, strict=True):
                place.copy_(tensor, non_blocking=True)
        self.graph.replay()
        return self.result
