"""Get one repeatable latent from an encoder that returns several things, or that samples."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from sonoprism.errors import ModelError

SAME_WITHIN = 1e-4  # of the latent's peak: a GPU's sums don't repeat to the bit
MEAN_TAKEN = (
    "The encoder samples its latent, as a VAE does. Its Gaussian noise was set to 0, which leaves the mean."
)
STILL_RANDOM = (
    "The encoder gives a different latent each time, from noise that could not be turned off. Noise makes "
    "collapse look lower and filters narrower than they are: return the mean, and run this again."
)


class Noiseless(TorchFunctionMode):
    """Every Gaussian draw gives its mean."""

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        drawn = function(*args, **kwargs)
        match function.__name__:
            case "randn" | "randn_like":
                return torch.zeros_like(drawn)
            case "normal":
                return torch.zeros_like(drawn) + (args[0] if args else kwargs["mean"])
            case "normal_":
                return drawn.fill_(args[1] if len(args) > 1 else kwargs.get("mean", 0))
        return drawn


class LatentReader:
    """Calls the encoder. It tries `waveform` first, and notes what it had to do."""

    def __init__(self, encoder: nn.Module, waveform: Tensor, name: str) -> None:
        self.encoder, self.name, self.noiseless = encoder, name, False
        with torch.random.fork_rng(devices=[]):
            output = encoder(waveform)
            place, latent = self._pick(output)
            notes = [f"The encoder returns a {type(output).__name__}; output{place} is taken as its latent."]
            self.notes = tuple(notes) if place else ()
            if not _same(latent, self(waveform)):
                self.noiseless = True
                self.notes += (MEAN_TAKEN if _same(self(waveform), self(waveform)) else STILL_RANDOM,)

    def __call__(self, waveform: Tensor) -> Tensor:
        with Noiseless() if self.noiseless else nullcontext():
            return self._pick(self.encoder(waveform))[1]

    def _pick(self, output: Any) -> tuple[str, Tensor]:
        for place, tensor in _tensors(output, ""):
            if tensor.ndim == 3 and tensor.is_floating_point():
                return place, tensor
        raise ModelError(
            f"The encoder of {self.name} must return a (batch, "
            "channels, frames) tensor of floats, alone or in "
            f"a tuple or a dict. It returned a {type(output).__name__} with none."
        )


def _same(first: Tensor, second: Tensor) -> bool:
    return not (first - second).abs().max() > SAME_WITHIN * first.abs().max()


def _tensors(output: Any, place: str) -> Iterator[tuple[str, Tensor]]:
    if isinstance(output, Tensor):
        yield place, output
    elif isinstance(output, Mapping | list | tuple):
        for key, item in output.items() if isinstance(output, Mapping) else enumerate(output):
            yield from _tensors(item, f"{place}[{key!r}]")
    elif isinstance(getattr(output, "mean", None), Tensor):  # a distribution
        yield f"{place}.mean", output.mean
