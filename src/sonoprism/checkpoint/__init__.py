"""Loading networks by name or path. Torch is imported on first use, so that listing models is instant."""

from __future__ import annotations

from os import PathLike
from typing import TYPE_CHECKING

from sonoprism.checkpoint.catalogue import DEFAULT_ENHANCER, DEFAULT_SEPARATOR, VOICEPRINT
from sonoprism.errors import ModelError

if TYPE_CHECKING:
    from sonoprism.checkpoint.native import Network
    from sonoprism.model.network import TFLocoformer
    from sonoprism.model.voiceprint import Voiceprint

__all__ = ["DEFAULT_ENHANCER", "DEFAULT_SEPARATOR", "load_any", "load_network", "load_voiceprint"]


def load_any(name_or_path: str | PathLike[str]) -> Network:
    """A plain network of either kind, in float32 and eval mode, on the CPU.

    Takes a bundled or official name, one of our checkpoints, an ESPnet .pth or its folder,
    or hf://OWNER/REPOSITORY. A Path is never taken for a name.
    """
    from sonoprism.checkpoint.loading import load_file
    from sonoprism.checkpoint.locating import locate

    return load_file(locate(name_or_path))


def load_network(name_or_path: str | PathLike[str] = DEFAULT_SEPARATOR) -> TFLocoformer:
    """As `load_any`, for a network that separates or enhances."""
    from sonoprism.model.network import TFLocoformer

    network = load_any(name_or_path)
    if not isinstance(network, TFLocoformer):
        raise ModelError(f"{name_or_path} is a voiceprint model, which can't separate or enhance")
    return network


def load_voiceprint(name_or_path: str | PathLike[str] = VOICEPRINT) -> Voiceprint:
    """As `load_any`, for a speaker embedding."""
    from sonoprism.model.voiceprint import Voiceprint

    network = load_any(name_or_path)
    if not isinstance(network, Voiceprint):
        raise ModelError(f"{name_or_path} is not a voiceprint model")
    return network
