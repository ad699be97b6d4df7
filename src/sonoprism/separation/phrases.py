"""Cutting a stream of tracks into phrases: spans short enough to hold one voice on each track."""

from collections.abc import Iterable, Iterator

from sonoprism.audio import Audio
from sonoprism.audio.stream import SampleQueue
from sonoprism.separation.activity import Energies, frame_energies, frame_length, runs, smooth

# In frames of 20 ms.
LONGEST = 150
SHORTEST_UNPAUSED = 60
PAUSE = 11
PAUSE_DEPTH = 10**-2.5  # below the loudest moment nearby


def cut_phrases(blocks: Iterable[Audio], rate: int) -> Iterator[Audio]:
    """Cut (tracks, n) blocks at every pause, and elsewhere at the quietest moment."""
    frame, queue = frame_length(rate), SampleQueue()

    def next_phrase() -> Audio:
        return queue.pop(frame * _cut(frame_energies(queue.peek(LONGEST * frame), frame)))

    for block in blocks:
        queue.push(block)
        while queue.samples > LONGEST * frame:
            yield next_phrase()
    while queue.samples:
        yield next_phrase()


def _cut(energies: Energies) -> int:
    """The number of frames in the first phrase."""
    loudness = smooth(energies.sum(0), PAUSE)
    for start, end in runs(loudness < PAUSE_DEPTH * loudness.max()):
        if start > 0:
            return int(start + loudness[start:end].argmin())
    if len(loudness) < LONGEST or not loudness.any():
        return len(loudness)
    return SHORTEST_UNPAUSED + int(loudness[SHORTEST_UNPAUSED:].argmin())
