"""Bringing a track to a loudness by ITU-R BS.1770: one gain, and a limiter for the peaks that would clip."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import cast

import numpy as np

from sonoprism.audio import Audio
from sonoprism.audio.stream import BLOCK_SECONDS, resample, windows
from sonoprism.errors import SonoprismError

SILENCE = -70.0  # LUFS: the standard's absolute gate, which the meter reads when nothing passes it
QUIETEST, LOUDEST = -60.0, -5.0  # the targets that can be asked for
TRUE_PEAKS = {"wav": -1.0, "flac": -1.0, "mp3": -2.0, "opus": -2.0}  # dB. Lossy coding overshoots
OVERSAMPLING = 4  # the standard's, for finding the peaks between samples
RAMP = 0.025  # seconds: longer than a period of the lowest voice, so that the limiter adds no harmonics
MOST_MAKE_UP = 3.0  # dB added for what the limiter takes; speech that needs more sounds squashed
CLOSE, REACHED = 0.05, 0.2  # LU from the target: where the search ends, and beyond which a user is told
MOST_TRIES = 5


def check_loudness(target: float | None) -> None:
    if target is not None and not QUIETEST <= target <= LOUDEST:
        raise SonoprismError(
            f"loudness must be from {QUIETEST:g} to {LOUDEST:g} LUFS, such as -16 or -23, not {target:g}"
        )


@dataclass(frozen=True)
class Level:
    """What a track is given, and what comes of it."""

    gain_db: float
    ceiling_db: float
    loudness: float | None  # LUFS; None if the meter hears nothing
    coding_loss_db: float = 0.0  # added to the gain and the ceiling, for the encoder to take off again

    def applied(self, blocks: Iterable[Audio], rate: int) -> Iterator[Audio]:
        gain, ceiling = (10 ** ((db + self.coding_loss_db) / 20) for db in (self.gain_db, self.ceiling_db))
        return limited((block * np.float32(gain) for block in blocks), rate, ceiling)


def find_level(
    read: Callable[[], Iterable[Audio]], rate: int, layout: str | None, target: float, format: str
) -> Level:
    """`read` gives the track, once for each try: the limiter and the meter's gates vary with the gain."""
    level = Level(0.0, TRUE_PEAKS[format], measure(read(), rate, layout))
    if level.loudness is None:
        return level
    most, slope = target - level.loudness + MOST_MAKE_UP, 1.0  # LU for each dB
    for attempt in range(MOST_TRIES):
        last, was = level, cast(float, level.loudness)
        gain = min(last.gain_db + (target - was) / slope, most)
        if attempt and (abs(target - was) < CLOSE or gain == last.gain_db):
            break
        trial = Level(gain, last.ceiling_db, None).applied(read(), rate)
        level = Level(gain, last.ceiling_db, now := measure(trial, rate, layout) or SILENCE)
        if attempt:
            slope = float(np.clip((now - was) / (gain - last.gain_db), 0.2, 1))
    if format == "mp3":
        return replace(level, coding_loss_db=_mp3_loss(rate, len(next(iter(read())))))
    return level


def _mp3_loss(rate: int, channels: int) -> float:
    """LAME turns its input down by up to 0.45 dB, by the bit rate that it settles on, so a tone is tried."""
    from sonoprism.audio import read_audio, write_audio

    tone = np.tile(0.25 * np.sin(2 * np.pi * 500 * np.arange(rate) / rate, dtype=np.float32), (channels, 1))
    with TemporaryDirectory() as folder:
        write_audio(path := Path(folder, "tone.mp3"), tone, rate)
        coded, coded_rate = read_audio(path)
    return float(20 * np.log10(tone.std() / coded[:, coded_rate // 4 : 3 * coded_rate // 4].std()))


def level_notices(name: str, level: Level, target: float, peak: float) -> list[str]:
    if level.loudness is None:
        return [f"{name} is too quiet or too short to have a loudness, so it keeps its level"] * (peak > 0)
    short = f"{name} is at {level.loudness:.1f} LUFS: it can't reach {target:g} without clipping or squashing"
    return [short] * (abs(level.loudness - target) > REACHED)


def measure(blocks: Iterable[Audio], rate: int, layout: str | None = None) -> float | None:
    """The integrated loudness of (channels, n) blocks, by FFmpeg's meter, which keeps only a histogram."""
    import av
    from av.filter import Graph

    blocks = iter(blocks)
    channels = len(first := next(blocks))
    layout = {1: "mono", 2: "stereo"}.get(channels) or layout or f"{channels} channels"
    graph, samples, loudness = Graph(), 0, SILENCE
    graph.link_nodes(
        graph.add_abuffer(sample_rate=rate, format="flt", layout=layout, time_base=Fraction(1, rate)),
        graph.add("ebur128", metadata="1"),
        graph.add("abuffersink"),
    ).configure()
    for block in chain([first], blocks):
        frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(block.T).reshape(1, -1), "flt", layout)
        frame.rate, frame.pts = rate, samples
        samples += block.shape[1]
        graph.push(frame)
        try:
            while True:  # a frame comes out for each whole 0.1 s, with the loudness so far
                loudness = float(graph.pull().metadata.get("lavfi.r128.I", loudness))
        except av.BlockingIOError:
            pass
    return loudness if loudness > SILENCE else None


def limited(blocks: Iterable[Audio], rate: int, ceiling: float) -> Iterator[Audio]:
    """Turned down round each true peak above `ceiling`, in all channels alike, with no delay."""
    from scipy.ndimage import minimum_filter1d, uniform_filter1d

    half = max(round(RAMP * rate / 2), 1)
    margin = 6 * half  # the filters reach 4, and the resampler's edge rings
    blocks = iter(blocks)
    zeros = np.zeros((len(first := next(blocks)), margin), np.float32)
    padded = chain([zeros, first], blocks, [zeros])
    for block in windows(padded, BLOCK_SECONDS * rate + 2 * margin, 2 * margin):
        peaks = np.abs(block).max(0)
        if 2 * peaks.max() > ceiling:  # no sound rises by 6 dB between its samples
            between = np.abs(resample(block, rate, OVERSAMPLING * rate)).max(0)
            for phase in range(OVERSAMPLING):
                peaks = np.maximum(peaks, between[phase::OVERSAMPLING])
            # The two averages together are as wide as the minimum, so no peak gets more than it can take.
            gains = minimum_filter1d(ceiling / np.maximum(peaks, ceiling), 4 * half + 1)
            block = block * uniform_filter1d(uniform_filter1d(gains, 2 * half + 1), 2 * half + 1)
        yield block[:, margin:-margin]
