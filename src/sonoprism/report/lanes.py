"""The rows of a timeline: the input as the network heard it, and the tracks that were made from it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np

from sonoprism.audio import Audio
from sonoprism.audio.channels import downmix
from sonoprism.audio.recording import open_recording
from sonoprism.audio.source import Source
from sonoprism.outputs.manifest import Manifest, Track, manifest_turns
from sonoprism.outputs.values import Turn

ORIGINAL = "#7a8494"
# One for each person. Neighbours differ most, and all show on a light and on a dark page.
COLOURS = (
    *("#2f7bf0", "#e8700f", "#12a06a", "#b052d8", "#e0405a", "#0aa5c2", "#a8910a", "#e85fb0", "#6f66f0"),
    *("#62a81c", "#b5713f", "#4f9be8", "#c2388f", "#2f9e96", "#f0805f", "#9a7fe0", "#869440", "#d07888"),
    *("#4f7fa8", "#c9952b"),
)

type Span = tuple[float, float]  # seconds


@dataclass(frozen=True)
class Lane:
    label: str
    colour: str
    blocks: Callable[[], Iterator[Audio]]
    rate: int
    channels: int  # 1 or 2, as every browser plays
    file: Path | None = None  # of a track
    turns: Sequence[Turn] | None = None  # None if it is not one voice

    @classmethod
    def of_file(cls, label: str, colour: str, file: Path, turns: Sequence[Turn] | None = None) -> Self:
        track = open_recording(file)
        if track.channels <= 2:
            return cls(label, colour, track.blocks, track.rate, track.channels, file, turns)
        return cls(
            label, colour, lambda: (downmix(b, None) for b in track.blocks()), track.rate, 1, file, turns
        )

    @classmethod
    def of_input(
        cls, label: str, source: Source, *, stereo: bool, channel: int | None = None, gain: float = 1.0
    ) -> Self:
        """Both channels if `stereo`. Otherwise `channel`, counted from 1, or the source's own downmix."""
        read = source.recording.blocks if stereo else partial(source.mono, channel)

        def blocks() -> Iterator[Audio]:
            return (block * np.float32(gain) for block in read())

        return cls(label, ORIGINAL, blocks, source.recording.rate, 2 if stereo else 1)

    def turns_in(self, span: Span) -> list[Turn]:
        return [turn for turn in self.turns or () if turn.start < span[1] and turn.end > span[0]]


def result_lanes(description: Manifest, source: Source, folder: Path) -> list[Lane]:
    """The input and then its tracks, for each channel of a result whose files are in `folder`."""
    gain = 10 ** (description["gain_db"] / 20)
    channels: dict[Any, list[Track]] = {}
    for track in description["tracks"]:
        channels.setdefault(track.get("channel", description["settings"].get("channel")), []).append(track)
    lanes = []
    for channel, tracks in channels.items():
        place = f", channel {channel}" if len(channels) > 1 else ""
        made = [_track_lane(track, row, place, folder) for row, track in enumerate(tracks)]
        number = channel if isinstance(channel, int) else None
        stereo = made[0].channels == 2
        lanes += [Lane.of_input(f"Original{place}", source, stereo=stereo, channel=number, gain=gain), *made]
    return lanes


def unnamed(row: int) -> str:
    """What a person is called until they are given a name."""
    return f"Voice {row + 1}"


def _track_lane(track: Track, row: int, place: str, folder: Path) -> Lane:
    colour, file = COLOURS[row % len(COLOURS)], folder / track["file"]
    if "turns" not in track:
        return Lane.of_file(f"Enhanced{place}", colour, file)
    return Lane.of_file((track.get("name") or unnamed(row)) + place, colour, file, manifest_turns([track]))
