"""Reading, writing and resampling audio. Arrays are float32, (channels, samples), full scale 1.

PyAV is imported only when a file is opened, so that arrays need no codecs.
"""

from os import PathLike
from pathlib import Path

import numpy as np

from sonoprism.audio.stream import Audio, resample

__all__ = ["Audio", "read_audio", "resample", "write_audio"]


def read_audio(path: str | PathLike[str]) -> tuple[Audio, int]:
    """The whole of a file's sound, (channels, samples), and its sample rate."""
    from sonoprism.audio.reader import AudioFile

    file = AudioFile(path)
    return np.concatenate(list(file.blocks()), axis=1), file.rate


def write_audio(path: str | PathLike[str], audio: np.ndarray, rate: int) -> None:
    """Write (samples,) or (channels, samples) in the format that the suffix names.

    WAV is 32-bit float. The other formats clip at full scale.
    """
    from sonoprism.audio.writer import AudioWriter

    audio = np.atleast_2d(np.asarray(audio, np.float32))
    with AudioWriter(Path(path), rate, len(audio)) as writer:
        writer.write(audio)
