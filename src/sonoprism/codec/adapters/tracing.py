"""Read an encoder's geometry from one forward pass, and check it against the gradient."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from sonoprism.codec.geometry.layers import ATTENTION, GLOBAL_NORM, RECURRENT, Geometry, Layer

Forward = Callable[[Tensor], Tensor]  # runs the encoder, and picks the latent from what it returns

NONLOCAL_OPERATIONS = {
    **dict.fromkeys(["lstm", "gru", "rnn_tanh", "rnn_relu"], RECURRENT),
    **dict.fromkeys(["group_norm", "instance_norm"], GLOBAL_NORM),
    **dict.fromkeys(["scaled_dot_product_attention", "multi_head_attention_forward"], ATTENTION),
}
NONLOCAL_MODULES = (nn.RNNBase, nn.GroupNorm, nn.InstanceNorm1d, nn.MultiheadAttention)
PARAMETERS = {
    "conv1d": ("input", "weight", "bias", "stride", "padding", "dilation"),
    "avg_pool1d": ("input", "kernel_size", "stride"),
    "max_pool1d": ("input", "kernel_size", "stride", "padding", "dilation"),
    "unfold": ("input", "dimension", "size", "step"),
    "stft": ("input", "n_fft", "hop_length"),
}


@dataclass(frozen=True)
class Route:
    """The longest way from the waveform to one tensor."""

    layers: tuple[Layer, ...] = ()
    final_kernel: Tensor | None = None  # (outputs, inputs, taps) of layers[-1], if that is a convolution


class Tracer(TorchFunctionMode):
    """Follows tensors, not modules, so parallel branches and functional calls are counted rightly."""

    def __init__(self, waveform: Tensor) -> None:
        super().__init__()
        # Holding each tensor stops its id from being reused.
        self.routes = {id(waveform): (waveform, Route())}
        self.module_names = [""]
        self.notes: list[str] = []

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        output = function(*args, **kwargs)
        inputs = _tensors([args, list(kwargs.values())])
        routes = [self.routes[id(tensor)][1] for tensor in inputs if id(tensor) in self.routes]
        if routes:
            longest = max(routes, key=lambda route: Geometry(1, route.layers).receptive_field)
            route = self._extend(longest, function.__name__, args, kwargs)
            self.routes |= {id(tensor): (tensor, route) for tensor in _tensors(output)}
        return output

    def _extend(self, route: Route, operation: str, args: Any, kwargs: dict[str, Any]) -> Route:
        name = self.module_names[-1] or operation
        if operation in NONLOCAL_OPERATIONS:
            self.notes.append(f"{name} is {NONLOCAL_OPERATIONS[operation]}.")
        if operation not in PARAMETERS:
            return route
        given = dict(zip(PARAMETERS[operation], args, strict=False)) | kwargs
        layer = Layer(*_window(operation, given), name=name)
        pointwise = layer.kernel == layer.stride == 1
        return route if pointwise else Route((*route.layers, layer), given.get("weight"))

    def enter(self, name: str, *_: Any) -> None:
        self.module_names.append(name)

    def leave(self, *_: Any) -> None:
        self.module_names.pop()


def _tensors(nest: Any) -> Iterator[Tensor]:
    if isinstance(nest, Tensor):
        yield nest
    elif isinstance(nest, list | tuple):
        for item in nest:
            yield from _tensors(item)


def _window(operation: str, given: dict[str, Any]) -> tuple[int, int, int]:
    """Kernel, stride and dilation, with each operation's own defaults."""

    def number(key: str, default: int = 1) -> int:
        value = given.get(key) or default
        return int(value[0] if isinstance(value, list | tuple) else value)

    if operation == "conv1d":
        return given["weight"].shape[-1], number("stride"), number("dilation")
    if operation == "unfold":
        return number("size"), number("step"), 1
    if operation == "stft":
        return number("n_fft"), number("hop_length", number("n_fft") // 4), 1
    return number("kernel_size"), number("stride", number("kernel_size")), number("dilation")


def trace(encoder: nn.Module, forward: Forward, waveform: Tensor) -> tuple[Route, tuple[str, ...]]:
    """The route to the latent, and a note on each recurrent or global layer."""
    tracer = Tracer(waveform)
    with ExitStack() as hooks:
        for name, module in encoder.named_modules():
            hooks.enter_context(module.register_forward_pre_hook(partial(tracer.enter, name)))
            hooks.enter_context(module.register_forward_hook(tracer.leave))
        with torch.no_grad(), tracer:
            latent = forward(waveform)
    _, route = tracer.routes.get(id(latent), (latent, Route()))
    return route, tuple(dict.fromkeys(tracer.notes))


def gradient_support(encoder: nn.Module, forward: Forward, waveform: Tensor, local: bool) -> int | None:
    """The span of samples that can move the middle frame; None if the encoder has no gradient.

    `local` cuts the paths through recurrent and global layers.
    """
    with ExitStack() as hooks, torch.enable_grad(), torch.backends.cudnn.flags(enabled=False):
        for module in encoder.modules():
            if local and isinstance(module, NONLOCAL_MODULES):
                hooks.enter_context(module.register_forward_hook(_pass_gradient_frame_by_frame))
        waveform = waveform.clone().requires_grad_()
        latent = forward(waveform)
        if not latent.requires_grad:
            return None
        (gradient,) = torch.autograd.grad(latent[..., latent.shape[-1] // 2].square().sum(), waveform)
    moved = gradient.abs().sum((0, 1)).nonzero()
    return int(moved.max() - moved.min()) + 1 if len(moved) else None


def _pass_gradient_frame_by_frame(module: nn.Module, inputs: tuple[Tensor, ...], output: Any) -> Any:
    zero = inputs[0] - inputs[0].detach()
    if isinstance(output, Tensor):
        return output.detach() + zero
    return output[0].detach() + zero.sum(-1, keepdim=True), *output[1:]
