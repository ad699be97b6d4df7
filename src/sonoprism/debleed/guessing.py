"""Bleed from a talker whose own microphone is not recording. Only the separator can find it.

It hears a sample of the microphone's own talker, a sample of the cancelled bleed, and then the gaps.
A lost word is worse than some bleed, so speech stays unless both its voice and its level are those of bleed.
"""

import ctypes
import platform
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from sonoprism.audio import Audio
from sonoprism.audio.spool import Spool, spooled
from sonoprism.audio.stream import BLOCK_SECONDS, excerpt
from sonoprism.debleed.spectra import RATE
from sonoprism.separation.progress import Pass
from sonoprism.speakers.embedding import unit
from sonoprism.speakers.frames import FRAME, Flags, frame_energies
from sonoprism.speakers.people import NOBODY

if TYPE_CHECKING:
    from sonoprism.separation.conversation import Conversation
    from sonoprism.separation.separator import Separator

SAMPLE_SECONDS, LEAST_SECONDS = 30, 4  # of each voice's loud sound
LOUD = 0.1  # of the power of a voice's loud seconds
MOSTLY = 4  # a stranger has this many times more speech in the bleed than in the talker's own sound
LEAD = 0.1  # of a segment's likeness to its stranger, over that to the talker
LOUDER = 2  # than the loudest bleed that was cancelled, beyond which speech is the talker's


def guess_bleed(
    cleaned: Spool, cancelled: Spool, covered: tuple[int, int], scratch: Path | None, bar: Pass
) -> Iterator[Audio] | None:
    """(1, n) blocks of the bleed in one microphone outside the `covered` samples; None if it finds none."""
    first, last = covered

    def gaps() -> Iterator[Audio]:
        return chain(_between(cleaned, 0, first), _between(cleaned, last, cleaned.samples))

    own, others = _loud_seconds(cleaned, first, last), _loud_seconds(cancelled, first, last)
    if min(own.size, others.size) < LEAST_SECONDS * RATE:
        return None
    if not (_powers(gaps()) > LOUD * np.mean(others**2)).any():
        return None
    release_freed_memory()
    conversation = _separator().listen(
        chain([own, others], gaps()),
        RATE,
        scratch=scratch,
        progress=lambda done, total: bar.reached(bar.seconds * done / (total or np.inf)),
    )
    segments, owners = conversation.heard.segments, np.full_like(conversation.found.owners, NOBODY)
    bleed = segments[_is_bleed(conversation, own.size // FRAME, (own.size + others.size) // FRAME)]
    if not len(bleed):
        return None
    for stream, start, end in zip(bleed.streams, bleed.starts, bleed.ends, strict=True):
        owners[stream, start:end] = 0
    rendering = replace(conversation, found=replace(conversation.found, owners=owners)).render(False, Pass())
    track = (piece.sources[:1] for piece in rendering.pieces)
    found = spooled(excerpt(track, own.size + others.size, None), scratch)
    zeros = _between(found, first - last, 0)  # a spool is silent before its start
    return chain(_between(found, 0, first), zeros, _between(found, first, found.samples))


def release_freed_memory() -> None:
    """glibc would keep what each stage freed, and with torch loaded there is no room for that in 1 GB."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


@cache
def _separator() -> Separator:
    from sonoprism.separation.separator import Separator  # most recordings need no torch

    return Separator.load(engine="plain")  # the fast one takes 90 MB more, and gaps are short


def _is_bleed(conversation: Conversation, own_end: int, others_end: int) -> Flags:
    """For each segment. The two samples end at those frames."""
    heard, found = conversation.heard, conversation.found
    segments = heard.segments
    middles = (segments.starts + segments.ends) // 2
    people, powers = (
        found.owners[segments.streams, middles],
        heard.energies / (segments.ends - segments.starts),
    )
    own, others = middles < own_end, (middles >= own_end) & (middles < others_end)
    if not (own.any() and others.any()):
        return np.zeros(len(segments), bool)
    in_own, in_others = (
        np.bincount(people[rows], segments.weights[rows], conversation.people) for rows in (own, others)
    )
    talker = unit(segments.weights[own] @ segments.embeddings[own])
    lead = np.vecdot(segments.embeddings, unit(found.sums)[people] - talker)
    stranger = (in_others > MOSTLY * in_own)[people]
    return (middles >= others_end) & stranger & (lead > LEAD) & (powers < LOUDER * powers[others].max())


def _loud_seconds(sound: Spool, first: int, last: int) -> Audio:
    """(1, n): the first of them."""
    powers = _powers(_between(sound, first, last))[: max(last - first, 0) // RATE]
    loud = np.flatnonzero(powers > LOUD * np.percentile(powers, 95)) if len(powers) else powers
    starts = (first + RATE * loud[:SAMPLE_SECONDS]).tolist()
    return np.hstack([np.zeros((1, 0), np.float32), *(sound.read(start, start + RATE) for start in starts)])


def _powers(blocks: Iterable[Audio]) -> np.ndarray:
    """Of each second."""
    return np.hstack([np.zeros(0), *(frame_energies(block, RATE)[0] for block in blocks)])


def _between(sound: Spool, first: int, last: int) -> Iterator[Audio]:
    step = BLOCK_SECONDS * RATE
    return (sound.read(start, min(start + step, last)) for start in range(first, last, step))
