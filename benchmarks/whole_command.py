"""Time and peak memory of whole commands, from start-up to the last file, on Linux.

python benchmarks/whole_command.py CORPUS/speech/test --cases start length stages
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

import numpy as np
from conversation_sets import RATE, Maker

from sonoprism.audio import read_audio, resample
from sonoprism.audio.writer import AudioWriter

SONOPRISM = [sys.executable, "-m", "sonoprism"]
# The child reports its own peak. The parent's rusage would count the memory that the child was forked with.
MEASURED = """import atexit, runpy, sys
atexit.register(lambda: print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]))
runpy.run_module("sonoprism", run_name="__main__")"""


def timed(command):
    start = time.perf_counter()
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    return time.perf_counter() - start, output


class Bench:
    def __init__(self, speech, folder, options):
        maker = Maker(speech)
        talk = np.concatenate([maker.lively(index).mixture for index in range(2)])
        self.seconds = np.split(resample(talk, RATE, 48000)[: len(talk) // RATE * 48000], len(talk) // RATE)
        self.folder, self.options = folder, options

    def record(self, name, seconds, skip=0):
        """A 48 kHz file of talk with no long pause, so that nothing is skipped."""
        (path := self.folder / name).parent.mkdir(exist_ok=True)
        with AudioWriter(path, 48000, 1) as writer:
            for second in islice(cycle(self.seconds), skip, skip + seconds):
                writer.write(second[None])
        return path

    def run(self, label, path, seconds, *options, verb="separate"):
        arguments = [verb, path, "-o", self.folder / "out", "--overwrite", *options, *self.options]
        wall, output = timed([sys.executable, "-c", MEASURED, *arguments])
        megabytes = int(output.split()[-1]) * 1024 / 1e6
        print(f"{label}: {wall:.1f} s, {seconds / wall:.1f}x real time, {megabytes:.0f} MB", flush=True)

    def start(self):
        five = self.record("five.wav", 5)
        commands = {
            "import torch": [sys.executable, "-c", "import torch"],
            "separate, 5 s": [*SONOPRISM, "separate", five, "-o", self.folder / "out", "--overwrite"],
            "enhance, 5 s": [*SONOPRISM, "enhance", five, "-o", self.folder / "out", "--overwrite"],
            "--help": [*SONOPRISM, "separate", "--help"],
        }
        times = np.median([[timed(command)[0] for command in commands.values()] for _ in range(5)], axis=0)
        for name, wall in zip(commands, times, strict=True):
            print(f"{name}: {wall:.2f} s, {wall / times[0]:.2f}x import torch")

    def length(self):
        for minutes in 1, 10:
            self.run(f"separate, {minutes} min", self.record("long.wav", 60 * minutes), 60 * minutes)

    def enhance(self):
        self.run("enhance, 10 min", self.record("long.wav", 600), 600, verb="enhance")

    def hours(self):
        self.run("separate, 2 h", self.record("hours.flac", 7200), 7200)

    def many(self):
        for index in range(500):
            self.record(f"many/{index}.wav", 3, index % 100)
        self.run("separate, 500 files of 3 s", self.folder / "many", 1500)

    def size_m(self):
        """Time and memory do not depend on the weights, so they are random."""
        from sonoprism.checkpoint.native import save_checkpoint
        from sonoprism.model.config import ModelConfig
        from sonoprism.model.network import TFLocoformer

        save_checkpoint(TFLocoformer(ModelConfig()), model := self.folder / "m.safetensors")
        self.run("size M, 1 min", self.record("minute.wav", 60), 60, "--model", model)

    def stages(self):
        """Each stage alone, on two minutes."""
        from sonoprism import Separator
        from sonoprism.separation.tracking import Tracker

        def show(label, work):
            start = time.perf_counter()
            result = work()
            print(f"{label}: {120 / (time.perf_counter() - start):.0f}x real time")
            return result

        for format in "wav", "flac", "mp3", "opus":
            path = show(f"write {format}", lambda format=format: self.record(f"stage.{format}", 120))
            audio, _ = show(f"decode {format}", lambda path=path: read_audio(path))
        show("resample down and up", lambda: resample(resample(audio, 48000, RATE), RATE, 48000))
        separator = Separator.load()
        tracks = show("separate, in Python", lambda: separator.separate(audio, 48000).sources)
        tracker = Tracker(48000, lambda speech: separator.embed(speech, 48000), separator.tracking)
        show("tracking", lambda: list(tracker.follow([tracks])))


def main():
    cases = "start", "length", "enhance", "many", "size_m", "stages", "hours"
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to the commands.")
    parser.add_argument("speech", type=Path, help="one subfolder a speaker")
    parser.add_argument("--cases", nargs="+", choices=cases, default=cases[:-1])
    arguments, options = parser.parse_known_args()
    print(f"{len(os.sched_getaffinity(0))} cores")
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(arguments.speech, Path(folder), options)
        for case in arguments.cases:
            getattr(bench, case)()


if __name__ == "__main__":
    main()
