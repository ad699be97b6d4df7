"""Decoding a file's sound as a stream of blocks, on the timeline of its picture."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import BinaryIO

import av
import numpy as np
from av.container import InputContainer
from av.stream import Disposition

from sonoprism.audio.decoding.chunks import CHUNKINGS, chunked_parts
from sonoprism.audio.decoding.decoder import Damage, Decoder, format_of, origin_of
from sonoprism.audio.decoding.flac import flac_parts
from sonoprism.audio.decoding.ogg import ogg_parts
from sonoprism.audio.decoding.parts import Part, PartReader, read_at
from sonoprism.audio.decoding.tags import skip_tags
from sonoprism.audio.decoding.timed import timed_frames
from sonoprism.audio.decoding.timeline import Piece, Timeline, pieces
from sonoprism.audio.decoding.untimed import UNTIMED, is_junk, measure_holes, untimed_frames
from sonoprism.audio.gaps import Gaps, TruncatedError
from sonoprism.audio.stream import BLOCK_SECONDS, Audio, check_limits, excerpt, windows
from sonoprism.errors import AudioError, naming

# Containers, by the first of FFmpeg's names for each.
HEADERLESS = {"mulaw", "alaw", "s8", "u8", "s16le", "u16le"}
SEEKS_EXACTLY = {"flac", "mov", "mp3"}  # and WAV, if it is PCM
G721_TAGS = {"\x40\0\0\0", "\x14\0\0\0"}  # FFmpeg takes these for G.726, and decodes noise

PREROLL = 1.0  # seconds that let a decoder settle after a seek
PCM_PACKET = 1 << 18  # bytes. With FFmpeg's own size, most of the time goes on Python, which holds the GIL


class AudioFile:
    """A sound stream of an audio or video file. Each call of `blocks` decodes it afresh.

    `stream` counts the sound streams from 1. Without it, the file's default is taken.
    """

    def __init__(
        self, path: str | PathLike[str], headerless_rate: int | None = None, stream: int | None = None
    ) -> None:
        self.path = Path(path)
        # An open file, with no protocol allowed, keeps FFmpeg from following a playlist.
        self._options = {"protocol_whitelist": "none"}
        self._notices: list[str] = []
        self._parts: list[Part] = []
        self._gaps = Gaps()
        self._seconds_per_byte: float | None = None
        self.rate = self.channels = 0
        self.seconds = 0.0  # by the headers
        with self._open() as file:
            first, *others = _find_parts(file, self.path.stat().st_size)
            with self._container(file, first) as container:
                self._read_header(container, first, headerless_rate, stream)
            for part in others:
                try:
                    with self._container(file, part) as container:
                        self._add_part(container, part)
                except AudioError:
                    self._notices.append(
                        f"left out a joined file that can't be read, at {self.seconds:.1f} s"
                    )
            self._seekable &= not others

    def notices(self) -> list[str]:
        """What a user should know of how it is read. Damage is known only as far as `blocks` has read."""
        return self._notices + self._gaps.notices()

    def blocks(self, start: int = 0, samples: int | None = None) -> Iterator[Audio]:
        """(channels, n) blocks from sample `start`, to the end or for `samples`."""
        with self._open() as file:
            remaining = self.seconds - start / self.rate
            check_limits(self.rate, 1, remaining if samples is None else min(remaining, samples / self.rate))
            count = 0
            for block in windows(excerpt(self._sound(file, start), 0, samples), BLOCK_SECONDS * self.rate):
                count += block.shape[1]
                check_limits(self.rate, 1, count / self.rate)
                if not np.isfinite(block).all():
                    raise AudioError("it has NaN or infinite samples")
                yield block
            if not count:
                raise AudioError(
                    "it ends before --start" if start else "it has no samples that can be decoded"
                )

    def _read_header(
        self, container: InputContainer, part: Part, headerless_rate: int | None, stream: int | None
    ) -> None:
        sounds = container.streams.audio
        self.streams = [_describe(sound) for sound in sounds]
        self.stream = default_stream(container) if stream is None else stream
        if stream is None and len(sounds) > 1:
            self._notices.append(
                f"took sound stream {self.stream} of {len(sounds)} ({self.streams[self.stream - 1]});"
                " --stream takes another"
            )
        codec = self._add_part(container, part)
        self.format = format_of(container)
        if self.format in HEADERLESS:
            if not headerless_rate:
                raise AudioError("it has no header; give its sample rate with --input-rate")
            check_limits(headerless_rate, 1, 0)
            self.seconds *= self.rate / headerless_rate
            self.rate, self._options["sample_rate"] = headerless_rate, str(headerless_rate)
        is_pcm = codec.name.startswith("pcm_") and self.format == "wav"
        self._seekable = self.format in SEEKS_EXACTLY or is_pcm
        if is_pcm:
            self._options["max_size"] = str(PCM_PACKET)
        reference = container.metadata.get("time_reference", "")
        self.timecode = int(reference) if reference.isdecimal() else None  # BWF: samples since midnight

    def _add_part(self, container: InputContainer, part: Part) -> av.AudioCodecContext:
        """The whole takes the highest rate and the most channels of its parts, so that none loses any."""
        codec = checked_codec(container, self.stream)
        self.rate = max(self.rate, codec.rate)
        if codec.channels > self.channels:
            self.channels, self._layout = codec.channels, codec.layout
            self.layout = None if codec.layout.channels[0].name == "NONE" else codec.layout.name
        seconds = (container.duration or 0) / av.time_base
        if part.repairs and codec.bit_rate:
            seconds = 8 * part.sound_bytes / codec.bit_rate
            if part.stated_bytes is not None:
                self._notices.append(
                    f"its header says {8 * part.stated_bytes / codec.bit_rate:.1f} s, as if the recorder had"
                    f" crashed; took all {seconds:.1f} s"
                )
        self.seconds += seconds
        self._parts.append(part)
        return codec

    @contextmanager
    def _open(self) -> Iterator[BinaryIO]:
        with naming(self.path):
            if self.path.exists() and not self.path.is_file():
                raise AudioError("it is not a regular file")
            if not self.path.stat().st_size:
                raise AudioError("the file is empty")
            with self.path.open("rb") as file:
                yield file

    @contextmanager
    def _container(self, file: BinaryIO, part: Part) -> Iterator[InputContainer]:
        try:
            container = av.open(PartReader(file, part), "r", container_options=self._options)
        except av.error.PatchWelcomeError as error:
            raise AudioError("FFmpeg can't read this kind of file; convert it to PCM WAV first") from error
        except (av.FFmpegError, OSError) as error:
            raise AudioError("it is not an audio or video file, or it is truncated") from error
        with container:
            try:
                yield container
            except av.FFmpegError as error:
                raise AudioError(f"it is truncated or damaged ({error.strerror})") from error

    def _sound(self, file: BinaryIO, start: int) -> Iterator[Audio]:
        """Frames from sample `start` on. A cut is an error only to a caller who reads as far as it."""
        gaps = Gaps()

        def note_gap(first: int, end: int) -> None:
            nonlocal gaps
            if end > start:
                gaps = gaps.add(first / self.rate, end / self.rate)
                self._gaps = max(self._gaps, gaps, key=lambda known: known.seconds)

        timeline = Timeline(self.rate, self.channels, note_gap)
        for part in self._parts:
            with self._container(file, part) as container:
                decoder, zero = Decoder(container, self.stream - 1, file, part), timeline.position
                if decoder.format in UNTIMED:
                    frames = untimed_frames(decoder, partial(self._measure_holes, file))
                else:
                    frames = timed_frames(decoder)
                items = pieces(frames, self._layout, self.rate)
                if self._seek(container, file, start):
                    first = next((item for item in items if isinstance(item, Piece)), None)
                    landed = round(((first.time or 0) - decoder.origin) * self.rate) if first else start
                    timeline.position = min(landed, start)
                    items = chain([Damage(), first] if first else [], items)  # as after any skipped sound
                yield from excerpt(timeline.place(decoder, items, zero), start - timeline.position, None)
        if decoder.is_cut and start and timeline.position <= start:
            raise TruncatedError("it is truncated, and ends before --start")
        if decoder.is_cut:
            end, usable = timeline.position / self.rate, (timeline.position - start) * 10 // self.rate / 10
            advice = f"; --duration {usable:.1f} takes what is there" if usable else ""
            raise TruncatedError(f"it is truncated, or damaged from {end:.2f} s on{advice}", usable)

    def _seek(self, container: InputContainer, file: BinaryIO, start: int) -> bool:
        seconds = start / self.rate
        if not (self._seekable and 2 * PREROLL < seconds < self.seconds):
            return False
        if self.format == "mp3" and self._has_junk_before(file, seconds):
            return False  # FFmpeg's times would leave out what was lost
        container.seek(round((origin_of(container) + seconds - PREROLL) * av.time_base))
        return True

    def _has_junk_before(self, file: BinaryIO, seconds: float) -> bool:
        with self._container(file, self._parts[0]) as container:
            stream = container.streams.audio[0]
            last = seconds / float(stream.time_base)
            for packet in container.demux(stream):
                if (packet.pts or 0) > last:
                    return False
                if is_junk(packet):
                    break
        return True

    def _measure_holes(self, file: BinaryIO) -> float:
        if self._seconds_per_byte is None:
            with self._container(file, self._parts[0]) as container:
                self._seconds_per_byte = measure_holes(Decoder(container, 0, file, self._parts[0]))
        return self._seconds_per_byte


def _find_parts(file: BinaryIO, size: int) -> list[Part]:
    finders = dict.fromkeys(CHUNKINGS, chunked_parts) | {b"OggS": ogg_parts, b"fLaC": flac_parts}
    start = skip_tags(file, 0)  # some taggers put ID3 in front of any format
    find = finders.get(read_at(file, start, 4))
    return find(file, start, size) if find else [Part(0, size)]


def default_stream(container: InputContainer) -> int:
    """The first that can be decoded and is marked as the default; or else the first that can be decoded."""
    ranks = [
        (sound.codec_context is None, Disposition.default not in sound.disposition)
        for sound in container.streams.audio
    ]
    return ranks.index(min(ranks)) + 1 if ranks else 1


def _describe(sound: av.AudioStream) -> str:
    layout = sound.codec_context.layout.name if sound.codec_context else "can't be decoded"
    language = None if sound.language == "und" else sound.language
    return ", ".join(filter(None, [layout, language]))


def checked_codec(container: InputContainer, stream: int) -> av.AudioCodecContext:
    sounds = container.streams.audio
    if not sounds:
        raise AudioError("it has no audio stream")
    if not 1 <= stream <= len(sounds):
        raise AudioError(f"there is no sound stream {stream}; it has {len(sounds)}, counted from 1")
    codec = sounds[stream - 1].codec_context
    if codec is None or not codec.rate or not codec.channels:
        raise AudioError("it is not audio that can be decoded")
    if codec.codec_tag in G721_TAGS:
        raise AudioError("G.721 can't be decoded; convert it to PCM first")
    check_limits(codec.rate, codec.channels, 0)
    return codec
