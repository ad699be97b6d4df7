"""The first stage at less cost: a small network hears all of a recording, and the chosen one its overlaps."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from sonoprism.audio import Audio
from sonoprism.audio.spool import Spool
from sonoprism.model.config import ModelConfig
from sonoprism.separation.activity import BLOCK, passage_levels
from sonoprism.separation.blocks import forked, resampled, stacked
from sonoprism.separation.local import Chunking, join_chunks, separate_chunks
from sonoprism.separation.pipeline import Pipeline
from sonoprism.separation.runner import Runner
from sonoprism.speakers.frames import (
    FRAME,
    FRAMES_A_SECOND,
    Energies,
    Flags,
    frame_energies,
    frames_in,
    runs,
    widen,
)

SHORTEST = 20  # seconds. Less is heard whole: there is little to save, and one missed overlap is much of it
SCREEN_CHUNKS = Chunking(2, 0.5, 1)  # in a longer chunk, a network more often takes two like voices for one
SECOND_VOICE = 10**-3.4  # of the energy of loud speech, which the fainter stream has in an overlap
CONTEXT = frames_in(0.5)  # that the chosen network hears on each side of an overlap
SHORTEST_GAP = frames_in(0.5)  # between two of its spans
GRID = frames_in(0.1)  # spans have few lengths, as each new one costs oneDNN a kernel
FADE_SECONDS = 0.25  # from one network to the other
COPIED_SECONDS = 10  # of the small network's streams at a time


class Chunk(NamedTuple):
    start: int  # samples
    end: int
    chosen: bool  # whether the chosen network hears it


class Screen(Pipeline):
    def streams_at(self, mono: Iterator[Audio], rate: int, model_rate: int) -> Iterator[Audio]:
        """(1, n) blocks at `rate` -> the mixture and this network's streams, at another model's rate."""
        mixture, heard = forked(mono, 2)
        streams = (block[1:] for block in self._local(heard, rate))
        streams_there = resampled(streams, self.network.config.sample_rate, model_rate)
        return stacked(resampled(mixture, rate, model_rate), streams_there)


def cascaded_streams(
    screened: Spool, runner: Runner, config: ModelConfig, chunking: Chunking
) -> Iterator[Audio]:
    """As `local_streams`. `screened` holds what `Screen.streams_at` gives."""
    rate = config.sample_rate
    frame = max(round(rate / FRAMES_A_SECOND), 1)
    blocks = screened.blocks(BLOCK // FRAME * frame)
    overlaps = find_overlaps(np.concatenate([frame_energies(block, frame) for block in blocks], axis=1))
    plan = plan_chunks(spans_to_hear(overlaps) * frame, screened.samples, chunking, rate)
    mixtures = (screened.read(start, end)[:1] for start, end, chosen in plan if chosen)
    separated, spare = separate_chunks(mixtures, runner, config), 1 + config.tracks - screened.rows
    chunks = (
        next(separated) if chosen else np.pad(screened.read(start, end), ((0, spare), (0, 0)))
        for start, end, chosen in plan
    )
    return join_chunks(chunks, [chunk.end - later.start for chunk, later in pairwise(plan)] + [1])


def find_overlaps(energies: Energies) -> Flags:
    """(1 + streams, frames) -> where two streams sound. A network that is unsure fills both, too."""
    levels = passage_levels(energies[0]).repeat(BLOCK // FRAME)[: energies.shape[1]]
    return np.sort(energies[1:], axis=0)[-2] > SECOND_VOICE * levels


def spans_to_hear(overlaps: Flags) -> np.ndarray:
    """(spans, 2), in frames. The last may pass the end."""
    wanted = np.pad(widen(overlaps, CONTEXT), (0, -len(overlaps) % GRID)).reshape(-1, GRID).any(1)
    return runs(wanted, SHORTEST_GAP // GRID) * GRID


def plan_chunks(spans: np.ndarray, samples: int, chunking: Chunking, rate: int) -> list[Chunk]:
    """Chunks that cover `samples`, each overlapping the next. The chosen network gets `spans`."""
    length, overlap, stretch = chunking.in_samples(rate)
    fade = min(max(round(FADE_SECONDS * rate), 1), overlap)
    plan, done = [], 0

    def cut(start: int, end: int, chosen: bool) -> None:
        most, shared = (length, overlap) if chosen else (COPIED_SECONDS * rate, fade)
        while end - start > most + stretch:
            plan.append(Chunk(start, start + most, chosen))
            start += most - shared
        plan.append(Chunk(start, end, chosen))

    for start, end in spans.clip(max=samples).tolist():
        if start:
            cut(max(done - fade, 0), start + fade, False)
        cut(start, done := end, True)
    if done < samples:
        cut(max(done - fade, 0), samples, False)
    return plan
