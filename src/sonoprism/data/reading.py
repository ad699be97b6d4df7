"""Reading a corpus's files. soundfile opens a short file 20 times quicker than PyAV, and seeks exactly."""

from pathlib import Path

import numpy as np
import soundfile
from numpy.typing import NDArray

from sonoprism.errors import DataError


def read_clip(path: Path, start: int = 0, samples: int | None = None) -> NDArray[np.float32]:
    """Channel 0 at the file's own rate. The clip is shorter than `samples` if the file ends first."""
    try:
        audio, _ = soundfile.read(path, -1 if samples is None else samples, start, None, "float32", True)
    except soundfile.LibsndfileError as error:
        raise _unreadable(path, error) from error
    return np.ascontiguousarray(audio[:, 0])


def read_header(path: Path) -> tuple[int, int]:
    """The sample rate and the number of samples."""
    try:
        with soundfile.SoundFile(path) as file:
            return file.samplerate, file.frames
    except soundfile.LibsndfileError as error:
        raise _unreadable(path, error) from error


def _unreadable(path: Path, error: soundfile.LibsndfileError) -> DataError:
    if not path.exists():
        return DataError(f"{path} is missing")
    return DataError(f"{path} is unreadable ({error.error_string.rstrip('.')})")
