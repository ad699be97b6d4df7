"""A span of a file that FFmpeg reads as if it were a whole, well-formed file."""

import io
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import BinaryIO

SEARCH_BYTES = 1 << 20


@dataclass(frozen=True)
class Part:
    """Most files are one part. Files that were joined byte for byte are one each."""

    start: int
    end: int
    is_cut: bool = False
    big_endian: bool = False
    # Of a part whose header misstates its length: the right bytes by their offset, and the sound's size.
    repairs: dict[int, bytes] = field(default_factory=dict)
    sound_bytes: int = 0
    stated_bytes: int | None = None  # None if the header says that it doesn't know


class PartReader(io.RawIOBase):
    """The bytes of a part, with its repairs. The file itself is never changed."""

    def __init__(self, file: BinaryIO, part: Part) -> None:
        self.file, self.part, self.position = file, part, 0
        self.name = file.name  # FFmpeg knows a format with no header by its suffix

    def read(self, size: int = -1, /) -> bytes:
        at = min(self.part.start + self.position, self.part.end)  # a wrong length may send FFmpeg far beyond
        left = self.part.end - at
        data = read_at(self.file, at, left if size < 0 else min(size, left))
        for offset, repair in self.part.repairs.items():
            if (first := max(offset, at)) < (last := min(offset + len(repair), at + len(data))):
                data = data[: first - at] + repair[first - offset : last - offset] + data[last - at :]
        self.position += len(data)
        return data

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        self.position = max(offset + (0, self.position, self.part.end - self.part.start)[whence], 0)
        return self.position

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True


def read_at(file: BinaryIO, offset: int, size: int) -> bytes:
    file.seek(offset)
    return file.read(size)


def find_all(file: BinaryIO, start: int, end: int, marker: bytes) -> Iterator[int]:
    for offset in range(start, end, SEARCH_BYTES):
        data, found = read_at(file, offset, SEARCH_BYTES + len(marker) - 1), -1
        while (found := data.find(marker, found + 1)) >= 0:
            yield offset + found
