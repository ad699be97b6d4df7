"""From the network's streams to embedded segments of speech: all that deciding who is who needs."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import torch

from sonoprism.audio import Audio, resample
from sonoprism.audio.spool import Spool, spooled
from sonoprism.model.voiceprint import Voiceprint
from sonoprism.separation.activity import BLOCK, Detect, find_activity
from sonoprism.separation.blocks import resampled
from sonoprism.separation.progress import Pass
from sonoprism.separation.runner import Runner
from sonoprism.speakers.embedding import BATCH, clip_batches
from sonoprism.speakers.frames import RATE
from sonoprism.speakers.segments import Segments, cut_speech


@dataclass(frozen=True, eq=False)
class Heard:
    segments: Segments
    energies: np.ndarray  # of each segment, in all
    shape: tuple[int, ...]  # (streams, frames)


@dataclass(frozen=True)
class Listener:
    detect: Detect
    voiceprint: Voiceprint
    device: torch.device
    threads: int | None

    def hear(
        self,
        local: Spool,
        rate: int,
        bar: Pass,
        cuts: Sequence[int] = (),
        scratch: Path | None = None,
        first: int = 0,
    ) -> Heard:
        """`local` holds the mixture and then the streams. No segment crosses a frame in `cuts`.

        Segments that are over by the frame `first` are left out.
        """
        if rate != RATE:
            local = spooled(resampled(local.blocks(BLOCK), rate, RATE), scratch)
        activity = find_activity(local, self.detect, bar.part(0, 0.2).reached_frame)
        spans = cut_speech(activity, cuts)
        spans = spans[spans.ends > first]
        embeddings = np.zeros((len(spans), self.voiceprint.config.size), np.float32)
        batches = clip_batches(spans, lambda start, end: local.read(start, end)[1:])
        for index, batch in enumerate(self._runner.map(self._embed, batches)):
            embeddings[index * BATCH : (index + 1) * BATCH] = batch
            bar.part(0.2, 1).reached_frame(spans.starts[index * BATCH])
        segments = Segments(spans.starts, spans.ends, spans.streams, spans.weights, embeddings)
        rows = zip(spans.streams, spans.starts, spans.ends, strict=True)
        energies = np.array([activity.energies[stream, start:end].sum() for stream, start, end in rows])
        return Heard(segments, energies, activity.speech.shape)

    def _embed(self, clips: Audio) -> np.ndarray:
        return self._runner.run(resample(clips, RATE, self.voiceprint.config.sample_rate))

    @cached_property
    def _runner(self) -> Runner:
        runner = Runner(self.voiceprint.to(self.device), self.device, self.threads)
        runner.batch = BATCH
        return runner
