"""Rebuilds the ESPnet folders whose outputs were recorded from the authors' code."""

import json
import math
import shutil
from pathlib import Path

import numpy as np
import torch

OPTIONS = Path(__file__).parent / "fixtures" / "espnet_options"
WEIGHTS = "valid.loss.ave_5best.pth"


def stand_in_weights(case):
    """The recorded outputs depend on these draws, their order and their scales."""
    spec = json.loads((case / "tensors.json").read_text())
    random = np.random.RandomState(spec["seed"])
    weights = {}
    for name, shape in spec["shapes"].items():
        if name.endswith("rope.freqs"):
            values = np.geomspace(1, 1e-4, shape[0], endpoint=False)
        elif name.endswith("bias"):
            values = random.normal(0, 0.1, shape)
        elif len(shape) == 1:
            values = random.normal(1, 0.2, shape)
        else:
            inputs = math.prod(shape) // (shape[1] if "deconv" in name else shape[0])
            values = random.normal(0, (1.5 if "qkv" in name else 0.7) * inputs**-0.5, shape)
        weights[name] = torch.tensor(values, dtype=torch.float32)
    return weights


def write_experiment(case, folder):
    folder.mkdir(exist_ok=True)
    shutil.copyfile(case / "config.yaml", folder / "config.yaml")
    torch.save(stand_in_weights(case), folder / WEIGHTS)
    return folder


def agreement_db(actual, expected):
    """Of the worst track. Unlike SI-SDR, it counts gain and sign."""
    assert actual.shape == expected.shape
    return float(np.min(10 * np.log10(np.sum(expected**2, -1) / np.sum((actual - expected) ** 2, -1))))
