"""`--report`: one offline page to look at and listen to the results of a recording."""

import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from urllib.parse import quote

import numpy as np

from sonoprism.audio import Audio, write_audio
from sonoprism.audio.source import Source
from sonoprism.background import threaded_map
from sonoprism.outputs.manifest import Manifest
from sonoprism.report.excerpts import STEPS_A_SECOND, choose_clips, choose_excerpts, speaker_counts
from sonoprism.report.lanes import Lane, Span, result_lanes
from sonoprism.report.page import data_uri, render_page, require_report
from sonoprism.report.player import clock, player, spoken_length
from sonoprism.report.spectrogram import spectrogram

PEAK = 0.89  # Opus overshoots


def write_report(
    page: Path,
    description: Manifest,
    source: Source,
    progress: Callable[[], None] = lambda: None,
    threads: int = 1,
) -> None:
    """`description` is a result's JSON, whose tracks lie beside `page`. `progress` may raise to cancel."""
    require_report()
    lanes, seconds = result_lanes(description, source, page.parent), description["seconds"]
    excerpts = choose_excerpts(lanes, seconds)
    whole = (0, seconds) in excerpts
    clips = {} if whole else choose_clips(lanes)
    powers, kept = [], []
    for index, lane in enumerate(lanes):
        spans = {span for span, heard in excerpts.items() if index in heard}
        spans |= {span for (owner, _), span in clips.items() if owner == index}
        power, parts = _read(lane, seconds, spans, progress)
        powers.append(power)
        kept.append(parts)
    peak = max(float(np.abs(part).max(initial=0)) for parts in kept for part in parts.values())

    def encode(index: int, span: Span) -> str:
        return _opus(kept[index][span] * (PEAK / max(PEAK, peak)), lanes[index].rate)

    places, sounds = [(index, span) for index, parts in enumerate(kept) for span in parts], {}
    with threaded_map(threads) as each:
        for place, sound in zip(places, each(lambda place: encode(*place), places), strict=True):
            sounds[place] = sound
            progress()
    views = []
    for span, heard in excerpts.items():
        own = [
            powers[i] if whole else spectrogram([kept[i][span]], lanes[i].rate, span[1] - span[0])
            for i in heard
        ]
        view = player([lanes[i] for i in heard], own, [sounds[i, span] for i in heard], span)
        views.append(view | {"title": f"{clock(span[0])} to {clock(span[1])}"})
    overview = None
    if not whole:
        beside = [f"./{quote(os.fsencode(lane.file.name))}" if lane.file else None for lane in lanes]
        embedded = {(index, turn): sounds[index, span] for (index, turn), span in clips.items()}
        overview = player(lanes, powers, beside, (0, seconds), embedded)
    html = render_page(
        "listening.html",
        name=description["input"]["path"] or page.stem,
        model=description["model"],
        facts=facts(lanes, seconds),
        texts=description.get("notices", []),
        voices=any(lane.turns is not None for lane in lanes),
        skipped=description["settings"].get("start"),
        overview=overview,
        excerpts=views,
        clips=len(clips),
    )
    page.write_text(html, encoding="utf-8", errors="replace")  # a file's name need not be Unicode


def facts(lanes: Sequence[Lane], seconds: float) -> list[tuple[str, str]]:
    """The headline figures, each with its meaning."""
    found = [(spoken_length(seconds), "long"), (f"{lanes[-1].rate / 1000:g} kHz", "sample rate")]
    if any(lane.turns is not None for lane in lanes):
        counts = speaker_counts(lanes, seconds)
        if sum(lane.turns is None for lane in lanes) == 1:  # two channels may hold the same person
            people = sum(bool(lane.turns) for lane in lanes)
            found.insert(0, (str(people), "person" if people == 1 else "people"))
        found.append((spoken_length((counts > 0).sum() / STEPS_A_SECOND), "of speech"))
        found.append((spoken_length((counts > 1).sum() / STEPS_A_SECOND), "of voices at once"))
    return found


def _read(
    lane: Lane, seconds: float, spans: Iterable[Span], progress: Callable[[], None]
) -> tuple[np.ndarray, dict[Span, Audio]]:
    """The lane's spectrogram and its sound in each span, from one pass: not every format can seek."""
    parts: dict[Span, list[Audio]] = {span: [] for span in spans}

    def blocks() -> Iterator[Audio]:
        position = 0
        for block in lane.blocks():
            for span, kept in parts.items():
                start, end = (round(time * lane.rate) - position for time in span)
                if start < block.shape[1] and end > 0:
                    kept.append(block[:, max(start, 0) : end].copy())
            position += block.shape[1]
            progress()
            yield block

    return spectrogram(blocks(), lane.rate, seconds), {span: np.hstack(kept) for span, kept in parts.items()}


def _opus(audio: Audio, rate: int) -> str:
    """Opus seeks to the sample, so that a switch of lanes keeps its place."""
    with tempfile.TemporaryDirectory() as folder:
        write_audio(path := Path(folder, "sound.opus"), audio, rate)
        return data_uri(path.read_bytes(), "audio/ogg")
