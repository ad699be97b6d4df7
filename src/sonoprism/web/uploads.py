"""Files that visitors send, in pieces, and the part of one that a job takes."""

import ntpath
import re
import secrets
import shutil
import time
from collections.abc import Container
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sonoprism.audio.reader import AudioFile
from sonoprism.errors import SonoprismError
from sonoprism.report.player import clock
from sonoprism.web.messages import explain

STEM_BYTES = 100  # leaves room for settings and a person's name in the 255 that a file's name may have


@dataclass
class Upload:
    id: str
    name: str  # as the visitor knows it
    size: int
    path: Path
    received: int = 0
    file: AudioFile | None = None  # once it is whole, and known to hold sound
    used: float = field(default_factory=time.monotonic)

    def describe(self) -> dict[str, Any]:
        known = {"id": self.id, "name": self.name, "size": self.size, "ready": self.file is not None}
        if file := self.file:
            return known | {"seconds": file.seconds, "streams": file.streams, "stream": file.stream}
        return known


@dataclass(frozen=True)
class Clip:
    upload: Upload
    start: float = 0.0
    end: float | None = None
    stream: int | None = None  # None for the file's default

    @property
    def selection(self) -> dict[str, Any]:
        """As keywords of the calls that read audio."""
        duration = None if self.end is None else self.end - self.start
        return {"start": self.start, "duration": duration, "stream": self.stream}

    @property
    def words(self) -> list[str]:
        """What sets it apart from the whole upload."""
        span = f"{clock(self.start, 1)} to {clock(self.end, 1) if self.end else 'the end'}"
        return [span] * bool(self.start or self.end) + [f"stream {self.stream}"] * bool(self.stream)

    @property
    def stem(self) -> str:
        """The start of its downloads' names, which tells two parts of one file apart."""
        parts = [self.upload.path.stem]
        if self.start or self.end:
            parts.append(f"{self.start:g}s-" + (f"{self.end:g}s" if self.end else "end"))
        if self.stream:
            parts.append(f"stream{self.stream}")
        return "_".join(parts)


class Uploads:
    def __init__(self, folder: Path, most_bytes: int) -> None:
        self.folder, self.most_bytes = folder, most_bytes
        self.by_id: dict[str, Upload] = {}
        folder.mkdir()

    def begin(self, name: str, size: int) -> Upload:
        if not size:
            raise SonoprismError(f"{name} is empty.")
        if size > self.most_bytes:
            raise SonoprismError(
                f"{name} is larger than this server's limit of {self.most_bytes / 1e6:g} MB."
            )
        if size > shutil.disk_usage(self.folder).free:
            raise SonoprismError(f"The server's disk has no room for {name}.")
        id = secrets.token_hex(16)
        (self.folder / id).mkdir()
        (path := self.folder / id / file_name(name)).touch()
        self.by_id[id] = Upload(id, name, size, path)
        return self.by_id[id]

    def write(self, upload: Upload, offset: int, piece: bytes) -> None:
        """A piece may come twice, if the answer to it was lost. After the last, the file is checked."""
        upload.used = time.monotonic()
        if offset > upload.received or offset + len(piece) > upload.size:
            raise SonoprismError(f"{upload.name} didn't arrive whole. Add it again.")
        if upload.file:
            return
        try:
            with upload.path.open("r+b") as file:
                file.seek(offset)
                file.write(piece)
            upload.received = max(upload.received, offset + len(piece))
            if upload.received == upload.size:
                upload.file = AudioFile(upload.path)
        except (SonoprismError, OSError) as error:
            self.remove(upload)
            raise SonoprismError(explain(error, {upload.path: upload.name})) from error

    def remove(self, upload: Upload) -> None:
        self.by_id.pop(upload.id, None)
        shutil.rmtree(upload.path.parent, ignore_errors=True)

    def sweep(self, seconds: float, needed: Container[str]) -> None:
        for upload in list(self.by_id.values()):
            if upload.id not in needed and time.monotonic() - upload.used > seconds:
                self.remove(upload)


def file_name(name: str) -> str:
    """One that every system allows and doesn't hide. It keeps the suffix, which a headerless file needs."""
    plain = "".join("_" if c in '/\\:*?"<>|' or not c.isprintable() else c for c in name)
    suffix = match[0] if (match := re.search(r"\.[A-Za-z0-9]{1,8}$", plain)) else ""
    stem = plain.removesuffix(suffix).encode()[:STEM_BYTES].decode(errors="ignore").strip(". ") or "audio"
    return f"{'_' * ntpath.isreserved(stem)}{stem}{suffix or '.audio'}"
