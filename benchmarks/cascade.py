"""What the cascade costs a network as good as the official ones, and how much less that network hears.

    python benchmarks/cascade.py CORPUS SETS

The network is a stand-in that knows the true voices, and leaves each stream in the other at -22 dB.
As a model of clean voices would, it keeps the noise.
SETS is from conversation_sets.py. For a real model, run conversations.py with and without --cascade.
"""

import argparse
import re
import runpy
from pathlib import Path

import numpy as np
import torch
from conversation_sets import RATE

from sonoprism import Separator
from sonoprism.audio import read_audio
from sonoprism.audio.stream import fit_length
from sonoprism.checkpoint import load_network
from sonoprism.model.config import ModelConfig
from sonoprism.separation.cascade import SCREEN_CHUNKS, Screen
from sonoprism.speakers.frames import FRAME, frame_energies

LEAK = 10 ** (-22 / 20)
MARK = 400  # samples, whose ups and downs say where a chunk comes from


def ups(audio):
    return (np.diff(audio) > 0).tobytes()


class Knowing(torch.nn.Module):
    config = ModelConfig(sample_rate=RATE, keeps_scale=True)

    def learn(self, mixture, voices):
        self.mixture, self.voices, self.marks, self.heard = mixture, voices, ups(mixture), []

    def forward(self, batch):
        (chunk,) = batch.numpy()
        loudest = int(np.clip(np.abs(chunk).argmax(), 0, len(chunk) - MARK))
        found = re.compile(re.escape(ups(chunk[loudest : loudest + MARK])))
        last = len(self.mixture) - len(chunk)
        starts = [start for m in found.finditer(self.marks) if 0 <= (start := m.start() - loudest) <= last]
        spans = [slice(start, start + len(chunk)) for start in starts]
        span = max(spans, key=lambda span: np.corrcoef(self.mixture[span], chunk)[0, 1])  # speech may repeat
        self.heard.append(len(chunk) / RATE)
        streams = np.zeros((2, len(chunk)), np.float32)
        for voice in sorted(self.voices[:, span], key=np.std, reverse=True):  # a third takes the freer stream
            streams[(frame_energies(streams) @ frame_energies(voice[None])[0]).argmin()] += voice
        streams[0] += self.mixture[span] - streams.sum(0)
        gain = chunk.std() / self.mixture[span].std()
        return torch.from_numpy(gain * (streams + LEAK * streams[::-1]))[None]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("sets", type=Path)
    parser.add_argument("--count", type=int, help="take only the first conversations")
    arguments = parser.parse_args()
    scorer = runpy.run_path(arguments.corpus / "score_conversations.py")
    separator = Separator(network := Knowing(), engine="plain", device="cpu")
    separator.screen = Screen(load_network("separator-grown"), device="cpu", chunking=SCREEN_CHUNKS)

    def framed(audio):
        return fit_length(audio, audio.shape[1] // FRAME * FRAME).reshape(len(audio), -1, FRAME)

    for separator.cascade in False, True:
        scores, heard = [], 0
        for folder in sorted((arguments.sets / "conversations" / "voices").iterdir())[: arguments.count]:
            mixture = read_audio(folder.parents[1] / "mix" / f"{folder.name}.wav")[0][0]
            voices = np.concatenate([read_audio(path)[0] for path in sorted(folder.iterdir())])
            network.learn(mixture, voices)
            scores.append(scorer["score"](framed(voices), framed(separator.separate(mixture, RATE).sources)))
            heard += sum(network.heard)
        summary = scorer["line"](scorer["summary"](scores))
        print(f"cascade {separator.cascade}: the network heard {heard:.0f} s; {summary}", flush=True)


if __name__ == "__main__":
    main()
