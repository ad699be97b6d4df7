"""Reading, writing and resampling audio. Arrays are float32, (channels, samples), full scale 1.

PyAV is imported only when a file is opened, so that arrays need no codecs.
"""

import warnings
from os import PathLike
from pathlib import Path

import numpy as np

from sonoprism.audio.arrays import as_array, as_audio
from sonoprism.audio.gaps import TruncatedError
from sonoprism.audio.stream import Audio, resample
from sonoprism.errors import AudioError, naming

__all__ = ["Audio", "TruncatedError", "read_audio", "resample", "write_audio"]


def read_audio(path: str | PathLike[str], *, stream: int | None = None) -> tuple[Audio, int]:
    """The whole of a file's sound, (channels, samples), and its sample rate. Notices come as warnings."""
    from sonoprism.audio.reader import AudioFile

    file = AudioFile(path, stream=stream)
    audio = np.concatenate(list(file.blocks()), axis=1)
    for notice in file.notices():
        warnings.warn(f"{path}: {notice}", stacklevel=2)
    return audio, file.rate


def write_audio(
    path: str | PathLike[str], audio: np.ndarray, rate: int, *, layout: str | None = None
) -> None:
    """Write (samples,) or (channels, samples) in the format that the suffix names.

    Integers are scaled to full scale 1. WAV is 32-bit float. The other formats clip at full scale.
    `layout` says where the channels play, as "5.1".
    """
    from sonoprism.audio.writer import AudioWriter

    with naming(path):
        array = as_array(audio)
        if array.dtype.kind != "f" and array.itemsize > 4 and np.abs(array).max(initial=0) > 1:
            raise AudioError(f"{array.dtype} has no full scale; pass int16, int32 or floats")
        samples = as_audio(array)
    with AudioWriter(Path(path), rate, len(samples), layout=layout) as writer:
        writer.write(samples)
