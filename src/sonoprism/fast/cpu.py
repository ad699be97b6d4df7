"""The macaron layer for processors."""

import math, os

import torch
from torch import Tensor, nn

from sonoprism.fast.attention import Attention
from sonoprism.fast.feed_forward import FeedForward
from sonoprism.fast.toom_cook import MAX_TAPS
from sonoprism.fast.workers import run_all
from sonoprism.model.layers import (
    ConvSwiGLU,
    DepthwiseSwiGLU,
    MacaronLayer,
    Residual,
    RMSGroupNorm,
    SelfAttention,
)

TILE = int(os.environ.get("TILE", 1024))  # positions


KNOWN = {MacaronLayer, Residual, RMSGroupNorm, ConvSwiGLU, DepthwiseSwiGLU, SelfAttention}
KNOWN |= {nn.Identity, nn.LayerNorm, nn.Linear, nn.Conv1d, nn.ConvTranspose1d}


def can_fuse(layer: nn.Module) -> bool:
    """Only exact types, so that a subclass keeps its behaviour."""
    parts = list(layer.modules())
    short = all(part.kernel <= MAX_TAPS * part.stride for part in parts if type(part) is ConvSwiGLU)
    return type(layer) is MacaronLayer and short and all(type(part) in KNOWN for part in parts)


class FusedMacaron(nn.Module):
    """Takes a few rows at a time through the whole layer, so that they stay in cache."""

    def __init__(self, plain: MacaronLayer) -> None:
        super().__init__()
        self.steps = [
            Attention(part) if isinstance(part.layer, SelfAttention) else FeedForward(part)
            for part in plain.children()
            if isinstance(part, Residual)
        ]

    def forward(self, x: Tensor) -> Tensor:
        rows, length, _ = x.shape
        out = torch.empty(x.shape, dtype=torch.float32)
        source, target = x.detach().numpy(), out.numpy()
        tiles = math.ceil(rows / max(1, TILE // length))
        tiles = min(rows, tiles + -tiles % 2)

        def run(index: int) -> None:
            part = slice(index * rows // tiles, (index + 1) * rows // tiles)
            tile = target[part]
            tile[:] = source[part]
            for step in self.steps:
                step(tile.ctypes.data, len(tile), length)

        run_all(run, range(tiles))
        return out
