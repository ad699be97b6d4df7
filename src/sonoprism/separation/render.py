"""The last stage: streams back at the input's rate, and each frame of them on its owner's track."""

from collections.abc import Iterable, Iterator

import numpy as np

from sonoprism.audio import Audio
from sonoprism.audio.stream import BLOCK_SECONDS
from sonoprism.background import ahead
from sonoprism.outputs.values import Piece, Turn
from sonoprism.separation.blocks import resampled, stacked, with_margins
from sonoprism.separation.treble import MARGIN, Treble
from sonoprism.speakers.frames import FRAMES_A_SECOND, frames_in, runs
from sonoprism.speakers.people import NOBODY, TAIL, Owners

SHORTEST_SILENCE = 0.005  # seconds of zeros that count as digital silence


def restore(
    mixture: Iterable[Audio], local: Iterable[Audio], model_rate: int, rate: int, threads: int = 1
) -> Iterator[Piece]:
    """The local streams at the rate and the length of the mixture, with its treble and its silences.

    With several `threads`, another one reads both inputs.
    """
    treble = Treble(rate)
    margin, step = MARGIN * treble.hop, BLOCK_SECONDS * rate // treble.hop * treble.hop
    blocks = with_margins(stacked(mixture, resampled(local, model_rate, rate)), step, margin)
    for block in ahead(blocks, threads):
        whole, heard, streams = block[0], block[1], block[2:]
        if rate > model_rate:
            streams = streams + treble.shared(whole - heard, heard, streams)
        # The zeros beyond the recording's ends don't make a silence of a single zero there.
        spans = runs(whole[margin:-margin] == 0) + margin
        for start, end in spans[spans[:, 1] - spans[:, 0] >= max(SHORTEST_SILENCE * rate, 2)]:
            streams[:, start:end] = 0
        yield Piece(block[:1, margin:-margin], streams[:, margin:-margin])


def route(streams: Audio, owners: Owners, tracks: int, first_frame: float, rate: int) -> Audio:
    """(streams, n) -> (tracks, n). The block starts at `first_frame`. Owners fade over one frame."""
    times = first_frame + np.arange(streams.shape[1]) * (FRAMES_A_SECOND / rate) - 0.5
    frames = np.arange(int(times[0]), int(times[-1]) + 2).clip(0, owners.shape[1] - 1)
    routed = np.zeros((tracks, streams.shape[1]), np.float32)
    for stream, own in zip(streams, owners[:, frames], strict=True):
        for track in set(own.tolist()) - {NOBODY}:
            held = own == track
            routed[track] += stream if held.all() else stream * np.interp(times, frames, held)
    return routed


def gated(owners: Owners, turns: Iterable[Turn]) -> Owners:
    """Nobody owns what lies outside their turns."""
    kept = np.full_like(owners, NOBODY)
    for turn in turns:
        span = slice(max(frames_in(turn.start) - TAIL // 2, 0), frames_in(turn.end) + TAIL)
        kept[:, span][owners[:, span] == turn.track] = turn.track
    return kept
