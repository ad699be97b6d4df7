"""The frames of an MP3 or another bare stream. It has no timestamps, so its damage is measured in bytes."""

from collections.abc import Callable, Iterator
from math import ceil
from typing import NamedTuple

import av

from sonoprism.audio.decoding.decoder import LENGTH_SLACK, Damage, Decoder, end_of
from sonoprism.audio.decoding.mp3 import ZeroedFrames
from sonoprism.audio.decoding.parts import find_all, read_at
from sonoprism.audio.decoding.tags import skip_tags

UNTIMED = {"mp3", "aac", "ac3", "eac3"}

LEAST_LAME_PADDING = 47  # samples that LAME adds at the end, beyond the decoder's delay
LONGEST_MP3_FRAME = 1441  # bytes
DENSEST_LOSS = 4  # times the sound that the same bytes hold on average; more is a cut, not a hole


class Hole(NamedTuple):
    """Bytes that held sound."""

    size: int
    frame_seconds: float


class Kept(NamedTuple):
    """A packet's sound, and the bytes and time that it takes up."""

    frames: list[av.AudioFrame] | list[Damage]
    start: int
    end: int
    seconds: float


def untimed_frames(
    decoder: Decoder, seconds_per_byte: Callable[[], float]
) -> Iterator[av.AudioFrame | Damage]:
    """`seconds_per_byte` is asked only at a hole."""
    lost = filled = 0.0
    for span in _spans(decoder):
        if isinstance(span, Kept):
            yield from span.frames
        elif seconds := span.size * seconds_per_byte():
            lost += seconds
            seconds = max(round((lost - filled) / span.frame_seconds), 1) * span.frame_seconds
            filled += seconds
            yield Damage(seconds)
    decoder.reached += filled


def measure_holes(decoder: Decoder) -> float:
    """The seconds that a byte of a hole stands for: by the header's length, or else by the mean bit rate."""
    kept_bytes = kept_seconds = lost_bytes = frame = 0.0
    for span in _spans(decoder):
        if isinstance(span, Kept):
            kept_bytes, kept_seconds = kept_bytes + span.end - span.start, kept_seconds + span.seconds
        else:
            lost_bytes, frame = lost_bytes + span.size, span.frame_seconds
    mean = kept_seconds / kept_bytes
    padding = decoder.origin + LEAST_LAME_PADDING / decoder.codec.rate if decoder.origin else 0.0
    missing = decoder.promised + padding - kept_seconds
    if decoder.promised and -frame < missing < DENSEST_LOSS * (mean * lost_bytes + frame):
        return max(ceil(missing / frame - 1e-4), 0) * frame / lost_bytes
    return mean


def is_junk(packet: av.Packet) -> bool:
    """Whether a packet lacks its sync word: MPEG's, or AC-3's."""
    return bytes(memoryview(packet)[:1]) not in (b"\xff", b"\x0b")


def _spans(decoder: Decoder) -> Iterator[Kept | Hole]:
    """A frame waits for the next, because the one in which damage begins still decodes, as noise."""
    zeroed = ZeroedFrames(decoder.file) if decoder.codec.name == "mp3float" else None
    unit = float(decoder.stream.time_base)
    held: Kept | None = None
    skipped = 0
    for packet, frames in decoder.attempts():
        if not packet.size or (start := packet.pos) is None:
            continue  # these codecs hold no sound back for the end
        if decoder.format == "aac":  # its offsets leave out the bytes that FFmpeg skipped
            skipped = _true_offset(decoder, packet, start + skipped) - start
            start += skipped
        if frames is None or is_junk(packet):
            decoder.codec.flush_buffers()  # an MP3 frame draws on the bytes of those before it
            continue
        seconds = (packet.duration or 0) * unit
        if held is None:
            # FFmpeg has skipped the frame that states the length, and any damage next to it.
            lead = start - _skip_tags(decoder, 0)
            if decoder.promised and lead > LONGEST_MP3_FRAME and end_of(packet) < LENGTH_SLACK:
                yield Hole(lead - packet.size, seconds)
        elif start == held.end or not seconds:
            yield held
        elif (after_tags := _skip_tags(decoder, held.end)) == held.end:
            yield Hole(start - held.start, seconds)
        elif start < after_tags:
            continue  # a cover picture's bytes can pass for a frame
        else:
            yield held
        held = Kept(frames, start, start + packet.size, seconds)
        if zeroed and zeroed.is_damaged(packet, decoder.part.start + start):
            decoder.codec.flush_buffers()
            held = held._replace(frames=[Damage(frame.samples / frame.rate) for frame in frames])
    if held:
        yield held


def _skip_tags(decoder: Decoder, offset: int) -> int:
    return skip_tags(decoder.file, decoder.part.start + offset) - decoder.part.start


def _true_offset(decoder: Decoder, packet: av.Packet, earliest: int) -> int:
    """Where a packet's bytes are in the part."""
    data, part = bytes(packet), decoder.part
    if read_at(decoder.file, part.start + earliest, len(data)) == data:
        return earliest
    found = find_all(decoder.file, part.start + earliest, part.end, data)
    return next(found, part.start + earliest) - part.start
