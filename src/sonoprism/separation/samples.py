"""Samples of known voices, from a path or (array, rate) to an embedding."""

import hashlib
from collections.abc import Callable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any, TypeIs

import numpy as np

from sonoprism.audio.arrays import as_array
from sonoprism.errors import AudioError, DataError, SonoprismError
from sonoprism.model.voiceprint import Voiceprint
from sonoprism.outputs import check_name
from sonoprism.outputs.manifest import file_digest
from sonoprism.outputs.names import folded
from sonoprism.separation.conversation import Conversation
from sonoprism.separation.options import FilePath
from sonoprism.speakers import MOST_SPEAKERS
from sonoprism.speakers.voices import Voices

SECONDS = 60  # of a sample that are heard


def is_path(audio: object) -> TypeIs[FilePath]:
    return isinstance(audio, str | PathLike)


def sample_digest(sample: Any) -> str:
    if is_path(sample):
        if not Path(sample).is_file():
            raise AudioError(f"there is no file {sample}")
        return file_digest(Path(sample))
    if not isinstance(sample, tuple) or len(sample) != 2:
        raise AudioError("give a path, or (array, sample_rate)")
    return hashlib.sha256(as_array(sample[0]).tobytes() + str(sample[1]).encode()).hexdigest()


class Samples:
    """Remembers the last samples, so that a batch hears each once."""

    def __init__(self) -> None:
        self.heard: dict[tuple[str, Voiceprint], np.ndarray] = {}

    def embed(
        self, samples: Mapping[str, Any], listen: Callable[..., Conversation], voiceprint: Voiceprint
    ) -> Voices:
        """Of whoever speaks most in each. A bad sample is a DataError, which ends a batch."""
        names = [check_name(name) for name in samples]
        if len({folded(name) for name in names}) < len(names) or len(names) > MOST_SPEAKERS:
            raise SonoprismError(f"give up to {MOST_SPEAKERS} voices, each with a name of its own")
        voices, heard = {}, {}
        for name, sample in zip(names, samples.values(), strict=True):
            try:
                key = sample_digest(sample), voiceprint
                voices[name] = heard[key] = (
                    self.heard[key] if key in self.heard else _main_voice(sample, listen)
                )
            except (AudioError, OSError) as error:
                raise DataError(f"the sample of {name}: {error}") from error
        self.heard = heard or self.heard
        return voices


def _main_voice(sample: Any, listen: Callable[..., Conversation]) -> np.ndarray:
    audio, rate = (sample, None) if is_path(sample) else sample
    sums = listen(audio, rate, duration=SECONDS).found.sums
    if not len(sums):
        raise AudioError(f"nobody speaks in its first {SECONDS} s")
    return sums[np.linalg.norm(sums, axis=1).argmax()]
