"""What the writers are given."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from sonoprism.audio import Audio


@dataclass(frozen=True)
class Turn:
    track: int  # the row of `sources`
    start: float  # seconds from the start of the tracks
    end: float
    doubtful: bool = False  # it may be someone else who speaks


class Piece(NamedTuple):
    """A span of the output, beside the input that it came from."""

    mixture: Audio  # (channels, samples)
    sources: Audio  # (tracks, samples); from the enhancer, (channels, samples)


@dataclass(frozen=True)
class Rendering:
    """The result for one channel of a recording. Its sound is made as `pieces` is read, once."""

    pieces: Iterator[Piece]
    rate: int
    # One for each track: a person's name, or None for a track that goes by its number.
    # The enhancer's result is one file with all the channels, and has no names.
    names: Sequence[str | None] = ()
    turns: Sequence[Turn] = ()
    channel: int | None = None  # counted from 1; None for a downmix, or for all channels
    notices: Sequence[str] = ()


def all_notices(of_input: Sequence[str], renderings: Sequence[Rendering]) -> list[str]:
    """Each one once, in order."""
    return list(dict.fromkeys([*of_input, *(notice for part in renderings for notice in part.notices)]))
