"""Reports of results that are made up, so that no network has to give twenty people or a doubt."""

import numpy as np

from sonoprism.audio import write_audio
from sonoprism.audio.source import Source
from sonoprism.outputs.values import Piece, Rendering
from sonoprism.separation.files import FileJob

RATE = 8000


def tone(person, seconds):
    time = np.arange(round(seconds * RATE)) / RATE
    swell = 0.1 * (1.5 + np.sin(2 * np.pi * 2.3 * time))
    return (swell * np.sin(2 * np.pi * (311 + 97 * person) * time)).astype(np.float32)


def meeting(turns, seconds):
    """(people, samples)"""
    tracks = np.zeros((max(turn.track for turn in turns) + 1, seconds * RATE), np.float32)
    for turn in turns:
        sound, start = tone(turn.track, turn.end - turn.start), round(turn.start * RATE)
        tracks[turn.track, start : start + len(sound)] = sound
    return tracks


def report_of(folder, rows, turns=(), names=None, stem="talk", notices=(), each=False, task="separate"):
    """`rows` are tracks; or the input's channels, if `each` is separated or the task is to enhance."""
    mixture = rows if each or task == "enhance" else rows.sum(0, keepdims=True)
    write_audio(path := folder / f"{stem}.wav", mixture, RATE)
    if each:
        pieces = [iter([Piece(row, row)]) for row in rows[:, None]]
        renderings = [Rendering(own, RATE, [None], channel=n) for n, own in enumerate(pieces, 1)]
    else:
        names = () if task == "enhance" else names or [None] * len(rows)
        renderings = [Rendering(iter([Piece(mixture, rows)]), RATE, names, turns, notices=notices)]
    job = FileJob(path, folder / "out", report=True)
    return job.run(task, "made up", {}, lambda _: (Source.open(path), renderings)).manifest.with_suffix(
        ".html"
    )
