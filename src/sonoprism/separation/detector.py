"""Silero VAD (MIT licence), which tells speech from noise and music.

Its package runs one step at a time, and sets torch's thread count on import. So only its weights are taken,
and whole blocks of steps run at once.
"""

from collections.abc import Iterable
from importlib.metadata import distribution

import numpy as np
import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from torch import nn

from sonoprism.audio import Audio
from sonoprism.audio.stream import fit_length

STEP, CONTEXT = 512, 64  # samples at 16 kHz
STRIDES = {"conv1": 1, "conv2": 2, "conv3": 2, "conv4": 1}


class Detector:
    def __init__(self) -> None:
        path = distribution("silero-vad").locate_file("silero_vad/data/silero_vad_16k.safetensors")
        self.weights = load_file(str(path))
        with torch.random.fork_rng(devices=[]):
            self.lstm = nn.LSTM(128, 128, batch_first=True)
        memory = {
            name: self.weights[f"lstm_cell.{name.removesuffix('_l0')}"] for name in self.lstm.state_dict()
        }
        self.lstm.load_state_dict(memory)

    @torch.inference_mode()
    def __call__(self, blocks: Iterable[Audio]) -> np.ndarray:
        """(rows, n) blocks of whole steps, but for the last -> the chance of speech, (rows, steps)."""
        weights, chances, state, context = self.weights, [], None, None
        for block in blocks:
            audio = torch.from_numpy(fit_length(block, -(-block.shape[1] // STEP) * STEP))
            audio = F.pad(audio, (CONTEXT, 0)) if context is None else torch.cat([context, audio], dim=1)
            context = audio[:, -CONTEXT:]
            steps = F.pad(audio.unfold(1, CONTEXT + STEP, STEP).flatten(0, 1), (0, CONTEXT), mode="reflect")
            spectra = steps.unfold(1, 256, 128) @ weights["stft_conv.weight"][:, 0].T
            x = torch.hypot(*spectra.chunk(2, dim=-1)).mT  # (rows * steps, bins, 4)
            for name, stride in STRIDES.items():
                x = F.conv1d(x, weights[f"{name}.weight"], weights[f"{name}.bias"], stride, 1).relu()
            x, state = self.lstm(x.reshape(len(block), -1, x.shape[1]), state)
            logits = F.linear(x.relu(), weights["final_conv.weight"][..., 0], weights["final_conv.bias"])
            chances.append(logits[..., 0].sigmoid().numpy())
        return np.concatenate(chances, axis=1)
