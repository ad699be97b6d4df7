"""Audio that is kept for a later pass: in memory while it is short, and then in a file with no name."""

import tempfile
import threading
import weakref
from collections.abc import Iterable, Iterator
from os import PathLike, fspath
from pathlib import Path

import numpy as np

from sonoprism.audio.stream import Audio
from sonoprism.errors import naming

IN_MEMORY = 32 << 20  # bytes


class Spool:
    """(rows, samples), written in order and read anywhere. The file goes when the last reference does."""

    def __init__(self, folder: str | PathLike[str] | None = None) -> None:
        self.rows = self.samples = 0
        self._folder = None if folder is None else fspath(folder)
        self._file = tempfile.SpooledTemporaryFile(IN_MEMORY, dir=self._folder)  # noqa: SIM115
        self._lock = threading.Lock()
        weakref.finalize(self, self._file.close)

    def append(self, block: Audio) -> None:
        with self._lock, naming(f"can't keep working data in {self._folder or tempfile.gettempdir()}"):
            self.rows = len(block)
            self._file.seek(4 * self.rows * self.samples)
            self._file.write(np.ascontiguousarray(block.T, np.float32).data)
            self._file.flush()
            self.samples += block.shape[1]

    def read(self, start: int, end: int) -> Audio:
        """(rows, end - start), with zeros beyond either end."""
        audio = np.zeros((end - start, self.rows), np.float32)
        if (first := max(start, 0)) < (last := min(end, self.samples)):
            with self._lock:
                self._file.seek(4 * self.rows * first)
                self._file.readinto(audio[first - start : last - start].data)
        return np.ascontiguousarray(audio.T)

    def blocks(self, step: int) -> Iterator[Audio]:
        for start in range(0, self.samples, step):
            yield self.read(start, min(start + step, self.samples))


def spooled(blocks: Iterable[Audio], folder: Path | None = None) -> Spool:
    spool = Spool(folder)
    for block in blocks:
        spool.append(block)
    return spool
