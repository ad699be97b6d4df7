"""Results in memory. They play in a notebook and save in one call."""

import base64
import html
import tempfile
from dataclasses import dataclass, field
from functools import cached_property
from os import PathLike
from pathlib import Path

import numpy as np

from sonoprism.audio import Audio, write_audio
from sonoprism.separation.activity import Activity, Turn
from sonoprism.separation.outputs import refuse_existing, safe_gain, staging, write_rttm

NOTEBOOK_SECONDS = 300  # a notebook stores its players' audio


@dataclass(frozen=True, eq=False)
class Result:
    sources: Audio  # (rows, samples)
    sample_rate: int
    mixture: Audio = field(repr=False)  # what the network was given, (channels, samples)

    def save(
        self,
        folder: str | PathLike[str],
        stem: str = "audio",
        *,
        format: str = "wav",
        overwrite: bool = False,
    ) -> list[Path]:
        """Write the files that the command would write for an input named `stem`, less the JSON."""
        folder, gain = Path(folder), safe_gain(float(np.abs(self.sources).max()), format)
        with staging(folder, stem) as stage:
            for suffix, audio in self._parts().items():
                write_audio(stage / f"{stem}_{suffix}.{format}", audio * gain, self.sample_rate)
            self._save_labels(stage, stem)
            paths = [folder / path.name for path in sorted(stage.iterdir())]
            if not overwrite:
                refuse_existing(paths)
            return [(stage / path.name).replace(path) for path in paths]

    def _parts(self) -> dict[str, Audio]:
        """The (channels, samples) of each file, by the suffix of its name."""
        raise NotImplementedError

    def _save_labels(self, folder: Path, stem: str) -> None:
        pass

    def _repr_html_(self) -> str:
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

    @property
    def labels(self) -> list[str]:
        return track_labels(len(self.sources) // len(self.mixture), len(self.mixture))

    @property
    def residual(self) -> Audio:
        """What the tracks leave out: (channels, samples)."""
        return self.mixture - self._by_channel().sum(1)

    @cached_property
    def turns(self) -> list[Turn]:
        """Who spoke when."""
        turns = []
        for channel, tracks in enumerate(self._by_channel()):
            activity = Activity(self.sample_rate)
            activity.add(tracks)
            turns += [Turn(channel * len(tracks) + t.track, t.start, t.end) for t in activity.turns()]
        return sorted(turns, key=lambda turn: turn.start)

    def _by_channel(self) -> Audio:
        return self.sources.reshape(len(self.mixture), -1, self.sources.shape[1])

    def _parts(self) -> dict[str, Audio]:
        return dict(zip(self.labels, self.sources[:, None], strict=True))

    def _save_labels(self, folder: Path, stem: str) -> None:
        write_rttm(folder / f"{stem}.rttm", [f"{stem}_{label}" for label in self.labels], self.turns)


@dataclass(frozen=True, eq=False)
class Enhancement(Result):
    """`sources` has a row for each channel of the input."""

    @property
    def residual(self) -> Audio:
        """What was removed: (channels, samples)."""
        return self.mixture - self.sources

    def _parts(self) -> dict[str, Audio]:
        return {"enhanced": self.sources}


def channel_prefixes(channels: int) -> list[str]:
    return [f"ch{channel + 1}_" for channel in range(channels)] if channels > 1 else [""]


def track_labels(tracks: int, channels: int) -> list[str]:
    return [f"{prefix}{track + 1}" for prefix in channel_prefixes(channels) for track in range(tracks)]
