"""Where the sound ends in a WAV, W64, AIFF or CAF. FFmpeg trusts a length that is too short, and hides
one that is too long."""

import re
from dataclasses import dataclass, replace
from typing import BinaryIO, Literal

from sonoprism.audio.decoding.parts import Part, read_at
from sonoprism.audio.decoding.tags import TAG_START, tag_length

# Programs that write to a pipe put one of these in place of the length.
UNKNOWN_LENGTHS = (range(0x7F000000, 0x7F000010), range(0x7FFF0000, 0x80000001), range(0xFFFF0000, 1 << 32))
SLACK = 64  # bytes; some programs count the header in the sound's length
LONGEST_TAGS = 4 << 20  # bytes, with a cover picture
MOST_CHUNKS = 1000  # in a row. A run of zeros reads as endless empty chunks
RF64_LENGTH_AT = 28
METADATA = rb"LIST|list|id3 |ID3 |cue |bext|iXML|axml|smpl|_PMX|JUNK|PEAK|MARK|COMT|NAME|ANNO|APPL|info"
ANY_TAG = METADATA + b"|" + TAG_START


@dataclass(frozen=True)
class Chunking:
    """How a format lays out its chunks: a name, a length, and a body."""

    first: int  # the offset of the first chunk
    order: Literal["little", "big"]
    sound: bytes = b"data"
    preamble: int = 0  # bytes of the sound chunk that come before the sound
    name_bytes: int = 4
    length_bytes: int = 4
    alignment: int = 2
    counts_header: bool = False

    @property
    def header(self) -> int:
        return self.name_bytes + self.length_bytes

    def read(self, file: BinaryIO, offset: int) -> tuple[bytes, int]:
        """The first four bytes of a chunk's name, and the length of its body."""
        head = read_at(file, offset, self.header)
        length = int.from_bytes(head[self.name_bytes :], self.order)
        return head[:4], max(length - self.header * self.counts_header, 0)

    def padded(self, length: int) -> int:
        return length + -length % self.alignment


CHUNKINGS = {
    b"RIFF": Chunking(12, "little"),
    b"RF64": Chunking(12, "little"),
    b"BW64": Chunking(12, "little"),
    b"RIFX": Chunking(12, "big"),
    b"FORM": Chunking(12, "big", b"SSND", preamble=8),
    b"caff": Chunking(8, "big", preamble=4, length_bytes=8, alignment=1),
    b"riff": Chunking(40, "little", name_bytes=16, length_bytes=8, alignment=8, counts_header=True),
}


def chunked_parts(file: BinaryIO, start: int, size: int) -> list[Part]:
    parts = [_part(file, start, size)]
    while _starts_a_file(file, parts[-1].end):
        parts.append(_part(file, parts[-1].end, size))
    return parts


def _starts_a_file(file: BinaryIO, offset: int) -> bool:
    return read_at(file, offset, 4) in CHUNKINGS


def _part(file: BinaryIO, start: int, size: int) -> Part:
    magic = read_at(file, start, 4)
    chunking, whole = CHUNKINGS[magic], Part(start, size, big_endian=magic == b"RIFX")
    if (found := _sound_chunk(file, chunking, start, size)) is None:
        return whole  # another kind of file, as an AVI, or a broken one
    body, length = found
    length_at, width = body - chunking.length_bytes, chunking.length_bytes
    if magic in (b"RF64", b"BW64"):
        length_at, width = start + RF64_LENGTH_AT, 8
        length = int.from_bytes(read_at(file, length_at, width), "little")
    unknown = any(length in lengths for lengths in UNKNOWN_LENGTHS) if width == 4 else length >> 62
    if (stated_end := body + length) <= size:
        rest = _skip_metadata(file, chunking, body, stated_end, size)
        if _starts_a_file(file, rest):
            return replace(whole, end=rest)
        # What follows a tag is never sound, and a tag may itself be cut short.
        tagged = re.search(ANY_TAG, read_at(file, stated_end, chunking.alignment + 8))
        if tagged or rest + SLACK >= size or _is_padding(file, rest, size):
            return whole
    elif not unknown:
        return replace(whole, is_cut=stated_end - SLACK > size)
    end = _sound_end(file, chunking, body, size)
    repair = min(end - body + chunking.header * chunking.counts_header, 256**width - 1)
    return replace(
        whole,
        end=end,
        repairs={length_at: repair.to_bytes(width, chunking.order)},
        sound_bytes=end - body - chunking.preamble,
        stated_bytes=None if unknown else max(length - chunking.preamble, 0),
    )


def _sound_chunk(file: BinaryIO, chunking: Chunking, start: int, size: int) -> tuple[int, int] | None:
    """The offset of its body, and its stated length."""
    offset = start + chunking.first
    for _ in range(MOST_CHUNKS):
        if offset + chunking.header > size:
            break
        name, length = chunking.read(file, offset)
        if name == chunking.sound:
            return offset + chunking.header, length
        offset += chunking.header + chunking.padded(length)
    return None


def _skip_metadata(file: BinaryIO, chunking: Chunking, body: int, offset: int, size: int) -> int:
    """The offset after the whole chunks and tags that start at `offset`."""
    for _ in range(MOST_CHUNKS):
        padding = chunking.padded(offset - body) - (offset - body)
        if not read_at(file, offset, padding).strip(b"\0"):  # some programs leave it out
            offset = min(offset + padding, size)
        name, length = chunking.read(file, offset)
        is_chunk = re.fullmatch(rb"[ -~]{4}", name) and name not in CHUNKINGS
        step = tag_length(file, offset) or (chunking.header + length if is_chunk else 0)
        if not 0 < step <= size - offset:
            break
        offset += step
    return offset


def _sound_end(file: BinaryIO, chunking: Chunking, body: int, size: int) -> int:
    """The end of the file, or the start of the tags that end it."""
    tail = max(size - LONGEST_TAGS, body)
    for match in re.finditer(ANY_TAG, read_at(file, tail, size - tail)):
        if _skip_metadata(file, chunking, body, tail + match.start(), size) == size:
            return tail + match.start()
    return size


def _is_padding(file: BinaryIO, offset: int, size: int) -> bool:
    """Recorders reserve room on the card, and leave it as zeros."""
    return not any(read_at(file, at, 1 << 20).strip(b"\0") for at in range(offset, size, 1 << 20))
