"""From what a user typed to a loaded network."""

from os import PathLike
from pathlib import Path

from sonoprism.checkpoint.catalogue import BUNDLED, bundled_path
from sonoprism.checkpoint.native import Network, load_checkpoint
from sonoprism.errors import ModelError


def load(model: str | PathLike[str]) -> Network:
    path = bundled_path(model) if isinstance(model, str) and model in BUNDLED else Path(model)
    if not path.is_file():
        raise ModelError(f"{path} does not exist")
    return load_checkpoint(path)
