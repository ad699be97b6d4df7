"""Reading a corpus's files. soundfile opens a short file 20 times quicker than PyAV, and seeks exactly."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import soundfile
import soxr
from numpy.typing import NDArray

from sonoprism.data.manifest import Item
from sonoprism.errors import DataError

UNKNOWN_LENGTH = 2**63 - 1  # what libsndfile gives for a stream whose header or end is missing


def read_clip(path: Path, start: int = 0, samples: int | None = None) -> NDArray[np.float32]:
    """Channel 0 at the file's own rate. The clip is shorter than `samples` if the file ends first."""
    with _opened(path) as file:
        if start:
            file.seek(min(start, file.frames))
        audio = file.read(-1 if samples is None else samples, "float32", always_2d=True)
    return np.ascontiguousarray(audio[:, 0])


def read_at_rate(path: Path, item: Item, rate: int, start: int = 0, samples: int | None = None) -> np.ndarray:
    """One of an item's files at `rate`. `start` and `samples` count at the file's own rate."""
    audio = read_clip(path, start, samples)
    return audio if item.sample_rate == rate else soxr.resample(audio, item.sample_rate, rate)


def read_header(path: Path) -> tuple[int, int]:
    """The sample rate and the number of samples, of a file from which clips can be read exactly."""
    with _opened(path) as file:
        if file.format == "MP3" or not file.seekable():
            raise DataError(f"{path} is {file.subtype_info}, which can't be cut exactly. Convert it to FLAC")
        if not file.frames:
            raise DataError(f"{path} is empty")
        if file.format == "FLAC":  # the header still gives the full length of a file that was cut short
            try:
                file.seek(file.frames - 1)
            except soundfile.LibsndfileError as error:
                raise DataError(f"{path} is truncated") from error
        return file.samplerate, file.frames


@contextmanager
def _opened(path: Path) -> Iterator[soundfile.SoundFile]:
    if not os.path.isfile(path):  # noqa: PTH113 - Path.is_file raises on a name that is too long
        raise DataError(f"{path} is missing")
    try:
        with soundfile.SoundFile(os.fsencode(path) if os.name == "posix" else path) as file:
            if file.frames == UNKNOWN_LENGTH:
                raise DataError(f"{path} is truncated, or does not state its length")
            yield file
    except (soundfile.LibsndfileError, TypeError) as error:  # TypeError: a headerless .raw
        raise DataError(f"{path} is unreadable: it is damaged, or is not WAV, FLAC or Ogg") from error
