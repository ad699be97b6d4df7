"""What each button does: it fills a result's folder, and gives the HTML that presents it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sonoprism.audio import Audio
from sonoprism.audio.recording import open_recording
from sonoprism.audio.writer import AudioWriter
from sonoprism.codec.pitch import parse_pitch
from sonoprism.codec.presets import PRESETS
from sonoprism.errors import SonoprismError
from sonoprism.report.page import render_page
from sonoprism.report.player import COLOURS, ORIGINAL, Lane, manifest_lanes, player
from sonoprism.report.spectrogram import spectrogram
from sonoprism.separation.destination import Outputs
from sonoprism.separation.enhancer import Enhancer
from sonoprism.separation.separator import Separator
from sonoprism.web.store import Store
from sonoprism.web.worker import Job

MAX_HOURS = 6  # a small compressed file can fill a disk with its tracks


@dataclass
class Tasks:
    store: Store
    separator: Separator
    enhancer: Enhancer

    def separate(self, job: Job, folder: Path, upload: str | None, format: str, gate: bool) -> str:
        return self._process(
            job, folder, upload, "Separating", self.separator.separate_file, format, gate=gate
        )

    def enhance(self, job: Job, folder: Path, upload: str | None, format: str, limit: float) -> str:
        enhance = self.enhancer.enhance_file
        return self._process(
            job, folder, upload, "Removing noise", enhance, format, max_attenuation=limit or None
        )

    def audit(self, job: Job, folder: Path, codec: str) -> str:
        from sonoprism.codec import audit_codec

        audit = audit_codec(_load(job, codec), progress=lambda *count: job.report("Auditing", *count))
        page = audit.save(folder)
        files = {"Report": page, "Figures": page.with_suffix(".json")}
        return self._present(f"Audit of {codec}", files, report=self.store.url(page))

    def edit(
        self, job: Job, folder: Path, upload: str | None, codec: str, old: str, new: str, note: bool
    ) -> str:
        from sonoprism.codec import edit_pitch

        path, pitches = _given(upload), (parse_pitch(old or ""), parse_pitch(new or ""))
        original = Lane("Original", ORIGINAL, open_recording(path, None, 0, None))
        result = edit_pitch(
            _load(job, codec), path, *pitches, harmonic=note, progress=lambda *n: job.report("Editing", *n)
        )
        result.save(edited := folder / f"{_stem(path)}_edited.wav")
        lanes = [original, Lane("Edited", COLOURS[0], open_recording(edited, None, 0, None))]
        view = self._player(job, folder, lanes, result.audio.shape[-1] / result.sample_rate)
        return self._present(path.name, {"Edited": edited}, view=view, summary=result.summary())

    def _process(
        self,
        job: Job,
        folder: Path,
        upload: str | None,
        stage: str,
        process: Callable[..., Outputs],
        format: str,
        **options: Any,
    ) -> str:
        def progress(completed: float, total: float) -> None:
            if max(completed, total) > MAX_HOURS * 3600:
                raise SonoprismError(f"The page takes up to {MAX_HOURS} hours. The command takes more.")
            job.report(stage if completed else "Reading", completed, total)

        path = _given(upload)
        outputs = process(path, folder, stem=_stem(path), format=format, progress=progress, **options)
        description = outputs.description
        lanes = manifest_lanes(description, folder)
        view = self._player(job, folder, lanes, description["seconds"])
        outputs.manifest.unlink()  # it holds the server's paths
        files = {lane.label: track for lane, track in zip(lanes[1:], outputs.tracks, strict=True)}
        if (rttm := outputs.manifest.with_suffix(".rttm")) in outputs.files:
            files["Who spoke when"] = rttm
        return self._present(path.name, files, view=view)

    def _player(self, job: Job, folder: Path, lanes: Sequence[Lane], seconds: float) -> dict[str, Any]:
        """Lane 0 is the upload. It gets a WAV copy, as a browser may not play it, or not on our timeline."""

        def blocks(index: int) -> Iterator[Audio]:
            done = index * seconds
            for block in lanes[index].blocks():
                done += block.shape[1] / lanes[index].recording.rate
                job.report("Drawing", done, len(lanes) * seconds)
                yield block

        def copied(blocks: Iterator[Audio]) -> Iterator[Audio]:
            with AudioWriter(copy, lanes[0].recording.rate, lanes[0].channels) as writer:
                for block in blocks:
                    writer.write(block)
                    yield block

        copy = folder / ".original.wav"
        streams = [copied(blocks(0)), *map(blocks, range(1, len(lanes)))]
        powers = [
            spectrogram(s, lane.recording.rate, seconds) for s, lane in zip(streams, lanes, strict=True)
        ]
        sounds = [copy, *(lane.recording.path for lane in lanes[1:] if lane.recording.path)]
        return player(lanes, powers, list(map(self.store.url, sounds)), (0, seconds))

    def _present(self, title: str, files: dict[str, Path], **parts: Any) -> str:
        downloads = [(f"{label} ({file.suffix})", self.store.url(file)) for label, file in files.items()]
        if len(files) > 1:
            (folder,) = {file.parent.name for file in files.values()}
            downloads.insert(0, ("Download all", f"/archives/{folder}/sonoprism.zip"))
        parts = dict.fromkeys(("view", "summary", "report")) | parts
        return render_page("result.html", title=title, downloads=downloads, **parts)


def _given(upload: str | None) -> Path:
    if not upload:
        raise SonoprismError("Add a recording first, and let it finish uploading.")
    if not Path(upload).exists():
        raise SonoprismError("That upload has been cleared away. Add it again.")
    return Path(upload)


def _stem(path: Path) -> str:
    """Short enough to take a suffix, and not hidden."""
    return path.stem.lstrip(".").encode()[:200].decode(errors="ignore") or "audio"


def _load(job: Job, codec: str) -> Any:
    from sonoprism.codec import load_codec

    if codec not in PRESETS:  # load_codec would also run file.py:function, or read a folder
        raise SonoprismError("Choose a codec from the list.")
    job.report("Loading the codec")
    return load_codec(codec)
