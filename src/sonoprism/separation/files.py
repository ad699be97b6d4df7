"""From a result to its finished files, as a stream. The command, the page and `save` all write here."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from math import log10
from pathlib import Path
from typing import Any

from sonoprism.audio.source import Progress, Source
from sonoprism.background import cores
from sonoprism.errors import AudioError, OutputError, naming
from sonoprism.outputs.destination import Destination
from sonoprism.outputs.labels import write_audacity, write_rttm
from sonoprism.outputs.loudness import check_loudness
from sonoprism.outputs.manifest import Input, Manifest, Outputs, file_digest, manifest_turns
from sonoprism.outputs.names import Names, Task
from sonoprism.outputs.ownership import Paths, Protected
from sonoprism.outputs.plan import Plan, plan_enhancement, plan_separation, single_files
from sonoprism.outputs.sound import write_levelled, write_sounds
from sonoprism.outputs.values import Rendering, all_notices
from sonoprism.publishing import Stage, staging
from sonoprism.report.page import require_report
from sonoprism.versions import RESULT

# Given a folder for working data, it gives the input, and a rendering of each channel that is processed.
type Produce = Callable[[Path], tuple[Source, Sequence[Rendering]]]


@dataclass(frozen=True)
class FileJob:
    path: Path | None  # the input; None for audio in memory
    folder: Path
    stem: str | None = None  # the start of every output's name; the input's by default
    format: str = "wav"
    residual: bool = False  # also write what the tracks leave out
    report: bool = False  # also write a page to look at and listen to the results
    overwrite: bool = False
    protect: Paths = ()  # other inputs, which no output may replace
    progress: Progress | None = None  # called once the pieces are read. If it raises, no file is left behind
    loudness: float | None = None  # LUFS, for each track
    threads: int = field(default_factory=cores)

    def run(self, task: Task, model: str | None, settings: Mapping[str, Any], produce: Produce) -> Outputs:
        """Write what `produce` gives, unless the outputs of this input and these settings are there.

        `settings` is whatever decides the output besides the input. It goes into the JSON.
        """
        names = self.names(task)
        report = [names.report] * self.report

        def write(stage: Stage, destination: Destination) -> Outputs:
            # Turns are corrected where they were written, and given back with --turns.
            given = [name for name in names.turns if self.folder / name in destination.inputs]
            extras = [name for name in names.turns if name not in given] + report
            destination.check(extras)
            source, renderings = produce(stage.path)
            plan = self._plan(names, source, renderings)
            destination.check(plan.files)
            heartbeat = partial(self.progress or (lambda *_: None), source.seconds, source.seconds)
            samples, gain, off_target = self._write_sounds(stage.path, plan, heartbeat)
            _write_turns(stage.path, names, plan)
            manifest = self._describe(destination, model, source, renderings, plan, samples, gain)
            manifest["files"] += extras
            manifest["notices"] += off_target
            if self.report:
                from sonoprism.report.listening import write_report

                write_report(stage.path / names.report, manifest, source, heartbeat, self.threads)
            notices = [f"{self.folder / name} is an input, so it was not written again" for name in given]
            return destination.publish(stage, manifest, notices, self.threads)

        return self.unless_finished(names, self._with_sound(settings), report, write)

    def check(self, task: Task, settings: Mapping[str, Any]) -> None:
        """Raises if `run` would find its one sound file's place taken: for jobs that share their work."""
        names = self.names(task)
        destination = self._destination(names, self._with_sound(settings))
        if not destination.finished([]):
            destination.check(single_files(names, self.residual))

    def _with_sound(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        return {**settings, "format": self.format, "residual": self.residual, "loudness": self.loudness}

    def unless_finished(
        self,
        names: Names,
        settings: Mapping[str, Any],
        wanted: Sequence[str],
        write: Callable[[Stage, Destination], Outputs],
    ) -> Outputs:
        """The earlier outputs, if they are of this job and include the files `wanted`; else `write`'s."""
        destination = self._destination(names, settings)
        if finished := destination.finished(wanted):  # before the lock, which a read-only folder refuses
            return finished
        with staging(self.folder, names.manifest) as stage:
            destination = replace(destination)  # another run may have ended since the manifest was read
            return destination.finished(wanted) or write(stage, destination)

    def _write_sounds(
        self, folder: Path, plan: Plan, heartbeat: Callable[[], None]
    ) -> tuple[int, float, list[str]]:
        if self.loudness is None:
            return *write_sounds(folder, plan.groups, self.format, heartbeat, self.threads), []
        return write_levelled(
            folder, plan.groups, self.format, heartbeat, plan.tracks, self.loudness, self.threads
        )

    def names(self, task: Task) -> Names:
        """Also checks the options, before any work."""
        from sonoprism.audio.writer import find_format

        find_format(self.format, 1)
        check_loudness(self.loudness)
        if self.report:
            require_report()
        stem = self.stem or (self.path.stem if self.path else "audio")
        if Path(f"{stem}_").name != f"{stem}_" or "\0" in stem:
            raise OutputError(f"the stem {stem!r} must be part of a file's name, with no folder")
        return Names(stem, task, self.format)

    def _destination(self, names: Names, settings: Mapping[str, Any]) -> Destination:
        digest = None
        if self.path:
            with naming(self.path):
                if self.path.exists() and not self.path.is_file():  # reading a pipe would drain it
                    raise AudioError("it is not a regular file")
                digest = file_digest(self.path)
        stored = json.loads(json.dumps(dict(settings)))
        inputs = Protected(self.protect, [self.path] if self.path else [])
        return Destination(self.folder / names.manifest, digest, stored, self.overwrite, inputs)

    def _plan(self, names: Names, source: Source, renderings: Sequence[Rendering]) -> Plan:
        recording = source.recording
        timecode = recording.timecode and recording.timecode * renderings[0].rate // recording.rate
        if names.task == "separate":
            return plan_separation(names, renderings, self.residual, timecode)
        return plan_enhancement(names, renderings[0], self.residual, timecode, recording.layout)

    def _describe(
        self,
        destination: Destination,
        model: str | None,
        source: Source,
        renderings: Sequence[Rendering],
        plan: Plan,
        samples: int,
        gain: float,
    ) -> Manifest:
        """Tracks are shared with their JSON, so it names no folder of the user's."""
        from sonoprism.audio.writer import find_format

        rate = renderings[0].rate
        return {
            "sonoprism_format": RESULT.version,
            "input": describe_input(self.path, destination, source),
            "settings": destination.settings,
            "model": public_name(model),
            "sample_rate": find_format(self.format, 1).nearest_rate(rate),
            "seconds": samples / rate,
            "gain_db": round(20 * log10(gain), 3),
            "tracks": plan.tracks,
            "notices": all_notices(source.notices, renderings),
            "files": plan.files,
        }


def describe_input(path: Path | None, destination: Destination, source: Source) -> Input:
    return {
        "path": path.name if path else None,
        "sha256": destination.input_sha256,
        "sample_rate": source.recording.rate,
        "channels": source.recording.channels,
        "samples": source.survey.samples,
    }


def public_name(model: str | None) -> str | None:
    """A model's name, with no folder of the user's."""
    return model if model is None or "://" in model else Path(model).name


def _write_turns(folder: Path, names: Names, plan: Plan) -> None:
    if names.turns:
        rttm, audacity = names.turns
        speakers, turns = [track["label"] for track in plan.tracks], manifest_turns(plan.tracks)
        write_rttm(folder / rttm, names.stem, speakers, turns)
        write_audacity(folder / audacity, speakers, turns)
