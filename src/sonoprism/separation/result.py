"""Results in memory. They play in a notebook and save in one call."""

import base64
import html
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import ClassVar, Self

import numpy as np

from sonoprism.audio import Audio, write_audio
from sonoprism.audio.source import Source
from sonoprism.audio.stream import BLOCK_SECONDS
from sonoprism.outputs.names import Task, channel_prefixes, track_labels
from sonoprism.outputs.sound import safe_gain
from sonoprism.outputs.values import Piece, Rendering, Turn, all_notices
from sonoprism.separation.files import FileJob

NOTEBOOK_SECONDS = 300  # a notebook stores its players' audio


@dataclass(frozen=True, eq=False)
class Result:
    task: ClassVar[Task]

    sources: Audio  # (rows, samples)
    sample_rate: int
    mixture: Audio = field(repr=False)  # what the network was given, (channels, samples)
    start: float = field(default=0.0, kw_only=True)  # of a part of a stream: the seconds before it
    notices: list[str] = field(default_factory=list, kw_only=True)
    layout: str | None = field(default=None, kw_only=True, repr=False)  # where the mixture's channels play

    def save(
        self,
        folder: str | PathLike[str],
        stem: str = "audio",
        *,
        format: str = "wav",
        loudness: float | None = None,
        overwrite: bool = False,
    ) -> list[Path]:
        """Write what the command would for an input named `stem`. Gives the paths of the RTTM and sound."""

        def produce(scratch: Path) -> tuple[Source, list[Rendering]]:
            source = Source.open(self.mixture, self.sample_rate)
            recording = replace(source.recording, layout=self.layout, notices=lambda: self.notices)
            return replace(source, recording=recording), self._renderings()

        outputs = FileJob(None, Path(folder), stem, format, overwrite=overwrite, loudness=loudness).run(
            self.task, None, {}, produce
        )
        return [path for path in outputs.files if path.suffix == ".rttm"] + outputs.tracks

    def _renderings(self) -> list[Rendering]:
        raise NotImplementedError

    def _parts(self) -> dict[str, Audio]:
        """The (channels, samples) of each file, by the end of its name."""
        raise NotImplementedError

    def _pieces(self, mixture: Audio, sources: Audio) -> Iterator[Piece]:
        step = BLOCK_SECONDS * self.sample_rate
        for start in range(0, sources.shape[1], step):
            yield Piece(mixture[:, start : start + step], sources[:, start : start + step])

    def _repr_html_(self) -> str | None:
        if not self.sources.size:
            return None  # a notebook then shows the text
        samples = NOTEBOOK_SECONDS * self.sample_rate
        parts = {
            name: audio[:2, :samples] for name, audio in ({"input": self.mixture} | self._parts()).items()
        }
        gain = safe_gain(max(float(np.abs(audio).max()) for audio in parts.values()), "mp3")
        rows = []
        with tempfile.TemporaryDirectory() as folder:
            for name, audio in parts.items():
                write_audio(path := Path(folder, "player.mp3"), audio * gain, self.sample_rate)
                source = f"data:audio/mpeg;base64,{base64.b64encode(path.read_bytes()).decode()}"
                rows.append(
                    f'<tr><th>{html.escape(name)}</th><td><audio controls src="{source}"></audio></td>'
                )
        cut = f"<caption>The first {NOTEBOOK_SECONDS} s</caption>" if self.sources.shape[1] > samples else ""
        return f"<table>{cut}{''.join(rows)}</table>"


@dataclass(frozen=True, eq=False)
class Separation(Result):
    """`sources` has a row for each track. With `channel="each"`, each channel's tracks follow in turn."""

    task = "separate"

    turns: list[Turn] = field(default_factory=list, repr=False)  # who spoke when
    names: list[str | None] = field(default_factory=list)  # each track's person; None if not named
    # The input's channel that each track came from, counted from 1; None for a downmix.
    channels: list[int | None] = field(default_factory=list, repr=False)

    def __post_init__(self) -> None:
        for values in self.names, self.channels:
            values += [None] * (len(self.sources) - len(values))

    @classmethod
    def collect(cls, renderings: Sequence[Rendering], notices: Sequence[str] = ()) -> Self:
        """Reads the rendering of each channel into memory."""
        mixtures, sources = zip(*map(_joined, renderings), strict=True)
        turns: list[Turn] = []
        names: list[str | None] = []
        channels: list[int | None] = []
        for rendering in renderings:
            turns += [replace(turn, track=len(names) + turn.track) for turn in rendering.turns]
            names += rendering.names
            channels += [rendering.channel] * len(rendering.names)
        return cls(
            np.concatenate(sources) if len(sources) > 1 else sources[0],
            renderings[0].rate,
            np.concatenate(mixtures),
            sorted(turns, key=lambda turn: turn.start),
            names,
            channels,
            notices=all_notices(notices, renderings),
        )

    @property
    def labels(self) -> list[str]:
        """Each track's part of its file name."""
        by_channel = zip(channel_prefixes(len(self.mixture)), self._rows(), strict=True)
        return [prefix + label for prefix, rows in by_channel for label in track_labels(self.names[rows])]

    @property
    def residual(self) -> Audio:
        """What the tracks leave out: (channels, samples)."""
        return self.mixture - np.stack([self.sources[rows].sum(0) for rows in self._rows()])

    def _rows(self) -> list[slice]:
        """The tracks of each row of `mixture`. Channels may hold different numbers of people."""
        starts = [self.channels.index(channel) for channel in dict.fromkeys(self.channels)]
        return list(map(slice, starts, [*starts[1:], len(self.sources)], strict=True))

    def _renderings(self) -> list[Rendering]:
        return [
            Rendering(
                self._pieces(mixture[None], self.sources[rows]),
                self.sample_rate,
                self.names[rows],
                [
                    replace(t, track=t.track - rows.start)
                    for t in self.turns
                    if rows.start <= t.track < rows.stop
                ],
                self.channels[rows.start],
            )
            for mixture, rows in zip(self.mixture, self._rows(), strict=True)
        ]

    def _parts(self) -> dict[str, Audio]:
        return dict(zip(self.labels, self.sources[:, None], strict=True))


@dataclass(frozen=True, eq=False)
class Enhancement(Result):
    """`sources` has a row for each channel of the input."""

    task = "enhance"

    @classmethod
    def collect(cls, rendering: Rendering, notices: Sequence[str] = (), layout: str | None = None) -> Self:
        """Reads a rendering into memory. `layout` is the input's."""
        mixture, sources = _joined(rendering)
        layout = layout if rendering.channel is None else None
        return cls(sources, rendering.rate, mixture, notices=all_notices(notices, [rendering]), layout=layout)

    @property
    def residual(self) -> Audio:
        """What was removed: (channels, samples)."""
        return self.mixture - self.sources

    def _renderings(self) -> list[Rendering]:
        return [Rendering(self._pieces(self.mixture, self.sources), self.sample_rate)]

    def _parts(self) -> dict[str, Audio]:
        return {"enhanced": self.sources}


def _joined(rendering: Rendering) -> Piece:
    return Piece(*(np.concatenate(parts, axis=1) for parts in zip(*rendering.pieces, strict=True)))
