"""Spectrograms of a fixed size, from streams of any length."""

import io
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sonoprism.audio import Audio
from sonoprism.audio.stream import fit_length, windows
from sonoprism.report.page import data_uri

if TYPE_CHECKING:
    from PIL.Image import Image

COLUMNS, ROWS = 1200, 128
TOP_HZ = 8000
FRAME_SECONDS = 0.032
FRAMES_IN_COLUMN = 12  # a column that spans more is sampled, which looks the same
RANGE_DB = 60


def spectrogram(blocks: Iterable[Audio], rate: int, seconds: float) -> np.ndarray:
    """Power, (ROWS, about COLUMNS), from 0 Hz up on a square-root scale. It is the same at any rate."""
    frame = 2 * max(round(FRAME_SECONDS * rate / 2), 2)
    hop = max(round(seconds * rate / COLUMNS), 1)
    length = max(hop, frame)
    step = max(length // FRAMES_IN_COLUMN, frame // 2)
    taper = np.hanning(frame).astype(np.float32) / np.float32(frame)
    bins, wanted = np.fft.rfftfreq(frame, 1 / rate), TOP_HZ * np.linspace(0.07, 1, ROWS) ** 2

    def centred() -> Iterable[Audio]:
        margin = None
        for block in blocks:
            if margin is None:
                yield (margin := np.zeros((len(block), (length - hop) // 2), np.float32))
            yield block
        if margin is not None:
            yield margin

    columns = []
    for window in windows(centred(), length, length - hop):
        frames = sliding_window_view(fit_length(window, length), frame, 1)[:, ::step]  # (channels, n, frame)
        power = (np.abs(np.fft.rfft(frames * taper)) ** 2).mean((0, 1))
        columns.append(np.interp(wanted, bins, power, right=0))
    return np.stack(columns, 1)


def pictures(powers: Sequence[np.ndarray], colours: Sequence[str]) -> Iterator[Image]:
    """All on one scale, so that they can be compared."""
    from PIL import ImageOps
    from PIL.Image import fromarray

    loudest = max(float(np.percentile(power, 99.9)) for power in powers) or 1
    for power, colour in zip(powers, colours, strict=True):
        level = 1 + 10 * np.log10(power[::-1] / loudest + 1e-12) / RANGE_DB
        grey = fromarray((255 * level.clip(0, 1)).astype(np.uint8))
        yield ImageOps.colorize(grey, "#10141c", "#ffffff", colour, midpoint=140)


def picture_uri(picture: Image) -> str:
    picture.save(file := io.BytesIO(), "jpeg", quality=80)
    return data_uri(file.getvalue(), "image/jpeg")
