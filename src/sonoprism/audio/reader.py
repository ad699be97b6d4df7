"""Decoding a file's sound as a stream of blocks."""

from collections.abc import Iterator
from os import PathLike
from pathlib import Path
from typing import Self

import av

from sonoprism.audio.stream import Audio
from sonoprism.errors import AudioError


class AudioReader:
    def __init__(self, path: str | PathLike[str]) -> None:
        self.file = Path(path).open("rb")  # noqa: SIM115
        try:
            self.container = av.open(self.file, "r", container_options={"protocol_whitelist": "none"})
            self.stream = self.container.streams.audio[0]
        except (av.FFmpegError, IndexError) as error:
            self.file.close()
            raise AudioError(f"{path}: not an audio file") from error
        self.rate = self.stream.rate

    def blocks(self) -> Iterator[Audio]:
        convert = av.AudioResampler("fltp")
        for frame in self.container.decode(self.stream):
            for converted in convert.resample(frame):
                yield converted.to_ndarray().astype("float32")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.container.close()
        self.file.close()
