"""Move a tone or a note in a recording of any length, rate and number of channels."""

import math
from collections.abc import Callable
from dataclasses import asdict, dataclass
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from sonoprism.audio import resample, write_audio
from sonoprism.audio.reader import AudioFile
from sonoprism.audio.stream import check_limits, fit_length, windows
from sonoprism.codec.loading import CodecSource, load_codec
from sonoprism.codec.partials import Scene, Spectrum, find_scene
from sonoprism.codec.pitch import parse_pitch
from sonoprism.codec.substitution import Substitution, best
from sonoprism.codec.verdict import LEVEL_WITHIN_DB, Outcome, Reading
from sonoprism.codec.wrapper import Codec
from sonoprism.errors import AudioError

STEP_SECONDS, OVERLAP_SECONDS, FADE_SECONDS = 5.0, 1.2, 0.1
SHORTEST_SECONDS = 0.5
MAX_SAMPLES = 30 * 60 * 48000 * 2  # half an hour of 48 kHz stereo

Progress = Callable[[int, int], None]


@dataclass(frozen=True)
class EditedSegment:
    channel: int
    start_seconds: float
    end_seconds: float
    measured_hz: float
    energy: float  # of the moved sound
    reading: Reading


@dataclass(frozen=True)
class EditResult:
    audio: np.ndarray  # float32, in the input's shape
    sample_rate: int
    from_hz: float
    to_hz: float
    quantized: bool
    segments: tuple[EditedSegment, ...]  # those that held the sound
    reading: Reading  # their mean, weighted by its energy
    explanation: str  # why it fell short, if it did

    @property
    def outcome(self) -> Outcome:
        return self.reading.outcome

    def summary(self) -> str:
        reading = self.reading
        measured = max(self.segments, key=lambda segment: segment.energy).measured_hz
        verdict = {"worked": "worked", "partial": "worked in part", "failed": "failed"}[self.outcome]
        lines = [f"Moving {measured:.1f} Hz to {self.to_hz:.1f} Hz {verdict}."]
        for label, figure, goal in (
            ("old pitch", reading.source_db, "-20 or less"),
            ("new pitch", reading.target_db, "within 3"),
            ("other partials", reading.kept_db, "within 3"),
        ):
            lines += [] if figure is None else [f"  {label:<15}{figure:+6.1f} dB  (goal: {goal})"]
        lines.append(f"  {'purity':<15}{reading.purity:6.0%}     (goal: 90% or more)")
        if len(self.segments) > 1:
            worked = sum(segment.reading.outcome == "worked" for segment in self.segments)
            lines.append(f"  {worked} of the {len(self.segments)} segments that hold it met every goal.")
        return "\n".join([*lines, self.explanation]).rstrip()

    def to_dict(self) -> dict[str, Any]:
        figures = {
            key: getattr(self, key) for key in ("outcome", "from_hz", "to_hz", "quantized", "explanation")
        }
        segments = [asdict(segment) for segment in self.segments]
        return {"format_version": 1, **figures, **asdict(self.reading), "segments": segments}

    def save(self, path: str | Path) -> None:
        """In the format that the suffix names. An existing file is replaced only by a complete one."""
        path = Path(path)
        with TemporaryDirectory(dir=path.parent) as folder:
            write_audio(Path(folder, path.name), self.audio, self.sample_rate)
            Path(folder, path.name).replace(path)


def edit_pitch(
    codec: CodecSource,
    audio: np.ndarray | str | Path,
    from_pitch: float | str,
    to_pitch: float | str,
    *,
    sample_rate: int | None = None,
    harmonic: bool = False,
    trim: bool = True,
    progress: Progress | None = None,
) -> EditResult:
    """Edit the latent of a file, or of (samples,) or (channels, samples), and decode it.

    Pitches are in Hz or note names. `harmonic` moves every harmonic of a note. `progress` gets
    (completed, total) and may raise to cancel. Raises AudioError if the sound isn't there.
    """
    from_hz, to_hz = parse_pitch(from_pitch), parse_pitch(to_pitch)
    recording, rate = _recording(audio, sample_rate)
    codec = load_codec(codec)
    codec.require_decoder()
    editor = _Editor(codec, np.atleast_2d(recording), rate, from_hz, to_hz, harmonic)
    edited = editor.run(trim, progress or (lambda completed, total: None)).reshape(recording.shape)
    reading = _mean_reading(editor.segments)
    explanation = "" if reading.outcome == "worked" else editor.explain(reading)
    segments = tuple(editor.segments)
    return EditResult(edited, rate, from_hz, to_hz, codec.quantized, segments, reading, explanation)


def _recording(audio: np.ndarray | str | Path, rate: int | None) -> tuple[np.ndarray, int]:
    if isinstance(audio, str | Path):
        audio, rate = _read(audio)
    audio = np.asarray(audio)
    if rate is None or audio.ndim not in (1, 2) or audio.dtype.kind != "f" or not np.isfinite(audio).all():
        raise AudioError("Give finite floats, (samples,) or (channels, samples), and their sample_rate.")
    check_limits(rate, len(np.atleast_2d(audio)), 0)
    if audio.size > MAX_SAMPLES or audio.size == 0 or audio.shape[-1] < SHORTEST_SECONDS * rate:
        raise AudioError(f"An edit takes from {SHORTEST_SECONDS} s to half an hour of 48 kHz stereo.")
    return audio.astype(np.float32, copy=False), rate


def _read(path: str | Path) -> tuple[np.ndarray, int]:
    """Stops just past the limit, so that a huge file is refused before it fills the memory."""
    file = AudioFile(path)
    return np.hstack(list(file.blocks(samples=MAX_SAMPLES // file.channels + 1))), file.rate


class _Editor:
    """Each channel is cut into overlapping segments, each with its own levels, which cross-fade."""

    def __init__(
        self, codec: Codec, recording: np.ndarray, rate: int, from_hz: float, to_hz: float, harmonic: bool
    ) -> None:
        self.codec, self.rate, self.samples = codec, rate, recording.shape[-1]
        self.from_hz, self.to_hz, self.harmonic = from_hz, to_hz, harmonic
        self.highest_hz = 0.48 * min(rate, codec.sample_rate)
        if max(from_hz, to_hz) >= self.highest_hz:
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
        if not any(self._scene(piece) for pieces in self.pieces for piece in pieces):
            raise AudioError(self._absence())
        edited = np.empty((len(self.pieces), self.samples), np.float32)
        total = len(self.pieces) * len(self.pieces[0])
        for channel, pieces in enumerate(self.pieces):
            if channel and all(map(np.array_equal, pieces, self.pieces[channel - 1])):
                edited[channel] = edited[channel - 1]  # mono that was saved as stereo
                continue
            decoded = []
            for index, piece in enumerate(pieces):
                progress(channel * len(pieces) + index, total)
                decoded.append(self._edit(piece, channel, index * self.step, trim))
            joined = resample(self._join(decoded), self.codec.sample_rate, self.rate)
            edited[channel] = fit_length(joined, self.samples)
        progress(total, total)
        return edited

    def explain(self, reading: Reading) -> str:
        assert self.loudest is not None
        plain, name = self.loudest.plain_round_trip(), self.codec.name
        if plain.outcome == "failed" or abs(plain.target_db) > LEVEL_WITHIN_DB:
            return (
                f"{name} can't reproduce this sound at {self.to_hz:.1f} Hz: even with no edit, "
                f"encoding and decoding it changes its level by {plain.target_db:+.1f} dB."
            )
        if plain.outcome == "partial":
            return (
                f"{name} itself misses the goals on this sound: with no edit, its purity is "
                f"{plain.purity:.0%} and its levels are off by up to {plain.level_error:.1f} dB."
            )
        return f"{name} can reproduce the new pitch, so the shortfall comes from the edit or the background."

    def _cut(self, channel: np.ndarray) -> list[np.ndarray]:
        audio = resample(channel, self.rate, self.codec.sample_rate)[None]
        return [piece[0] for piece in windows([audio], self.step + self.overlap, self.overlap, self.overlap)]

    def _scene(self, piece: np.ndarray) -> Scene | None:
        return find_scene(piece, self.codec.sample_rate, self.from_hz, self.harmonic)

    def _edit(self, piece: np.ndarray, channel: int, start: int, trim: bool) -> np.ndarray:
        codec, scene = self.codec, self._scene(piece)
        if scene is None:
            return codec.decode(codec.encode(piece[None])[0], len(piece))
        target = scene.moved.transposed(self.to_hz / scene.pitch, self.highest_hz)
        if not len(target):
            raise AudioError(f"Every harmonic of this note would move above {self.highest_hz:g} Hz.")
        substitution = Substitution(codec, piece, scene, target, start)
        attempt, energy = best(substitution.attempts(trim=trim)), substitution.meter.energy
        if self.loudest is None or energy > self.loudest.meter.energy:
            self.loudest = substitution
        span = (start / codec.sample_rate, (start + len(piece)) / codec.sample_rate)
        self.segments.append(EditedSegment(channel, *span, scene.pitch, energy, attempt.reading))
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
        kind = "note" if self.harmonic else "tone"
        hint = f"The strongest tones are at {found} Hz." if found else "The recording has no steady tone."
        return f"There is no steady {kind} within a quarter tone of {self.from_hz:.1f} Hz. {hint}"


def _mean_reading(segments: list[EditedSegment]) -> Reading:
    def mean(figure: str) -> Any:
        pairs = [(getattr(segment.reading, figure), segment.energy) for segment in segments]
        values, weights = np.array([pair for pair in pairs if pair[0] is not None]).reshape(-1, 2).T
        return float(np.average(values, weights=weights)) if len(values) else None

    return Reading(mean("source_db"), mean("target_db"), mean("kept_db"), mean("purity"))
