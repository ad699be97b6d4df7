"""A stand-in for Whisper, which hears the voices of oracles.py."""

import numpy as np

from sonoprism.speakers.frames import runs
from sonoprism.transcribe.passages import RATE
from sonoprism.transcribe.segments import Word


class ChordWhisper:
    """Each chord is a sentence of one word. The low voice speaks English, and the high one French."""

    name, sha256 = "chords", "0"

    def __init__(self, words=("Low.", "High.")):
        self.words, self.calls = words, []

    def check_language(self, language):
        return language

    def hear(self, audio, language=None):
        self.calls.append((len(audio) / RATE, language))
        high = int(np.abs(np.fft.rfft(audio)).argmax() * RATE / len(audio) > 1000)
        loud = np.abs(audio[: len(audio) // 160 * 160]).reshape(-1, 160).max(1) > 0.01
        words = [Word(self.words[high], start / 100, end / 100) for start, end in runs(loud).tolist()]
        return words, language or ("en", "fr")[high]
