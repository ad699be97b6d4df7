"""Edit a long recording a few seconds at a time, so that levels stay local and memory stays small."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from sonoprism.audio import resample
from sonoprism.audio.stream import fit_length, windows
from sonoprism.codec.adapters.wrapper import Codec
from sonoprism.codec.edit.partials import Scene, Spectrum, find_scene
from sonoprism.codec.edit.substitution import Substitution, best
from sonoprism.codec.edit.verdict import LEVEL_WITHIN_DB, Reading
from sonoprism.errors import AudioError

STEP_SECONDS, OVERLAP_SECONDS, FADE_SECONDS = 5.0, 1.2, 0.1

Progress = Callable[[int, int], None]


@dataclass(frozen=True)
class Move:
    from_hz: float
    to_hz: float
    harmonic: bool
    start: float  # seconds
    end: float

    def __post_init__(self) -> None:
        if not 0 <= self.start < self.end:
            raise AudioError(
                f"The edit must start at 0 s or later, and before its end, not at {self.start:g}."
            )


@dataclass(frozen=True)
class EditedSegment:
    channel: int
    start_seconds: float
    end_seconds: float
    measured_hz: float
    energy: float  # of the moved sound
    steadiness: float  # the share of the power near its pitch that is on it
    reading: Reading


class Editor:
    """Each channel is cut into overlapping segments, each with its own levels, which cross-fade."""

    def __init__(self, codec: Codec, recording: np.ndarray, rate: int, move: Move) -> None:
        codec.require_decoder()
        self.codec, self.rate, self.samples = codec, rate, recording.shape[-1]
        self.move = move
        self.highest_hz = 0.48 * min(rate, codec.sample_rate)
        if max(move.from_hz, move.to_hz) >= self.highest_hz:
            raise AudioError(f"With this recording and codec, pitches must be under {self.highest_hz:g} Hz.")
        # Segments start on even frames, because Mimi's quantiser works on pairs of them.
        pair = 2 * codec.geometry.hop
        self.step, self.overlap = (
            pair * math.ceil(seconds * codec.sample_rate / pair)
            for seconds in (STEP_SECONDS, OVERLAP_SECONDS)
        )
        self.pieces = [self._cut(channel) for channel in recording]
        self.segments: list[EditedSegment] = []
        self.loudest: Substitution | None = None

    def run(self, trim: bool, progress: Progress) -> np.ndarray:
        if not any(self._scene(piece, index) for pieces in self.pieces for index, piece in enumerate(pieces)):
            raise AudioError(self._absence())
        edited = np.empty((len(self.pieces), self.samples), np.float32)
        total = len(self.pieces) * len(self.pieces[0])
        for channel, pieces in enumerate(self.pieces):
            if channel and all(map(np.array_equal, pieces, self.pieces[channel - 1], strict=True)):
                edited[channel] = edited[channel - 1]  # mono that was saved as stereo
                continue
            decoded = []
            for index, piece in enumerate(pieces):
                progress(channel * len(pieces) + index, total)
                decoded.append(self._edit(piece, channel, index, trim))
            joined = resample(self._join(decoded), self.codec.sample_rate, self.rate)
            edited[channel] = fit_length(joined, self.samples)
        progress(total, total)
        return edited

    def explain(self) -> str:
        assert self.loudest is not None
        plain, name = self.loudest.plain_round_trip(), self.codec.name
        if plain.outcome == "failed" or abs(plain.target_db) > LEVEL_WITHIN_DB:
            return (
                f"{name} can't reproduce this sound at {self.move.to_hz:.1f} Hz: even with no edit, "
                f"encoding and decoding it changes its level by {plain.target_db:+.1f} dB."
            )
        if plain.outcome == "partial":
            return (
                f"{name} itself misses the goals on this sound: with no edit, its purity is "
                f"{plain.purity:.0%} and its levels are off by up to {plain.level_error:.1f} dB."
            )
        return f"{name} can reproduce the new pitch, so the shortfall comes from the edit or the background."

    def _cut(self, channel: np.ndarray) -> list[np.ndarray]:
        audio, hop = resample(channel, self.rate, self.codec.sample_rate)[None], self.codec.geometry.hop
        audio = fit_length(audio, hop * math.ceil(audio.size / hop))  # some encoders drop a partial frame
        return [piece[0] for piece in windows([audio], self.step + self.overlap, self.overlap, self.overlap)]

    def _scene(self, piece: np.ndarray, index: int) -> Scene | None:
        move, rate = self.move, self.codec.sample_rate
        offset = index * self.step / rate
        return find_scene(piece, rate, move.from_hz, move.harmonic, (move.start - offset, move.end - offset))

    def _edit(self, piece: np.ndarray, channel: int, index: int, trim: bool) -> np.ndarray:
        codec, scene, start = self.codec, self._scene(piece, index), index * self.step
        if scene is None:
            return codec.decode(codec.encode(piece[None])[0], len(piece))
        target = scene.moved.transposed(self.move.to_hz / scene.pitch, self.highest_hz)
        if not len(target):
            raise AudioError(f"Every harmonic of this note would move above {self.highest_hz:g} Hz.")
        substitution = Substitution(codec, piece, scene, target, start)
        attempt, energy = best(substitution.attempts(trim=trim)), substitution.meter.energy
        if self.loudest is None or energy > self.loudest.meter.energy:
            self.loudest = substitution
        span = (start / codec.sample_rate, (start + len(piece)) / codec.sample_rate)
        steadiness = substitution.meter.steadiness
        self.segments.append(EditedSegment(channel, *span, scene.pitch, energy, steadiness, attempt.reading))
        return attempt.audio

    def _join(self, pieces: list[np.ndarray]) -> np.ndarray:
        """A short fade in the middle of each overlap, away from both pieces' edges."""
        from_middle = (np.arange(self.overlap) - self.overlap / 2) / self.codec.sample_rate
        fade = np.clip(from_middle / FADE_SECONDS + 0.5, 0, 1)
        for before, after in pairwise(pieces):
            after[: self.overlap] = fade * after[: self.overlap] + (1 - fade) * before[self.step :]
        return np.concatenate([*(piece[: self.step] for piece in pieces[:-1]), pieces[-1]])

    def _absence(self) -> str:
        loudest = max((piece for pieces in self.pieces for piece in pieces), key=np.std)
        peaks, _ = Spectrum(loudest, self.codec.sample_rate).peaks()
        found = ", ".join(f"{hertz:.1f}" for hertz in peaks[:5])
        kind = "note" if self.move.harmonic else "tone"
        hint = f"The strongest tones are at {found} Hz." if found else "The recording has no steady tone."
        when = " between those times" if self.move.start or self.move.end < math.inf else ""
        return f"There is no steady {kind} within a quarter tone of {self.move.from_hz:.1f} Hz{when}. {hint}"
