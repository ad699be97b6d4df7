"""Fetching a codec's config and safetensors, and nothing else. This needs no torch."""

import re
from pathlib import Path

from sonoprism.codec.geometry.presets import PRESETS, find_preset
from sonoprism.errors import ModelError, require_extra
from sonoprism.hub import DownloadError, MissingFileError, fetch_file

# The weights beside each config: a transformers model, or the autoencoder of a diffusers pipeline.
WEIGHTS = {"config.json": "model.safetensors", "vae/config.json": "vae/diffusion_pytorch_model.safetensors"}


def cached_codec(name: str) -> Path | None:
    """The folder of a published codec or a repository, if all of it has been downloaded."""
    repository = _repository(name)
    require_extra("codec", "huggingface_hub")
    from huggingface_hub import try_to_load_from_cache

    for files in WEIGHTS.items():
        config, weights = (try_to_load_from_cache(repository, file) for file in files)
        if isinstance(config, str) and isinstance(weights, str):
            return Path(weights).parent
    return None


def download_codec(name: str, tqdm_class: type | None = None) -> Path:
    """The same folder, downloaded if need be. `tqdm_class` gets a bar for each file, in bytes."""
    if folder := cached_codec(name):
        return folder
    repository = _repository(name)
    for config, weights in WEIGHTS.items():
        try:
            fetch_file(repository, config, tqdm_class=tqdm_class)
        except MissingFileError:
            continue
        return fetch_file(repository, weights, tqdm_class=tqdm_class).parent
    raise DownloadError(repository, f"it has neither {' nor '.join(WEIGHTS)}")


def _repository(name: str) -> str:
    if (preset := find_preset(name)) and preset.repository:
        return preset.repository
    if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name) or name.endswith(".py"):
        raise ModelError(
            f"Unknown codec {name!r}. Give one of {', '.join(PRESETS)}, "
            "a folder, a Hugging Face repository, or file.py:function."
        )
    return name
