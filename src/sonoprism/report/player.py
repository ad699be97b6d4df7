"""The player of the listening report and the web page: lanes of sound on one timeline, with one playhead."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from sonoprism.outputs.values import Turn
from sonoprism.report.lanes import Lane, Span
from sonoprism.report.spectrogram import COLUMNS, picture_uri, pictures

TICK_SECONDS = (0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 14400)
MOST_TICKS = 7
LISTED_TURNS = 1000
TALL_LANES = 5  # more are drawn low, so that a screen holds them


def player(
    lanes: Sequence[Lane],
    powers: Sequence[np.ndarray],
    sounds: Sequence[str | None],
    span: Span,
    clips: Mapping[tuple[int, Turn], str] | None = None,
) -> dict[str, Any]:
    """What player.html shows. `powers` are spectrograms of `span`, and `sounds` are URLs that play it.

    A lane's turn in `clips` is played from that URL, which starts where the turn does.
    """
    start, end = span
    drawn = pictures(powers, [lane.colour for lane in lanes])
    rows, low = [], len(lanes) > TALL_LANES
    listed: list[dict[str, Any]] = []
    for index, (lane, picture, sound) in enumerate(zip(lanes, drawn, sounds, strict=True)):
        turns = [(turn, max(turn.start, start), min(turn.end, end)) for turn in lane.turns_in(span)]
        spans = [(first, last) for _, first, last in turns]
        row = {
            "index": index,
            "label": lane.label,
            "colour": lane.colour,
            "picture": picture_uri(picture.reduce((1, 2)) if low else picture),
            "sound": sound,
            "bars": None if lane.turns is None else _bars(spans, span),
            "speaks": spoken_length(sum(last - first for first, last in spans)) if spans else None,
        }
        rows.append(row)
        listed += [
            {
                "lane": row,
                "time": round(first - start, 3),
                "when": f"{clock(first, 1)} to {clock(last, 1)}",
                "left": _percent(first - start, span),
                "width": _percent(last - first, span),
                "doubtful": turn.doubtful,
                "clip": (clips or {}).get((index, turn)),
            }
            for turn, first, last in turns
        ]
    listed.sort(key=lambda turn: turn["time"])
    doubts = [turn for turn in listed if turn["doubtful"]]
    return {
        "start": start,
        "end": end,
        "time": clock(start),
        "lanes": rows,
        "low": low,
        "ticks": _ticks(span),
        "columns": COLUMNS,
        "turns": listed[:LISTED_TURNS],
        "turn_count": len(listed),
        "doubts": doubts[:LISTED_TURNS],
        "doubt_count": len(doubts),
    }


def clock(seconds: float, decimals: int = 0) -> str:
    """As 0:07, 12:34.5 or 1:02:03."""
    minutes, rest = divmod(round(seconds, decimals), 60)
    hours, minutes = divmod(int(minutes), 60)
    front = f"{hours}:{minutes:02}" if hours else str(minutes)
    return f"{front}:{rest:0{3 + decimals if decimals else 2}.{decimals}f}"


def spoken_length(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds < 60 else clock(seconds)


def _percent(seconds: float, span: Span) -> float:
    return round(100 * seconds / (span[1] - span[0]), 2)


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
    return [(_percent(time - start, span), clock(time, int(step < 1))) for time in times.tolist()]
