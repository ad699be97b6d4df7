"""Which files are inputs, and which are still as Sonoprism wrote them. Only the latter may be replaced."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from math import isclose
from os import PathLike
from pathlib import Path

from sonoprism.errors import SonoprismError
from sonoprism.outputs.labels import read_turns
from sonoprism.outputs.manifest import Manifest, file_digest, manifest_turns
from sonoprism.outputs.names import folded

type Paths = Iterable[str | PathLike[str]]

COPYING_SECONDS = 60  # a copied folder's files are dated a little apart
CODEC_PADDING = 0.25  # seconds by which a header's length may exceed the sound's
FFMPEG_MARK = b"Lavf"  # in the header of every format that we write


class Protected:
    """Files that no output may replace, by whatever name or link they are reached.

    A group that is itself a `Protected` is shared, so that a batch's inputs are looked up once.
    """

    def __init__(self, *groups: Paths) -> None:
        self._shared = [group for group in groups if isinstance(group, Protected)]
        self._paths = [Path(path) for group in groups if not isinstance(group, Protected) for path in group]
        self._identities = set(map(_identity, self._paths)) - {None}

    def __contains__(self, path: Path) -> bool:
        return _identity(path) in self._identities or any(path in group for group in self._shared)

    def __iter__(self) -> Iterator[Path]:
        yield from self._paths
        for group in self._shared:
            yield from group


def _identity(path: Path) -> tuple[int, int] | str | None:
    try:
        status = path.stat()
    except OSError, ValueError:
        return None
    # WebDAV and SSHFS-Win give every file the inode number 0.
    return (status.st_dev, status.st_ino) if status.st_ino else folded(os.path.realpath(path))


def is_ours(path: Path, manifest_path: Path, manifest: Manifest) -> bool:
    """Whether `manifest` lists the file, and it is unchanged since, or empty, as a power cut leaves it."""
    if path.name not in manifest["files"] or path.is_symlink() or not path.is_file():
        return False
    with suppress(OSError, SonoprismError):
        status = path.stat()
        if not status.st_size:
            return True
        if "checksums" not in manifest:
            written_before = status.st_mtime < manifest_path.stat().st_mtime + COPYING_SECONDS
            return written_before and _fits_description(path, manifest)
        known = manifest["checksums"].get(path.name)
        return known is not None and known["bytes"] == status.st_size and known["sha256"] == file_digest(path)
    return False


def _fits_description(path: Path, manifest: Manifest) -> bool:
    """Stands in for a checksum in the results of release 0.1.0."""
    from sonoprism.audio.reader import AudioFile

    if path.suffix == ".html":
        return b"Sonoprism" in path.read_bytes()
    if path.suffix == ".rttm":
        tracks = manifest["tracks"]
        stated = sorted((tracks[t.track].get("label"), t.start, t.end) for t in manifest_turns(tracks))
        found = sorted(label[:3] for label in read_turns(path))
        return [turn[:2] for turn in stated] == [turn[:2] for turn in found] and all(
            isclose(a[2], b[2], abs_tol=0.002) for a, b in zip(stated, found, strict=True)
        )
    with path.open("rb") as file:
        marked = FFMPEG_MARK in file.read(4096)
    return marked and isclose(AudioFile(path).seconds, manifest["seconds"], abs_tol=CODEC_PADDING)
