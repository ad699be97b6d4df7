"""Our checkpoint format: one safetensors file with the format version and the config in its header."""

from pathlib import Path
from typing import Annotated

import torch
from pydantic import Field, TypeAdapter, ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from sonoprism.checkpoint.assembly import Network, assemble, build_network, first_complaint
from sonoprism.errors import ModelError
from sonoprism.model.config import ModelConfig, VoiceprintConfig
from sonoprism.publishing import replacing
from sonoprism.versions import CHECKPOINT

__all__ = ["Network", "NetworkConfig", "build_network", "load_checkpoint", "save_checkpoint"]

NetworkConfig = Annotated[ModelConfig | VoiceprintConfig, Field(discriminator="kind")]


def save_checkpoint(network: Network, path: Path, dtype: torch.dtype = torch.float32) -> None:
    """Write atomically. Float16 halves the file; weights always load as float32."""
    tensors = {
        name: (tensor.to(dtype) if tensor.is_floating_point() else tensor).cpu().contiguous()
        for name, tensor in network.state_dict().items()
    }
    header = CHECKPOINT.text_stamp() | {"config": network.config.model_dump_json()}
    with replacing(path) as staged:
        staged.write_bytes(save(tensors, header))  # save_file would make it unreadable to other users


def load_checkpoint(path: Path) -> Network:
    try:
        with safe_open(path, "pt") as file:
            config = _read_config(file.metadata() or {}, path)
            weights = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except SafetensorError as error:
        raise ModelError(f"{path} is truncated or damaged ({error}). Fetch or copy it again") from error
    return assemble(config, weights, path)


def _read_config(header: dict[str, str], path: Path) -> ModelConfig | VoiceprintConfig:
    CHECKPOINT.check(header, path, ModelError)
    try:
        return TypeAdapter(NetworkConfig).validate_json(header.get("config", ""))
    except ValidationError as error:
        raise ModelError(f"{path} has a config that can't be used: {first_complaint(error)}") from error
