"""Seeded conversations, made from a folder that has a subfolder of 16 kHz speech for each speaker."""

from dataclasses import dataclass, field

import numpy as np

from sonoprism.audio import read_audio, resample
from sonoprism.metrics import si_sdr

RATE = 16000
# The women of the LibriSpeech speakers in the corpus's valid and test folders.
WOMEN = {f"libri{n}" for n in (84, 1462, 3576, 6319, 7850, 7976, 121, 1580, 4446, 4970, 6829, 8463)}


@dataclass
class Conversation:
    voices: np.ndarray  # (voices, samples)
    same_sex: bool
    turns: list = field(default_factory=list)  # (voice, first sample, last sample + 1)
    noise: np.ndarray | float = 0.0
    rate: int = RATE

    @property
    def mixture(self):
        return (self.voices.sum(0) + self.noise).astype(np.float32)


class Maker:
    def __init__(self, folder, seed=0):
        self.random = np.random.default_rng(seed)
        speakers = sorted(path for path in folder.iterdir() if path.is_dir())
        self.speech = {s.name: [read_audio(path)[0][0] for path in sorted(s.iterdir())] for s in speakers}

    def talk(self, speaker, samples):
        """The speaker's utterances in random order. They come from up to four sessions."""
        utterances = self.speech[speaker]
        joined = np.concatenate([utterances[i] for i in self.random.permutation(len(utterances))])
        return np.resize(joined / joined.std() * 0.03 * 10 ** self.random.uniform(-0.125, 0.125), samples)

    def pair(self, same_sex):
        while True:
            pair = self.random.choice(list(self.speech), 2, replace=False)
            if ((pair[0] in WOMEN) == (pair[1] in WOMEN)) == same_sex:
                return pair

    def taking_turns(self, same_sex, lengths, pauses):
        """Turns in random order. Each is followed by its pause; a negative pause is an overlap."""
        speakers = self.random.permutation(np.arange(len(lengths)) % 2)
        starts = np.cumsum([0, *np.add(lengths, pauses)])
        voices = np.zeros((2, round((starts[-1] + 1) * RATE)), np.float32)
        speech = [self.talk(speaker, voices.shape[1]) for speaker in self.pair(same_sex)]
        turns = []
        for speaker, start, length in zip(speakers, starts, lengths, strict=False):
            first, samples = round(start * RATE), round(length * RATE)
            voices[speaker, first : first + samples] += speech[speaker][:samples]
            speech[speaker] = speech[speaker][samples:]
            turns.append((int(speaker), first, first + samples))
        return Conversation(voices, same_sex, turns)

    def turns(self, index):
        """Ten turns of 6 s, with 5 s of digital silence between them."""
        return self.taking_turns(index % 2 == 0, [6] * 10, [5] * 10)

    def telephone(self, index):
        """As `turns`, at 8 kHz, with hiss 30 dB below the speech."""
        wide = self.turns(index)
        voices = resample(wide.voices, RATE, 8000)
        turns = [(voice, first // 2, last // 2) for voice, first, last in wide.turns]
        hiss = self.random.normal(0, 0.001, voices.shape[1])
        return Conversation(voices, wide.same_sex, turns, hiss, 8000)

    def lively(self, index):
        """Sixteen turns of 1.5 to 6 s, between 0.5 s of overlap and 0.7 s of pause."""
        return self.taking_turns(
            index % 2 == 0, self.random.uniform(1.5, 6, 16), self.random.uniform(-0.5, 0.7, 16)
        )

    def monologue(self, index):
        """24 s of one voice."""
        return Conversation(self.talk(list(self.speech)[index % len(self.speech)], 24 * RATE)[None], True)

    def overlap(self, index):
        """A minute of two voices at once."""
        voices = [self.talk(speaker, 60 * RATE) for speaker in self.pair(index % 2 == 0)]
        return Conversation(np.stack(voices), index % 2 == 0)


def score_turns(conversation, tracks):
    """Whether each turn is mostly on its speaker's track, and its SI-SDR on the track that holds it."""
    holders, scores = [], []
    for voice, first, last in conversation.turns:
        reference = conversation.voices[voice, first:last]
        holders.append(np.abs((tracks[:, first:last] * reference).sum(1)).argmax())
        scores.append(si_sdr(tracks[holders[-1], first:last], reference))
    right = np.equal(holders, [voice for voice, _, _ in conversation.turns])
    return right if right.mean() >= 0.5 else ~right, scores


def score_overlap(voices, tracks):
    """The mean SI-SDR, in the better order."""
    return max(np.mean(list(map(si_sdr, order, voices))) for order in (tracks, tracks[::-1]))


def spare_level(tracks):
    """The quieter track, in dB below the louder."""
    quiet, loud = np.sort(np.square(tracks, dtype=np.float64).sum(1))
    return 10 * np.log10(quiet / loud + 1e-12)
