"""Move a tone or a note in a recording of any length, rate and number of channels."""

import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from sonoprism.audio import write_audio
from sonoprism.audio.recording import Recording, open_recording
from sonoprism.codec.adapters.loading import CodecSource, load_codec
from sonoprism.codec.edit.segments import EditedSegment, Editor, Move, Progress
from sonoprism.codec.edit.verdict import STEADY_AT_LEAST, Outcome, Reading
from sonoprism.codec.pitch import parse_pitch
from sonoprism.errors import AudioError
from sonoprism.outputs.sound import safe_gain
from sonoprism.publishing import replacing
from sonoprism.versions import CODEC_FIGURES

SHORTEST_SECONDS = 0.5
WAVERING = "The pitch isn't steady, as with vibrato, so part of the sound stays near the old pitch."
MAX_SAMPLES = 30 * 60 * 48000 * 2  # half an hour of 48 kHz stereo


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
    notices: tuple[str, ...] = ()  # about the input, such as damage
    layout: str | None = None  # the input's, as "5.1"

    @property
    def outcome(self) -> Outcome:
        wavering = self.reading.outcome == "worked" and _wavers(self.segments)
        return "partial" if wavering else self.reading.outcome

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
        keys = "outcome", "from_hz", "to_hz", "quantized", "explanation", "notices"
        figures = {key: getattr(self, key) for key in keys}
        segments = [asdict(segment) for segment in self.segments]
        return {**CODEC_FIGURES.stamp(), **figures, **asdict(self.reading), "segments": segments}

    def save(self, path: str | Path) -> float:
        """In the format that the suffix names. An existing file is replaced only by a complete one.

        Returns the gain in dB, which is below 0 if the format would otherwise have clipped.
        """
        gain = safe_gain(float(np.abs(self.audio).max()), Path(path).suffix[1:].lower())
        with replacing(path) as staged:
            write_audio(staged, self.audio * gain, self.sample_rate, layout=self.layout)
        return 20 * math.log10(gain)


def edit_pitch(
    codec: CodecSource,
    audio: np.ndarray | Iterator[np.ndarray] | str | Path,
    from_pitch: float | str,
    to_pitch: float | str,
    *,
    sample_rate: int | None = None,
    stream: int | None = None,
    harmonic: bool = False,
    start: float = 0.0,
    end: float | None = None,
    trim: bool = True,
    progress: Progress | None = None,
) -> EditResult:
    """Edit the latent of a file, or of (samples,) or (channels, samples), and decode it.

    Pitches are in Hz or note names. `harmonic` moves every harmonic of a note. `start` and `end` confine
    the edit, in seconds. `stream` is a file's sound stream, from 1. `progress` gets (completed, total) and
    may raise to cancel. Raises AudioError if the sound isn't there.
    """
    move = Move(
        parse_pitch(from_pitch), parse_pitch(to_pitch), harmonic, start, math.inf if end is None else end
    )
    recording = open_recording(audio, sample_rate, stream=stream)
    samples = _read(recording)
    codec = load_codec(codec)
    editor = Editor(codec, samples, recording.rate, move)
    edited = editor.run(trim, progress or (lambda completed, total: None))
    reading = _mean_reading(editor.segments)
    segments = tuple(editor.segments)
    explanation = WAVERING if _wavers(segments) else "" if reading.outcome == "worked" else editor.explain()
    shaped = edited[0] if getattr(audio, "ndim", 2) == 1 else edited
    return EditResult(
        audio=shaped,
        sample_rate=recording.rate,
        from_hz=move.from_hz,
        to_hz=move.to_hz,
        quantized=codec.quantized,
        segments=segments,
        reading=reading,
        explanation=explanation,
        notices=tuple(recording.notices()),
        layout=recording.layout,
    )


def _read(recording: Recording) -> np.ndarray:
    """Reading stops at the limit, so that a huge file is refused before it fills the memory."""
    blocks, size = [], 0
    for block in recording.blocks():
        blocks.append(block)
        size += block.size
        if max(size, recording.seconds * recording.rate * recording.channels) > MAX_SAMPLES:
            raise AudioError("An edit takes at most as many samples as half an hour of 48 kHz stereo.")
    if sum(block.shape[1] for block in blocks) < SHORTEST_SECONDS * recording.rate:
        raise AudioError(f"An edit needs at least {SHORTEST_SECONDS} s of audio.")
    return np.hstack(blocks)


def _wavers(segments: tuple[EditedSegment, ...]) -> bool:
    steadiness, energy = np.transpose([(segment.steadiness, segment.energy) for segment in segments])
    return bool(np.average(steadiness, weights=energy) < STEADY_AT_LEAST)


def _mean_reading(segments: list[EditedSegment]) -> Reading:
    def mean(figure: str) -> Any:
        pairs = [(getattr(segment.reading, figure), segment.energy) for segment in segments]
        values, weights = np.array([pair for pair in pairs if pair[0] is not None]).reshape(-1, 2).T
        return float(np.average(values, weights=weights)) if len(values) else None

    return Reading(mean("source_db"), mean("target_db"), mean("kept_db"), mean("purity"))
