"""`Enhancer`: speech in noise in, speech out, with the channels kept."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain
from math import inf
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np

from sonoprism.audio.source import Progress, Source
from sonoprism.checkpoint import DEFAULT_ENHANCER
from sonoprism.devices import thread_count
from sonoprism.errors import SonoprismError
from sonoprism.outputs import Outputs
from sonoprism.outputs.ownership import Paths
from sonoprism.outputs.values import Piece, Rendering
from sonoprism.separation.blocks import forked
from sonoprism.separation.files import FileJob
from sonoprism.separation.live import LiveEnhancer, Pace
from sonoprism.separation.options import Channel, FilePath, Reading
from sonoprism.separation.pipeline import Pipeline
from sonoprism.separation.progress import Pass
from sonoprism.separation.result import Enhancement


class Enhancer(Pipeline):
    """Removes noise from speech. A network with several tracks has them added together.

    `audio` is what `Separator` takes. `max_attenuation` keeps the noise at that many dB below its old level.
    """

    default_model = DEFAULT_ENHANCER
    pace = Pace(past=1.6, step=0.24, ahead=0.1, fade=0.08)  # of `live`

    def enhance(
        self,
        audio: Any,
        sample_rate: int | None = None,
        *,
        max_attenuation: float | None = None,
        start: float = 0.0,
        duration: float | None = None,
        channel: Channel = None,
        stream: int | None = None,
        progress: Progress | None = None,
    ) -> Enhancement:
        """Enhance a whole recording into memory."""
        kept = _noise_kept(max_attenuation)
        source = Reading(sample_rate, start, duration, channel, stream).open(audio, progress)
        rendering = self._render(source, channel, kept, progress)
        return Enhancement.collect(rendering, source.notices, source.recording.layout)

    def stream(
        self,
        audio: Any,
        sample_rate: int | None = None,
        *,
        max_attenuation: float | None = None,
        start: float = 0.0,
        duration: float | None = None,
        channel: Channel = None,
        stream: int | None = None,
        progress: Progress | None = None,
    ) -> Iterator[Enhancement]:
        """Give what `enhance` gives, in consecutive parts, in constant memory."""
        kept = _noise_kept(max_attenuation)
        source = Reading(sample_rate, start, duration, channel, stream).open(audio, progress, live=True)
        pieces, rate = self._render(source, channel, kept, progress).pieces, source.recording.rate
        layout = None if isinstance(channel, int) else source.recording.layout

        def parts() -> Iterator[Enhancement]:
            samples = 0
            for mixture, speech in pieces:
                yield Enhancement(
                    speech, rate, mixture, start=samples / rate, notices=source.notices, layout=layout
                )
                samples += speech.shape[1]

        return parts()

    def live(self, sample_rate: int, *, max_attenuation: float | None = None) -> LiveEnhancer:
        """A stream to `push` blocks into as they happen. It gives them back within its `latency`."""
        speech_in = partial(_speech_in, kept=_noise_kept(max_attenuation))
        return LiveEnhancer(self._streams, sample_rate, self.pace, self.threads, speech_in)

    def enhance_file(
        self,
        path: FilePath,
        folder: FilePath,
        *,
        max_attenuation: float | None = None,
        sample_rate: int | None = None,
        start: float = 0.0,
        duration: float | None = None,
        channel: Channel = None,
        stream: int | None = None,
        stem: str | None = None,
        format: str = "wav",
        loudness: float | None = None,
        residual: bool = False,
        report: bool = False,
        overwrite: bool = False,
        protect: Paths = (),
        progress: Progress | None = None,
    ) -> Outputs:
        """Write what the command writes for one file, in constant memory. Files in `protect` are kept."""
        reading, kept = Reading(sample_rate, start, duration, channel, stream), _noise_kept(max_attenuation)

        def produce(scratch: Path) -> tuple[Source, list[Rendering]]:
            source = reading.open(path, progress)
            return source, [self._render(source, channel, kept, progress)]

        settings = self.settings() | reading.settings() | {"max_attenuation": max_attenuation}
        job = FileJob(
            Path(path),
            Path(folder),
            stem,
            format,
            residual,
            report,
            overwrite,
            protect,
            progress,
            loudness,
            thread_count(self.threads),
        )
        return job.run("enhance", self.name, settings, produce)

    def _render(self, source: Source, channel: Channel, kept: float, progress: Progress | None) -> Rendering:
        rate, one = source.recording.rate, channel if isinstance(channel, int) else None

        def pieces() -> Iterator[Piece]:
            blocks = source.mono(one) if one else source.recording.blocks()
            first, samples = next(blocks), 0  # a live stream's channels are not known before
            branches = enumerate(forked(chain([first], blocks), len(first)))
            channels = [
                self._streams(map(itemgetter(slice(i, i + 1)), own), rate, source.live) for i, own in branches
            ]
            for parts in zip(*channels, strict=True):
                piece = _speech_in(parts, kept)
                Pass(progress, source.seconds).reached((samples := samples + piece.sources.shape[1]) / rate)
                yield piece

        return Rendering(pieces(), rate, channel=one)


def _speech_in(channels: Sequence[Piece], kept: float) -> Piece:
    """The streams of each channel -> its speech, with the share `kept` of its noise."""
    mixture = np.concatenate([piece.mixture for piece in channels])
    speech = np.stack([piece.sources.sum(0) for piece in channels])
    return Piece(mixture, speech + kept * (mixture - speech) if kept else speech)


def _noise_kept(max_attenuation: float | None) -> float:
    if max_attenuation is not None and not 0 <= max_attenuation < inf:
        raise SonoprismError(f"max attenuation must be 0 dB or more, not {max_attenuation}")
    return 0.0 if max_attenuation is None else 10 ** (-float(max_attenuation) / 20)
