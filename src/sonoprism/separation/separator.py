"""`Separator`: a recording in, one track for each voice out."""

from collections.abc import Iterator
from dataclasses import asdict
from functools import cached_property, partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import torch

from sonoprism.audio import Audio
from sonoprism.checkpoint import DEFAULT_SEPARATOR, load_voiceprint
from sonoprism.errors import AudioError
from sonoprism.model.voiceprint import Voiceprint
from sonoprism.separation.activity import frame_energies
from sonoprism.separation.chunks import to_model_rate
from sonoprism.separation.destination import Outputs
from sonoprism.separation.files import FileJob, Names, Written
from sonoprism.separation.options import Progress, SeparateOptions
from sonoprism.separation.pipeline import Piece, Pipeline, Source, beside_input, joined
from sonoprism.separation.result import Separation, channel_prefixes, track_labels
from sonoprism.separation.runner import Runner
from sonoprism.separation.track_files import Channels, track_order, write_separation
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
        channels = [joined(pieces) for pieces in self._channels(source, settings).values()]
        sources = [c.sources[track_order(frame_energies(c.sources, 256), len(channels))] for c in channels]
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
        rate, (pieces,) = self._rate(source, settings), self._channels(source, settings).values()
        return (Separation(piece.sources, rate, piece.mixture) for piece in pieces)

    def separate_file(
        self, path: str | PathLike[str], folder: str | PathLike[str], **options: Any
    ) -> Outputs:
        """Write what the command writes for one file. `options` also include the fields of `FileJob`."""
        job = FileJob.take(path, folder, options)
        settings = SeparateOptions(**options)
        if settings.raw and job.format != "wav":
            raise AudioError("raw output is always float WAV")
        channels = job.input_channels() if settings.channel == "each" else 1
        tracks = [f"{job.stem}_{label}" for label in track_labels(self.network.config.tracks, channels)]
        residuals = [f"{job.stem}_{prefix}residual" for prefix in channel_prefixes(channels) if job.residual]
        names = Names(job.stem, tracks, residuals, rttm=True)

        def write(source: Source, stage: Path) -> Written:
            rate, timecode = self._rate(source, settings), source.recording.timecode
            timecode = timecode and timecode * rate // source.recording.rate
            return write_separation(stage, names, self._channels(source, settings), rate, timecode)

        return job.run(self, settings, names, write)

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"tracking": asdict(self.tracking)}

    def _channels(self, source: Source, settings: SeparateOptions) -> Channels:
        """A lazy stream of pieces for each channel that is separated."""
        separate = self._raw if settings.raw else partial(self._tracked, gate=settings.gate)
        if settings.channel != "each":
            channel = settings.channel or source.survey.rescue_channel()
            return {channel: separate(source.mono(channel), source)}
        if not source.recording.channels:
            raise AudioError("an iterator can be read only once, so channel can't be 'each'")
        source.passes = source.recording.channels
        return {channel: separate(source.mono(channel), source) for channel in range(1, source.passes + 1)}

    def _tracked(self, blocks: Iterator[Audio], source: Source, gate: bool) -> Iterator[Piece]:
        def separate(blocks: Iterator[Audio]) -> Iterator[Audio]:
            tracks = (block[0] for block in self._chunks(blocks, source))
            rate = source.recording.rate
            return Tracker(rate, partial(self.embed, rate=rate), self.tracking, gate).follow(tracks)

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

    @cached_property
    def voiceprint(self) -> Voiceprint:
        """The speaker embedding that keeps a voice on its track. Assign another to replace it."""
        return load_voiceprint()

    def embed(self, speech: Audio, rate: int) -> np.ndarray:
        """The voiceprint of (samples,) of one voice: a unit vector."""
        speech = to_model_rate(
            speech[None] / (np.abs(speech).max() or 1), rate, self.voiceprint.config.sample_rate
        )
        return Runner(self.voiceprint, torch.device("cpu"), self.threads)(speech)[0]
