"""Building a network around weights that were read from a file, which may be damaged or hostile."""

import math
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import torch
from pydantic import ValidationError
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from sonoprism.errors import ModelError
from sonoprism.model.config import ModelConfig, VoiceprintConfig
from sonoprism.model.network import TFLocoformer
from sonoprism.model.voiceprint import Voiceprint

Network = TFLocoformer | Voiceprint

# These settings cost memory or time without adding weights, so the size of the file does not bound them.
LIMITS = {"sample_rate": 192_000, "n_fft": 8192, "mel_bands": 1024, "tracks": 8}
MAX_OVERLAP = 64  # n_fft / hop


def build_network(config: ModelConfig | VoiceprintConfig) -> Network:
    return TFLocoformer(config) if isinstance(config, ModelConfig) else Voiceprint(config)


def assemble(config: ModelConfig | VoiceprintConfig, weights: Mapping[str, Tensor], origin: Path) -> Network:
    """The network in float32 and eval mode. It holds copies, so the file may change afterwards."""
    _check_limits(config, origin)
    mismatch = f"{origin} does not match its config"
    # A stored tensor can be a broadcast view of one number, so the file's size has the last word.
    values = min(sum(tensor.numel() for tensor in weights.values()), origin.stat().st_size)
    with _Unfilled(len(weights), values, ModelError(f"{mismatch}, which describes a much larger network")):
        network = build_network(config)
    slots = network.state_dict()
    if missing := sorted(slots.keys() - weights.keys()):
        raise ModelError(f"{mismatch}: it lacks {missing[0]} ({len(missing)} tensors in all)")
    if spare := sorted(weights.keys() - slots.keys()):
        raise ModelError(f"{mismatch}, which has no use for {spare[0]} ({len(spare)} tensors in all)")
    for name, slot in slots.items():
        if weights[name].shape != slot.shape:
            raise ModelError(f"{mismatch}: {name} is {list(weights[name].shape)}, not {list(slot.shape)}")
        if not math.isfinite(slot.copy_(weights[name]).sum()):
            raise ModelError(f"{origin} has NaN or infinite values in {name}")
    return network.eval()


def first_complaint(error: ValidationError) -> str:
    """One line from pydantic's report."""
    detail = error.errors()[0]
    where, what = ".".join(map(str, detail["loc"])), detail["msg"].removeprefix("Value error, ")
    return f"{where}: {what}" if where else what


def _check_limits(config: ModelConfig | VoiceprintConfig, origin: Path) -> None:
    for name, limit in (LIMITS | {"n_fft": min(LIMITS["n_fft"], MAX_OVERLAP * config.hop)}).items():
        if (value := getattr(config, name, 0)) > limit:
            raise ModelError(f"{origin} has {name} {value}, above the limit of {limit}")


class _Unfilled(TorchFunctionMode):
    """Skips random initialisation, and stops a constructor that asks for far more than the file holds.

    The meta device would do both, but its first use imports a second's worth of torch's compiler.
    """

    ALLOCATORS = (torch.empty, torch.zeros, torch.ones, torch.randn)
    FILLERS = (nn.init.kaiming_uniform_, nn.init.uniform_, nn.init.normal_)
    SLACK = 4  # lets a near miss be built, so that the error can name the tensor

    def __init__(self, tensors: int, values: int, refusal: ModelError) -> None:
        super().__init__()
        self.tensors, self.values, self.refusal = self.SLACK * tensors, self.SLACK * values, refusal

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if func in self.FILLERS:
            return kwargs["tensor"]
        if func in self.ALLOCATORS:
            self.tensors -= 1
            self.values -= math.prod(args if isinstance(args[0], int) else args[0])
            if min(self.tensors, self.values) < 0:
                raise self.refusal
        return (torch.zeros if func is torch.randn else func)(*args, **kwargs)
