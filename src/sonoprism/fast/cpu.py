"""The dual-path block for processors."""

import numpy as np
import torch
from torch import Tensor, nn

from sonoprism.errors import ModelError
from sonoprism.fast.arithmetic import Norm
from sonoprism.fast.attention import Attention
from sonoprism.fast.feed_forward import FeedForward
from sonoprism.fast.workers import even_slices, run_all
from sonoprism.model.layers import DualPathBlock, MacaronLayer, Residual, SelfAttention

TILE = 1024  # positions


def _empty(shape: tuple[int, ...]) -> Tensor:
    """Aligned to a cache line, unlike NumPy's."""
    return torch.empty(shape, dtype=torch.float32, device="cpu")


def _fuse(residual: Residual, precision: str) -> Attention | FeedForward:
    layer, dim = residual.layer, Norm.of(residual.norm)[0].dim
    if dim % 16 or (isinstance(layer, SelfAttention) and layer.out.in_features % 16):
        precision = "float32"  # the others work on whole registers
    return (Attention if isinstance(layer, SelfAttention) else FeedForward)(residual, precision)


class FusedMacaron:
    """Takes a few rows at a time through the whole layer, so that they stay in cache."""

    def __init__(self, plain: MacaronLayer, precision: str) -> None:
        self.steps = [_fuse(part, precision) for part in plain.children() if isinstance(part, Residual)]

    def __call__(self, x: np.ndarray, out: np.ndarray) -> None:
        """Both are (batch, rows, length, dim), in any layout. They may be the same."""
        batch, rows, length, _ = x.shape
        tiles = even_slices(rows, TILE // length, torch.get_num_threads())
        parts = [(item, tile) for tile in tiles for item in range(batch)]

        def run(index: int) -> None:
            part = parts[index]
            tile = _empty(x[part].shape)
            tile.numpy()[:] = x[part]
            for step in self.steps:
                step(tile)
            out[part] = tile.numpy()

        run_all(run, len(parts))


class FusedBlock(nn.Module):
    def __init__(self, plain: DualPathBlock, precision: str) -> None:
        super().__init__()
        self.order, self.dim = plain.order, Norm.of(plain.time.after.norm)[0].dim
        self.frequency, self.time = (
            FusedMacaron(layer, precision) for layer in (plain.frequency, plain.time)
        )

    def forward(self, x: Tensor) -> Tensor:
        if x.shape[-1] != self.dim:
            raise ValueError(f"Expected {self.dim} channels, not {x.shape[-1]}")
        if x.requires_grad:
            raise ModelError("The fast engine gives no gradients. Use the plain network")
        result = _empty(x.shape)
        source, out = x.float().numpy(), result.numpy()
        for axis in self.order:
            if axis == "f":
                self.frequency(source, out)
            else:
                self.time(source.swapaxes(1, 2), out.swapaxes(1, 2))
            source = out
        return result
