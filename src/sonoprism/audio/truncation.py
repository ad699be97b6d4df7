"""Signs of a file that was cut short, for the two containers where FFmpeg gives none."""

import struct
from typing import BinaryIO

# Programs that write a WAV to a pipe put one of these in place of its length.
UNKNOWN_WAV_LENGTHS = (range(0x7FFF0000, 0x80000001), range(0xFFFF0000, 0x100000000))
WAV_SLACK = 64  # bytes; some programs count the header in the data's length
OGG_HEADER = 27
OGG_LONGEST_PAGE = OGG_HEADER + 255 + 255 * 255


def wav_is_cut(file: BinaryIO, size: int) -> bool:
    """Whether the data chunk is longer than the rest of the file."""
    file.seek(0)
    if file.read(12)[:4] != b"RIFF":
        return False
    while len(header := file.read(8)) == 8:
        name, length = struct.unpack("<4sI", header)
        if name == b"data":
            known = not any(length in lengths for lengths in UNKNOWN_WAV_LENGTHS)
            return known and file.tell() + length > size + WAV_SLACK
        file.seek(length + length % 2, 1)
    return False


def ogg_is_cut(file: BinaryIO, size: int) -> bool:
    """Whether the last page is incomplete. Many recorders omit the end-of-stream flag, so it is no guide."""
    file.seek(max(size - OGG_LONGEST_PAGE, 0))
    tail = file.read()
    page = tail[tail.rfind(b"OggS\0") :]
    if len(page) < OGG_HEADER:
        return True
    segments = page[OGG_HEADER - 1]
    return len(page) < OGG_HEADER + segments + sum(page[OGG_HEADER : OGG_HEADER + segments])


IS_CUT = {"wav": wav_is_cut, "ogg": ogg_is_cut}
