"""Time and peak memory of whole commands, from start-up to the last file, on Linux.

python benchmarks/whole_command.py CORPUS --cases start length hours
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from conversation_sets import RATE, Maker

from sonoprism.audio import resample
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
    def __init__(self, corpus, folder, options):
        self.maker, self.folder, self.options = Maker(corpus, "test"), folder, options
        self.talkers, self.waiting = self.maker.talkers(6), np.zeros(0)

    def record(self, name, seconds):
        """A 48 kHz file of six people in conversation."""
        (path := self.folder / name).parent.mkdir(exist_ok=True)
        with AudioWriter(path, 48000, 1) as writer:
            for _ in range(seconds):
                if len(self.waiting) < 48000:
                    self.waiting = self.converse()
                writer.write(self.waiting[None, :48000])
                self.waiting = self.waiting[48000:]
        return path

    def converse(self):
        turns = self.maker.tools["converse"](self.talkers, 0.5, self.maker.random)
        talk = self.maker.random.normal(0, 0.02, max(start + len(speech) for _, start, speech in turns))
        for _, start, speech in turns:
            talk[start : start + len(speech)] += speech
        return resample(0.04 * talk, RATE, 48000).astype(np.float32)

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
        self.run("separate, 2 h", self.record("hours.flac", 7200), 7200, "--format", "flac")
        print(len(json.loads((self.folder / "out" / "hours.json").read_text())["tracks"]), "people found")

    def many(self):
        for index in range(500):
            self.record(f"many/{index}.wav", 5)
        self.run("separate, 500 files of 5 s", self.folder / "many", 2500)

    def size_m(self):
        """Time and memory do not depend on the weights, so they are random."""
        from sonoprism.checkpoint.native import save_checkpoint
        from sonoprism.model.config import ModelConfig
        from sonoprism.model.network import TFLocoformer

        save_checkpoint(TFLocoformer(ModelConfig()), model := self.folder / "m.safetensors")
        self.run("size M, 1 min", self.record("minute.wav", 60), 60, "--model", model)


def main():
    cases = "start", "length", "enhance", "many", "size_m", "hours"
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to the commands.")
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--cases", nargs="+", choices=cases, default=cases[:-1])
    arguments, options = parser.parse_known_args()
    print(f"{len(os.sched_getaffinity(0))} cores")
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(arguments.corpus, Path(folder), options)
        for case in arguments.cases:
            getattr(bench, case)()


if __name__ == "__main__":
    main()
