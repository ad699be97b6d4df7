"""An edited recording, and the report on it."""

import math
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from sonoprism.audio import read_audio, resample, write_audio
from sonoprism.audio.stream import fit_length
from sonoprism.codec.edit.verdict import Claim, Outcome, Reading, judge, overall
from sonoprism.codec.geometry.pitch import name_pitch
from sonoprism.outputs.sound import safe_gain
from sonoprism.publishing import replacing
from sonoprism.versions import EDIT_REPORT

WORDS = {"worked": "worked", "partial": "worked in part", "failed": "failed"}
COMPARED = {
    "frames": "frame swap, no Gabor basis",
    "signature": "Gabor signature swap",
    "paper": "the paper's bin swap alone",
    "waveform": "waveform shift, no codec",
}
MOST_LISTED = 8


@dataclass(frozen=True)
class EditResult:
    audio: np.ndarray  # float32, in the input's shape
    sample_rate: int
    from_hz: float
    to_hz: float
    harmonic: bool
    method: str
    codec: str
    quantized: bool
    settings: dict[str, Any]  # the codec's, such as its revision and bandwidth
    comparison: dict[str, Reading]  # each method on the loudest moved note
    original: np.ndarray = field(repr=False)  # (channels, samples)
    claims: tuple[Claim, ...] = field(repr=False)
    times: tuple[float, float] = (0, math.inf)  # between which the pitch was to move
    notices: tuple[str, ...] = ()  # about the input, such as damage
    layout: str | None = None  # the input's, as "5.1"

    @cached_property
    def segments(self) -> tuple[Reading, ...]:
        """One for each note of each channel, measured on `audio`."""
        asked = (self.from_hz, *self.times)
        return tuple(judge(self.original, np.atleast_2d(self.audio), self.sample_rate, self.claims, asked))

    @property
    def outcome(self) -> Outcome:
        """It worked only if every note did."""
        return overall(self.segments)

    @property
    def reading(self) -> Reading:
        """The strongest of the notes that did worst."""
        return max(self.segments, key=lambda note: (list(WORDS).index(note.outcome), note.energy))

    @property
    def explanation(self) -> str:
        """Why it fell short, if it did."""
        if self.outcome == "worked":
            return ""
        note, frames, ours = self.reading, self.comparison.get("frames"), self.comparison.get(self.method)
        words = f"From {note.start_seconds:g} to {note.end_seconds:g} s, {', and '.join(note.shortfalls)}."
        if not (ours and ours.shortfalls and frames):
            return words
        if not frames.shortfalls:
            return f"{words} {self.codec} can reproduce the new pitch: a frame swap works (--method frames)."
        if not self.comparison["probe"].shortfalls:
            return (
                f"{words} {self.codec} can't reproduce this sound at "
                f"{self.to_hz:.1f} Hz: the probe itself is right."
            )
        return f"{words} The probe already falls short, before {self.codec} encodes it."

    def summary(self) -> str:
        note, count = self.reading, len(self.segments)
        lines = [f"Moving {name_pitch(note.measured_hz)} to {name_pitch(self.to_hz)} {WORDS[self.outcome]}."]
        if count > 1:
            worked = sum(each.outcome == "worked" for each in self.segments)
            lines.append(f"  {worked} of {count} notes, counted in each channel, met every goal.")
        listed = sorted(self.segments, key=lambda each: each.outcome == "worked")[:MOST_LISTED]
        rows = {
            f"{each.start_seconds:g}-{each.end_seconds:g} s, channel {each.channel + 1}": each
            for each in listed
        }
        lines += [
            _row("", "heard at", "new pitch", "old energy", "level", ""),
            *map(_reading_row, rows, rows.values(), strict=True),
        ]
        lines.append(_row("goal", "", ">= 70%", "< 3%", "± 6 dB", ""))
        if self.comparison:
            lines.append("On the loudest note, by each method:")
            for name, label in COMPARED.items():
                if name in self.comparison:
                    lines.append(
                        _reading_row(label + " (used)" * (name == self.method), self.comparison[name])
                    )
        if bandwidth := self.quantized and self.settings.get("bandwidth_kbps"):
            lines.append(
                f"{self.codec} ran at {bandwidth:g} kbit/s, with {self.settings['codebooks']} codebooks."
            )
        return "\n".join([*lines, self.explanation]).rstrip()

    def to_dict(self) -> dict[str, Any]:
        keys = (
            "outcome",
            "from_hz",
            "to_hz",
            "harmonic",
            "method",
            "codec",
            "quantized",
            "settings",
            "explanation",
            "notices",
        )
        return {
            **EDIT_REPORT.stamp(),
            **asdict(self.reading),
            **{key: getattr(self, key) for key in keys},
            "segments": list(map(_figures, self.segments)),
            "comparison": {name: _figures(reading) for name, reading in self.comparison.items()},
        }

    def save(self, path: str | Path) -> float:
        """In the format that the suffix names. An existing file is replaced only by a complete one.

        Returns the gain in dB, which is below 0 if the format would otherwise have clipped.
        """
        gain = safe_gain(float(np.abs(self.audio).max()), Path(path).suffix[1:].lower())
        with replacing(path) as staged:
            write_audio(staged, self.audio * gain, self.sample_rate, layout=self.layout)
        return 20 * math.log10(gain)

    def as_written(self, path: str | Path, gain_db: float = 0.0) -> EditResult:
        """The same edit, judged from a file that `save` wrote with that gain."""
        audio, rate = read_audio(path)
        audio = fit_length(resample(audio, rate, self.sample_rate), self.original.shape[1])
        return replace(self, audio=audio.reshape(self.audio.shape) * 10 ** (-gain_db / 20))


def _figures(reading: Reading) -> dict[str, Any]:
    return asdict(reading) | {"outcome": reading.outcome}


def _row(label: str, *cells: str) -> str:
    return f"  {label:<34}{''.join(f'{cell:>11}' for cell in cells[:-1])}  {cells[-1]}".rstrip()


def _reading_row(label: str, note: Reading) -> str:
    figures = (
        ("{:.1f} Hz", note.heard_hz),
        ("{:.0%}", note.heard_new),
        ("{:.1%}", note.old_energy),
        ("{:+z.1f} dB", note.target_db),
    )
    return _row(
        label, *("-" if value is None else form.format(value) for form, value in figures), note.outcome
    )
