"""`Enhancer`: speech in noise in, speech out, with the channels kept."""

from collections.abc import Container, Iterator
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from sonoprism.audio import Audio
from sonoprism.audio.recording import open_recording
from sonoprism.checkpoint import DEFAULT_ENHANCER
from sonoprism.separation.destination import FileId, Outputs
from sonoprism.separation.files import FileJob, Written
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

    def enhance_file(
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

        settings, path = EnhanceOptions(**options), Path(path)
        stem = f"{stem or path.stem}_enhanced"
        one_channel = isinstance(settings.channel, int)
        find_format(format, 1 if one_channel else open_recording(path, sample_rate, 0, None).channels)
        job = FileJob(
            path,
            Path(folder, f"{stem}.json"),
            [stem, f"{stem}_residual"][: 1 + residual],
            [],
            format,
            self.name,
            self._settings(settings, residual=residual, input_rate=sample_rate),
        )
        open_source = partial(Source.open, path, sample_rate, settings, progress)
        return job.run(open_source, partial(self._write, job, settings), overwrite, protect)

    def _write(self, job: FileJob, settings: EnhanceOptions, source: Source, stage: Path) -> Written:
        paths, recording = [stage / f"{stem}.wav" for stem in job.audio_stems], source.recording
        blocks = ([p.sources, p.mixture - p.sources][: len(paths)] for p in self._pieces(source, settings))
        peak = write_tracks(paths, blocks, recording.rate, recording.timecode)
        tracks = [{"file": f"{job.audio_stems[0]}.{job.format}"}]
        return Written(recording.rate, source.survey.samples, peak, tracks)

    def _pieces(self, source: Source, settings: EnhanceOptions) -> Iterator[Piece]:
        def enhance(blocks: Iterator[Audio]) -> Iterator[Audio]:
            return (block.sum(1) for block in self._chunks(blocks, source))

        channel = settings.channel
        blocks = source.mono(channel) if isinstance(channel, int) else source.recording.blocks()
        for mixture, speech in beside_input(blocks, enhance):
            if settings.max_attenuation is not None:
                speech = speech + 10 ** (-settings.max_attenuation / 20) * (mixture - speech)
            yield Piece(mixture, speech)
