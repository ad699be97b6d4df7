"""The recordings that speed.py times, made from the corpus's test voices when they are first needed."""

import subprocess
import sys

import numpy as np
from conversation_sets import RATE, Maker

from sonoprism.audio import resample
from sonoprism.audio.writer import AudioWriter
from sonoprism.checkpoint.native import save_checkpoint
from sonoprism.model.config import ModelConfig
from sonoprism.model.network import TFLocoformer

FILE_RATE = 48000


class Inputs:
    def __init__(self, corpus, folder):
        self.corpus, self.folder, self.maker = corpus, folder, Maker(corpus, "test")

    def seconds_of(self, people, gains):
        """Endless seconds of talk over a faint noise, (microphones, samples). `gains` has a row for each."""
        random = self.maker.random = np.random.RandomState(people)
        talkers = self.maker.talkers(people)
        while True:
            turns = self.maker.tools["converse"](talkers, 0.5, random)
            voices = np.zeros((people, max(start + len(speech) for _, start, speech in turns) + RATE))
            for who, start, speech in turns:
                voices[who, start : start + len(speech)] = speech
            heard = 0.04 * (gains @ voices + random.normal(0, 0.02, (len(gains), voices.shape[1])))
            heard = resample(heard, RATE, FILE_RATE).astype(np.float32)
            yield from np.split(heard, range(FILE_RATE, heard.shape[1], FILE_RATE), axis=1)[:-1]

    def record(self, name, seconds, talk):
        if not (path := self.folder / name).exists():
            path.parent.mkdir(exist_ok=True)
            first = next(talk)
            with AudioWriter(path, FILE_RATE, len(first)) as writer:
                writer.write(first)
                for _ in range(seconds - 1):
                    writer.write(next(talk))
        return path

    def conversation(self, seconds, suffix="wav"):
        """Six people, at one microphone."""
        return self.record(f"talk-{seconds}.{suffix}", seconds, self.seconds_of(6, np.ones((1, 6))))

    def clips(self, count, seconds):
        """A folder with that conversation in pieces."""
        talk = self.seconds_of(6, np.ones((1, 6)))
        for index in range(count):
            self.record(f"clips-{count}/{index}.wav", seconds, talk)
        return self.folder / f"clips-{count}"

    def microphones(self, seconds):
        """Two people, with a channel each."""
        return self.record(f"bleed-{seconds}.wav", seconds, self.seconds_of(2, 0.25 + 0.75 * np.eye(2)))

    def mixtures(self, count):
        if not (path := self.folder / f"mixtures-{count}").exists():
            script, speech = self.corpus / "make_mixtures.py", self.corpus / "speech" / "test"
            subprocess.run([sys.executable, script, speech, path, "--count", str(count)], check=True)
        return path

    def size_m(self):
        """Time and memory do not depend on the weights, so they are random."""
        save_checkpoint(TFLocoformer(ModelConfig()), path := self.folder / "m.safetensors")
        return path
