"""Writing and decoding speed of each format, on five minutes of 48 kHz mono speech.

python benchmarks/audio_files.py
"""

import tempfile
import time
import timeit
from functools import partial
from pathlib import Path

import numpy as np

from sonoprism.audio import read_audio, resample, write_audio

RATE, SECONDS = 48000, 300


def speed(work):
    """Times real time on one core, at the best of three."""
    return SECONDS / min(timeit.repeat(work, timer=time.process_time, number=1, repeat=3))


def main():
    clip, rate = read_audio(Path(__file__).parents[1] / "examples/clip/two_voices.flac")
    audio = np.resize(resample(clip[0], rate, RATE), RATE * SECONDS)
    with tempfile.TemporaryDirectory() as folder:
        for format in "wav", "flac", "mp3", "opus":
            path = Path(folder, f"speech.{format}")
            writing = speed(partial(write_audio, path, audio, RATE))
            print(f"{format}: writing {writing:.0f}x, decoding {speed(partial(read_audio, path)):.0f}x")


if __name__ == "__main__":
    main()
