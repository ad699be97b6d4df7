"""What `Separator` and `Enhancer` share: a network on its device, and its pass over a recording."""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from functools import cached_property
from os import PathLike
from typing import Any, ClassVar, Self

import torch

from sonoprism.audio import Audio
from sonoprism.checkpoint import load_network
from sonoprism.devices import resolve_device, using_threads
from sonoprism.errors import ModelError
from sonoprism.fast import tune
from sonoprism.model.network import TFLocoformer
from sonoprism.model.voiceprint import Voiceprint
from sonoprism.outputs.values import Piece
from sonoprism.separation.blocks import forked, resampled
from sonoprism.separation.local import Chunking, local_streams
from sonoprism.separation.render import restore
from sonoprism.separation.runner import Runner


def weights_digest(network: TFLocoformer | Voiceprint) -> str:
    digest = hashlib.sha256(network.config.model_dump_json().encode())
    for tensor in network.state_dict().values():
        digest.update(tensor.float().contiguous().cpu().numpy())
    return digest.hexdigest()


class Pipeline:
    """`network` is the plain module, which is moved to `device`. The fast engine runs a tuned copy of it."""

    default_model: ClassVar[str]

    def __init__(
        self,
        network: TFLocoformer,
        *,
        engine: str = "fast",
        device: str | torch.device = "auto",
        precision: str = "float32",
        threads: int | None = None,
        chunking: Chunking | None = None,
    ) -> None:
        if engine not in ("fast", "plain"):
            raise ModelError(f"The engine must be fast or plain, not {engine!r}")
        if engine == "plain" and precision != "float32":
            raise ModelError(f"The plain engine runs in float32; {precision} needs the fast engine")
        if threads is not None and threads < 1:
            raise ModelError(f"threads must be 1 or more, not {threads}")
        self.device = resolve_device(device)
        self.network, config = network.to(self.device), network.config
        self.engine, self.precision, self.threads = engine, precision, threads
        self.chunking = chunking or Chunking(
            config.chunk_seconds, config.overlap_seconds, config.chunk_seconds / 2
        )
        self.name = type(network).__name__
        with using_threads(threads):
            module = tune(self.network, precision) if engine == "fast" else self.network
        self.runner = Runner(module, self.device, threads)

    @classmethod
    def load(
        cls,
        model: str | PathLike[str] | None = None,
        *,
        engine: str = "fast",
        device: str | torch.device = "auto",
        precision: str = "float32",
        threads: int | None = None,
    ) -> Self:
        """Load a bundled or official name, one of our checkpoints, or an ESPnet .pth or folder."""
        model, device = model or cls.default_model, resolve_device(device)
        pipeline = cls(
            load_network(model), engine=engine, device=device, precision=precision, threads=threads
        )
        pipeline.name = str(model)
        return pipeline

    @cached_property
    def weights_sha256(self) -> str:
        return weights_digest(self.network)

    def settings(self) -> dict[str, Any]:
        """What decides the output, besides the input and the options of a call."""
        model = {"weights_sha256": self.weights_sha256, "engine": self.engine, "precision": self.precision}
        return model | {"chunking": asdict(self.chunking)}

    def _local(self, mono: Iterable[Audio], rate: int, live: bool = False) -> Iterator[Audio]:
        """(1, n) blocks at `rate` -> the mixture and the streams, at the model's."""
        config = self.network.config
        return local_streams(
            resampled(mono, rate, config.sample_rate), self.runner, config, self.chunking, live
        )

    def _streams(self, mono: Iterator[Audio], rate: int, live: bool) -> Iterator[Piece]:
        """The streams at the input's rate, in one pass."""
        mixture, heard = forked(mono, 2)
        return restore(mixture, self._local(heard, rate, live), self.network.config.sample_rate, rate)
