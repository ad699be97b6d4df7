"""`Enhancer`: speech in noise in, speech out, with the channels kept."""

from collections.abc import Iterator
from os import PathLike
from pathlib import Path
from typing import Any

from sonoprism.audio import Audio
from sonoprism.checkpoint import DEFAULT_ENHANCER
from sonoprism.separation.destination import ENHANCED, Outputs
from sonoprism.separation.files import FileJob, Names, Written
from sonoprism.separation.options import EnhanceOptions, Progress
from sonoprism.separation.outputs import write_tracks
from sonoprism.separation.pipeline import Piece, Pipeline, Source, beside_input, joined
from sonoprism.separation.result import Enhancement


class Enhancer(Pipeline):
    """Removes noise from speech. A network with several tracks has them added together.

    `audio` is what `Separator` takes. `options` are the fields of `EnhanceOptions`: start, duration,
    channel and max_attenuation.
    """

    default_model = DEFAULT_ENHANCER

    def enhance(
        self, audio: Any, sample_rate: int | None = None, *, progress: Progress | None = None, **options: Any
    ) -> Enhancement:
        """Enhance a whole recording into memory."""
        settings = EnhanceOptions(**options)
        source = Source.open(audio, sample_rate, settings, progress)
        whole = joined(self._pieces(source, settings))
        return Enhancement(whole.sources, source.recording.rate, whole.mixture)

    def stream(
        self, audio: Any, sample_rate: int | None = None, *, progress: Progress | None = None, **options: Any
    ) -> Iterator[Enhancement]:
        """Give what `enhance` gives, in consecutive parts, in constant memory."""
        settings = EnhanceOptions(**options)
        source = Source.open(audio, sample_rate, settings, progress)
        return (
            Enhancement(p.sources, source.recording.rate, p.mixture) for p in self._pieces(source, settings)
        )

    def enhance_file(self, path: str | PathLike[str], folder: str | PathLike[str], **options: Any) -> Outputs:
        """Write what the command writes for one file. `options` also include the fields of `FileJob`."""
        job = FileJob.take(path, folder, options)
        settings, name = EnhanceOptions(**options), f"{job.stem}_enhanced"
        names = Names(job.stem + ENHANCED, [name], [f"{name}_residual"] * job.residual, rttm=False)

        def write(source: Source, stage: Path) -> Written:
            paths = [stage / f"{name}.wav" for name in names.tracks + names.residuals]
            blocks = (
                [p.sources, p.mixture - p.sources][: len(paths)] for p in self._pieces(source, settings)
            )
            peak = write_tracks(paths, blocks, source.recording.rate, source.recording.timecode)
            return Written(source.recording.rate, source.survey.samples, peak, [{}])

        channels = 1 if isinstance(settings.channel, int) else job.input_channels()
        return job.run(self, settings, names, write, channels)

    def _pieces(self, source: Source, settings: EnhanceOptions) -> Iterator[Piece]:
        def enhance(blocks: Iterator[Audio]) -> Iterator[Audio]:
            return (block.sum(1) for block in self._chunks(blocks, source))

        channel = settings.channel
        blocks = source.mono(channel) if isinstance(channel, int) else source.recording.blocks()
        for mixture, speech in beside_input(blocks, enhance):
            if settings.max_attenuation is not None:
                speech = speech + 10 ** (-settings.max_attenuation / 20) * (mixture - speech)
            yield Piece(mixture, speech)
