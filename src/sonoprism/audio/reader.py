"""Decoding a file's sound as a stream of blocks, on the timeline of its picture."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, groupby, pairwise
from os import PathLike
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from av.stream import Disposition

from sonoprism.audio.stream import BLOCK_SECONDS, Audio, check_limits, excerpt, windows
from sonoprism.audio.truncation import IS_CUT
from sonoprism.errors import AudioError, naming

# Containers, by the first of FFmpeg's names for each.
HEADERLESS = {"mulaw", "alaw", "s8", "u8", "s16le", "u16le"}
SEEKS_EXACTLY = {"flac", "mov", "mp3"}  # and WAV, if it is PCM
MAY_HAVE_GAPS = {"mov", "matroska"}
PADS_LAST_FRAME = {"wav", "mov"}
G721_TAGS = {"\x40\0\0\0", "\x14\0\0\0"}  # FFmpeg takes these for G.726, and decodes noise

# Seconds.
PREROLL = 1.0  # lets a decoder settle after a seek
START_JITTER, PICTURE_JITTER, SOUND_JITTER = 0.002, 0.02, 0.1  # timestamps this close count as continuous
CLOCK_RESET = 1.0  # a step back this large is a join of two recordings, not an overlap
LENGTH_SLACK = 0.15  # headers count a codec's padding in different ways


class AudioFile:
    """The first sound in an audio or video file. Each call of `blocks` decodes it afresh."""

    def __init__(
        self, path: str | PathLike[str], headerless_rate: int | None = None, stream: int | None = None
    ) -> None:
        self.path = Path(path)
        # An open file, with no protocol allowed, keeps FFmpeg from following a playlist.
        self.options = {"protocol_whitelist": "none"}
        with self._open() as container:
            if not container.streams.audio:
                raise AudioError("it has no audio stream")
            self.stream = stream or 1
            self.streams = [sound.codec_context.layout.name for sound in container.streams.audio]
            self.index = self.stream - 1
            codec = container.streams.audio[self.index].codec_context
            self.format = container.format.name.split(",")[0]
            if codec is None or not codec.rate or not codec.channels:
                raise AudioError("it is not audio that can be decoded")
            if codec.codec_tag in G721_TAGS:
                raise AudioError("G.721 can't be decoded; convert it to PCM first")
            self.rate, self.channels = codec.rate, codec.channels
            self.layout = None if codec.layout.channels[0].name == "NONE" else codec.layout.name
            if self.format in HEADERLESS:
                if not headerless_rate:
                    raise AudioError("it has no header; give its sample rate with --input-rate")
                self.rate, self.options["sample_rate"] = headerless_rate, str(headerless_rate)
            check_limits(self.rate, self.channels, 0)
            self.seconds = (container.duration or 0) / av.time_base * codec.rate / self.rate  # by the header
            self.seekable = self.format in SEEKS_EXACTLY or (
                codec.name.startswith("pcm_") and self.format == "wav"
            )
            self.origin = (container.start_time or 0) / av.time_base
            self.has_picture = any(
                Disposition.attached_pic not in video.disposition for video in container.streams.video
            )
            reference = container.metadata.get("time_reference", "")
            self.timecode = int(reference) if reference.isdecimal() else None  # BWF: samples since midnight

    def notices(self) -> list[str]:
        return []

    def blocks(self, start: int = 0, samples: int | None = None) -> Iterator[Audio]:
        """(channels, n) blocks from sample `start`, to the end or for `samples`."""
        with self._open() as container:
            remaining = self.seconds - start / self.rate
            check_limits(self.rate, 1, remaining if samples is None else min(remaining, samples / self.rate))
            position = 0
            frames = self._frames(container)
            if self.seekable and 2 * PREROLL < start / self.rate < self.seconds:
                container.seek(round((self.origin + start / self.rate - PREROLL) * av.time_base))
                if first := next(frames, None):
                    position = min(round((first[0] or 0) * self.rate), start)
                    frames = chain([first], frames)
            count = 0
            wanted = excerpt(self._timeline(container, frames, position), start - position, samples)
            for block in windows(wanted, BLOCK_SECONDS * self.rate):
                count += block.shape[1]
                check_limits(self.rate, 1, count / self.rate)
                if not np.isfinite(block).all():
                    raise AudioError("it has NaN or infinite samples")
                yield block
            if not count:
                raise AudioError("it ends before --start" if start else "it has no samples")

    @contextmanager
    def _open(self) -> Iterator[InputContainer]:
        with naming(self.path):
            if self.path.exists() and not self.path.is_file():
                raise AudioError("it is not a regular file")
            if not self.path.stat().st_size:
                raise AudioError("the file is empty")
            with self.path.open("rb") as file:
                try:
                    container = av.open(file, "r", container_options=self.options)
                except (av.FFmpegError, OSError) as error:
                    raise AudioError("it is not an audio or video file, or it is truncated") from error
                with container:
                    try:
                        yield container
                    except av.FFmpegError as error:
                        raise AudioError(f"it is truncated or damaged ({error.strerror})") from error

    def _decode(self, container: InputContainer) -> Iterator[av.AudioFrame]:
        stream = container.streams.audio[self.index]
        reached, failed = 0.0, False  # the latest time in any stream; whether the last packet was bad
        for packet in container.demux():
            if packet.stream_index == stream.index:
                # Tags and junk between an MP3's frames are common, and players skip them.
                if failed and packet.size and self.format != "mp3":
                    raise AudioError(f"it is damaged at {reached:.1f} s")
                try:
                    yield from stream.decode(packet)
                except av.InvalidDataError:
                    failed = True
                    continue
            if packet.pts is not None and packet.time_base:
                reached = max(reached, float((packet.pts + (packet.duration or 0)) * packet.time_base))
        promised = self.seconds if container.duration_estimation_method == "stream" else 0
        if reached < promised - LENGTH_SLACK * (4 if self.has_picture else 1) or self._is_cut():
            usable = max(reached - self.origin - LENGTH_SLACK, 0) // 0.1 / 10
            hint = f"; --duration {usable:.1f} takes what is there" if usable else ""
            raise AudioError(f"it is truncated{hint}")

    def _is_cut(self) -> bool:
        with self.path.open("rb") as file:
            return self.format in IS_CUT and IS_CUT[self.format](file, self.path.stat().st_size)

    def _frames(self, container: InputContainer) -> Iterator[tuple[float | None, Audio]]:
        """Each frame's time and samples. Joined files may change their rate or channels midway."""
        layout = container.streams.audio[self.index].codec_context.layout
        decoded = self._decode(container)
        for _, run in groupby(decoded, lambda f: (f.rate, f.layout.nb_channels, f.format.name)):
            converter = av.AudioResampler("fltp", layout, self.rate)
            for source in chain(run, [None]):
                for frame in converter.resample(source):
                    time = None if frame.time is None else frame.time - self.origin
                    yield time, frame.to_ndarray().astype(np.float32, copy=False)

    def _timeline(
        self, container: InputContainer, frames: Iterator[tuple[float | None, Audio]], position: int
    ) -> Iterator[Audio]:
        """Fill gaps with silence and trim overlaps, so that each sample sits at its timestamp."""
        follows = self.has_picture or self.format in MAY_HAVE_GAPS
        stream = container.streams.audio[self.index]
        end = round(((stream.start_time or 0) + (stream.duration or 0)) * float(stream.time_base) * self.rate)
        end -= round(self.origin * self.rate)
        jitter, clock = START_JITTER, 0.0
        for (time, audio), (_, following) in pairwise(chain(frames, [(None, np.empty(0, np.float32))])):
            late = time + clock - position / self.rate if follows and time is not None else 0.0
            if late < -CLOCK_RESET:
                clock -= late
            elif late < -jitter:
                audio = audio[:, round(-late * self.rate) :]
            elif late > jitter:
                check_limits(self.rate, 1, late)
                gap = round(late * self.rate)
                yield np.broadcast_to(np.float32(0), (self.channels, gap))
                position += gap
            if not following.size and self.format in PADS_LAST_FRAME and position < end:
                audio = audio[:, : end - position]
            yield audio
            position += audio.shape[1]
            jitter = PICTURE_JITTER if self.has_picture else SOUND_JITTER
