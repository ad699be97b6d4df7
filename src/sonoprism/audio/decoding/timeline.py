"""Placing decoded frames in time: one rate and layout, and silence wherever sound is missing."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, groupby, pairwise
from math import remainder
from typing import NamedTuple

import av
import numpy as np

from sonoprism.audio.decoding.decoder import Damage, Decoder
from sonoprism.audio.stream import Audio, check_limits

# Containers, by the first of FFmpeg's names for each.
MAY_START_LATE = {"mov", "matroska"}
MAY_HAVE_GAPS = {"mov", "matroska", "ogg", "flac", "asf", "mpegts"}
PADS_LAST_FRAME = {"wav", "mov", "mp3", "ogg"}

# Seconds. Timestamps this close count as continuous.
LEAST_JITTER, PICTURE_JITTER, SOUND_JITTER = 0.002, 0.02, 0.1
JITTERS = {"flac": LEAST_JITTER, "mpegts": PICTURE_JITTER}
CLOCK_RESET = 1.0  # a step this far back, or past the end, is a join of two recordings or a wrong time
SETTLING_FRAMES = 3  # after damage, follow this many timestamps exactly: Vorbis's first one is a guess


class Piece(NamedTuple):
    time: float | None  # on the stream's clock
    audio: Audio


def pieces(
    frames: Iterable[av.AudioFrame | Damage], layout: av.AudioLayout, rate: int
) -> Iterator[Piece | Damage]:
    """Frames at one rate and layout. Joined files may change either midway."""
    for shape, run in groupby(frames, _shape):
        if shape is None:
            yield from (item for item in run if isinstance(item, Damage))
            continue
        # FFmpeg would change the level by 3 dB between mono and stereo.
        by_hand = {shape[1], layout.nb_channels} == {1, 2}
        converter = av.AudioResampler("fltp", None if by_hand else layout, rate)
        for source in chain(run, [None]):
            assert not isinstance(source, Damage)
            for frame in converter.resample(source):
                audio = frame.to_ndarray().astype(np.float32, copy=False)
                if by_hand:
                    audio = audio.mean(0, keepdims=True).repeat(layout.nb_channels, 0)
                yield Piece(frame.time, audio)


def _shape(item: av.AudioFrame | Damage) -> tuple[int, int, str] | None:
    return None if isinstance(item, Damage) else (item.rate, item.layout.nb_channels, item.format.name)


@dataclass
class Timeline:
    """Counts the samples of a recording as they are placed, through all of its parts."""

    rate: int
    channels: int
    on_gap: Callable[[int, int], None]  # the first missing sample, and the one after the last
    position: int = 0

    def place(self, decoder: Decoder, items: Iterable[Piece | Damage], zero: int) -> Iterator[Audio]:
        """Fill gaps and trim overlaps, so that each sample sits at its time. The part starts at `zero`."""
        stream, format, picture = decoder.stream, decoder.format, decoder.has_picture
        follows = picture or format in MAY_HAVE_GAPS
        jitter = PICTURE_JITTER if picture else JITTERS.get(format, SOUND_JITTER)
        rounding = 1.5 * max(float(stream.time_base), 1 / self.rate)  # Matroska counts in milliseconds
        clock = zero / self.rate - decoder.origin  # turns the stream's time into the recording's
        stated_end = ((stream.start_time or 0) + (stream.duration or 0)) * float(stream.time_base)
        if format == "ogg":  # Opus's length counts the samples that its decoder skips
            stated_end -= stream.codec_context.initial_padding / stream.codec_context.rate
        end = round((stated_end + clock) * self.rate)
        latest = decoder.origin + decoder.promised + CLOCK_RESET if decoder.promised else np.inf
        begun, settling = False, 0
        for item, following in pairwise(chain(items, [None])):
            if isinstance(item, Damage):
                if item.seconds:
                    clock, settling = clock + item.seconds, 0
                    yield from self._silence(item.seconds)
                elif item.until is not None:
                    late = min(item.until, stated_end or np.inf) + clock - self.position / self.rate
                    yield from self._silence(late if late > LEAST_JITTER else 0)
                else:
                    settling = SETTLING_FRAMES
                continue
            assert item is not None
            time, audio = item
            if time is not None:
                late = time + clock - self.position / self.rate
                heeded = settling or (follows if begun else picture or format in MAY_START_LATE)
                tolerance = rounding if settling else jitter if begun else LEAST_JITTER
                if not heeded or late < -CLOCK_RESET or time > latest:
                    clock -= late
                elif late < -tolerance:
                    audio = audio[:, round(-late * self.rate) :]
                elif late > tolerance:
                    frame = audio.shape[1] / self.rate
                    if begun and abs(error := remainder(late, frame)) < rounding:  # whole frames were lost
                        late -= error
                    yield from self._silence(late, expected=not begun and not settling)
            is_last = following is None or (isinstance(following, Damage) and following.until is not None)
            if is_last and format in PADS_LAST_FRAME and self.position < end and not decoder.part.repairs:
                audio = audio[:, : end - self.position]
            self.position += audio.shape[1]
            yield audio
            begun, settling = True, max(settling - 1, 0)

    def _silence(self, seconds: float, expected: bool = False) -> Iterator[Audio]:
        check_limits(self.rate, 1, seconds)
        if samples := round(seconds * self.rate):
            if not expected:
                self.on_gap(self.position, self.position + samples)
            self.position += samples
            yield np.broadcast_to(np.float32(0), (self.channels, samples))
