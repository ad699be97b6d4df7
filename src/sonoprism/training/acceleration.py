"""Faster ways to run the same network while it trains. Parameters and their names are untouched."""

import ctypes
import platform

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.checkpoint import checkpoint

from sonoprism.fast.backward import fuse_for_training
from sonoprism.model.layers import ConvSwiGLU, DualPathBlock, SelfAttention
from sonoprism.model.network import TFLocoformer
from sonoprism.training.recipe import Recipe

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4  # from glibc's malloc.h


def as_image(x: Tensor) -> Tensor:
    """(rows, channels, length) -> (rows, channels, 1, length), with channels last in memory.

    The 1-D convolutions would move the channels first, and back again, on every call.
    """
    return x.mT.contiguous()[:, None].permute(0, 3, 1, 2)


def from_image(x: Tensor) -> Tensor:
    return x.permute(0, 2, 3, 1).squeeze(1).mT


class ChannelsLastConv(nn.Conv1d):
    def forward(self, x: Tensor) -> Tensor:
        stride = (1, *self.stride)
        return from_image(F.conv2d(as_image(x), as_image(self.weight), self.bias, stride, groups=self.groups))


class ChannelsLastSwiGLU(ConvSwiGLU):
    def forward(self, x: Tensor) -> Tensor:
        if self.stride > 1:
            return super().forward(x)
        up = F.conv2d(as_image(x.mT), as_image(self.up.weight), self.up.bias, padding=(0, self.kernel - 1))
        value, gate = from_image(up).mT.chunk(2, dim=-1)
        # The middle of a transposed convolution is a plain one with the kernel reversed.
        down = as_image(self.down.weight.flip(2).transpose(0, 1))
        return from_image(F.conv2d(as_image((value * F.silu(gate)).mT), down, self.down.bias)).mT


class CudaAttention(SelfAttention):
    """Flash attention works in tiles of 128, which the few tokens along frequency would leave empty."""

    def attend(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        flash = [SDPBackend.FLASH_ATTENTION] if query.shape[2] > 64 else []
        with sdpa_kernel([*flash, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]):
            return F.scaled_dot_product_attention(query, key, value)


class ExplicitAttention(SelfAttention):
    """On a CPU, the backward pass of fused attention is several times slower in bf16 than this."""

    def attend(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        return (query * query.shape[-1] ** -0.5 @ key.mT).softmax(-1) @ value


class CheckpointedBlock(DualPathBlock):
    def forward(self, x: Tensor) -> Tensor:
        return checkpoint(super().forward, x, use_reentrant=False, preserve_rng_state=False)


def keep_freed_memory() -> None:
    """Stop glibc from handing each step's tensors back to the system, only to fault them in again.

    This lasts for the whole process, so the command calls it and the library does not.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_MMAP_MAX, 0)
        mallopt(M_TRIM_THRESHOLD, 2**31 - 1)


def autocast_dtype(precision: str, device: torch.device) -> torch.dtype:
    if precision == "auto":
        if device.type == "cuda":
            native = torch.cuda.is_bf16_supported(including_emulation=False)
        else:
            native = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
        return torch.bfloat16 if native else torch.float32
    return {"float32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}[precision]


def accelerate(network: TFLocoformer, recipe: Recipe, device: torch.device) -> None:
    fusing = device.type == "cpu" and recipe.engine == "fast" and not recipe.checkpoint_activations
    blocks = nn.ModuleList(block for block in network.blocks if not (fusing and fuse_for_training(block)))
    swaps: dict[type, type] = {nn.Conv1d: ChannelsLastConv, ConvSwiGLU: ChannelsLastSwiGLU}
    dtype = autocast_dtype(recipe.precision, device)
    if device.type == "cuda":
        swaps[SelfAttention] = CudaAttention
    elif device.type == "cpu" and dtype != torch.float32:
        swaps[SelfAttention] = ExplicitAttention
    if device.type == "cuda" and dtype == torch.bfloat16:  # most of a step is spent moving the tokens
        network.encoder.register_forward_hook(lambda _, __, tokens: tokens.to(dtype).contiguous())
        network.head.register_forward_pre_hook(lambda _, inputs: (inputs[0].float(), inputs[1]))
    if recipe.checkpoint_activations:
        swaps[DualPathBlock] = CheckpointedBlock
    for module in blocks.modules():
        padded = any(getattr(module, "padding", ()))  # only a user's own layer pads inside a convolution
        if type(module) in swaps and not padded:
            module.__class__ = swaps[type(module)]
    if recipe.compile and blocks:
        # The blocks share one graph, so this compiles far sooner than the whole network would.
        for part in [network.encoder, *blocks, network.head]:
            part.compile(dynamic=False)
