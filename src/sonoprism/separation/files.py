"""The calls that take a file and write its outputs as a stream, in constant memory."""

from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass
from math import log10
from pathlib import Path
from typing import Any

from sonoprism.separation.destination import Destination, FileId, Outputs
from sonoprism.separation.outputs import encode, safe_gain, staging
from sonoprism.separation.pipeline import Source


@dataclass(frozen=True)
class Written:
    """What a pipeline left in the staging folder, as float WAVs."""

    rate: int
    samples: int
    peak: float
    tracks: list[dict[str, Any]]  # each one's entry in the manifest


@dataclass(frozen=True)
class FileJob:
    source: Path
    manifest: Path
    audio_stems: Sequence[str]
    other_names: Sequence[str]
    format: str
    model: str
    settings: dict[str, Any]

    def run(
        self,
        open_source: Callable[[], Source],
        write: Callable[[Source, Path], Written],
        overwrite: bool,
        protect: Container[FileId],
    ) -> Outputs:
        from sonoprism.audio.writer import FORMATS

        names = [*(f"{stem}.{self.format}" for stem in self.audio_stems), *self.other_names]
        settings = self.settings | {"format": self.format}
        destination = Destination(self.source, self.manifest, names, settings, overwrite, protect)
        if finished := destination.finished():
            return finished
        source = open_source()
        rate, samples = source.recording.rate, source.survey.samples
        with staging(self.manifest.parent, self.manifest.stem) as stage:
            written = write(source, stage)
            gain = safe_gain(written.peak, self.format)
            for stem in self.audio_stems:
                for _ in encode(stage / f"{stem}.wav", self.format, gain):
                    source.advance(0)
            input = {"sample_rate": rate, "channels": source.recording.channels, "samples": samples}
            result = {
                "model": self.model,
                "sample_rate": FORMATS[self.format].nearest_rate(written.rate),
                "seconds": written.samples / written.rate,
                "gain_db": round(20 * log10(gain), 3),
                "tracks": written.tracks,
            }
            return destination.publish(stage, input, result)
