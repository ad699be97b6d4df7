"""Layers for GPUs, in ordinary torch operations that keep the channels last. Attention is fused already.

Their convolutions are matrix products, which a GPU does in true float32. cuDNN's would round to TF32.
"""

from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from sonoprism.model.forms import ConvEncoder, DirectHead
from sonoprism.model.layers import ConvSwiGLU, MacaronLayer

TILE = 2**18  # positions at a time: enough to fill a GPU, in about 2 GB
MAX_ROWS = 2**15  # fused attention can't launch with more than 65,535


def _linear(weight: Tensor, bias: Tensor | None = None) -> nn.Linear:
    linear = nn.Linear(weight.shape[1], len(weight), bias is not None, device="meta")
    linear.weight = nn.Parameter(weight.contiguous())
    if bias is not None:
        linear.bias = nn.Parameter(bias)
    return linear


def _mean(x: Tensor) -> Tensor:
    """Of each item, in two steps. ONNX Runtime's one long sum keeps only 56 dB at 20 s of audio."""
    return x.mean(dim=(2, 3), keepdim=True).mean(dim=1, keepdim=True)


class LinearEncoder(nn.Module):
    def __init__(self, plain: ConvEncoder) -> None:
        super().__init__()
        self.size, self.norm = plain.conv.kernel_size[0], plain.norm
        self.linear = _linear(plain.conv.weight.flatten(1), plain.conv.bias)

    def forward(self, spectrum: Tensor) -> Tensor:
        padded = F.pad(spectrum, (0, 0) + (self.size // 2,) * 4)
        x = self.linear(padded.unfold(1, self.size, 1).unfold(2, self.size, 1).flatten(3))
        x = x - _mean(x)
        return self.norm.bias.addcmul(x, self.norm.weight * (_mean(x * x) + self.norm.eps).rsqrt())


class LinearHead(nn.Module):
    bias: Any

    def __init__(self, plain: DirectHead) -> None:
        super().__init__()
        self.linear, self.bias = _linear(plain.conv.weight.permute(2, 3, 1, 0).flatten(0, 2)), plain.conv.bias

    def forward(self, tokens: Tensor, mixture: Tensor) -> Tensor:
        batch, frames, bins, _ = tokens.shape
        taps = self.linear(tokens).unflatten(-1, (3, 3, -1))
        out = tokens.new_zeros(batch, frames + 2, bins + 2, taps.shape[-1])
        for t in range(3):
            for f in range(3):
                out[:, t : t + frames, f : f + bins] += taps[:, :, :, t, f]
        return (out[:, 1:-1, 1:-1] + self.bias).unflatten(-1, (-1, 2)).movedim(3, 1)


class LinearSwiGLU(nn.Module):
    """For a stride of 1."""

    bias: Any

    def __init__(self, plain: ConvSwiGLU) -> None:
        super().__init__()
        self.kernel, self.bias = plain.kernel, plain.down.bias
        self.up = _linear(plain.up.weight.mT.flatten(1), plain.up.bias)
        self.down = _linear(plain.down.weight.flip(2).permute(2, 1, 0).flatten(0, 1))

    def forward(self, x: Tensor) -> Tensor:
        length, margin = x.shape[1], self.kernel - 1
        windows = F.pad(x.to(self.up.weight.dtype), (0, 0, margin, margin)).unfold(1, self.kernel, 1).mT
        value, gate = self.up(windows.flatten(2).contiguous()).chunk(2, dim=-1)
        out = self.bias
        for k, tap in enumerate(self.down(F.silu(gate).mul_(value)).chunk(self.kernel, dim=-1)):
            out = out + tap[:, k : k + length]
        return out


class TiledMacaron(nn.Module):
    """Bounds the memory. At half precision the norms and the residuals stay in float32."""

    def __init__(self, plain: MacaronLayer, dtype: torch.dtype) -> None:
        super().__init__()
        self.layer, self.dtype = plain, dtype
        for part in plain.children():
            if type(layer := getattr(part, "layer", None)) is ConvSwiGLU and layer.stride == 1:
                part.layer = LinearSwiGLU(layer)
        for module in plain.modules():
            if isinstance(module, nn.Linear):
                module.to(dtype)

    def forward(self, x: Tensor) -> Tensor:
        rows = min(MAX_ROWS, max(1, TILE // x.shape[1]))
        with torch.autocast(x.device.type, self.dtype) if self.dtype != torch.float32 else nullcontext():
            tiles = [self.layer(tile) for tile in x.split(rows)]
        return tiles[0] if len(tiles) == 1 else torch.cat(tiles)


def swaps(dtype: torch.dtype) -> dict[type[nn.Module], Callable[[Any], nn.Module]]:
    return {
        ConvEncoder: LinearEncoder,
        DirectHead: LinearHead,
        MacaronLayer: partial(TiledMacaron, dtype=dtype),
    }
