"""Words, and the sentences and cues that they make."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

LONGEST_PAUSE = 1.0  # seconds within a segment
SENTENCE = 30.0, 400  # the most seconds and characters of a segment, for speech with no full stops
CUE = 7.0, 84  # and of a subtitle: two lines of 42
STOPS = tuple(".?!\N{IDEOGRAPHIC FULL STOP}\N{FULLWIDTH QUESTION MARK}\N{FULLWIDTH EXCLAMATION MARK}؟।")
COMMAS = tuple(",;:\N{IDEOGRAPHIC COMMA}\N{FULLWIDTH COMMA}،")
TITLES = {"Mr.", "Mrs.", "Ms.", "Dr.", "St.", "Prof."}


@dataclass(frozen=True)
class Word:
    text: str  # with its punctuation
    start: float  # seconds
    end: float
    spaced: bool = True  # whether a space comes before it, as it doesn't in Japanese


@dataclass(frozen=True)
class Segment:
    """A sentence, or what there is of one in a turn. Those of different speakers may overlap."""

    speaker: str
    track: int  # from 0, as in `Conversation`
    words: tuple[Word, ...]
    language: str
    doubtful: bool = False  # it may be someone else who speaks

    @property
    def start(self) -> float:
        return self.words[0].start

    @property
    def end(self) -> float:
        return self.words[-1].end

    @property
    def text(self) -> str:
        return text_of(self.words)


def text_of(words: Sequence[Word]) -> str:
    return "".join(" " * word.spaced + word.text for word in words).strip()


def sentences(words: Sequence[Word]) -> Iterator[Sequence[Word]]:
    """One person's words, parted at full stops and at pauses."""
    cuts = [
        index
        for index, (word, following) in enumerate(pairwise(words), 1)
        if following.start - word.end > LONGEST_PAUSE or _ends_sentence(word, following)
    ]
    for start, end in pairwise([0, *cuts, len(words)] if words else []):
        yield from shortened(words[start:end], *SENTENCE)


def shortened(words: Sequence[Word], seconds: float, characters: int) -> Iterator[Sequence[Word]]:
    """Halved until each part fits, at a comma or a pause where there is one near the middle."""
    if len(words) == 1 or (words[-1].end - words[0].start <= seconds and len(text_of(words)) <= characters):
        yield words
        return

    def merit(cut: int) -> float:
        rest = words[cut - 1].text.endswith(COMMAS) or words[cut].start - words[cut - 1].end > 0.2
        return 0.25 * rest - abs(cut / len(words) - 0.5)

    cut = max(range(1, len(words)), key=merit)
    yield from shortened(words[:cut], seconds, characters)
    yield from shortened(words[cut:], seconds, characters)


def _ends_sentence(word: Word, following: Word) -> bool:
    stops = word.text.rstrip("\"'”»」)").endswith(STOPS)
    is_initial = len(word.text) == 2 and word.text[0].isupper()
    return stops and word.text not in TITLES and not is_initial and not following.text[0].islower()
