"""Who said what, and its files."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast

from sonoprism.audio.source import Source
from sonoprism.outputs import Manifest, Outputs
from sonoprism.outputs.destination import Destination
from sonoprism.publishing import Stage
from sonoprism.separation.files import FileJob, describe_input, public_name
from sonoprism.separation.options import FilePath
from sonoprism.transcribe.formats import WRITERS, as_text
from sonoprism.transcribe.segments import Segment
from sonoprism.versions import RESULT


@dataclass(frozen=True, eq=False)
class Transcript:
    segments: list[Segment]  # by their start
    speakers: list[str]  # by their track
    notices: list[str]
    source: Source = field(repr=False)
    model: str | None = field(repr=False)  # the separator
    asr: str = field(repr=False)
    settings: Mapping[str, Any] = field(repr=False)

    @property
    def text(self) -> str:
        """A line for each segment, with its time and its speaker."""
        return as_text(self.segments)

    def save(self, folder: FilePath, stem: str | None = None, *, overwrite: bool = False) -> Outputs:
        """Write what the command would."""
        job = FileJob(self.source.recording.path, Path(folder), stem, overwrite=overwrite)
        return write_transcript(job, self.settings, lambda _: self)


def write_transcript(
    job: FileJob, settings: Mapping[str, Any], produce: Callable[[Path], Transcript]
) -> Outputs:
    """`produce` is given a folder for working data, and is not called if the files are there already."""
    names = job.names("transcribe")
    writers = {names.beside(suffix): writer for suffix, writer in WRITERS.items()}

    def write(stage: Stage, destination: Destination) -> Outputs:
        destination.check(writers)  # before the slow work
        transcript = produce(stage.path)
        for name, writer in writers.items():
            (stage.path / name).write_text(writer(transcript.segments), encoding="utf-8")
        return destination.publish(stage, _manifest(transcript, destination, list(writers)), [])

    return job.unless_finished(names, settings, list(writers), write)


def _manifest(transcript: Transcript, destination: Destination, files: list[str]) -> Manifest:
    """The JSON is the manifest of the other files, with no tracks."""
    source = transcript.source
    manifest: Manifest = {
        "sonoprism_format": RESULT.version,
        "input": describe_input(source.recording.path, destination, source),
        "settings": destination.settings,
        "model": public_name(transcript.model),
        "sample_rate": source.recording.rate,
        "seconds": source.seconds,
        "gain_db": 0.0,
        "tracks": [],
        "notices": transcript.notices,
        "files": files,
    }
    said = {"speakers": transcript.speakers, "segments": list(map(_entry, transcript.segments))}
    return cast(Manifest, {**manifest, "asr": public_name(transcript.asr), **said})


def _entry(segment: Segment) -> dict[str, Any]:
    return {
        "speaker": segment.speaker,
        "start": segment.start,
        "end": segment.end,
        "text": segment.text,
        "language": segment.language,
        "doubtful": segment.doubtful,
        "words": [{"text": word.text, "start": word.start, "end": word.end} for word in segment.words],
    }
