"""The processor's kernels with gradients, for training. They work in float32.

Only each layer's input is kept. Its backward kernel works the rest out again, a tile at a time, in cache.
"""

from copy import copy
from typing import Any

import torch
from torch import Tensor, nn

from sonoprism.fast import is_standard
from sonoprism.fast.backward.attention import TrainedAttention
from sonoprism.fast.backward.feed_forward import TrainedFeedForward
from sonoprism.fast.workers import even_slices, run_all
from sonoprism.model.layers import ConvSwiGLU, DualPathBlock, Residual, SelfAttention

__all__ = ["fuse_for_training"]

TILE = 1600  # positions

Step = TrainedAttention | TrainedFeedForward
Named = dict[Step, dict[str, Tensor]]  # weights, or their gradients
STEPS: dict[type, type[Step]] = {SelfAttention: TrainedAttention, ConvSwiGLU: TrainedFeedForward}


def fuse_for_training(block: nn.Module) -> bool:
    """Have a block run on the kernels, with the same parameters. False if there are none for its layers."""
    if type(block) is not DualPathBlock or not is_standard(block):
        return False
    if any(type(part.layer) not in STEPS for part in _residuals(block)):
        return False
    with torch.no_grad():
        vars(block)["steps"] = {part: STEPS[type(part.layer)](part, "float32") for part in _residuals(block)}
    block.__class__ = TrainedBlock
    return True


def _residuals(module: nn.Module) -> list[Residual]:
    return [part for part in module.modules() if isinstance(part, Residual)]


def _flatten(steps: Named) -> list[Tensor]:
    return [tensor for tensors in steps.values() for tensor in tensors.values()]


def _tiles(shape: tuple[int, ...]) -> list[tuple[slice, slice]]:
    """Split (batch, rows, length, dim) into whole items if they fit in a tile, or else into whole rows."""
    (batch, rows, length, _), threads = shape, torch.get_num_threads()
    if rows * length <= TILE and batch >= threads:
        return [(items, slice(None)) for items in even_slices(batch, TILE // (rows * length), threads)]
    return [
        (slice(i, i + 1), part) for i in range(batch) for part in even_slices(rows, TILE // length, threads)
    ]


class TrainedBlock(DualPathBlock):
    steps: dict[Residual, Step]

    def forward(self, x: Tensor) -> Tensor:
        x = x.float()
        with torch.autocast("cpu", enabled=False):
            for axis in self.order:
                parts = _residuals(self.frequency if axis == "f" else self.time)
                # Copies, because each pass keeps its own packed weights until its way back.
                steps = {copy(self.steps[part]): self.steps[part].arrange(part) for part in parts}
                x = Macaron.apply(x, 1 if axis == "f" else 2, steps, *_flatten(steps))
        return x


class Macaron(torch.autograd.Function):
    """One macaron layer on (batch, frames, bins, dim), whose rows are counted along the dimension `rows`."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, rows: int, steps: Named, *arranged: Tensor) -> Tensor:
        for step, weights in steps.items():
            step.pack(**weights)
        out = x.new_empty(x.shape)
        source, result = (tensor.detach().numpy().swapaxes(1, rows) for tensor in (x, out))
        ctx.rows, ctx.steps, ctx.tiles = rows, steps, _tiles(source.shape)
        inputs = [x.new_empty(len(steps), *source[part].shape) for part in ctx.tiles]

        def run(index: int) -> None:
            tile = inputs[index].new_empty(inputs[index].shape[1:])
            values, sequences = tile.numpy(), tile.flatten(0, 1)
            values[:] = source[ctx.tiles[index]]
            for step, kept in zip(steps, inputs[index].numpy(), strict=True):
                kept[:] = values
                step(sequences)
            result[ctx.tiles[index]] = values

        run_all(run, len(inputs))
        ctx.save_for_backward(*inputs)
        return out

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, d_out: Tensor) -> Any:
        d_x, inputs = d_out.new_empty(d_out.shape), ctx.saved_tensors
        given, result = (tensor.detach().numpy().swapaxes(1, ctx.rows) for tensor in (d_out, d_x))
        # Each thread has its own sums and fixed tiles, so that gradients add up in the same order every time.
        threads = min(torch.get_num_threads(), len(inputs))
        sums = [
            {
                step: {f"d_{name}": d_x.new_zeros(weight.shape) for name, weight in weights.items()}
                for step, weights in ctx.steps.items()
            }
            for _ in range(threads)
        ]

        def run(thread: int) -> None:
            for part, saved in zip(ctx.tiles[thread::threads], inputs[thread::threads], strict=True):
                gradient = saved.new_empty(saved.shape[1:])
                gradient.numpy()[:] = given[part]
                for step, x in reversed(list(zip(ctx.steps, saved.flatten(1, 2), strict=True))):
                    step.backward(x, gradient.flatten(0, 1), sums[thread][step])
                result[part] = gradient.numpy()

        run_all(run, threads)
        totals = zip(*map(_flatten, sums), strict=True)
        return d_x, None, None, *(sum(others, first) for first, *others in totals)
