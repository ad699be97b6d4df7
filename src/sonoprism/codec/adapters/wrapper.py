"""`Codec`: any encoder, and its decoder if it has one, behind arrays of mono audio."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from sonoprism.audio.stream import fit_length
from sonoprism.codec.adapters import tracing
from sonoprism.codec.adapters.latents import LatentReader
from sonoprism.codec.adapters.seanet import Seanet
from sonoprism.codec.adapters.untrained import redrawn
from sonoprism.codec.geometry.layers import Geometry, Layer, check_sample_rate
from sonoprism.errors import ModelError

BATCH_SAMPLES = 50_000  # larger batches fall out of the processor's cache
LARGE_BATCH_SAMPLES = 1_000_000  # for a GPU, and for a shortcut, which cuts its own blocks


@dataclass(frozen=True)
class Codec:
    """`encoder` maps (batch, audio_channels, samples) to (batch, channels, frames); `decoder` maps back.

    The geometry is traced from a forward pass. Give `layers` if the encoder downsamples by other means
    than 1-D convolutions, pooling, `unfold` or `torch.stft`.

    `tokenizer` maps a latent to its tokens, (batch, codebooks, steps), and the vectors that they stand for,
    (batch, channels, steps). An audit records `settings`.
    """

    encoder: nn.Module
    sample_rate: int
    decoder: Callable[[Tensor], Tensor] | None = None
    name: str = "custom"
    audio_channels: int = 1
    layers: tuple[Layer, ...] | None = None
    notes: tuple[str, ...] = ()
    quantized: bool = False
    random_weights: bool = False
    tokenizer: Callable[[Tensor], tuple[Tensor, Tensor]] | None = None
    settings: Mapping[str, Any] = field(default_factory=dict, compare=False)
    shortcut: Seanet | None = None  # gives what `encoder` gives, sooner
    rebuild: Callable[[], Codec] | None = None  # the architecture, as its library initialises it

    def __post_init__(self) -> None:
        check_sample_rate(self.sample_rate)

    @cached_property
    def geometry(self) -> Geometry:
        route, notes = self._trace
        geometry = Geometry(
            self.sample_rate, self.layers or route.layers, notes + self.notes + self._reader.notes
        )
        samples = 2 * geometry.receptive_field + 2 * geometry.hop
        short, long = (self.encode(np.zeros((1, samples + frames * geometry.hop))) for frames in (0, 8))
        if long.shape[-1] - short.shape[-1] != 8:
            raise ModelError(
                f"The layers of {self.name} give a hop of {geometry.hop}, but its output doesn't grow by one "
                "frame a hop. It must return (batch, channels, frames); if it does, give Codec its `layers`."
            )
        return geometry

    @property
    def final_kernel(self) -> np.ndarray | None:
        """(outputs, inputs, taps) of the last layer wider than one step, if that is a convolution."""
        kernel = None if self.layers else self._trace[0].final_kernel
        return None if kernel is None else kernel.detach().float().cpu().numpy()

    @property
    def is_local(self) -> bool:
        """Whether a frame depends on its receptive field alone."""
        return not self._trace[1]

    @property
    def encoder_notes(self) -> tuple[str, ...]:
        """How its output was read, if that isn't one repeatable tensor."""
        return self._reader.notes

    @property
    def edge_frames(self) -> int:
        """Frames at either end that can see padding."""
        return math.ceil(self.geometry.receptive_field / self.geometry.hop)

    def gradient_support(self, local: bool = False) -> int | None:
        noise = np.random.default_rng(0).normal(0, 0.1, (2, 3 * self.edge_frames * self.geometry.hop))
        with self._running():
            return tracing.gradient_support(self.encoder, self._reader, self._waveforms(noise), local)

    def encode(self, audio: np.ndarray) -> np.ndarray:
        """(batch, samples) -> (batch, channels, frames)"""
        waveforms = self._waveforms(audio)
        quick = self.shortcut if self.shortcut and audio.shape[-1] % self.shortcut.hop == 0 else None
        budget = BATCH_SAMPLES if waveforms.is_cpu and not quick else LARGE_BATCH_SAMPLES
        with self._running(), torch.no_grad():
            latents = list(map(quick or self._reader, waveforms.split(max(1, budget // audio.shape[-1]))))
        latent = torch.cat(latents).float().cpu().numpy()
        if not np.isfinite(latent).all():
            raise ModelError(f"The encoder of {self.name} returned NaN or infinity.")
        return latent

    def encode_steady(
        self, hertz: np.ndarray, amplitude: float, phases: int, turns: np.ndarray | None = None
    ) -> np.ndarray:
        """`Seanet.steady_cycle`, for an encoder that has a shortcut."""
        assert self.shortcut
        cycles_a_sample, at = (
            torch.tensor(hertz / self.sample_rate),
            None if turns is None else torch.tensor(turns),
        )
        with torch.no_grad():
            return self.shortcut.steady_cycle(cycles_a_sample, amplitude, phases, at).numpy()

    def decode(self, latent: np.ndarray, samples: int) -> np.ndarray:
        """(channels, frames) -> (samples,), or the same for a batch."""
        decoder = self.require_decoder()
        with self._running(), torch.no_grad():
            audio = (
                decoder(self._tensor(latent.reshape(-1, *latent.shape[-2:]))).mean(1).float().cpu().numpy()
            )
        return fit_length(audio.reshape(*latent.shape[:-2], -1), samples)

    def tokenize(self, latents: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(batch, channels, frames) -> tokens (batch, codebooks, steps), vectors (batch, channels, steps)"""
        if self.tokenizer is None:
            raise ModelError(f"{self.name} has no quantiser, so it has no tokens.")
        with self._running(), torch.no_grad():
            tokens, vectors = self.tokenizer(self._tensor(latents))
            return tokens.cpu().numpy(), vectors.float().cpu().numpy()

    def untrained(self, seed: int) -> Codec | None:
        """The same encoder with random weights, before the same quantiser. None if it has no weights."""
        weight = next(self.encoder.parameters(), None)
        if weight is None:
            return None
        with self._running(), torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            fresh = self.rebuild() if self.rebuild else None
            encoder = (fresh.encoder if fresh else redrawn(self.encoder)).to(weight.device)
        shortcut = Seanet(encoder) if self.shortcut else None
        return replace(self, encoder=encoder, decoder=None, random_weights=True, shortcut=shortcut)

    def require_decoder(self) -> Callable[[Tensor], Tensor]:
        if self.decoder is None:
            raise ModelError(f"{self.name} has no decoder, so it can be audited but can't edit.")
        return self.decoder

    @cached_property
    def _trace(self) -> tuple[tracing.Route, tuple[str, ...]]:
        with self._running():
            return tracing.trace(self.encoder, self._reader, self._waveforms(np.zeros((1, self.sample_rate))))

    @cached_property
    def _reader(self) -> LatentReader:
        noise = np.random.default_rng(0).normal(0, 0.1, (1, self.sample_rate))
        with self._running(), torch.no_grad():
            return LatentReader(self.encoder, self._waveforms(noise), self.name)

    def _waveforms(self, audio: np.ndarray) -> Tensor:
        return self._tensor(audio)[:, None].repeat(1, self.audio_channels, 1)

    def _tensor(self, array: np.ndarray) -> Tensor:
        weight = next(self.encoder.parameters(), torch.empty(0, dtype=torch.float32))
        return torch.tensor(array, dtype=weight.dtype, device=weight.device)

    @contextmanager
    def _running(self) -> Iterator[None]:
        """Evaluation mode, then back: the caller may be in the middle of training these modules."""
        parts = [part for part in (self.encoder, self.decoder) if isinstance(part, nn.Module)]
        training = [module for part in parts for module in part.modules() if module.training]
        for module in training:
            module.training = False
        try:
            yield
        except ModelError:
            raise
        except Exception as error:
            raise ModelError(f"{self.name} failed to run: {first_line(error)}") from error
        finally:
            for module in training:
                module.training = True


def first_line(error: Exception) -> str:
    return next(iter(str(error).strip().splitlines()), type(error).__name__)
