"""Which sound a report holds, when it can't hold all."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from sonoprism.outputs.values import Turn
from sonoprism.report.lanes import Lane, Span

AUDIO_SECONDS = 360  # of excerpts, over every lane and channel. This is what bounds the page's size
EXCERPT_SECONDS = 20
EXCERPT_CHANNELS = 4  # the input and three people: few excerpts have more, however many the recording has
MOST_CLIPS, CLIP_SECONDS = 30, 5
STEPS_A_SECOND = 10


def choose_excerpts(lanes: Sequence[Lane], seconds: float) -> dict[Span, list[int]]:
    """Each span, with the lanes to play in it. An excerpt leaves out the people who are silent in it."""
    channels = sum(lane.channels for lane in lanes)
    if seconds <= max(AUDIO_SECONDS / channels, 1):
        return {(0, seconds): list(range(len(lanes)))}
    counts = speaker_counts(lanes, seconds)
    assumed = min(channels, EXCERPT_CHANNELS)
    while True:
        chosen = {
            span: [index for index, lane in enumerate(lanes) if lane.turns is None or lane.turns_in(span)]
            for span in choose_spans(counts, seconds, AUDIO_SECONDS / assumed)
        }
        cost = sum((end - start) * lanes[i].channels for (start, end), heard in chosen.items() for i in heard)
        if cost <= AUDIO_SECONDS or assumed == channels:
            return chosen
        assumed += 1


def choose_clips(lanes: Sequence[Lane]) -> dict[tuple[int, Turn], Span]:
    """The start of the longest doubtful turns, where a wrong speaker matters most, by lane and turn."""
    doubts = [(index, turn) for index, lane in enumerate(lanes) for turn in lane.turns or () if turn.doubtful]
    doubts = [(index, turn) for index, turn in doubts if turn.end - turn.start >= 1 / STEPS_A_SECOND]
    doubts.sort(key=lambda doubt: doubt[1].start - doubt[1].end)
    return {(i, t): (t.start, min(t.end, t.start + CLIP_SECONDS)) for i, t in doubts[:MOST_CLIPS]}


def speaker_counts(lanes: Sequence[Lane], seconds: float) -> np.ndarray:
    """How many voices speak at each step. Of several channels, the one with the most counts."""
    counts = np.zeros(int(seconds * STEPS_A_SECOND) + 1, int)
    channel = counts.copy()
    for lane in lanes:
        if lane.turns is None:  # each channel starts with its original
            channel[:] = 0
        for turn in lane.turns or ():
            channel[round(turn.start * STEPS_A_SECOND) : round(turn.end * STEPS_A_SECOND)] += 1
        counts = np.maximum(counts, channel)
    return counts


def choose_spans(counts: np.ndarray, seconds: float, allowed: float) -> list[Span]:
    """The whole, if it fits in `allowed` seconds; or, from equal parts, the passage with the most overlap."""
    if seconds <= max(allowed, 1):
        return [(0, seconds)]
    length = max(min(EXCERPT_SECONDS, int(allowed)), 1)
    # Overlap counts for much more than speech. score[t] is that of the passage from second t.
    totals = np.cumsum(np.r_[0, np.where(counts > 1, 10, counts)])[::STEPS_A_SECOND][: int(seconds) + 1]
    score = totals[length:] - totals[:-length]
    edges = np.linspace(0, int(seconds), max(int(allowed // length), 1) + 1).astype(int).tolist()
    spans: list[Span] = []
    for first, last in pairwise(edges):
        part = score[first : max(last - length, first) + 1]
        best = np.flatnonzero(part == part.max())
        start = first + int(best[len(best) // 2])
        spans.append((start, start + length))
    return spans
