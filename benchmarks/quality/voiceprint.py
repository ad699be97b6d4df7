"""The speaker embedding's equal error rate, over all pairs of 1.5 s windows of a folder of speakers.

    python benchmarks/quality/voiceprint.py CORPUS/speech/test

Windows under half of their speaker's overall level are left out.
"""

import argparse
from pathlib import Path

import numpy as np
import torch

from sonoprism.audio import read_audio, resample
from sonoprism.checkpoint import load_voiceprint
from sonoprism.training.objectives import equal_error_rate

SECONDS = 1.5


def windows(folder, rate):
    recordings = [read_audio(path) for path in sorted(folder.iterdir())]
    audio, length = np.concatenate([resample(a[0], own, rate) for a, own in recordings]), int(SECONDS * rate)
    cut = audio[: len(audio) // length * length].reshape(-1, length)
    return torch.from_numpy(cut[cut.std(1) > audio.std() / 2])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("speech", type=Path)
    parser.add_argument("models", nargs="*", default=["voiceprint"])
    arguments = parser.parse_args()
    for name in arguments.models:
        network = load_voiceprint(name)
        with torch.no_grad():
            folders = sorted(arguments.speech.iterdir())
            voices = [network(windows(folder, network.config.sample_rate)) for folder in folders]
        embeddings = torch.cat(voices)
        owners = torch.repeat_interleave(torch.tensor([len(voice) for voice in voices]))
        pairs = torch.ones(len(owners), len(owners), dtype=torch.bool).triu(1)
        rate = equal_error_rate((embeddings @ embeddings.T)[pairs], (owners[:, None] == owners)[pairs])
        print(f"{name}: {rate:.2%}, over {len(owners)} windows")


if __name__ == "__main__":
    main()
