"""Decoding one sound stream past its damage, and saying where the damage was."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from math import ceil, inf
from typing import BinaryIO

import av
from av.container import InputContainer
from av.stream import Disposition

from sonoprism.audio.decoding.mp3 import ZeroedFrames
from sonoprism.audio.decoding.ogg import Pages
from sonoprism.audio.decoding.parts import Part
from sonoprism.audio.decoding.tags import tag_length

# Containers, by the first of FFmpeg's names for each. These are bare frames with no timestamps.
UNTIMED = {"mp3", "aac", "ac3", "eac3"}
CHECKSUMMED = {"flac", "wavpack", "tta", "ac3", "eac3"}  # codecs

LENGTH_SLACK = 0.15  # seconds; headers count a codec's padding in different ways
LEAST_LAME_PADDING = 47  # samples that LAME adds at the end, beyond the decoder's delay
LATEST_START = {"flac": 0.0, "matroska": 0.15}  # seconds, as their encoders write them
LONGEST_LOST_START = 60  # seconds; an Ogg that starts later was taken from the middle of a broadcast
MOST_ERRORS = 100  # in a row
LONGEST_MP3_FRAME = 1441  # bytes
DENSEST_LOSS = 4  # times the sound that the same bytes hold on average; more is a cut, not a hole


@dataclass(frozen=True)
class Damage:
    """Sound is lost here. Unless a field says how much, the next frame's timestamp does."""

    seconds: float = 0.0
    until: float | None = None  # on the stream's clock


@dataclass(frozen=True)
class Hole:
    """Bytes of an untimed stream that held sound."""

    size: int
    frame_seconds: float


type Attempt = tuple[av.Packet, list[av.AudioFrame] | None]  # None if it can't be decoded


def format_of(container: InputContainer) -> str:
    return container.format.name.split(",")[0]


def origin_of(container: InputContainer) -> float:
    return (container.start_time or 0) / av.time_base


class Decoder:
    """One pass over a sound stream. `is_cut` is known when its frames have run out."""

    def __init__(self, container: InputContainer, index: int, file: BinaryIO, part: Part) -> None:
        self.container, self.file, self.part = container, file, part
        self.stream = container.streams.audio[index]
        self.format, self.origin = format_of(container), origin_of(container)
        self.has_picture = any(Disposition.attached_pic not in v.disposition for v in container.streams.video)
        stated = container.duration_estimation_method == "stream" and not part.repairs
        self.promised = (container.duration or 0) / av.time_base if stated else 0.0
        self.is_cut = part.is_cut
        self._reached = 0.0  # the latest time in any stream
        self._lost_start = 0.0  # seconds before the origin, still to be reported
        self._whole_bytes, self._whole_seconds = 0, 0.0  # of an untimed stream's frames outside its holes
        self._codec = self.stream.codec_context
        if part.big_endian and self._codec.name.endswith("le"):  # FFmpeg reads only the header that way
            self._codec = _big_endian(self._codec)
        if self._codec.name in CHECKSUMMED:  # or a frame with a wrong checksum is played as noise
            self._codec.options = {"err_detect": "crccheck+explode"}

    def frames(self, seconds_per_byte: Callable[[], float]) -> Iterator[av.AudioFrame | Damage]:
        """`seconds_per_byte` is asked only if an untimed stream has a hole."""
        yield from self._untimed(seconds_per_byte) if self.format in UNTIMED else self._timed()
        slack = LENGTH_SLACK * (4 if self.has_picture else 1)
        self.is_cut |= self._reached < self.promised - slack

    def measure_holes(self) -> float:
        """The seconds that a byte of a hole stands for: by the header's length, or else by the mean rate."""
        lost = frame_seconds = 0.0
        for item in self._between_holes():
            if isinstance(item, Hole):
                lost, frame_seconds = lost + item.size, item.frame_seconds
        mean = self._whole_seconds / self._whole_bytes
        padding = self.origin + LEAST_LAME_PADDING / self._codec.rate if self.origin else 0.0
        missing = self.promised + padding - self._whole_seconds
        if self.promised and 0 < missing < DENSEST_LOSS * (mean * lost + frame_seconds):
            return ceil(missing / frame_seconds - 1e-4) * frame_seconds / lost
        return mean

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
        self.is_cut |= errors > 0

    def _attempts(self) -> Iterator[Attempt]:
        for packet in self._packets():
            if not self._reached and self._follows_lost_sound(packet):
                self._lost_start = self.origin
            self._reached = max(self._reached, _end_of(packet))
            if packet.stream_index == self.stream.index:
                try:
                    frames = self._codec.decode(packet)
                except av.FFmpegError:
                    frames = None
                yield packet, frames

    def _follows_lost_sound(self, first: av.Packet) -> bool:
        """Whether the stream starts late, after about as many bytes as would have filled that time."""
        if not LATEST_START.get(self.format, inf) < self.origin < self.promised:
            return False
        return (first.pos or 0) / (self.part.end - self.part.start) / (self.origin / self.promised) > 0.5

    def _timed(self) -> Iterator[av.AudioFrame | Damage]:
        attempts, failed_until = self._attempts(), None
        if self.format == "ogg" and len(self.container.streams.audio) == 1 and not self.has_picture:
            attempts = self._paged(attempts)
        for packet, frames in attempts:
            if self._lost_start:
                yield Damage(self._lost_start)
                self._lost_start = 0.0
            if frames is None:
                yield Damage()
                failed_until = _end_of(packet) or failed_until
            elif frames:
                yield from frames
                failed_until = None
        if self.is_cut or self._reached < self.promised - LENGTH_SLACK:
            return
        if self.format == "flac" and self.promised:  # it states its length exactly
            yield Damage(until=self.promised)
        elif failed_until is not None:
            yield Damage(until=failed_until)

    def _paged(self, attempts: Iterator[Attempt]) -> Iterator[Attempt]:
        """FFmpeg times a page by the end of the one before, so the page after a loss waits for the next."""
        pages = Pages(self.file, self.part)
        held: list[Attempt] = []
        for packet, frames in attempts:
            if packet.size and pages.turns_to(packet):
                if held and packet.pts is not None:
                    yield from _delayed(held, packet.pts, self._codec.name)
                    held = []
                if pages.skipped:
                    if pages.is_first and self.origin < LONGEST_LOST_START:
                        self._lost_start = self.origin
                    yield av.Packet(), None
            if pages.skipped:
                held.append((packet, frames))
            else:
                yield packet, frames
        if held:
            self._reached = max(self._reached, self.promised)
            yield from _delayed(held, self.stream.duration or 0, self._codec.name)
        self.is_cut |= pages.lost_the_end()

    def _untimed(self, seconds_per_byte: Callable[[], float]) -> Iterator[av.AudioFrame | Damage]:
        lost = filled = 0.0
        for item in self._between_holes():
            if isinstance(item, Hole):
                lost += item.size * seconds_per_byte()
                seconds = max(round((lost - filled) / item.frame_seconds), 1) * item.frame_seconds
                filled += seconds
                yield Damage(seconds)
            else:
                yield item
        self._reached += filled

    def _between_holes(self) -> Iterator[av.AudioFrame | Damage | Hole]:
        """A frame waits for the next, because the one in which damage begins still decodes, as noise."""
        zeroed = ZeroedFrames(self.file) if self._codec.name == "mp3float" else None
        held: list[av.AudioFrame | Damage] = []
        start = end = None  # of the held frames' bytes
        for packet, frames in self._attempts():
            if not packet.size or packet.pos is None:
                held += frames or ()
                continue
            if frames is None or is_junk(packet):
                self._codec.flush_buffers()  # an MP3 frame draws on the bytes of those before it
                continue
            seconds = float((packet.duration or 0) * packet.time_base)
            if start is None or end is None:
                # FFmpeg has skipped the frame that states the length, and any damage next to it.
                lead = packet.pos - self._skip_tags(0)
                if self.promised and lead > LONGEST_MP3_FRAME and _end_of(packet) < LENGTH_SLACK:
                    yield Hole(lead - packet.size, seconds)
            elif packet.pos == end or not seconds:
                yield from held
            elif (after_tags := self._skip_tags(end)) == end:
                self._whole_bytes -= end - start
                self._whole_seconds -= seconds
                yield Hole(packet.pos - start, seconds)
            elif packet.pos < after_tags:
                continue  # a cover picture's bytes can pass for a frame
            else:
                yield from held
            held, start, end = [*frames], packet.pos, packet.pos + packet.size
            if zeroed and zeroed.is_damaged(packet, self.part.start + start):
                self._codec.flush_buffers()
                held = [Damage(frame.samples / frame.rate) for frame in frames]
            self._whole_bytes += packet.size
            self._whole_seconds += seconds
        yield from held

    def _skip_tags(self, offset: int) -> int:
        while length := tag_length(self.file, self.part.start + offset):
            offset += length
        return offset


def is_junk(packet: av.Packet) -> bool:
    """Whether a packet of an untimed stream lacks its sync word: MPEG's, or AC-3's."""
    return bytes(memoryview(packet)[:1]) not in (b"\xff", b"\x0b")


def _end_of(packet: av.Packet) -> float:
    """In seconds, or 0 if it has no time."""
    if packet.pts is None or not (unit := packet.time_base):
        return 0.0
    return (packet.pts + (packet.duration or 0)) * float(unit)


def _delayed(page: list[Attempt], end: int, codec: str) -> list[Attempt]:
    """A page's frames, moved to finish at the timestamp `end`."""
    last = next(packet for packet, _ in reversed(page) if packet.size)
    delay = max(end - (last.pts or 0) - (last.duration or 0), 0)
    if codec == "opus" and last.duration and not page[-1][0].size:  # the stream ends within its last packet
        delay += -delay % last.duration
    if codec == "vorbis" and delay:  # the first frame overlaps the lost one, and has a wrong length
        page = page[1:]
    for _, frames in page:
        for frame in frames or ():
            frame.pts = None if frame.pts is None else frame.pts + delay
    return page


def _big_endian(little: av.AudioCodecContext) -> av.AudioCodecContext:
    big = av.CodecContext.create(little.name.removesuffix("le") + "be", "r")
    assert isinstance(big, av.AudioCodecContext)
    big.rate, big.layout = little.rate, little.layout
    return big
