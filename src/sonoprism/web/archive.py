"""Download all: a ZIP file that is made as it is sent, so that it takes no room and starts at once."""

from collections.abc import Iterable, Iterator
from io import RawIOBase
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

READ_BYTES = 1 << 20


class _Outbox(RawIOBase):
    def __init__(self) -> None:
        self.parts: list[bytes] = []

    def write(self, content: Any) -> int:
        self.parts.append(bytes(content))
        return len(content)

    def take(self) -> bytes:
        content, self.parts = b"".join(self.parts), []
        return content


def zipped(paths: Iterable[Path]) -> Iterator[bytes]:
    outbox = _Outbox()
    with ZipFile(outbox, "w") as archive:
        for path in paths:
            entry = ZipInfo.from_file(path, path.name)
            # The fastest level takes out the silence, which is most of a track.
            entry.compress_type, entry.compress_level = ZIP_DEFLATED, 1
            with path.open("rb") as file, archive.open(entry, "w") as member:
                while content := file.read(READ_BYTES):
                    member.write(content)
                    yield outbox.take()
    yield outbox.take()
