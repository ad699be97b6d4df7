"""`Separator`: a recording in, one track for each voice out."""

from collections.abc import Container, Iterator
from dataclasses import asdict
from functools import cached_property, partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import torch

from sonoprism.audio import Audio
from sonoprism.audio.recording import open_recording
from sonoprism.checkpoint import DEFAULT_SEPARATOR, load_voiceprint
from sonoprism.errors import AudioError
from sonoprism.model.voiceprint import Voiceprint
from sonoprism.separation.activity import Activity, Turn, frame_energies
from sonoprism.separation.chunks import to_model_rate
from sonoprism.separation.destination import FileId, Outputs
from sonoprism.separation.files import FileJob, Written
from sonoprism.separation.options import Progress, SeparateOptions
from sonoprism.separation.outputs import rttm_name, write_rttm, write_tracks
from sonoprism.separation.pipeline import Piece, Pipeline, Source, beside_input, joined
from sonoprism.separation.result import Separation, channel_prefixes, track_labels
from sonoprism.separation.runner import Runner
from sonoprism.separation.tracking import Tracker
from sonoprism.separation.voices import Tracking

RAW_SECONDS = 120  # one pass takes memory in proportion to the length, and time in proportion to its square


class Separator(Pipeline):
    """Separates overlapping voices.

    `audio` is a path; an array or tensor, (samples,) or (channels, samples); or an iterator of those.
    `options` are the fields of `SeparateOptions`: start, duration, channel, raw and gate.
    """

    default_model = DEFAULT_SEPARATOR
    tracking = Tracking()

    def separate(
        self, audio: Any, sample_rate: int | None = None, *, progress: Progress | None = None, **options: Any
    ) -> Separation:
        """Separate a whole recording into memory."""
        settings = SeparateOptions(**options)
        source = Source.open(audio, sample_rate, settings, progress)
        channels = [joined(pieces) for pieces in self._channels(source, settings)]
        sources = [c.sources[_order(frame_energies(c.sources, 256), len(channels))] for c in channels]
        mixture = np.concatenate([channel.mixture for channel in channels])
        return Separation(np.concatenate(sources), self._rate(source, settings), mixture)

    def stream(
        self, audio: Any, sample_rate: int | None = None, *, progress: Progress | None = None, **options: Any
    ) -> Iterator[Separation]:
        """Give what `separate` gives, in consecutive parts, in constant memory."""
        settings = SeparateOptions(**options)
        if settings.channel == "each":
            raise AudioError("a stream takes one channel at a time, not 'each'")
        source = Source.open(audio, sample_rate, settings, progress)
        rate, (pieces,) = self._rate(source, settings), self._channels(source, settings)
        return (Separation(piece.sources, rate, piece.mixture) for piece in pieces)

    def separate_file(
        self,
        path: str | PathLike[str],
        folder: str | PathLike[str],
        *,
        stem: str | None = None,
        format: str = "wav",
        residual: bool = False,
        overwrite: bool = False,
        protect: Container[FileId] = (),
        sample_rate: int | None = None,
        progress: Progress | None = None,
        **options: Any,
    ) -> Outputs:
        """Write what the command writes for one file. If `progress` raises, no file is left behind."""
        from sonoprism.audio.writer import find_format

        settings, path = SeparateOptions(**options), Path(path)
        stem = stem or path.stem
        find_format(format, 1)
        if settings.raw and format != "wav":
            raise AudioError("raw output is always float WAV")
        channels = open_recording(path, sample_rate, 0, None).channels if settings.channel == "each" else 1
        labels = track_labels(self.network.config.tracks, channels)
        labels += [f"{prefix}residual" for prefix in channel_prefixes(channels) if residual]
        job = FileJob(
            path,
            Path(folder, f"{stem}.json"),
            [f"{stem}_{label}" for label in labels],
            [f"{stem}.rttm"],
            format,
            self.name,
            self._settings(
                settings, residual=residual, input_rate=sample_rate, tracking=asdict(self.tracking)
            ),
        )
        open_source = partial(Source.open, path, sample_rate, settings, progress)
        return job.run(open_source, partial(self._write, job, settings), overwrite, protect)

    def _write(self, job: FileJob, settings: SeparateOptions, source: Source, stage: Path) -> Written:
        channels, rate, count = self._channels(source, settings), self._rate(source, settings), self._tracks
        labels, residuals = job.audio_stems[: len(channels) * count], job.audio_stems[len(channels) * count :]
        timecode = source.recording.timecode
        timecode = timecode and timecode * rate // source.recording.rate
        peak, turns = 0.0, []
        for index, pieces in enumerate(channels):
            activity, unsorted = Activity(rate), [stage / f"{track}.wav" for track in range(count)]
            paths = unsorted + [stage / f"{stem}.wav" for stem in residuals[index : index + 1]]
            blocks = (_rows(piece, activity, bool(residuals)) for piece in pieces)
            peak = max(peak, write_tracks(paths, blocks, rate, timecode))
            order = _order(activity.energies(), len(channels))
            for row, track in enumerate(order, index * count):
                unsorted[track].replace(stage / f"{labels[row]}.wav")
            turns += [Turn(index * count + order.index(t.track), t.start, t.end) for t in activity.turns()]
        write_rttm(stage / job.other_names[0], labels, sorted(turns, key=lambda turn: turn.start))
        used = [settings.channel or source.survey.rescue_channel() or "average"]
        used = list(range(1, len(channels) + 1)) if settings.channel == "each" else used
        tracks = [
            _track_entry(label, job.format, used[row // count], [t for t in turns if t.track == row])
            for row, label in enumerate(labels)
        ]
        return Written(rate, activity.samples, peak, tracks)

    def _channels(self, source: Source, settings: SeparateOptions) -> list[Iterator[Piece]]:
        """A lazy stream of pieces for each channel that is separated."""
        separate = self._raw if settings.raw else partial(self._tracked, gate=settings.gate)
        if settings.channel != "each":
            return [separate(source.mono(settings.channel), source)]
        if not source.recording.channels:
            raise AudioError("an iterator can be read only once, so channel can't be 'each'")
        source.passes = source.recording.channels
        return [separate(source.mono(channel + 1), source) for channel in range(source.passes)]

    def _tracked(self, blocks: Iterator[Audio], source: Source, gate: bool) -> Iterator[Piece]:
        def separate(blocks: Iterator[Audio]) -> Iterator[Audio]:
            tracks = (block[0] for block in self._chunks(blocks, source))
            rate = source.recording.rate
            return Tracker(rate, partial(self._embed, rate=rate), self.tracking, gate).follow(tracks)

        return beside_input(blocks, separate)

    def _raw(self, blocks: Iterator[Audio], source: Source) -> Iterator[Piece]:
        rate, parts, samples = source.recording.rate, [], 0
        for block in blocks:
            parts.append(block)
            if (samples := samples + block.shape[1]) > RAW_SECONDS * rate:
                raise AudioError(f"raw output is limited to {RAW_SECONDS} s; take a part with --duration")
        mixture = to_model_rate(np.concatenate(parts, axis=1), rate, self.network.config.sample_rate)
        sources = self.runner(mixture)[0]
        source.advance(samples)
        yield Piece(mixture, sources)

    def _rate(self, source: Source, settings: SeparateOptions) -> int:
        return self.network.config.sample_rate if settings.raw else source.recording.rate

    @property
    def _tracks(self) -> int:
        return self.network.config.tracks

    @cached_property
    def voiceprint(self) -> Voiceprint:
        """The speaker embedding that keeps a voice on its track. Assign another to replace it."""
        return load_voiceprint()

    def _embed(self, speech: Audio, rate: int) -> np.ndarray:
        speech = to_model_rate(speech[None] / np.abs(speech).max(), rate, self.voiceprint.config.sample_rate)
        return Runner(self.voiceprint, torch.device("cpu"), self.threads)(speech)[0]


def _order(energies: np.ndarray, channels: int) -> list[int]:
    """With a microphone for each talker, track 1 of each channel is its loudest voice."""
    return (
        np.argsort(-energies.sum(1), kind="stable").tolist() if channels > 1 else list(range(len(energies)))
    )


def _rows(piece: Piece, activity: Activity, residual: bool) -> list[Audio]:
    activity.add(piece.sources)
    return [*piece.sources[:, None], *([piece.mixture - piece.sources.sum(0)] if residual else [])]


def _track_entry(stem: str, format: str, channel: int | str, turns: list[Turn]) -> dict[str, Any]:
    return {
        "label": rttm_name(stem),
        "file": f"{stem}.{format}",
        "channel": channel,
        "speech_seconds": round(sum(turn.end - turn.start for turn in turns), 3),
        "turns": [[round(turn.start, 3), round(turn.end, 3)] for turn in turns],
    }
