"""Decode a channel of any length: a plain round trip, with each edited stretch faded in over it."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np

from sonoprism.audio.stream import fit_length
from sonoprism.codec.adapters.cores import on_cores
from sonoprism.codec.adapters.wrapper import Codec
from sonoprism.codec.edit.methods import Method
from sonoprism.codec.edit.notes import Note
from sonoprism.codec.edit.peaks import FRAME_RATE
from sonoprism.codec.edit.substitution import Substitution, best
from sonoprism.codec.edit.transposing import FADE_SECONDS, Move

PIECE_SECONDS = 20.0  # bounds the memory. A stretch under 30 s is one piece
CONTEXT_SECONDS = 0.6  # either side of a piece
JOIN_SECONDS = 0.1  # moves closer than this share a stretch
BARE_END_SECONDS = 0.5  # a stretch takes in this much of a recording's end, if no note is there
TRIMMED_SECONDS, SAMPLE_SECONDS = 8.0, 2.0  # a longer stretch is trimmed on a sample of it

Span = tuple[int, int]  # samples


@dataclass(frozen=True)
class Piece:
    span: Span
    render: Callable[[Span], np.ndarray]
    fades_out: bool  # if not, the next piece fades in over it


class Renderer:
    """`audio` is mono at the codec's rate."""

    def __init__(self, codec: Codec, audio: np.ndarray, moves: list[Move], highest_hz: float) -> None:
        self.codec, self.rate, self.moves, self.highest_hz = codec, codec.sample_rate, moves, highest_hz
        self.samples = len(audio)
        self.grid = 2 * codec.geometry.hop  # Mimi's quantiser works on pairs of frames
        self.audio = fit_length(audio, self.grid * math.ceil(len(audio) / self.grid))

    def stretches(self, staying: list[Note]) -> list[Span]:
        """Where the edit is heard."""
        spans: list[list[float]] = []
        for move in sorted(self.moves, key=lambda move: move.start):
            if spans and move.start - spans[-1][1] < JOIN_SECONDS:
                spans[-1][1] = max(spans[-1][1], move.end + FADE_SECONDS)
            else:
                spans.append([move.start - FADE_SECONDS, move.end + FADE_SECONDS])
        seconds = self.samples / self.rate
        last_heard = max((note.end / FRAME_RATE for note in staying), default=0)
        if spans and max(seconds - BARE_END_SECONDS, last_heard) < spans[-1][1]:
            spans[-1][1] = seconds
        return [
            (max(0, round(start * self.rate)), min(self.samples, round(end * self.rate)))
            for start, end in spans
        ]

    def pieces(self, stretches: list[Span], method: Method, trim: bool, splice: bool) -> list[Piece]:
        """In the order in which to lay them down."""
        pieces = []
        for first, end in [] if splice else self._cut((0, self.samples)):
            if not any(start <= first and end <= stop for start, stop in stretches):
                pieces.append(Piece((first, end), self._round_trip, False))
        for stretch in stretches:
            render = self._editor(stretch, method, trim)
            pieces += [Piece(span, render, span[1] == stretch[1]) for span in self._cut(stretch)]
        return pieces

    def render(self, pieces: list[Piece], tick: Callable[[], None]) -> np.ndarray:
        output = self.audio.copy()
        spans = [self.with_context(piece.span) for piece in pieces]
        tasks = [partial(piece.render, span) for piece, span in zip(pieces, spans, strict=True)]
        with on_cores(self.codec, tasks) as sounds:
            for piece, (low, high), sound in zip(pieces, spans, sounds, strict=True):
                first, end = piece.span
                weight = self.weight((first, end if piece.fades_out else self.samples), np.arange(low, high))
                output[low:high] += weight * (sound - output[low:high])
                tick()
        return output[: self.samples]

    def weight(self, span: Span, samples: np.ndarray) -> np.ndarray:
        """1 inside the span, with a fade at each end that isn't the recording's."""
        first, end = span[0] or -math.inf, span[1] if span[1] < self.samples else math.inf
        inside = np.minimum(samples - first, end - samples) / (FADE_SECONDS * self.rate)
        return (inside + 0.5).clip(0, 1).astype(np.float32)

    def with_context(self, span: Span) -> Span:
        context = CONTEXT_SECONDS * self.rate
        low, high = math.floor((span[0] - context) / self.grid), math.ceil((span[1] + context) / self.grid)
        return max(0, low * self.grid), min(len(self.audio), high * self.grid)

    def substitution(self, span: Span) -> Substitution:
        return Substitution(self.codec, self.audio[slice(*span)], span[0], self.moves, self.highest_hz)

    def loudest(self, span: Span, seconds: float) -> Span:
        """At most that many seconds of a span, from just before its loudest moved moment."""
        moments = [
            (level, round(at * self.rate))
            for move in self.moves
            for level, at in zip(
                move.note.level * move.gate(move.note.seconds), move.note.seconds, strict=True
            )
            if span[0] <= at * self.rate <= span[1]
        ]
        length = round(seconds * self.rate)
        first = max(span[0], min(max(moments)[1] - length // 4, span[1] - length))
        return first, min(span[1], first + length)

    def _cut(self, span: Span) -> list[Span]:
        count = max(1, round((span[1] - span[0]) / self.rate / PIECE_SECONDS))
        return list(pairwise(np.linspace(*span, count + 1).round().astype(int).tolist()))

    def _round_trip(self, span: Span) -> np.ndarray:
        return self.codec.decode(self.codec.encode(self.audio[None, slice(*span)])[0], span[1] - span[0])

    def _editor(self, stretch: Span, method: Method, trim: bool) -> Callable[[Span], np.ndarray]:
        if not trim or stretch[1] - stretch[0] < TRIMMED_SECONDS * self.rate:
            return lambda span: best(self.substitution(span).attempts(method, trim)).audio
        sample = self.substitution(self.with_context(self.loudest(stretch, SAMPLE_SECONDS)))
        gains_db = best(sample.attempts(method, trim)).gains_db
        return lambda span: self.substitution(span).attempt(method, gains_db).audio
