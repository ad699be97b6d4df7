"""Our checkpoint format: one safetensors file with the format version and the config in its header."""

from pathlib import Path
from typing import Annotated

import torch
from pydantic import Field, TypeAdapter
from safetensors import safe_open
from safetensors.torch import save_file

from sonoprism.model.config import ModelConfig, VoiceprintConfig
from sonoprism.model.network import TFLocoformer
from sonoprism.model.voiceprint import Voiceprint

FORMAT_VERSION = 1

Network = TFLocoformer | Voiceprint
NetworkConfig = Annotated[ModelConfig | VoiceprintConfig, Field(discriminator="kind")]


def build_network(config: ModelConfig | VoiceprintConfig) -> Network:
    return TFLocoformer(config) if isinstance(config, ModelConfig) else Voiceprint(config)


def save_checkpoint(network: Network, path: Path, dtype: torch.dtype = torch.float32) -> None:
    """Write atomically. Float16 halves the file; weights always load as float32."""
    tensors = {
        name: (tensor.to(dtype) if tensor.is_floating_point() else tensor).cpu().contiguous()
        for name, tensor in network.state_dict().items()
    }
    header = {"sonoprism_format": str(FORMAT_VERSION), "config": network.config.model_dump_json()}
    partial = path.with_name(path.name + ".partial")
    save_file(tensors, partial, header)
    partial.replace(path)


def load_checkpoint(path: Path) -> Network:
    with safe_open(path, "pt") as file:
        network = build_network(TypeAdapter(NetworkConfig).validate_json(file.metadata()["config"]))
        network.load_state_dict({name: file.get_tensor(name) for name in file.keys()})  # noqa: SIM118
    return network.eval()
