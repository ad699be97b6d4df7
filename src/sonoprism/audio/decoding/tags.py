"""The tags that programs put before, after or between sound, whatever its format."""

from typing import BinaryIO

from sonoprism.audio.decoding.parts import read_at

ID3V1_BYTES, ID3V2_HEADER, APE_HEADER = 128, 10, 32
TAG_START = rb"TAG|ID3[\2-\4]\0|APETAGEX"


def tag_length(file: BinaryIO, offset: int) -> int:
    """The bytes of the ID3 or APE tag that starts at `offset`, or 0."""
    head = read_at(file, offset, APE_HEADER)
    if head.startswith(b"TAG"):
        return ID3V1_BYTES
    if head.startswith((b"ID3\2\0", b"ID3\3\0", b"ID3\4\0")):
        return ID3V2_HEADER + sum(byte << 7 * place for place, byte in enumerate(head[9:5:-1]))
    if head.startswith(b"APETAGEX"):
        return APE_HEADER + int.from_bytes(head[12:16], "little")
    return 0


def skip_tags(file: BinaryIO, offset: int) -> int:
    while length := tag_length(file, offset):
        offset += length
    return offset
