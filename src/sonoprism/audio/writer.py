"""Encoding a stream of blocks to a file."""

from pathlib import Path
from typing import Self

import av

from sonoprism.audio.stream import Audio

CODECS = {".wav": "pcm_f32le", ".flac": "flac", ".mp3": "libmp3lame", ".opus": "libopus"}


class AudioWriter:
    def __init__(self, path: Path, rate: int, channels: int) -> None:
        self.rate, self.layout = rate, f"{channels}c"
        self.container = av.open(f"file:{path}", "w")
        self.stream = self.container.add_stream(CODECS[path.suffix.lower()], rate, layout=self.layout)

    def write(self, audio: Audio) -> None:
        frame = av.AudioFrame.from_ndarray(audio.T.reshape(1, -1).copy(), "flt", self.layout)
        frame.rate = self.rate
        self.container.mux(self.stream.encode(frame))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.container.mux(self.stream.encode(None))
        self.container.close()
