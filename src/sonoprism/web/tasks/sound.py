"""What the tasks that take a recording share: its limit, its progress, and the player of the result."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sonoprism.audio import Audio
from sonoprism.audio.source import Progress, Source
from sonoprism.audio.writer import AudioWriter
from sonoprism.background import cores, threaded_map
from sonoprism.errors import SonoprismError
from sonoprism.report.lanes import Lane
from sonoprism.report.player import player
from sonoprism.report.spectrogram import spectrogram
from sonoprism.web.form import Choice
from sonoprism.web.task import Run
from sonoprism.web.uploads import Clip

MOST_HOURS = 6  # a small compressed file can fill a disk with its tracks
FORMAT = Choice("format", "Save as", {"wav": "WAV", "flac": "FLAC", "mp3": "MP3", "opus": "Opus"})


def progress_of(run: Run, stage: str) -> Progress:
    def progress(completed: float, total: float) -> None:
        _check_length(max(completed, total))
        run.progress.report(stage if completed else "Reading", completed, total)

    return progress


def open_clip(run: Run, clip: Clip) -> Source:
    source = Source.open(clip.upload.path, **clip.selection, progress=progress_of(run, "Reading"))
    _check_length(source.seconds)  # a header may give no length
    return source


def draw(run: Run, lanes: Sequence[Lane], seconds: float) -> list[np.ndarray]:
    """Each lane's spectrogram. The input gets a copy, as a browser may not play it, or not in step."""

    def blocks(index: int, lane: Lane) -> Iterator[Audio]:
        for block in lane.blocks() if lane.file else copied(index, lane):
            done[index] += block.shape[1] / lane.rate
            run.progress.report("Drawing", sum(done), len(lanes) * seconds)
            yield block

    def copied(index: int, lane: Lane) -> Iterator[Audio]:
        with AudioWriter(_copy(run, index), lane.rate, lane.channels) as writer:
            for block in lane.blocks():
                writer.write(block)
                yield block

    done = [0.0] * len(lanes)
    with threaded_map(cores()) as each:
        return list(
            each(lambda i: spectrogram(blocks(i, lanes[i]), lanes[i].rate, seconds), range(len(lanes)))
        )


def playable(run: Run, lanes: Sequence[Lane], powers: Sequence[np.ndarray], seconds: float) -> dict[str, Any]:
    """The player's view of lanes that have been drawn."""
    sounds = [run.url(lane.file or _copy(run, index)) for index, lane in enumerate(lanes)]
    return player(lanes, powers, sounds, (0, seconds))


def _copy(run: Run, lane: int) -> Path:
    return run.scratch / (f"lane{lane}.wav" if lane else "original.wav")


def _check_length(seconds: float) -> None:
    if seconds > MOST_HOURS * 3600:
        raise SonoprismError(f"The page takes up to {MOST_HOURS} hours. Trim the recording to a part of it.")
