"""The sinusoids in each short frame of a recording."""

from dataclasses import dataclass

import numpy as np
from scipy import fft, ndimage

from sonoprism.audio import resample

FRAME_RATE = 50
WINDOW_SECONDS = 0.08  # parts partials 30 Hz apart, and lasts half a cycle of vibrato
HIGHEST_RATE = 16000
MOST_PEAKS = 24
PROMINENCE_DB = (
    19.0  # over the lower quartile of the spectrum around a peak, which is 5.4 dB under noise's mean
)
NOISE_SLOPE_DB = 25.0  # noise is taken to be at most this far over its median: a bass note leaves no valleys
SURROUNDINGS_HZ = 250
RANGE_DB = 50.0  # under the frame's strongest peak
QUIETEST_DB = -80.0
SIDE_LOBE_DB, SIDE_LOBE_HZ = -28.0, 50  # a Hann window's highest is at -31.5 dB
BLOCK_FRAMES = 500


@dataclass(frozen=True)
class Peaks:
    """Each is (frames, MOST_PEAKS), strongest first. A spare place has an amplitude of 0."""

    hertz: np.ndarray
    amplitude: np.ndarray


def find_peaks(audio: np.ndarray, rate: int) -> Peaks:
    """Frame n is centred on n / FRAME_RATE seconds."""
    slow = min(HIGHEST_RATE, rate // FRAME_RATE * FRAME_RATE)
    size = round(WINDOW_SECONDS * slow)
    padded = np.pad(resample(audio.astype(np.float32), rate, slow), size // 2)
    frames = np.lib.stride_tricks.sliding_window_view(padded, size)[:: slow // FRAME_RATE]
    blocks = [_peaks(frames[at : at + BLOCK_FRAMES], slow) for at in range(0, len(frames), BLOCK_FRAMES)]
    return Peaks(*np.concatenate(blocks, 1))


def _peaks(frames: np.ndarray, rate: int) -> np.ndarray:
    window = np.hanning(frames.shape[1]).astype(np.float32)
    points = fft.next_fast_len(3 * len(window) // 2, real=True)
    step = rate / points
    spectra = fft.rfft((frames - frames.mean(1, keepdims=True)) * window * 2 / window.sum(), points)
    decibels = 20 * np.log10(np.abs(spectra) + 1e-9)

    span = round(SURROUNDINGS_HZ / step)
    bands = np.pad(decibels, [(0, 0), (0, -decibels.shape[1] % span)], "reflect").reshape(
        len(frames), -1, span
    )
    noise = np.partition(bands, span // 4)[..., span // 4]
    noise = np.minimum(noise, np.median(noise, 1, keepdims=True) + NOISE_SLOPE_DB)
    noise = noise.repeat(span, 1)[:, : decibels.shape[1]]
    side_lobes = ndimage.maximum_filter1d(decibels, 2 * round(SIDE_LOBE_HZ / step) + 1) + SIDE_LOBE_DB
    floor = np.maximum(noise + PROMINENCE_DB, side_lobes)
    floor = np.maximum(floor, decibels.max(1, keepdims=True) - RANGE_DB).clip(QUIETEST_DB)

    left, middle, right = decibels[:, :-2], decibels[:, 1:-1], decibels[:, 2:]
    heights = np.where((middle > left) & (middle >= right) & (middle > floor[:, 1:-1]), middle, -np.inf)
    order = np.argsort(-heights)[:, :MOST_PEAKS]
    left, middle, right, heights = (
        np.take_along_axis(each, order, 1) for each in (left, middle, right, heights)
    )
    offset = ((left - right) / (2 * np.minimum(left - 2 * middle + right, -1e-6))).clip(
        -0.5, 0.5
    )  # a parabola
    return np.array(
        [(order + 1 + offset) * step, 10 ** ((heights - (left - right) * offset / 4) / 20)], np.float32
    )
