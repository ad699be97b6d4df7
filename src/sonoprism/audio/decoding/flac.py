"""FLAC files that were joined. FFmpeg would give them all the first one's rate and length."""

from itertools import pairwise
from typing import BinaryIO

from sonoprism.audio.decoding.parts import Part, find_all, read_at

# RFC 9639: the marker is followed by a STREAMINFO block of 34 bytes, which may be flagged as the last.
MARKER, STREAMINFO = b"fLaC", (b"\0\0\0\x22", b"\x80\0\0\x22")


def flac_parts(file: BinaryIO, start: int, size: int) -> list[Part]:
    joins = [at for at in find_all(file, start + 1, size, MARKER) if read_at(file, at + 4, 4) in STREAMINFO]
    return [Part(*span) for span in pairwise([start, *joins, size])]
