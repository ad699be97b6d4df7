"""Sound on a pipe: each sample is passed on as soon as it has come."""

import io
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from math import inf

import av
import numpy as np
from av.container import InputContainer

from sonoprism.audio.decoding.chunks import ANY_TAG, CHUNKINGS, LONGEST_TAGS
from sonoprism.audio.decoding.decoder import Decoder
from sonoprism.audio.decoding.parts import Part
from sonoprism.audio.decoding.timeline import Piece, pieces
from sonoprism.audio.reader import checked_codec, default_stream
from sonoprism.audio.stream import Audio, check_limits
from sonoprism.audio.writer import written_layout
from sonoprism.errors import AudioError

READ_BYTES = 1 << 16
WAV, WAV_START = CHUNKINGS[b"RIFF"], re.compile(rb"(RIFF|RF64|BW64)....WAVE", re.DOTALL)
AFTER_SOUND = re.compile(rb"\0?(" + ANY_TAG + rb"|RIFF|RF64|BW64)")
# By default FFmpeg studies 5 s of a stream first. With no protocol allowed, it follows no playlist.
OPTIONS = {"analyzeduration": "1", "protocol_whitelist": "none"}
UNREADABLE = "it is not audio that can be read from a pipe; for 16-bit PCM with no header, give --input-rate"


class Incoming(io.RawIOBase):
    """A pipe that can be looked into. A read waits only if nothing has come."""

    def __init__(self, pipe: io.BufferedIOBase) -> None:
        self._pipe, self._seen = pipe, b""
        self.interrupted = False

    def peek(self, size: int) -> bytes:
        """Waits for `size` bytes, or for the end."""
        while len(self._seen) < size and (more := self._pipe.read1(READ_BYTES)):
            self._seen += more
        return self._seen[:size]

    def take(self, size: int) -> bytes:
        self.peek(1)
        data, self._seen = self._seen[:size], self._seen[size:]
        return data

    def read(self, size: int = READ_BYTES, /) -> bytes:
        """For PyAV, which would print a Ctrl-C and read on. It is told that the pipe has ended."""
        try:
            return b"" if self.interrupted else self.take(size)
        except KeyboardInterrupt:
            self.interrupted = True
            return b""

    @contextmanager
    def interruptible(self) -> Iterator[None]:
        try:
            yield
        finally:
            if self.interrupted:
                raise KeyboardInterrupt

    def readable(self) -> bool:
        return True


class PipeReader:
    """Waits for the header. With `headerless_rate`, all but a WAV is taken for mono 16-bit PCM."""

    def __init__(
        self, pipe: io.BufferedIOBase, headerless_rate: int | None = None, stream: int | None = None
    ) -> None:
        self._incoming, self._stream = Incoming(pipe), stream
        self.is_headerless = bool(headerless_rate) and not self._is_at_wav()
        self.lost = 0.0  # seconds that could not be decoded, and are silent
        if headerless_rate and self.is_headerless:
            check_limits(headerless_rate, 1, 0)
            if stream not in (None, 1):
                raise AudioError(f"there is no sound stream {stream}; it has 1")
            codec = av.CodecContext.create("pcm_s16le", "r")
            assert isinstance(codec, av.AudioCodecContext)
            codec.rate, codec.layout = headerless_rate, "mono"
            self._frames = self._pcm(codec, 2, inf)
        elif self._incoming.peek(1):
            codec, self._frames = self._open()
        else:
            raise AudioError("it is empty")
        self.rate, self.channels, self._layout = codec.rate, codec.channels, codec.layout
        self.layout = None if codec.layout.channels[0].name == "NONE" else codec.layout.name

    def blocks(self) -> Iterator[Audio]:
        """(channels, n) blocks, once. WAVs that follow each other take the first one's rate and channels."""
        while True:
            yield from (
                p.audio for p in pieces(self._frames, self._layout, self.rate) if isinstance(p, Piece)
            )
            if not self._skip_to_wav():
                return
            self._frames = self._open()[1]

    def _open(self) -> tuple[av.AudioCodecContext, Iterator[av.AudioFrame]]:
        # FFmpeg would hold back 2 s of a PCM WAV to see if it hides S/PDIF, so it is shown only the header.
        if header := self._wav_header():
            with _container(io.BytesIO(header)) as container:
                stated = checked_codec(container, self._stream or 1)
                if stated.name.startswith("pcm_") and stated.block_align:
                    codec = av.CodecContext.create(stated.name, "r")
                    assert isinstance(codec, av.AudioCodecContext)
                    codec.rate, codec.layout = stated.rate, stated.layout
                    length = int.from_bytes(self._incoming.take(len(header))[-4:], "little")
                    return codec, self._pcm(codec, stated.block_align, length)
        with self._incoming.interruptible():
            container = _container(self._incoming)
            stream = self._stream or default_stream(container)
            return checked_codec(container, stream), self._decoded(container, stream)

    def _is_at_wav(self) -> bool:
        return bool(WAV_START.match(self._incoming.peek(WAV.first)))

    def _wav_header(self) -> bytes | None:
        """All that comes before the sound, if it is a WAV."""
        offset = WAV.first if self._is_at_wav() else LONGEST_TAGS
        while offset < LONGEST_TAGS and len(head := self._incoming.peek(offset + WAV.header)) > offset:
            name, length = WAV.read(io.BytesIO(head), offset)
            if name == WAV.sound:
                return head
            offset += WAV.header + WAV.padded(length)
        return None

    def _pcm(self, codec: av.AudioCodecContext, width: int, length: float) -> Iterator[av.AudioFrame]:
        """A writer to a pipe can't know the `length`, so sound goes on past it unless a tag follows."""
        rest = b""
        while True:
            if not length:
                if len(after := self._incoming.peek(WAV.first)) < WAV.first or AFTER_SOUND.match(after):
                    return
                length = inf
            if not (data := self._incoming.take(int(min(length, READ_BYTES)))):
                return
            length, data = length - len(data), rest + data
            whole = len(data) - len(data) % width
            rest = data[whole:]
            if whole:
                yield from codec.decode(av.Packet(data[:whole]))

    def _decoded(self, container: InputContainer, stream: int) -> Iterator[av.AudioFrame]:
        with self._incoming.interruptible(), container:
            last, missing = None, 0.0
            for packet, frames in Decoder(container, stream - 1, io.BytesIO(), Part(0, 0)).attempts():
                if frames is None:
                    missing += float((packet.duration or 0) * (packet.time_base or 0))
                for frame in frames or []:
                    if last and (samples := round(missing * self.rate)):
                        self.lost += missing
                        yield self._silence(samples)
                    last, missing = frame, 0.0
                    yield frame
        if last is None:
            raise AudioError("none of it can be decoded from a pipe, as with most MP4s; give it as a file")

    def _silence(self, samples: int) -> av.AudioFrame:
        zeros = np.zeros((self.channels, samples), np.float32)
        frame = av.AudioFrame.from_ndarray(zeros, "fltp", self._layout)
        frame.rate = self.rate
        return frame

    def _skip_to_wav(self) -> bool:
        """Past any tags. False if the pipe ends first."""
        for _ in range(LONGEST_TAGS // WAV.first):
            if len(seen := self._incoming.peek(2 * WAV.first)) < 2 * WAV.first:
                return False
            found = WAV_START.search(seen)
            self._incoming.take(found.start() if found else WAV.first)
            if found:
                return True
        raise AudioError("its sound has ended, and what follows can't be decoded")


def _container(file: io.IOBase) -> InputContainer:
    try:
        return av.open(file, "r", container_options=OPTIONS)
    except av.FFmpegError as error:
        raise AudioError(UNREADABLE) from error


class Collected(io.RawIOBase):
    """What a muxer writes when it can't seek."""

    data = b""

    def write(self, data: bytes, /) -> int:  # type: ignore[override]
        self.data += bytes(data)
        return len(data)

    def writable(self) -> bool:
        return True


def as_wav(blocks: Iterable[Audio], rate: int, channels: int, layout: str | None) -> Iterator[bytes]:
    """A 32-bit float WAV whose header says that its length is unknown. The header waits for no block."""
    written, rows = written_layout(layout, channels)
    with av.open(header := Collected(), "w", "wav", container_options={"fflags": "+bitexact"}) as container:
        container.add_stream("pcm_f32le", rate, layout=written)
        container.start_encoding()
    yield header.data
    for block in blocks:
        yield block[rows].T.astype("<f4").tobytes()


def as_pcm(blocks: Iterable[Audio]) -> Iterator[bytes]:
    """16 bits with no header, clipped at full scale."""
    for block in blocks:
        yield (block.T * 2**15).round().clip(-(2**15), 2**15 - 1).astype("<i2").tobytes()
