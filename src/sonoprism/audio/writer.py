"""Encoding a stream of blocks to a file."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import av
import numpy as np
import soxr

from sonoprism.audio.channels import channel_names
from sonoprism.audio.stream import BLOCK_SECONDS, MAX_CHANNELS, Audio, check_limits
from sonoprism.errors import AudioError, naming


@dataclass(frozen=True)
class Format:
    codec: str
    sample_format: str
    max_channels: int
    rates: tuple[int, ...] = ()  # empty if any will do
    bit_rate: int = 0  # for each channel
    options: dict[str, str] = field(default_factory=dict)

    def nearest_rate(self, rate: int) -> int:
        return min(self.rates or [rate], key=lambda allowed: (abs(allowed - rate), -allowed))


MP3_RATES = (8000, 11025, 12000, 16000, 22050, 24000, 32000, 44100, 48000)
FORMATS = {
    "wav": Format("pcm_f32le", "flt", MAX_CHANNELS),
    "flac": Format("flac", "s32", 8),  # FFmpeg keeps the top 24 bits
    # At a constant bit rate and 44.1 kHz, LAME holds back more than FFmpeg can flush.
    "mp3": Format("libmp3lame", "fltp", 2, MP3_RATES, 128_000, {"abr": "1"}),
    "opus": Format("libopus", "flt", 2, (8000, 12000, 16000, 24000, 48000), 64_000),
}

# The only places that WAV and FLAC can name, in the only order in which they store them.
SPEAKERS = "FL FR FC LFE BL BR FLC FRC BC SL SR TC TFL TFC TFR TBL TBC TBR".split()  # noqa: SIM905


def find_format(name: str, channels: int) -> Format:
    if name not in FORMATS:
        raise AudioError(f"can't write '{name}'; the formats are {', '.join(FORMATS)}")
    if channels > FORMATS[name].max_channels:
        raise AudioError(f"{name} takes {FORMATS[name].max_channels} channels, not {channels}; use wav")
    return FORMATS[name]


def written_layout(layout: str | None, channels: int) -> tuple[str, list[int]]:
    """The layout to state, and the rows in the order in which it lists them."""
    rows = list(range(channels))
    try:
        names = channel_names(layout)
    except ValueError as error:
        raise AudioError(f"{layout!r} is not a channel layout, such as '5.1' or 'FL+FR+FC'") from error
    if layout is not None and len(names) != channels:
        raise AudioError(f"the layout {layout} has {len(names)} channels, and the audio has {channels}")
    if channels <= 2:  # MP3 and Opus take no other names
        return ("mono", "stereo")[channels - 1], rows
    if len(set(names) & set(SPEAKERS)) < channels:
        return f"{channels} channels", rows  # "3c" would be FFmpeg's default for three, which has an LFE
    rows.sort(key=lambda row: SPEAKERS.index(names[row]))
    return "+".join(names[row] for row in rows), rows


class AudioWriter:
    """Writes the format that the suffix names, at the nearest rate that it allows.

    `timecode` is BWF's count of samples since midnight. `layout` is FFmpeg's name for where the channels
    play, as "5.1" or "FL+FR+FC". Without one, a WAV states none, and a FLAC has the format's usual order.
    """

    def __init__(
        self, path: Path, rate: int, channels: int, timecode: int | None = None, layout: str | None = None
    ) -> None:
        self.path, self.channels, self.written = path, channels, 0
        with self._reporting():
            name = path.suffix[1:].lower()
            format = find_format(name, channels)
            check_limits(rate, channels, 0)
            if not channels:
                raise AudioError("the audio has no channels")
            self.layout, self._rows = written_layout(layout, channels)
            self.rate = format.nearest_rate(int(rate))
            self.resampler = soxr.ResampleStream(rate, self.rate, channels) if self.rate != rate else None
            options = {"rf64": "auto", "write_bext": str(int(timecode is not None))} if name == "wav" else {}
            self.container = av.open(path, "w", name, container_options=options)
            if timecode is not None:
                self.container.metadata["time_reference"] = str(timecode * self.rate // rate)
            stream = self.container.add_stream(format.codec, self.rate, format.options)
            assert isinstance(stream, av.AudioStream)
            self.stream, codec = stream, stream.codec_context
            codec.layout, codec.format = self.layout, format.sample_format
            codec.bit_rate = format.bit_rate * channels
            self.container.start_encoding()

    def write(self, audio: Audio) -> None:
        """Append (channels, samples)."""
        step = BLOCK_SECONDS * self.rate
        with self._reporting():
            for start in range(0, audio.shape[1], step):
                self._encode(np.ascontiguousarray(audio[self._rows, start : start + step].T))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *details: object) -> None:
        try:
            if not failure:
                with self._reporting():
                    self._encode(np.empty((0, self.channels), np.float32), last=True)
                    self._mux(None)
                    self.container.close()
        finally:
            with suppress(av.FFmpegError):  # it would hide the first error
                self.container.close()

    def _encode(self, interleaved: Audio, last: bool = False) -> None:
        if self.resampler:
            interleaved = self.resampler.resample_chunk(interleaved, last)
        if len(interleaved):
            frame = av.AudioFrame.from_ndarray(interleaved.reshape(1, -1), "flt", self.layout)
            frame.rate, frame.pts = self.rate, self.written
            self._mux(frame)
            self.written += len(interleaved)

    def _mux(self, frame: av.AudioFrame | None) -> None:
        codec = self.stream.codec_context
        for packet in self.stream.encode(frame):
            # FFmpeg takes an MP3's delay from one packet. Below 32 kHz it spans two, and would play late.
            if codec.name == "libmp3lame" and (packet.pts or 0) < 0 and packet.has_sidedata("skip_samples"):
                skip = packet.get_sidedata("skip_samples")
                skip.update(codec.initial_padding.to_bytes(4, "little") + bytes(skip)[4:])
                packet.set_sidedata(skip)
            self.container.mux(packet)

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        with naming(self.path):
            try:
                yield
            except av.FFmpegError as error:
                raise AudioError(f"can't be written: {error.strerror}") from error
