"""The frames of a container with timestamps, which say how much sound its damage took."""

from collections.abc import Iterator
from math import inf

import av

from sonoprism.audio.decoding.decoder import Attempt, Damage, Decoder, end_of
from sonoprism.audio.decoding.ogg import Pages

# Seconds.
LATEST_START = {"flac": 0.0, "matroska": 0.15}  # as their encoders write them
LONGEST_LOST_START = 60  # an Ogg that starts later was taken from the middle of a broadcast


def timed_frames(decoder: Decoder) -> Iterator[av.AudioFrame | Damage]:
    if decoder.format == "ogg" and len(decoder.container.streams.audio) == 1 and not decoder.has_picture:
        yield from _by_pages(decoder)
        return
    heard, failed_until = False, None
    for count, (packet, frames) in enumerate(decoder.attempts()):
        if not count and _lost_its_start(decoder):
            yield Damage(decoder.origin)
            frames = None  # FLAC's holds earlier frames than its timestamp says
        if frames is None:
            failed_until = end_of(packet) or failed_until
            yield Damage()
        elif frames:
            heard, failed_until = True, None
            yield from frames
    if decoder.format == "flac" and decoder.promised:  # it states its length exactly
        failed_until = decoder.promised
    if heard and failed_until and not decoder.is_cut:
        yield Damage(until=failed_until)


def _lost_its_start(decoder: Decoder) -> bool:
    """Whether it starts late, after about as many bytes as would have filled that time."""
    if not LATEST_START.get(decoder.format, inf) < decoder.origin < decoder.promised:
        return False
    share = (decoder.first_offset or 0) / (decoder.part.end - decoder.part.start)
    return share > 0.5 * decoder.origin / decoder.promised


def _by_pages(decoder: Decoder) -> Iterator[av.AudioFrame | Damage]:
    """FFmpeg times an Ogg page by the end of the one before, so the page after a loss waits for the next."""
    pages = Pages(decoder.file, decoder.part)
    held: list[Attempt] = []
    for packet, frames in decoder.attempts():
        if packet.size and pages.turns_to(packet):
            if held and packet.pts is not None:
                yield from _ending_at(packet.pts, held, decoder.codec.name)
                held = []
            if pages.skipped:
                if pages.is_first and 0 < decoder.origin < LONGEST_LOST_START:
                    yield Damage(decoder.origin)
                yield Damage()
        if pages.skipped:
            held.append((packet, frames))
        else:
            yield from [Damage()] if frames is None else frames
    if held:
        decoder.reached = max(decoder.reached, decoder.promised)
        yield from _ending_at(decoder.stream.duration or 0, held, decoder.codec.name)
    decoder.ends_abruptly |= pages.lost_the_end()


def _ending_at(end: int, page: list[Attempt], codec: str) -> Iterator[av.AudioFrame]:
    """A page's frames, delayed so that they finish at the timestamp `end`."""
    last = next(packet for packet, _ in reversed(page) if packet.size)
    delay = max(end - (last.pts or 0) - (last.duration or 0), 0)
    if codec == "opus" and last.duration and not page[-1][0].size:  # the stream ends within its last packet
        delay += -delay % last.duration
    if codec == "vorbis" and delay:  # the first frame overlaps the lost one, and has a wrong length
        page = page[1:]
    for _, frames in page:
        for frame in frames or ():
            frame.pts = None if frame.pts is None else frame.pts + delay
            yield frame
