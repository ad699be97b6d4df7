"""Asking FFmpeg for every packet of a sound stream, whatever fails on the way."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO

import av
from av.container import InputContainer
from av.stream import Disposition

from sonoprism.audio.decoding.parts import Part

CHECKSUMMED = {"flac", "wavpack", "tta", "ac3", "eac3"}  # codecs
LENGTH_SLACK = 0.15  # seconds; headers count a codec's padding in different ways
MOST_ERRORS = 100  # of a container, in a row

type Attempt = tuple[av.Packet, list[av.AudioFrame] | None]  # None if it can't be decoded


@dataclass(frozen=True)
class Damage:
    """Sound is lost here. Unless a field says how much, the next frame's timestamp does."""

    seconds: float = 0.0
    until: float | None = None  # on the stream's clock


class Decoder:
    """One pass over a sound stream. Times are in seconds, on the stream's clock."""

    def __init__(self, container: InputContainer, index: int, file: BinaryIO, part: Part) -> None:
        self.container, self.file, self.part = container, file, part
        self.stream = container.streams.audio[index]
        self.format, self.origin = format_of(container), origin_of(container)
        self.has_picture = any(Disposition.attached_pic not in v.disposition for v in container.streams.video)
        stated = container.duration_estimation_method == "stream" and not part.repairs
        self.promised = (container.duration or 0) / av.time_base if stated else 0.0
        self.reached = 0.0  # the latest time in any stream
        self.first_offset: int | None = None  # of the end of the first packet, in any stream
        self.ends_abruptly = part.is_cut
        self.codec = self.stream.codec_context
        if part.big_endian and self.codec.name.endswith("le"):  # FFmpeg reads only the header that way
            self.codec = _big_endian(self.codec)
        if self.codec.name in CHECKSUMMED:  # or a frame with a wrong checksum is played as noise
            self.codec.options = {"err_detect": "crccheck+explode"}

    @property
    def is_cut(self) -> bool:
        """Known once the attempts have run out."""
        slack = LENGTH_SLACK * (4 if self.has_picture else 1)
        return self.ends_abruptly or self.reached < self.promised - slack

    def attempts(self) -> Iterator[Attempt]:
        for packet in self._packets():
            if self.first_offset is None and packet.pos is not None:
                self.first_offset = packet.pos + packet.size
            self.reached = max(self.reached, end_of(packet))
            if packet.stream_index == self.stream.index:
                try:
                    frames = self.codec.decode(packet)
                except av.FFmpegError:
                    frames = None
                yield packet, frames

    def _packets(self) -> Iterator[av.Packet]:
        """Of every stream. A container that stumbles is asked again, and is cut if it gives no more."""
        errors = 0
        while errors < MOST_ERRORS:
            try:
                for packet in self.container.demux():
                    errors = 0 if packet.size else errors
                    yield packet
                break
            except av.FFmpegError:
                errors += 1
        self.ends_abruptly |= errors > 0


def format_of(container: InputContainer) -> str:
    """The first of FFmpeg's names for it."""
    return container.format.name.split(",")[0]


def origin_of(container: InputContainer) -> float:
    return (container.start_time or 0) / av.time_base


def end_of(packet: av.Packet) -> float:
    """In seconds, or 0 if it has no time."""
    if packet.pts is None or not (unit := packet.time_base):
        return 0.0
    return (packet.pts + (packet.duration or 0)) * float(unit)


def _big_endian(little: av.AudioCodecContext) -> av.AudioCodecContext:
    big = av.CodecContext.create(little.name.removesuffix("le") + "be", "r")
    assert isinstance(big, av.AudioCodecContext)
    big.rate, big.layout = little.rate, little.layout
    return big
