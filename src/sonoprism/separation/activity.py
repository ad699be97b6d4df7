"""Who speaks when, from the energy of each track. Every threshold is relative, so level plays no part."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sonoprism.audio import Audio
from sonoprism.audio.stream import SampleQueue, fit_length

Energies = NDArray[np.float64]  # (tracks, frames)

FRAME = 0.02  # seconds
BELOW_SPEECH = 10**-3.0  # a frame this far below loud speech is a pause
BELOW_OTHERS = 10**-1.5  # a frame this far below another track is that track's leak
BELOW_RECORDING = 10**-2.5  # how far the speech of one passage may be below that of the whole recording
SMOOTHING_FRAMES = 5
PASSAGE_FRAMES = 500
SHORTEST_PAUSE, SHORTEST_TURN = 0.5, 0.2  # seconds


@dataclass(frozen=True)
class Turn:
    track: int  # the row of `sources`
    start: float  # seconds from the start of the tracks
    end: float


def frame_length(rate: int) -> int:
    return max(round(FRAME * rate), 1)


def frame_energies(audio: np.ndarray, frame: int) -> Energies:
    """The mean square in each `frame` samples of (rows, samples)."""
    frames = fit_length(audio, -(-audio.shape[1] // frame) * frame).reshape(len(audio), -1, frame)
    return np.einsum("rfn,rfn->rf", frames, frames, dtype=np.float64) / frame


def smooth(energies: Energies, frames: int = SMOOTHING_FRAMES) -> Energies:
    padded = np.pad(energies, [(0, 0)] * (energies.ndim - 1) + [(frames // 2, frames // 2)], "edge")
    return np.lib.stride_tricks.sliding_window_view(padded, frames, -1).mean(-1)


def runs(flags: NDArray[np.bool_]) -> NDArray[np.intp]:
    """(runs, 2): the start and end of each run of True."""
    return np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)


def speech_level(energies: Energies) -> float:
    """The energy of loud speech: the geometric mean, weighted by amplitude, which pauses can't lower."""
    totals = energies.sum(0)
    totals = totals[totals > 0]
    return float(np.exp(np.average(np.log(totals), weights=np.sqrt(totals)))) if len(totals) else 0.0


def speaking(energies: Energies, level: float) -> NDArray[np.bool_]:
    """Which frames of each track hold a voice of their own."""
    energies = smooth(energies)
    return energies > np.maximum(BELOW_SPEECH * level, BELOW_OTHERS * smooth(energies.max(0), 15))


class Activity:
    """Collects the energies of one channel's tracks as they stream past, and finds the turns."""

    def __init__(self, rate: int) -> None:
        self.rate, self.frame = rate, frame_length(rate)
        self.queue, self.samples = SampleQueue(), 0
        self.parts: list[Energies] = []

    def add(self, tracks: Audio) -> None:
        self.queue.push(tracks)
        self.samples += tracks.shape[1]
        if whole := self.queue.samples // self.frame * self.frame:
            self.parts.append(frame_energies(self.queue.pop(whole), self.frame))

    def energies(self) -> Energies:
        rest = [frame_energies(self.queue.peek(self.frame), self.frame)] if self.queue.samples else []
        return np.concatenate(self.parts + rest, axis=1)

    def turns(self) -> list[Turn]:
        energies = self.energies()
        lowest, step = BELOW_RECORDING * speech_level(energies), PASSAGE_FRAMES
        passages = []
        for start in range(0, energies.shape[1], step):
            level = speech_level(energies[:, max(start - step, 0) : start + 2 * step])
            passages.append(speaking(energies[:, start : start + step], max(level, lowest)))
        turns = []
        for track, flags in enumerate(np.concatenate(passages, axis=1)):
            spans = (runs(flags) * self.frame).clip(max=self.samples) / self.rate
            if len(spans):
                apart = spans[1:, 0] - spans[:-1, 1] >= SHORTEST_PAUSE
                starts, ends = spans[np.r_[True, apart], 0], spans[np.r_[apart, True], 1]
                turns += [Turn(track, float(a), float(b)) for a, b in zip(starts, ends, strict=True)]
        return sorted((t for t in turns if t.end - t.start >= SHORTEST_TURN), key=lambda turn: turn.start)
