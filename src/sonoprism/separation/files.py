"""From one file to its finished outputs, as a stream, in constant memory."""

from collections.abc import Callable, Container
from dataclasses import asdict, dataclass, fields
from math import log10
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from sonoprism.audio.recording import open_recording
from sonoprism.report.page import require_report
from sonoprism.separation.destination import Destination, FileId, Outputs
from sonoprism.separation.options import Options, Progress
from sonoprism.separation.outputs import encode, safe_gain, staging
from sonoprism.separation.pipeline import Pipeline, Source


class Names(NamedTuple):
    """The outputs of one input, without their suffixes."""

    manifest: str
    tracks: list[str]
    residuals: list[str]
    rttm: bool


class Written(NamedTuple):
    """What a pipeline left in the staging folder, as float WAVs."""

    rate: int
    samples: int
    peak: float
    tracks: list[dict[str, Any]]  # what the manifest says of each, besides its file


@dataclass(frozen=True)
class FileJob:
    """The fields after `folder` are keyword options of `separate_file` and `enhance_file`."""

    path: Path
    folder: Path
    stem: str  # the start of every output's name; the input's by default
    format: str = "wav"
    residual: bool = False  # also write what the tracks leave out
    report: bool = False  # also write a page to look at and listen to the results
    overwrite: bool = False
    protect: Container[FileId] = ()  # other inputs, which no output may replace
    sample_rate: int | None = None  # for a file with no header
    progress: Progress | None = None  # if it raises, no file is left behind

    @classmethod
    def take(
        cls, path: str | PathLike[str], folder: str | PathLike[str], options: dict[str, Any]
    ) -> "FileJob":
        """Removes its own options from `options`."""
        own = {field.name: options.pop(field.name) for field in fields(cls) if field.name in options}
        return cls(Path(path), Path(folder), own.pop("stem", None) or Path(path).stem, **own)

    def input_channels(self) -> int:
        return open_recording(self.path, self.sample_rate, 0, None).channels

    def run(
        self,
        pipeline: Pipeline,
        options: Options,
        names: Names,
        write: Callable[[Source, Path], Written],
        channels: int = 1,
    ) -> Outputs:
        """Have `write` fill a staging folder with files of `channels` each, unless the outputs exist."""
        from sonoprism.audio.writer import find_format

        if self.report:
            require_report()
        format = find_format(self.format, channels)
        destination = self._destination(names, pipeline.settings() | asdict(options))
        if finished := destination.finished():
            return finished
        with staging(self.folder, names.manifest) as stage:
            source = Source.open(self.path, self.sample_rate, options, self.progress)
            written = write(source, stage)
            gain = safe_gain(written.peak, self.format)
            for name in names.tracks + names.residuals:
                for _ in encode(stage / f"{name}.wav", self.format, gain):
                    source.advance(0)
            tracks = zip(names.tracks, written.tracks, strict=True)
            result = {
                "model": pipeline.name,
                "sample_rate": format.nearest_rate(written.rate),
                "seconds": written.samples / written.rate,
                "gain_db": round(20 * log10(gain), 3),
                "tracks": [{"file": f"{name}.{self.format}"} | entry for name, entry in tracks],
            }
            recording = source.recording
            input = {"sample_rate": recording.rate, "channels": recording.channels}
            description = destination.describe(input | {"samples": source.survey.samples}, result)
            if self.report:
                from sonoprism.report.listening import write_report

                write_report(stage / f"{names.manifest}.html", description, lambda: source.advance(0))
            return destination.publish(stage, description)

    def _destination(self, names: Names, settings: dict[str, Any]) -> Destination:
        files = [f"{name}.{self.format}" for name in names.tracks + names.residuals]
        files += [f"{names.manifest}.rttm"] * names.rttm + [f"{names.manifest}.html"] * self.report
        settings |= {"format": self.format, "residual": self.residual, "input_rate": self.sample_rate}
        manifest = self.folder / f"{names.manifest}.json"
        return Destination(self.path, manifest, files, settings, self.overwrite, self.protect)
