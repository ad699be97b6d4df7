"""The player of the listening report and the web page: lanes of sound that share one playhead."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from sonoprism.audio import Audio
from sonoprism.audio.recording import Recording, downmix, open_recording
from sonoprism.report.spectrogram import COLUMNS, picture_uri, pictures

ORIGINAL = "#7a8494"
COLOURS = ("#2f7bf0", "#e8700f", "#12a06a", "#b052d8")
TICK_SECONDS = (0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 14400)
MOST_TICKS = 7
LISTED_TURNS = 1000

Span = tuple[float, float]  # seconds


@dataclass(frozen=True)
class Lane:
    label: str
    colour: str
    recording: Recording
    turns: Sequence[Span] | None = None  # None if it is not one voice
    channel: int | str | None = None  # from 1, or "average". None keeps mono or stereo as it is
    gain: float = 1.0

    @property
    def channels(self) -> int:
        return 2 if self.recording.channels == 2 and not self.channel else 1

    def blocks(self) -> Iterator[Audio]:
        for block in self.recording.blocks():
            if self.channels == 1:
                block = downmix(block, self.channel if isinstance(self.channel, int) else None)
            yield block * np.float32(self.gain)


def manifest_lanes(description: dict[str, Any], folder: Path) -> list[Lane]:
    """The input as the network heard it, and then its tracks, for each channel that a manifest lists."""
    settings, gain = description["settings"], 10 ** (description["gain_db"] / 20)
    original = open_recording(
        description["input"]["path"], settings["input_rate"], settings["start"], settings["duration"]
    )
    channels: dict[Any, list[dict[str, Any]]] = {}
    for track in description["tracks"]:
        channels.setdefault(track.get("channel", settings["channel"]), []).append(track)
    lanes = []
    for channel, tracks in channels.items():
        place = f", channel {channel}" if len(channels) > 1 else ""
        lanes.append(Lane(f"Original{place}", ORIGINAL, original, channel=channel, gain=gain))
        for number, track in enumerate(tracks):
            label = f"Voice {number + 1}{place}" if "turns" in track else "Enhanced"
            recording = open_recording(folder / track["file"], None, 0, None)
            lanes.append(Lane(label, COLOURS[number % len(COLOURS)], recording, track.get("turns")))
    return lanes


def player(
    lanes: Sequence[Lane], powers: Sequence[np.ndarray], sounds: Sequence[str] | None, span: Span
) -> dict[str, Any]:
    """What player.html shows. `powers` are spectrograms of `span`, and `sounds` are URLs that play it."""
    start, end = span
    drawn = pictures(powers, [lane.colour for lane in lanes])
    rows, listed = [], []
    for index, (lane, picture) in enumerate(zip(lanes, drawn, strict=True)):
        turns = [(max(a, start), min(b, end)) for a, b in lane.turns or [] if a < end and b > start]
        listed += [(a, b, index) for a, b in turns]
        rows.append(
            {
                "index": index,
                "label": lane.label,
                "colour": lane.colour,
                "picture": picture_uri(picture),
                "sound": sounds[index] if sounds else None,
                "bars": None if lane.turns is None else _bars(turns, span),
                "speaks": spoken_length(sum(b - a for a, b in turns)) if turns else None,
            }
        )
    return {
        "start": start,
        "end": end,
        "time": clock(start),
        "lanes": rows,
        "plays": bool(sounds),
        "ticks": _ticks(span),
        "columns": COLUMNS,
        "turns": [(a, clock(a, 1), clock(b, 1), rows[i]) for a, b, i in sorted(listed)[:LISTED_TURNS]],
        "turn_count": len(listed),
    }


def clock(seconds: float, decimals: int = 0) -> str:
    """As 0:07, 12:34.5 or 1:02:03."""
    minutes, rest = divmod(round(seconds, decimals), 60)
    hours, minutes = divmod(int(minutes), 60)
    front = f"{hours}:{minutes:02}" if hours else str(minutes)
    return f"{front}:{rest:0{3 + decimals if decimals else 2}.{decimals}f}"


def spoken_length(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds < 60 else clock(seconds)


def _bars(turns: Sequence[Span], span: Span) -> str:
    """An SVG path. Turns that meet at the picture's resolution are joined, so that its size has a bound."""
    bars: list[list[int]] = []
    for turn in turns:
        left, right = (round(COLUMNS * (time - span[0]) / (span[1] - span[0])) for time in turn)
        if not bars or left > bars[-1][1]:
            bars.append([left, left + 1])
        bars[-1][1] = max(bars[-1][1], right)
    return "".join(f"M{left} 0H{right}V1H{left}" for left, right in bars)


def _ticks(span: Span) -> list[tuple[float, str]]:
    """Each tick's place, in percent, and its label."""
    start, length = span[0], span[1] - span[0]
    step = next((step for step in TICK_SECONDS if length / step <= MOST_TICKS), length)
    times = np.arange(np.ceil(start / step), (start + 0.9 * length) / step) * step
    return [(round(100 * (time - start) / length, 2), clock(time, int(step < 1))) for time in times.tolist()]
