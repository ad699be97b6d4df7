"""The layers of a TF-Locoformer block. Sequences are (rows, length, dim)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from sonoprism.model.config import ModelConfig

ROTARY_BASE = 10000.0


class RMSGroupNorm(nn.Module):
    """Scales each group of channels to unit RMS, at every time-frequency point on its own."""

    def __init__(self, dim: int, groups: int, eps: float) -> None:
        super().__init__()
        self.groups, self.eps = groups, eps
        self.gamma = nn.Parameter(torch.ones(dim))

    def forward(self, x: Tensor) -> Tensor:
        grouped = x.unflatten(-1, (self.groups, -1))
        rms = torch.linalg.vector_norm(grouped, dim=-1, keepdim=True) * grouped.shape[-1] ** -0.5
        return (grouped / (rms + self.eps)).flatten(-2) * self.gamma


class ConvSwiGLU(nn.Module):
    """A gated feed-forward layer whose two projections are convolutions along the sequence."""

    def __init__(self, dim: int, hidden: int, kernel: int, stride: int) -> None:
        super().__init__()
        self.kernel, self.stride = kernel, stride
        self.up = nn.Conv1d(dim, 2 * hidden, kernel, stride)
        self.down = nn.ConvTranspose1d(hidden, dim, kernel, stride)

    def forward(self, x: Tensor) -> Tensor:
        length, margin = x.shape[1], self.kernel - self.stride
        last_stride = -(length + 2 * margin - self.kernel) % self.stride
        x = F.pad(x, (0, 0, margin, margin + last_stride))
        value, gate = self.up(x.mT).mT.chunk(2, dim=-1)
        return self.down((value * F.silu(gate)).mT).mT[:, margin : margin + length]


class DepthwiseSwiGLU(nn.Module):
    """The lighter ConvSwiGLU: a depthwise convolution, then pointwise projections."""

    def __init__(self, dim: int, hidden: int, kernel: int) -> None:
        super().__init__()
        self.kernel = kernel
        self.local = nn.Conv1d(dim, dim, kernel, groups=dim)
        self.up = nn.Linear(dim, 2 * hidden)
        self.down = nn.Linear(hidden, dim)

    def forward(self, x: Tensor) -> Tensor:
        x = F.pad(x, (0, 0, (self.kernel - 1) // 2, self.kernel // 2))
        value, gate = self.up(self.local(x.mT).mT).chunk(2, dim=-1)
        return self.down(value * F.silu(gate))


def rotary_angles(length: int, head_size: int, device: torch.device) -> Tensor:
    """The angle for each position and pair of channels: (length, head_size / 2), in float32."""
    exponents = torch.arange(0, head_size, 2, device=device, dtype=torch.float32) / head_size
    return torch.arange(length, device=device, dtype=torch.float32)[:, None] * ROTARY_BASE**-exponents


def rotate(x: Tensor, angles: Tensor) -> Tensor:
    """Turn each pair of channels (2j, 2j + 1) of (..., length, head_size) by its angle."""
    even, odd = x.unflatten(-1, (-1, 2)).unbind(-1)
    cos, sin = angles.cos(), angles.sin()
    return torch.stack([even * cos - odd * sin, even * sin + odd * cos], dim=-1).flatten(-2).to(x.dtype)


class SelfAttention(nn.Module):
    def __init__(self, dim: int, attention_dim: int, heads: int, rotary: bool) -> None:
        super().__init__()
        self.heads, self.rotary = heads, rotary
        self.qkv = nn.Linear(dim, 3 * attention_dim, bias=False)
        self.out = nn.Linear(attention_dim, dim, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        # Each is (rows, heads, length, head_size).
        query, key, value = (
            t.transpose(1, 2) for t in self.qkv(x).unflatten(-1, (3, self.heads, -1)).unbind(2)
        )
        if self.rotary:
            angles = rotary_angles(x.shape[1], query.shape[-1], x.device)
            query, key = rotate(query, angles), rotate(key, angles)
        return self.out(self.attend(query, key, value).transpose(1, 2).flatten(2))

    def attend(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        return F.scaled_dot_product_attention(query, key, value)


class Residual(nn.Module):
    """x + layer(norm(x)). The paper halves the ConvSwiGLU branches; the authors' checkpoints don't."""

    def __init__(self, config: ModelConfig, layer: nn.Module) -> None:
        super().__init__()
        self.norm = (
            RMSGroupNorm(config.dim, config.groups, config.eps)
            if config.norm == "rms_group"
            else nn.LayerNorm(config.dim, config.eps)
        )
        self.layer = layer

    def forward(self, x: Tensor) -> Tensor:
        return x + self.layer(self.norm(x))


class MacaronLayer(nn.Module):
    """ConvSwiGLU for local patterns, self-attention for global ones, and ConvSwiGLU again."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()

        def feed_forward(hidden: int) -> Residual:
            if config.depthwise:
                return Residual(config, DepthwiseSwiGLU(config.dim, hidden, config.kernel))
            return Residual(config, ConvSwiGLU(config.dim, hidden, config.kernel, config.stride))

        self.before = feed_forward(config.hidden[0]) if len(config.hidden) == 2 else nn.Identity()
        self.attention = Residual(
            config, SelfAttention(config.dim, config.attention_dim, config.heads, config.rotary)
        )
        self.after = feed_forward(config.hidden[-1])

    def forward(self, x: Tensor) -> Tensor:
        return self.after(self.attention(self.before(x)))


class DualPathBlock(nn.Module):
    """One macaron layer along frequency and one along time, on (batch, frames, bins, dim)."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.order = config.order
        self.frequency = MacaronLayer(config)
        self.time = MacaronLayer(config)

    def forward(self, x: Tensor) -> Tensor:
        for axis in self.order:
            if axis == "f":
                x = along_rows(self.frequency, x)
            else:
                x = along_rows(self.time, x.transpose(1, 2)).transpose(1, 2).contiguous()
        return x


def along_rows(layer: nn.Module, x: Tensor) -> Tensor:
    """Run `layer` on every row of (batch, rows, length, dim)."""
    return layer(x.flatten(0, 1)).reshape(x.shape)
