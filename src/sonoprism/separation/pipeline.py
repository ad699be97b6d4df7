"""What `Separator` and `Enhancer` share: a network on its device, and the reading of a recording."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass
from functools import cached_property
from os import PathLike
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import torch

from sonoprism.audio import Audio
from sonoprism.audio.recording import Recording, Survey, downmix, open_recording
from sonoprism.audio.stream import SampleQueue
from sonoprism.checkpoint import load_network
from sonoprism.devices import resolve_device, using_threads
from sonoprism.errors import ModelError
from sonoprism.fast import tune
from sonoprism.model.network import TFLocoformer
from sonoprism.separation.chunks import Chunking, separate_chunks
from sonoprism.separation.options import Options, Progress
from sonoprism.separation.runner import Runner


class Piece(NamedTuple):
    """A span of the output, beside the input that it came from."""

    mixture: Audio
    sources: Audio


@dataclass
class Source:
    """A recording that has been checked, and the progress made through it."""

    recording: Recording
    survey: Survey
    progress: Progress
    passes: int = 1
    samples_read: int = 0

    @classmethod
    def open(cls, audio: Any, rate: int | None, options: Options, progress: Progress | None) -> "Source":
        """Reads all but a live stream once through, so that a bad file fails before the slow work."""
        recording = open_recording(audio, rate, options.start, options.duration)
        source = cls(recording, Survey(), progress or (lambda completed, total: None))
        if recording.channels:
            for block in recording.blocks():
                source.survey.add(block)
                source.progress(0.0, recording.seconds)
        return source

    def mono(self, channel: int | None) -> Iterator[Audio]:
        """One channel; or their average, unless that would cancel the sound."""
        for block in self.recording.blocks():
            if not self.recording.channels and not np.any(self.survey.energies):
                self.survey.add(block)  # a live stream is judged by its first sound
            yield downmix(block, channel or self.survey.rescue_channel())

    def advance(self, samples: int) -> None:
        self.samples_read += samples
        total = self.survey.samples / self.recording.rate if self.recording.channels else 0.0
        self.progress(self.samples_read / self.passes / self.recording.rate, total)


def beside_input(
    blocks: Iterable[Audio], process: Callable[[Iterator[Audio]], Iterator[Audio]]
) -> Iterator[Piece]:
    """Pair each block that `process` gives with the same span of its input."""
    queue = SampleQueue()

    def remembered() -> Iterator[Audio]:
        for block in blocks:
            queue.push(block)
            yield block

    for sources in process(remembered()):
        yield Piece(queue.pop(sources.shape[1]), sources)


def joined(pieces: Iterable[Piece]) -> Piece:
    return Piece(*(np.concatenate(parts, axis=1) for parts in zip(*pieces, strict=True)))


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
        self.network = network.to(self.device)
        self.engine, self.precision, self.threads = engine, precision, threads
        self.chunking = chunking or Chunking()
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
    def _weights_sha256(self) -> str:
        digest = hashlib.sha256(self.network.config.model_dump_json().encode())
        for tensor in self.network.state_dict().values():
            digest.update(tensor.float().contiguous().cpu().numpy())
        return digest.hexdigest()

    def settings(self) -> dict[str, Any]:
        """What decides the output, besides the input and the options of a call."""
        model = {"weights_sha256": self._weights_sha256, "engine": self.engine, "precision": self.precision}
        return model | {"chunking": asdict(self.chunking)}

    def _chunks(self, blocks: Iterable[Audio], source: Source) -> Iterator[Audio]:
        """(channels, n) blocks -> (channels, tracks, n) blocks."""
        rate, config = source.recording.rate, self.network.config
        for block in separate_chunks(blocks, rate, self.runner, config, self.chunking):
            source.advance(block.shape[-1])
            yield block
