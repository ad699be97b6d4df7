"""Silero VAD (MIT licence), which tells speech from noise and music.

Its package runs one step at a time, and sets torch's thread count on import. So only its weights are taken,
and whole blocks of steps run at once.
"""

from collections.abc import Iterable, Iterator
from importlib.metadata import distribution

import numpy as np
import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from torch import Tensor, nn

from sonoprism.audio import Audio
from sonoprism.audio.stream import fit_length
from sonoprism.devices import thread_count, using_threads
from sonoprism.parallel import in_order

STEP, CONTEXT, FRAME = 512, 64, 256  # samples at 16 kHz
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
        chances, state = [], None
        features = in_order(self._features, _with_context(blocks), thread_count())
        with using_threads(1):  # the other cores are busy with the features
            for x in features:
                x, state = self.lstm(x, state)
                logits = self._convolve("final_conv", x.relu()[..., None])
                chances.append(logits[..., 0].sigmoid().numpy())
        return np.concatenate(chances, axis=1)

    @torch.inference_mode()
    def _features(self, block: Audio) -> Tensor:
        """(rows, CONTEXT + steps * STEP) -> (rows, steps, 128)"""
        steps = torch.from_numpy(block).unfold(1, CONTEXT + STEP, STEP).flatten(0, 1)
        frames = F.pad(steps, (0, CONTEXT), mode="reflect").unfold(1, FRAME, FRAME // 2)
        window = self.weights["stft_conv.weight"][0, 0]  # its filters are a windowed Fourier transform
        x = torch.from_numpy(np.abs(torch.fft.rfft(frames * window).numpy()))  # (rows * steps, 4, bins)
        for name, stride in STRIDES.items():
            x = self._convolve(name, F.pad(x, (0, 0, 1, 1)).unfold(1, 3, stride)).relu_()
        return x.reshape(len(block), -1, x.shape[-1])

    def _convolve(self, name: str, windows: Tensor) -> Tensor:
        """(..., channels, taps) -> (..., channels). On so few frames, a product beats a convolution."""
        weight, bias = self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
        return F.linear(windows.flatten(-2), weight.flatten(1), bias)


def _with_context(blocks: Iterable[Audio]) -> Iterator[Audio]:
    """Each block in whole steps, after the end of the one before."""
    context = None
    for block in blocks:
        context = np.zeros((len(block), CONTEXT), np.float32) if context is None else context
        audio = np.hstack([context, fit_length(block, -(-block.shape[1] // STEP) * STEP)])
        context = audio[:, -CONTEXT:]
        yield audio
