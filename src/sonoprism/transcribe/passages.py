"""Each person's speech, gathered from their track into the lengths that Whisper hears.

Whisper invents words in silence, and a call costs the same for one second as for thirty. So a person's
turns are laid end to end, and the times of the words are mapped back afterwards.
"""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from sonoprism.audio import Audio
from sonoprism.audio.stream import SampleQueue
from sonoprism.outputs.values import Turn
from sonoprism.speakers.people import joined
from sonoprism.transcribe.segments import LONGEST_PAUSE, Word

RATE = 16000  # Whisper's
LONGEST = 30 * RATE
MARGIN = LONGEST_PAUSE / 2  # round a turn, for its soft ends; with more, two would share samples
SLACK = 0.05  # seconds by which a word may pass its turn. The alignment alone would fill the margins
GAP = RATE // 2  # of silence between turns, so that no word is heard across two
CUT = 18 * RATE, 27 * RATE  # where a long turn is cut: what is left is then long enough to have words
FRAME = RATE // 5  # longer than the closure of a consonant
SILENT = 1e-5  # a peak that is under half a step of 16 bits


@dataclass(frozen=True, eq=False)
class Clip:
    turn: Turn  # it has all of that and its margins, or a part of a long one
    start: int  # samples into the recording
    audio: Audio  # (samples,)


@dataclass(frozen=True, eq=False)
class Passage:
    """Clips of one track, in order."""

    clips: tuple[Clip, ...]

    @property
    def track(self) -> int:
        return self.clips[0].turn.track

    @property
    def samples(self) -> int:
        return sum(len(clip.audio) + GAP for clip in self.clips) - GAP

    @property
    def audio(self) -> Audio:
        return np.concatenate([np.pad(clip.audio, (0, GAP)) for clip in self.clips])[:-GAP]

    def placed(self, words: Iterable[Word]) -> Iterator[Word]:
        """From times in the passage to times in the recording. A word stays within one clip."""
        lengths = np.array([len(clip.audio) for clip in self.clips]) / RATE
        starts = np.cumsum(lengths + GAP / RATE) - lengths - GAP / RATE
        for word in words:
            index = int(np.argmax(np.minimum(word.end, starts + lengths) - np.maximum(word.start, starts)))
            within = (np.array([word.start, word.end]) - starts[index]).clip(0, lengths[index])
            clip = self.clips[index]
            times = (within + clip.start / RATE).clip(max(clip.turn.start - SLACK, 0), clip.turn.end + SLACK)
            start, end = times.round(3).tolist()
            yield replace(word, start=start, end=end)


def passages(tracks: Iterable[Audio], turns: Sequence[Turn]) -> Iterator[Passage]:
    """From (tracks, n) blocks at `RATE`. The full ones come first, and then the rest, longest first."""
    waiting: dict[int, tuple[Clip, ...]] = defaultdict(tuple)
    for clip in _clips(tracks, turns):
        if np.abs(clip.audio).max(initial=0) < SILENT:  # turns that a user gives may hold nothing
            continue
        if Passage((*waiting[clip.turn.track], clip)).samples > LONGEST:
            yield Passage(waiting.pop(clip.turn.track))
        waiting[clip.turn.track] += (clip,)
    yield from sorted(map(Passage, waiting.values()), key=lambda passage: -passage.samples)


def halves(audio: Audio) -> tuple[Audio, Audio]:
    cut = _quietest(audio, len(audio) // 3, 2 * len(audio) // 3)
    return audio[:cut], audio[cut:]


class _Gathering:
    """A turn whose sound is still arriving."""

    def __init__(self, turn: Turn) -> None:
        self.turn, self.queue = turn, SampleQueue()
        self.start = max(round((turn.start - MARGIN) * RATE), 0)  # of what is in the queue
        self.end = round((turn.end + MARGIN) * RATE)

    def take(self, samples: int) -> Clip:
        clip = Clip(self.turn, self.start, self.queue.pop(samples)[0])
        self.start += samples
        return clip


def _clips(tracks: Iterable[Audio], turns: Sequence[Turn]) -> Iterator[Clip]:
    coming = deque(map(_Gathering, joined(turns, LONGEST_PAUSE)))
    going: list[_Gathering] = []
    last = 0
    for block in tracks:
        first, last = last, last + block.shape[1]
        while coming and coming[0].start < last:
            going.append(coming.popleft())
        for part in going:
            part.queue.push(block[[part.turn.track], max(part.start - first, 0) : part.end - first])
            while part.queue.samples > LONGEST:
                yield part.take(_quietest(part.queue.peek(LONGEST)[0], *CUT))
            if part.end <= last:
                yield part.take(part.queue.samples)
        going = [part for part in going if part.end > last]
    yield from (part.take(part.queue.samples) for part in going)


def _quietest(audio: Audio, first: int, last: int) -> int:
    energy = np.cumsum(np.square(audio[first:last], dtype=np.float64))
    return first + int(np.argmin(energy[FRAME:] - energy[:-FRAME])) + FRAME // 2
