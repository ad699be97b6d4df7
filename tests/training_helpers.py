"""A corpus of synthetic voices, and a recipe small enough to train in a test."""

from copy import deepcopy

import numpy as np
import soundfile
import torch

from sonoprism.data.examples import Batches
from sonoprism.training.recipe_files import load_recipe
from sonoprism.training.task import Corpus, prepare_task

TINY = [
    "model={sample_rate: 8000, n_fft: 64, hop: 32, bands: [[4, 8]], dim: 16, blocks: 1, hidden: [16, 16]}",
    "model={attention_dim: 16, context_bins: 16}",
    "seconds=0.25",
    "batch=4",
    "steps=6",
    "epoch_steps=3",
    "valid_items=5",
    "schedule.warmup=2",
    "precision=float32",
    "compile=false",
]


def voice(pitch, seconds=0.5, rate=8000):
    time = np.arange(int(seconds * rate)) / rate
    harmonics = sum(np.sin(2 * np.pi * pitch * n * time) / n for n in (1, 2, 3))
    return (0.1 * harmonics * (1.2 + np.sin(9 * time))).astype(np.float32)


def write_speakers(folder):
    for speaker, pitch in enumerate([110, 210, 390, 700]):
        (folder / f"speaker{speaker}").mkdir(parents=True)
        for take in range(2):
            soundfile.write(folder / f"speaker{speaker}" / f"{take}.wav", voice(pitch + 7 * take), 8000)
    return folder


def tiny_task(speakers, *overrides):
    return prepare_task(load_recipe("separator", [*TINY, *overrides]), Corpus(speakers, speakers))


def gradient(task, examples):
    """Of the first `examples` examples, with the zeroed branches woken so that every layer has one."""
    torch.manual_seed(0)
    for parameter in task.objective.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    plain = deepcopy(task.objective)
    plain(*map(torch.from_numpy, Batches(task.train, examples)[0])).backward()
    return torch.cat([parameter.grad.flatten() for parameter in plain.parameters()])
