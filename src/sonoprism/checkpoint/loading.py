"""Telling a checkpoint's format from its first bytes."""

from pathlib import Path

from sonoprism.checkpoint.native import Network, load_checkpoint
from sonoprism.errors import ModelError

LFS_POINTER = b"version https://git-lfs"
ZIP_ARCHIVE = b"PK\x03\x04"  # what torch.save writes


def load_file(path: Path) -> Network:
    with path.open("rb") as file:
        start = file.read(len(LFS_POINTER))
    if start == LFS_POINTER:
        raise ModelError(f"{path} is a Git LFS pointer, not the weights. Run `git lfs pull` in its clone")
    if len(start) < len(LFS_POINTER):
        raise ModelError(f"{path} is truncated: it has {len(start)} bytes. Fetch or copy it again")
    if start.startswith(ZIP_ARCHIVE):
        from sonoprism.checkpoint.espnet import load_espnet

        return load_espnet(path)
    if start[8:9] == b"{":  # safetensors: the header's length, then its JSON
        return load_checkpoint(path)
    raise ModelError(f"{path} is neither a Sonoprism checkpoint nor a .pth file from PyTorch 1.6 or later")
