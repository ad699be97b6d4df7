"""Which notes an edit moves, and by how much."""

import math
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from sonoprism.codec.edit.notes import SHORTEST_FRAMES, Note, find_notes, find_tones
from sonoprism.codec.edit.peaks import FRAME_RATE, Peaks
from sonoprism.codec.edit.transposing import Move
from sonoprism.codec.geometry.pitch import name_pitch
from sonoprism.errors import AudioError

MOST_NAMED = 12
NAMED_SHARE = 0.01  # of the strongest pitch's energy


@dataclass(frozen=True)
class Request:
    from_hz: float | None  # by default, the strongest
    to_hz: float
    harmonic: bool
    start: float = 0.0  # seconds
    end: float = math.inf

    def __post_init__(self) -> None:
        if not 0 <= self.start < self.end:
            raise AudioError(
                f"The edit must start at 0 s or later, and before its end, not at {self.start:g}."
            )

    def holds(self, note: Note) -> bool:
        """Enough of it: the times that people give may clip a neighbour."""
        inside = (self.start <= note.seconds) & (note.seconds <= self.end) & (note.level > 0)
        return bool(inside.sum() >= SHORTEST_FRAMES)


@dataclass(frozen=True)
class Plan:
    from_hz: float
    moves: list[list[Move]]  # for each channel, in order
    staying: list[list[Note]]
    notices: tuple[str, ...]


def plan_moves(channels: list[Peaks], request: Request) -> Plan:
    """Raises AudioError, with the pitches that are there, if the one asked for isn't."""
    found = [find_notes(each) if request.harmonic else find_tones(each, request.from_hz) for each in channels]
    pitches = _pitches([note for notes in found for note in notes if request.holds(note)], request)
    if not pitches:
        raise AudioError(_absence(request, pitches))
    from_hz, notices = request.from_hz or pitches[0], []
    if not request.from_hz and len(pitches) > 1:
        notices.append(
            f"{name_pitch(from_hz)} was moved, as the strongest. There is also {_names(pitches[1:])}."
        )
    moves, staying = [], []
    for notes in found:
        chosen = {
            note: hertz for note in notes if request.holds(note) and (hertz := note.pitch_near(from_hz))
        }
        staying.append([note for note in notes if note not in chosen])
        moves.append([_move(note, hertz, staying[-1], request) for note, hertz in chosen.items()])
    if not any(moves):
        raise AudioError(_absence(request, pitches))
    return Plan(from_hz, moves, staying, tuple(notices))


def _move(note: Note, hertz: float, staying: list[Note], request: Request) -> Move:
    start = max(request.start or -math.inf, (note.first - 0.5) / FRAME_RATE)
    end = min(request.end, (note.end - 0.5) / FRAME_RATE)
    others = tuple(other for other in staying if other.overlap(note) > 0)
    return Move(note, request.to_hz / hertz, start, end, others, request.harmonic)


def _pitches(notes: list[Note], request: Request) -> list[float]:
    """One for each semitone that is played, strongest first."""
    semitones = defaultdict(list)
    for note in notes:
        energy = np.sum(note.level**2, where=(request.start <= note.seconds) & (note.seconds <= request.end))
        semitones[round(12 * math.log2(note.pitch / 440))].append((energy, note.pitch))
    ranked = sorted(
        ((sum(energy for energy, _ in each), max(each)[1]) for each in semitones.values()), reverse=True
    )
    return [hertz for energy, hertz in ranked if energy > NAMED_SHARE * ranked[0][0] / len(ranked)]


def _names(pitches: list[float]) -> str:
    more = len(pitches) - MOST_NAMED
    return ", ".join(map(name_pitch, sorted(pitches[:MOST_NAMED]))) + f" and {more} more" * (more > 0)


def _absence(request: Request, pitches: list[float]) -> str:
    kind = "note" if request.harmonic else "tone"
    when = " between those times" if request.start or request.end < math.inf else ""
    if not pitches or not request.from_hz:
        return f"The recording has no {kind} with a clear pitch{when}."
    hint = " To move one partial of a note, give --partial." * request.harmonic
    return (
        f"There is no {kind} within a quarter tone of {name_pitch(request.from_hz)}{when}. "
        f"It has {_names(pitches)}.{hint}"
    )
