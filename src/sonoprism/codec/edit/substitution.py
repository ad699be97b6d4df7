"""One edit of a few seconds of audio: probes, a method, a decode, and a trim of the levels."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import fft, ndimage

from sonoprism.codec.adapters.wrapper import Codec
from sonoprism.codec.edit.methods import Method, Source, Target
from sonoprism.codec.edit.transposing import Move, lift, transpose

TRIM_ROUNDS = 2
TRIM_WITHIN_DB = 1.5
TRIM_STEP_DB = 6.0
TRIM_GRID_HZ = 10  # levels are compared and corrected in bands of about this width
AUDIBLE_SHARE = 0.01  # of the strongest band


@dataclass(frozen=True)
class Attempt:
    audio: np.ndarray
    gains_db: np.ndarray  # that the probe was given, every TRIM_GRID_HZ
    errors_db: np.ndarray  # of the decoded levels, on the same grid
    error_db: float  # their root mean square, weighted by energy


class Substitution:
    """`audio` is mono at the codec's rate, and begins at sample `first` of the recording."""

    def __init__(
        self, codec: Codec, audio: np.ndarray, first: int, moves: Sequence[Move], highest_hz: float
    ) -> None:
        self.codec, rate = codec, codec.sample_rate
        seconds = (first + np.arange(len(audio))) / rate
        old, new, hertz = np.zeros(len(audio), np.float32), np.zeros(len(audio), np.float32), []
        for move in moves:
            span = slice(*np.searchsorted(seconds, [move.start - 0.1, move.end + 0.1]))
            if span.stop - span.start > rate // 20:
                sound = lift((audio[span] - old[span]).astype(np.float32), rate, seconds[span], move)
                old[span] += sound
                new[span] += transpose(sound, rate, seconds[span], move, highest_hz)
                numbers = np.arange(1, move.note.harmonics + 1)
                hertz.append(move.note.pitch * np.outer([1, move.ratio], numbers))
        old_hertz, new_hertz = np.hstack(hertz)
        self.source, self.target = (
            Source(codec, audio, old, old_hertz),
            Target(codec, new, audio - old, new_hertz),
        )
        self.wanted = self._levels(new + self.target.rest)

    def attempts(self, method: Method, trim: bool, plain: Attempt | None = None) -> list[Attempt]:
        """The plain edit, then each trim: the probe's levels move against the decoded audio's errors."""
        attempts = [plain or self.attempt(method)]
        while trim and len(attempts) <= TRIM_ROUNDS and (last := attempts[-1]).error_db > TRIM_WITHIN_DB:
            attempts.append(
                self.attempt(method, last.gains_db - last.errors_db.clip(-TRIM_STEP_DB, TRIM_STEP_DB))
            )
            if attempts[-1].error_db >= last.error_db:
                break
        return attempts

    def attempt(self, method: Method, gains_db: np.ndarray | None = None) -> Attempt:
        target = self.target
        if gains_db is not None and gains_db.any():
            sound, rest = (self._equalised(part, gains_db) for part in (target.sound, target.rest))
            target = Target(self.codec, sound, rest, target.hertz)
        return self.heard(self.codec.decode(method(self.source, target), len(target.sound)), gains_db)

    def heard(self, audio: np.ndarray, gains_db: np.ndarray | None = None) -> Attempt:
        gains_db = np.zeros(len(self.wanted)) if gains_db is None else gains_db
        audible = self.wanted > AUDIBLE_SHARE * self.wanted.max()
        errors = 10 * np.log10(self._levels(audio) / self.wanted) * audible
        return Attempt(audio, gains_db, errors, float(np.sqrt(np.average(errors**2, weights=self.wanted))))

    def _levels(self, audio: np.ndarray) -> np.ndarray:
        size, rate = fft.next_fast_len(len(audio), real=True), self.codec.sample_rate
        bands = np.round(fft.rfftfreq(size, 1 / rate) / TRIM_GRID_HZ).astype(int)
        power = np.bincount(bands, np.abs(fft.rfft(audio, size)) ** 2, rate // TRIM_GRID_HZ)
        return ndimage.gaussian_filter1d(power, 1) + 1e-12

    def _equalised(self, audio: np.ndarray, gains_db: np.ndarray) -> np.ndarray:
        rate = self.codec.sample_rate
        size = fft.next_fast_len(len(audio) + rate // 4, real=True)
        curve = np.interp(fft.rfftfreq(size, 1 / rate), np.arange(len(gains_db)) * TRIM_GRID_HZ, gains_db)
        return fft.irfft(fft.rfft(audio, size) * 10 ** (curve / 20), size)[: len(audio)]


def best(attempts: list[Attempt]) -> Attempt:
    return min(attempts, key=lambda attempt: attempt.error_db)
