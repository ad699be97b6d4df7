"""From what a user typed to a file on this machine. Nothing here imports torch."""

import os
from difflib import get_close_matches
from pathlib import Path

from sonoprism.checkpoint.catalogue import AVERAGED_WEIGHTS, BUNDLED, OFFICIAL, bundled_path
from sonoprism.checkpoint.downloading import HUB_FILE, HUB_PREFIX, fetch_from_hub, fetch_official
from sonoprism.errors import ModelError

# The file that stands for a folder, in order of preference: ours, then ESPnet's.
FOLDER_DEFAULTS = (HUB_FILE, AVERAGED_WEIGHTS, "valid.loss.ave.pth", "valid.loss.best.pth")


def locate(model: str | os.PathLike[str]) -> Path:
    """The model's weights, downloaded first if need be."""
    if isinstance(model, str):
        if model in BUNDLED:
            return bundled_path(model)
        if model in OFFICIAL:
            return fetch_official(model)
        if model.startswith(HUB_PREFIX):
            return fetch_from_hub(model)
    path = Path(os.path.expanduser(model))  # noqa: PTH111 - Path.expanduser raises on an unknown user
    if path.is_dir():
        return _weights_in(path)
    if path.is_file():
        return _weights_in(path.parent) if path.name == "config.yaml" else path
    close = get_close_matches(str(model).lower(), [*BUNDLED, *OFFICIAL], n=1, cutoff=0.75)
    hint = f"Did you mean {close[0]}?" if close else "`sonoprism models` lists the names"
    raise ModelError(f"{model} is neither a model's name nor a file. {hint}")


def _weights_in(folder: Path) -> Path:
    files = {p.name: p for p in folder.glob("[!.]*") if p.suffix in {".safetensors", ".pth"} and p.is_file()}
    for name in FOLDER_DEFAULTS:
        if name in files:
            return files[name]
    if not files:
        raise ModelError(f"{folder} holds no .safetensors or .pth file")
    if len(files) > 1:
        raise ModelError(f"{folder} holds {len(files)} checkpoints. Name one, such as {files[max(files)]}")
    return files.popitem()[1]
