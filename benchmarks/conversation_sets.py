"""Write sets of conversations, in the layout that CORPUS/score_conversations.py reads.

    python benchmarks/conversation_sets.py CORPUS valid|test SETS

conversations  what CORPUS/make_conversations.py writes
answers        one person speaks for 3 s and another answers, in 7 to 9 s
monologues     one person, for 3 to 12 s
pairs          two people talk at once, for 3 to 8 s
meetings       30 s of two to four people, far from the microphone, in a noisy room

Of the three short kinds, a third are at telephone bandwidth and a third are in a room.
"""

import argparse
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
from scipy.signal import fftconvolve

from sonoprism.audio import resample, write_audio
from sonoprism.audio.stream import fit_length

RATE = 16000


class Maker:
    def __init__(self, corpus, split):
        self.tools = runpy.run_path(corpus / "make_conversations.py")
        self.speakers = sorted((corpus / "speech" / split).iterdir())
        self.noises = self.tools["sounds"](corpus / "noise" / ("test" if split == "test" else "train"))
        self.random = np.random.RandomState(1)

    def talkers(self, count):
        chosen = self.random.choice(self.speakers, count, replace=False)
        return [self.tools["Talker"](folder, self.random) for folder in chosen]

    def answers(self, index):
        first, second = self.talkers(2)
        question = first.say(3)
        start = len(question) + int(self.random.uniform(0, 1.5) * RATE)
        return [(0, 0, question), (1, start, second.say(8 - start / RATE))], 9

    def monologues(self, index):
        return [(0, 0, self.talkers(1)[0].say(self.random.uniform(3, 12)))], 15

    def pairs(self, index):
        seconds = self.random.uniform(3, 8)
        return [(who, 0, talker.say(1.3 * seconds)) for who, talker in enumerate(self.talkers(2))], seconds

    def meetings(self, index):
        """Turns are shorter than a podcast's, some people say little, and they often talk at once."""
        talkers, turns, now = self.talkers(2 + index % 3), [], 0
        free, keenness = [0] * len(talkers), self.random.dirichlet([2] * len(talkers))
        while now < 30 * RATE:
            who = self.random.choice(len(talkers), p=keenness)
            speech = talkers[who].say(np.clip(self.random.lognormal(0.7, 0.9), 0.5, 10))
            turns.append((who, start := max(now, free[who]), speech))
            free[who] = start + len(speech)
            now = max(start + RATE // 4, free[who] + int(self.random.normal(-0.5, 1.4) * RATE))
        return turns, 30

    def in_room(self, voices, seconds):
        rooms = [self.tools["room"](seconds, self.random) for _ in voices]
        rooms = [np.r_[1, room[1:] * self.random.uniform(0.5, 2.5)] / 1.5 for room in rooms]
        return np.stack([fftconvolve(v, room)[: len(v)] for v, room in zip(voices, rooms, strict=True)])

    def from_afar(self, voices, noise):
        """One room and one microphone for everyone, with a rumble as from a table or an air duct."""
        voices, samples = self.in_room(voices, self.random.uniform(0.3, 0.7)), voices.shape[1]
        hertz = np.fft.rfftfreq(samples, 1 / RATE)
        decibels = self.random.normal([-3, 0, 0, 0, -4, -10], 4)
        microphone = 10 ** (np.interp(hertz, [0, 200, 600, 1500, 3500, 8000], decibels) / 20)
        voices = np.fft.irfft(np.fft.rfft(voices) * microphone, samples)
        rumble = np.fft.irfft(np.fft.rfft(self.random.randn(samples)) / (1 + (hertz / 50) ** 3), samples)
        levels = voices.sum(0).std() * 10 ** (self.random.uniform([-28, -25], [-10, 5]) / 20)
        return voices, noise / noise.std() * levels[0] + rumble / rumble.std() * levels[1]

    def write(self, kind, index, folder):
        turns, seconds = getattr(self, kind)(index)
        samples = min(int(seconds * RATE), max(start + len(speech) for _, start, speech in turns))
        turns = [(who, start, speech[: samples - start]) for who, start, speech in turns if start < samples]
        people = sorted({who for who, _, _ in turns})
        voices = np.zeros((len(people), samples))
        for who, start, speech in turns:
            voices[people.index(who), start : start + len(speech)] = speech
        far = kind == "meetings"
        voices *= 0.04 * 10 ** (self.random.uniform(-1, 1, (len(voices), 1)) * (8 if far else 2.5) / 20)
        noise = 0.04 * np.resize(self.tools["read"](self.random.choice(self.noises)), samples)
        voices, noise = self.from_afar(voices, noise) if far else (voices, noise * 10 ** (-35 / 20))
        if not far and index % 3 == 1:
            voices = fit_length(resample(resample(voices, RATE, 8000), 8000, RATE), samples)
        elif not far and index % 3 == 2:
            voices = self.in_room(voices, 0.45)
        name = f"{index:02}-of-{len(voices)}"
        for part in "mix", "rttm", f"voices/{name}":
            (folder / part).mkdir(parents=True, exist_ok=True)
        write_audio(folder / "mix" / f"{name}.wav", voices.sum(0) + noise, RATE)
        for who, voice in enumerate(voices, 1):
            write_audio(folder / "voices" / name / f"{who}.wav", voice, RATE)
        lines = [
            f"SPEAKER {name} 1 {start / RATE:.2f} {len(speech) / RATE:.2f} <NA> <NA> {who + 1} <NA> <NA>\n"
            for who, start, speech in turns
        ]
        (folder / "rttm" / f"{name}.rttm").write_text("".join(lines))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("split", choices=["valid", "test"])
    parser.add_argument("sets", type=Path)
    arguments = parser.parse_args()
    corpus, sounds = arguments.corpus, "test" if arguments.split == "test" else "train"
    command = [sys.executable, corpus / "make_conversations.py", corpus / "speech" / arguments.split]
    command += [arguments.sets / "conversations", "--noise", corpus / "noise" / sounds]
    command += ["--music", corpus / "music" / sounds, "--count", "24" if sounds == "test" else "48"]
    subprocess.run(command, check=True)
    maker = Maker(corpus, arguments.split)
    for kind in "answers", "monologues", "pairs", "meetings":
        for index in range(36 if kind == "meetings" else 90):
            maker.write(kind, index, arguments.sets / kind)


if __name__ == "__main__":
    main()
