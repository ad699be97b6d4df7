"""Loading a .pth file that ESPnet or the authors' standalone module wrote, without running code from it."""

import hashlib
import pickle
import re
import warnings
import zipfile
from pathlib import Path

import torch
from torch import Tensor

from sonoprism.checkpoint.assembly import Network, assemble
from sonoprism.checkpoint.catalogue import OFFICIAL
from sonoprism.checkpoint.espnet_config import read_config
from sonoprism.errors import ModelError
from sonoprism.model.config import ModelConfig
from sonoprism.model.layers import rotary_angles

# Applied in order. The authors store their two ConvSwiGLUs in the reverse of the running order.
RENAMES = (
    (r"^separator\.", ""),
    (r"^conv\.0\.", "encoder.conv."),
    (r"^conv\.1\.", "encoder.norm."),
    (r"^deconv\.", "head.conv."),
    (r"\.freq_path\.", ".frequency."),
    (r"\.frame_path\.", ".time."),
    (r"\.ffn_norm\.1\.", ".before.norm."),
    (r"\.ffn\.1\.", ".before.layer."),
    (r"\.ffn_norm\.0\.", ".after.norm."),
    (r"\.ffn\.0\.", ".after.layer."),
    (r"\.conv1d\.", ".up."),
    (r"\.deconv1d\.", ".down."),
    (r"\.attn_norm\.", ".attention.norm."),
    (r"\.attn\.", ".attention.layer."),
    (r"\.aggregate_heads\.0\.", ".out."),
)
ROTARY_TOLERANCE = 1e-3  # passes frequencies that were stored in float16


def load_espnet(path: Path) -> Network:
    weights = {_rename(name): tensor for name, tensor in _read_tensors(path).items()}
    config = _find_config(path)
    if not any(".frequency.attention." in name for name in weights):
        raise ModelError(f"{path} holds the weights of another architecture, not TF-Locoformer")
    # We compute the rotary frequencies, so the stored ones are only compared.
    stored = [weights.pop(name) for name in list(weights) if config.rotary and name.endswith(".rope.freqs")]
    network = assemble(config, weights, path)
    ours = rotary_angles(2, config.attention_dim // config.heads, torch.device("cpu"))[1]
    if any(theirs.shape != ours.shape for theirs in stored):
        raise ModelError(f"{path} does not match its config: it was not trained with {config.heads} heads")
    if not all(torch.allclose(theirs.float(), ours, ROTARY_TOLERANCE) for theirs in stored):
        raise ModelError(f"{path} has its own rotary frequencies, which Sonoprism does not implement")
    return network


def _rename(name: str) -> str:
    for pattern, replacement in RENAMES:
        name = re.sub(pattern, replacement, name)
    return name


def _read_tensors(path: Path) -> dict[str, Tensor]:
    if not zipfile.is_zipfile(path):  # the archive's index is at its end
        raise ModelError(f"{path} is truncated. Fetch or copy it again")
    try:
        with warnings.catch_warnings(action="ignore"):
            state = torch.load(path, "cpu", weights_only=True, mmap=True)
    except pickle.UnpicklingError as error:
        raise ModelError(
            f"{path} holds pickled objects besides tensors, and loading them could run code. "
            "Use a file of weights alone, such as valid.loss.best.pth"
        ) from error
    except Exception as error:  # a damaged pickle can raise almost anything
        raise ModelError(f"{path} is damaged, or is an archive of something other than weights") from error
    if isinstance(state, dict):
        state = state.get("model", state)  # a training state also has the optimiser's
    if not isinstance(state, dict) or not all(_is_weight(name, value) for name, value in state.items()):
        raise ModelError(f"{path} is not a state dict of named tensors")
    return {name: tensor.detach() for name, tensor in state.items()}


def _is_weight(name: object, value: object) -> bool:
    return (
        isinstance(name, str)
        and isinstance(value, Tensor)
        and value.is_cpu
        and value.layout == torch.strided
        and not value.is_quantized
    )


def _find_config(path: Path) -> ModelConfig:
    """An official file is known by its checksum. Any other needs the config.yaml beside it."""
    candidates = {m.sha256: m for m in OFFICIAL.values() if m.size_bytes == path.stat().st_size}
    if candidates:
        with path.open("rb") as file:
            if official := candidates.get(hashlib.file_digest(file, "sha256").hexdigest()):
                return ModelConfig(**official.settings)
    for folder in path.parent, path.resolve().parent:
        if (folder / "config.yaml").is_file():
            return read_config(folder / "config.yaml")
    raise ModelError(f"{path} has no config.yaml beside it. Copy the one from its ESPnet experiment folder")
