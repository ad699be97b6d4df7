"""Pitches as people type them."""

import math
import re

from sonoprism.errors import SonoprismError

SEMITONES = {"c": 0, "d": 2, "e": 4, "f": 5, "g": 7, "a": 9, "b": 11}
ACCIDENTALS = {"": 0, "#": 1, "♯": 1, "b": -1, "♭": -1}
NAMES = ("C", "C#", "D", "D#", "E", "F", "F#", "G", "G#", "A", "A#", "B")
LOWEST_HZ = 20.0


def midi_to_hertz(note: float) -> float:
    return 440 * 2 ** ((note - 69) / 12)


def name_pitch(hertz: float) -> str:
    """As "A4 (441.2 Hz)", by the nearest note."""
    octave, semitone = divmod(round(69 + 12 * math.log2(hertz / 440)), 12)
    return f"{NAMES[semitone]}{octave - 1} ({hertz:.1f} Hz)"


def parse_pitch(pitch: str | float) -> float:
    """In Hz, from 440, "440 Hz", "1.2kHz", "A4", "C#3" or "Bb2". A4 is 440 Hz."""
    text = str(pitch).strip().lower()
    if note := re.fullmatch(r"([a-g])([#♯b♭]?)(\d)", text):
        hertz = midi_to_hertz(12 * (int(note[3]) + 1) + SEMITONES[note[1]] + ACCIDENTALS[note[2]])
    elif number := re.fullmatch(r"(\d+\.?\d*)\s*(k?)(?:hz)?", text):
        hertz = float(number[1]) * (1000 if number[2] else 1)
    else:
        raise SonoprismError(f"Can't read the pitch {pitch!r}. Give Hz, as in 261.6, or a note, as in C#4.")
    if not LOWEST_HZ <= hertz < math.inf:
        raise SonoprismError(f"The pitch {pitch!r} is out of range. The lowest is {LOWEST_HZ:g} Hz.")
    return hertz
