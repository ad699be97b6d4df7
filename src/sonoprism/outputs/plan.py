"""From renderings to the sound files that they make, and what the manifest says of each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import cast

import numpy as np

from sonoprism.audio import Audio
from sonoprism.outputs.manifest import Track, turn_entries
from sonoprism.outputs.names import MARKS, Names, channel_prefixes, rttm_name, track_labels
from sonoprism.outputs.sound import Sounds
from sonoprism.outputs.values import Rendering


@dataclass(frozen=True)
class Plan:
    groups: list[Sounds]
    tracks: list[Track]

    @property
    def files(self) -> list[str]:
        """The tracks, and then the residuals."""
        tracks = [track["file"] for track in self.tracks]
        return list(dict.fromkeys(chain(tracks, *(sounds.names for sounds in self.groups))))


def plan_separation(
    names: Names, renderings: Sequence[Rendering], residual: bool, timecode: int | None
) -> Plan:
    """A mono file for each track of each channel."""

    def blocks(rendering: Rendering) -> Iterator[Audio]:
        for mixture, sources in rendering.pieces:
            yield (np.concatenate([sources, mixture - sources.sum(0)]) if residual else sources)[:, None]

    groups, tracks = [], []
    for prefix, rendering in zip(channel_prefixes(len(renderings)), renderings, strict=True):
        labels = track_labels(rendering.names) + ["residual"] * residual
        files = [names.sound(prefix + label) for label in labels]
        groups.append(Sounds(files, blocks(rendering), rendering.rate, timecode))
        for row, name in enumerate(rendering.names):
            entry = {
                "file": files[row],
                "label": rttm_name(f"{names.stem}_{prefix}{labels[row]}"),
                "name": name,
                "channel": rendering.channel or "average",
            }
            own = [turn for turn in rendering.turns if turn.track == row]
            tracks.append(cast(Track, entry | turn_entries(own)))
    return Plan(groups, tracks)


def single_files(names: Names, residual: bool) -> list[str]:
    """The sound files of a task that keeps its input's channels in one."""
    mark = MARKS[names.task]
    return [names.sound(mark), *[names.sound(f"{mark}_residual")] * residual]


def plan_enhancement(
    names: Names, rendering: Rendering, residual: bool, timecode: int | None, layout: str | None
) -> Plan:
    """One file with all the channels."""
    files = single_files(names, residual)
    blocks = (
        np.stack([speech, mixture - speech]) if residual else speech[None]
        for mixture, speech in rendering.pieces
    )
    layout = layout if rendering.channel is None else None
    return Plan([Sounds(files, blocks, rendering.rate, timecode, layout)], [{"file": files[0]}])
