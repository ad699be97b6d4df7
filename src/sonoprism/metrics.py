"""Scores of an estimate against its reference. Signals are one-dimensional and of equal length.

A reference must not be silent. A silent estimate gets each scale's lowest score, so that a mean can't
gain from it.
"""

import math
import warnings
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np
import soxr
from numpy.typing import NDArray
from scipy import fft
from scipy.linalg import solve_toeplitz
from scipy.optimize import linear_sum_assignment

Signal = NDArray[np.floating]

LIMIT_DB = 100.0  # ratios are clamped either way, so that a perfect or silent track leaves a mean finite
DISTORTION_TAPS = 512  # the filter that BSS Eval forgives
LOWEST_PESQ = 1.0
# The pesq library has room for 50 utterances, and for 1,000 badly distorted spans.
PESQ_SAFE_SECONDS = 18  # an utterance and its pause last at least 0.39 s
PESQ_MOST_UTTERANCES = 40  # by our count, which only approximates its own
PESQ_MOST_SECONDS = 120  # a distorted span and its gap last at least 0.128 s


def is_silent(signal: Signal) -> bool:
    return bool(signal.min() == signal.max())


def projection_energies(estimate: Any, reference: Any, epsilon: float = 0.0) -> tuple[Any, Any]:
    """SI-SDR's two terms: the energies of the estimate along the reference and across it, less the means.

    Takes arrays or tensors of (..., samples), so that the score and the training loss are one formula.
    """
    estimate, reference = (x - x.mean(-1)[..., None] for x in (estimate, reference))
    target = reference * ((estimate * reference).sum(-1) / ((reference**2).sum(-1) + epsilon))[..., None]
    return (target**2).sum(-1), ((estimate - target) ** 2).sum(-1)


def si_sdr(estimate: Signal, reference: Signal) -> float:
    """Scale-invariant signal-to-distortion ratio in dB, with the means removed (Le Roux et al., 2019)."""
    if is_silent(estimate):
        return -LIMIT_DB
    target, error = projection_energies(_unit(estimate), _unit(reference))
    return _decibels(float(target / (target + error)))


def sdr(estimate: Signal, reference: Signal) -> float:
    """BSS Eval's signal-to-distortion ratio in dB (Vincent et al., 2006)."""
    if is_silent(estimate):
        return -LIMIT_DB
    size = fft.next_fast_len(len(reference) + DISTORTION_TAPS, real=True)
    spectra = fft.rfft(np.stack([_unit(reference), _unit(estimate)]), size)
    auto, cross = fft.irfft(spectra * spectra[0].conj(), size)[:, :DISTORTION_TAPS]
    auto[0] += 1e-12  # keeps the system solvable for a pure tone
    return _decibels(float(solve_toeplitz(auto, cross) @ cross))


def stoi(estimate: Signal, reference: Signal, rate: int) -> float:
    """Short-time objective intelligibility (Taal et al., 2011). NaN with under 0.4 s of speech."""
    import pystoi

    if len(reference) < 0.4 * rate:
        return math.nan
    # Its matrices are tiny. BLAS's idle threads would spin on the cores that other scorers need.
    with _thread_pools().limit(limits=1, user_api="blas"), warnings.catch_warnings():
        warnings.filterwarnings("error", "Not enough STFT frames")
        try:
            return float(pystoi.stoi(reference, estimate, rate))
        except RuntimeWarning:
            return math.nan


def pesq(estimate: Signal, reference: Signal, rate: int) -> float:
    """ITU-T P.862: narrow-band below 16 kHz, else wide-band. NaN if it finds no speech in the reference.

    A signal that the library can't take whole gets the mean over `pesq_pieces`.
    """
    from pesq import BufferTooShortError, NoUtterancesError
    from pesq import pesq as score_piece

    pesq_rate, band = (8000, "nb") if rate < 16000 else (16000, "wb")
    pair = np.stack([reference, estimate], axis=1)
    pair = pair if rate == pesq_rate else soxr.resample(pair, rate, pesq_rate)
    scores = []
    for piece in np.array_split(pair, pesq_pieces(reference, rate)):
        clean, degraded = piece.T
        if is_silent(clean):
            continue
        if is_silent(degraded):
            scores.append(LOWEST_PESQ)
            continue
        # PESQ aligns the levels itself, but in float32, where a very faint track underflows.
        with suppress(BufferTooShortError, NoUtterancesError):
            scores.append(score_piece(pesq_rate, _unit(clean), _unit(degraded), band))
    return float(np.mean(scores)) if scores else math.nan


def pesq_pieces(reference: Signal, rate: int) -> int:
    """How many equal pieces PESQ needs. Its C code writes past its arrays, unchecked, if given too much."""
    seconds = len(reference) / rate
    if seconds <= PESQ_SAFE_SECONDS:
        return 1
    narrow = soxr.resample(_unit(reference), rate, 8000)
    pieces = math.ceil(seconds / PESQ_MOST_SECONDS)
    while seconds / pieces > PESQ_SAFE_SECONDS and any(
        _utterances(piece) > PESQ_MOST_UTTERANCES for piece in np.array_split(narrow, pieces)
    ):
        pieces += math.ceil(pieces / 4)
    return pieces


def _utterances(signal: Signal) -> int:
    """About how many P.862 finds, at 8 kHz: 0.2 s or more above the noise, between pauses of over 0.2 s."""
    from scipy.signal import butter, sosfilt

    band = sosfilt(butter(2, (400, 1400), "bandpass", fs=8000, output="sos"), signal)
    power = np.square(band[: len(band) // 32 * 32]).reshape(-1, 32).mean(1)  # frames of 4 ms
    power = np.pad(power, 75).clip(1e-4 * power.max())
    threshold = 1.001 * power.mean()
    for _ in range(12):
        noise = power[power <= threshold]
        threshold = 1.001 * (noise.mean() + 2 * noise.std())
    bursts = np.flatnonzero(np.diff(power > threshold, prepend=False, append=False)).reshape(-1, 2)
    starts, ends = bursts[bursts[:, 1] - bursts[:, 0] > 4].T
    firsts, lasts = starts - np.append(-np.inf, ends[:-1]) > 50, np.append(starts[1:], np.inf) - ends > 50
    return int((ends[lasts] - starts[firsts] >= 46).sum())  # its ramps add four frames


def match_tracks(tracks: Signal, references: Signal) -> NDArray[np.intp]:
    """For each of (references, samples), its track among (tracks, samples): the best total SI-SDR."""
    scores = [[si_sdr(track, reference) for track in tracks] for reference in references]
    return linear_sum_assignment(scores, maximize=True)[1]


@cache
def _thread_pools() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def _unit(signal: Signal) -> Signal:
    signal = signal.astype(np.float64)
    return signal / np.sqrt(np.square(signal).sum())


def _decibels(explained: float) -> float:
    """The ratio of the share of an estimate's energy that its reference explains to the rest."""
    floor = 10 ** (-LIMIT_DB / 10)
    return 10 * math.log10(max(min(explained, 1.0), floor) / max(min(1 - explained, 1.0), floor))
