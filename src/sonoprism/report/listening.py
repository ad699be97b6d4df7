"""`--report`: one offline page to look at and listen to the results of a recording."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from sonoprism.audio import Audio, write_audio
from sonoprism.report.page import data_uri, render_page, require_report
from sonoprism.report.player import Lane, Span, clock, manifest_lanes, player, spoken_length
from sonoprism.report.spectrogram import spectrogram

AUDIO_SECONDS = 360  # in the page, over every lane and channel. This is what bounds its size
EXCERPT_SECONDS = 20
PEAK = 0.89  # Opus overshoots
STEPS_A_SECOND = 10


def write_report(
    page: Path, description: dict[str, Any], progress: Callable[[], None] = lambda: None
) -> None:
    """`description` is a manifest whose tracks lie beside `page`. `progress` may raise to cancel."""
    require_report()
    lanes, seconds = manifest_lanes(description, page.parent), description["seconds"]
    counts = speaker_counts(lanes, seconds)
    spans = choose_spans(counts, seconds, AUDIO_SECONDS / sum(lane.channels for lane in lanes))
    powers, clips = zip(*(_read(lane, seconds, spans, progress) for lane in lanes), strict=True)
    whole = spans == [(0, seconds)]
    excerpts = []
    for span, parts in zip(spans, zip(*clips, strict=True), strict=True):
        rates = [lane.recording.rate for lane in lanes]
        own = [spectrogram([part], rate, span[1] - span[0]) for part, rate in zip(parts, rates, strict=True)]
        view = player(lanes, own, list(_sounds(parts, rates, progress)), span)
        excerpts.append(view | {"title": f"{clock(span[0])} to {clock(span[1])}"})
    html = render_page(
        "listening.html",
        name=Path(description["input"]["path"]).name,
        model=Path(description["model"]).name,
        facts=_facts(description, lanes, counts),
        skipped=description["settings"]["start"],
        overview=None if whole else player(lanes, powers, None, (0, seconds)),
        excerpts=excerpts,
    )
    page.write_text(html, encoding="utf-8", errors="replace")  # a file's name need not be Unicode


def speaker_counts(lanes: Sequence[Lane], seconds: float) -> np.ndarray:
    """How many voices speak at each step. Of several channels, the one with the most counts."""
    counts = np.zeros(int(seconds * STEPS_A_SECOND) + 1, int)
    channel = counts.copy()
    for lane in lanes:
        if lane.turns is None:  # each channel starts with its original
            channel[:] = 0
        for start, end in lane.turns or []:
            channel[round(start * STEPS_A_SECOND) : round(end * STEPS_A_SECOND)] += 1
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


def _read(
    lane: Lane, seconds: float, spans: Sequence[Span], progress: Callable[[], None]
) -> tuple[np.ndarray, list[Audio]]:
    """The lane's spectrogram and its sound in each span, from one pass: not every format can seek."""
    rate = lane.recording.rate
    parts: list[list[Audio]] = [[] for _ in spans]

    def blocks() -> Iterator[Audio]:
        position = 0
        for block in lane.blocks():
            for span, kept in zip(spans, parts, strict=True):
                start, end = (round(time * rate) - position for time in span)
                if start < block.shape[1] and end > 0:
                    kept.append(block[:, max(start, 0) : end])
            position += block.shape[1]
            progress()
            yield block

    return spectrogram(blocks(), rate, seconds), [np.hstack(kept) for kept in parts]


def _sounds(parts: Sequence[Audio], rates: Sequence[int], progress: Callable[[], None]) -> Iterator[str]:
    """Opus seeks to the sample, so that a switch of lanes keeps its place. All lanes get one gain."""
    gain = PEAK / max(PEAK, *(float(np.abs(part).max()) for part in parts))
    with tempfile.TemporaryDirectory() as folder:
        for part, rate in zip(parts, rates, strict=True):
            progress()
            write_audio(path := Path(folder, "sound.opus"), part * gain, rate)
            yield data_uri(path.read_bytes(), "audio/ogg")


def _facts(description: dict[str, Any], lanes: Sequence[Lane], counts: np.ndarray) -> list[tuple[str, str]]:
    facts = [(spoken_length(description["seconds"]), "long")]
    facts.append((f"{description['sample_rate'] / 1000:g} kHz", "sample rate"))
    if any(lane.turns is not None for lane in lanes):
        facts.append((spoken_length((counts > 0).sum() / STEPS_A_SECOND), "of speech"))
        facts.append((spoken_length((counts > 1).sum() / STEPS_A_SECOND), "of voices at once"))
    return facts
