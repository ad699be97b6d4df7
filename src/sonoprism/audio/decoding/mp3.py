"""Zeros inside an MP3 frame. It has no checksum, so FFmpeg plays them as noise and reports nothing."""

from contextlib import suppress
from typing import BinaryIO

import av

from sonoprism.audio.decoding.parts import read_at

ZEROS = bytes(64)
SIDE_INFO_END = 38  # bytes into a frame. What comes before is all zeros in a silent frame
CONTEXT = 4096  # bytes on either side; a frame's sound may lie in those before it
MOST_PADDED = 5  # frames. An encoder that pads with zeros does so throughout, and isn't worth checking


class ZeroedFrames:
    """Tells damage from padding by asking the decoder: other bytes in place of padding sound the same."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._padded = file, 0

    def is_damaged(self, packet: av.Packet, offset: int) -> bool:
        if self._padded >= MOST_PADDED or (found := bytes(packet).find(ZEROS, SIDE_INFO_END)) < 0:
            return False
        start = max(offset - CONTEXT, 0)
        data, at = read_at(self._file, start, 2 * CONTEXT), offset - start + found
        if _sound(data) != _sound(data[:at] + b"\x55" * len(ZEROS) + data[at + len(ZEROS) :]):
            return True
        self._padded += 1
        return False


def _sound(data: bytes) -> list[bytes]:
    codec, sound = av.CodecContext.create("mp3float", "r"), []
    assert isinstance(codec, av.AudioCodecContext)
    for packet in codec.parse(data) + codec.parse(None):
        with suppress(av.FFmpegError):  # the ends of `data` are parts of frames
            sound += [frame.to_ndarray().tobytes() for frame in codec.decode(packet)]
    return sound
