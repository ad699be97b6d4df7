"""Writing a separation's tracks, residuals and RTTM as its pieces arrive."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from sonoprism.audio import Audio
from sonoprism.separation.activity import Activity, Energies, Turn
from sonoprism.separation.files import Names, Written
from sonoprism.separation.outputs import rttm_name, write_rttm, write_tracks
from sonoprism.separation.pipeline import Piece

Channels = Mapping[int | None, Iterator[Piece]]  # by channel, counted from 1; None for the average


def track_order(energies: Energies, channels: int) -> list[int]:
    """With a microphone for each talker, track 1 of each channel is its loudest voice."""
    loudest_first = np.argsort(-energies.sum(1), kind="stable").tolist()
    return loudest_first if channels > 1 else sorted(loudest_first)


def write_separation(
    stage: Path, names: Names, channels: Channels, rate: int, timecode: int | None
) -> Written:
    count = len(names.tracks) // len(channels)
    peak, turns, entries = 0.0, [], []
    for index, (channel, pieces) in enumerate(channels.items()):
        activity, unsorted = Activity(rate), [stage / f"{track}.wav" for track in range(count)]
        residual = [stage / f"{name}.wav" for name in names.residuals[index : index + 1]]
        blocks = (_rows(piece, activity, bool(residual)) for piece in pieces)
        peak = max(peak, write_tracks(unsorted + residual, blocks, rate, timecode))
        spoken = activity.turns()
        for row, track in enumerate(track_order(activity.energies(), len(channels)), index * count):
            unsorted[track].replace(stage / f"{names.tracks[row]}.wav")
            own = [Turn(row, turn.start, turn.end) for turn in spoken if turn.track == track]
            entries.append(_entry(names.tracks[row], channel, own))
            turns += own
    write_rttm(stage / f"{names.manifest}.rttm", names.tracks, sorted(turns, key=lambda turn: turn.start))
    return Written(rate, activity.samples, peak, entries)


def _rows(piece: Piece, activity: Activity, residual: bool) -> list[Audio]:
    activity.add(piece.sources)
    return [*piece.sources[:, None], *([piece.mixture - piece.sources.sum(0)] if residual else [])]


def _entry(name: str, channel: int | None, turns: list[Turn]) -> dict[str, Any]:
    return {
        "label": rttm_name(name),
        "channel": channel or "average",
        "speech_seconds": round(sum(turn.end - turn.start for turn in turns), 3),
        "turns": [[round(turn.start, 3), round(turn.end, 3)] for turn in turns],
    }
