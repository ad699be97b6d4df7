"""Time each codec command as a whole process, beside an earlier commit if one is named.

python benchmarks/codec_speed.py [--against COMMIT] [audit held-300 melody-300 splice-300 ...]

held-N moves one note of a chord of three that lasts N seconds, at 44.1 kHz. melody-N moves a note that
comes once in a melody of N seconds, and splice-N does that with --splice. Mimi should be downloaded already.
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from sonoprism.audio import write_audio

RATE = 44100
CASES = ["geometry", "design", "held-3", "held-300", "melody-300", "splice-300", "audit"]


def measure(arguments, source=None):
    """Seconds, seconds of CPU, and peak gigabytes. Linux counts memory in KiB and macOS in bytes."""
    environment = os.environ | ({"PYTHONPATH": str(source)} if source else {})
    words, start = [sys.executable, "-m", "sonoprism", "codec", *map(str, arguments)], time.perf_counter()
    process = subprocess.Popen(words, stdout=subprocess.DEVNULL, env=environment)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{arguments} failed")
    gigabytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, gigabytes


def sound(kind, seconds):
    if kind == "held":
        times = np.arange(seconds * RATE) / RATE
        return sum(0.07 * np.sin(2 * np.pi * hertz * times) for hertz in (196, 329.6, 587.3))
    times, pitches = (
        np.arange(RATE) / RATE,
        np.random.default_rng(0).choice([196, 246.9, 293.7, 349.2], seconds),
    )
    pitches[seconds // 2] = 329.6
    envelope = np.minimum(1, 20 * np.hanning(RATE))
    return np.concatenate(
        [
            envelope * sum(0.1 / k * np.sin(2 * np.pi * k * hertz * times) for k in range(1, 7))
            for hertz in pitches
        ]
    )


def command(case, folder):
    kind, _, seconds = case.partition("-")
    if seconds:
        write_audio(folder / "in.wav", sound(kind, int(seconds)), RATE)
        pitches = ["--from", "E4", "--to", "G4", "--harmonic"]
        return ["edit", "mimi", folder / "in.wav", "-o", folder / "out.wav", *pitches, "--overwrite"]
    return {
        "geometry": ["geometry", "dac"],
        "design": ["design", "--sample-rate", 44100],
        "audit": ["audit", "mimi", "-o", folder / "audit", "--overwrite"],
    }[case]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="*", default=CASES)
    parser.add_argument("--against", metavar="COMMIT")
    arguments, earlier = parser.parse_args(), {}
    with TemporaryDirectory() as scratch:
        if arguments.against:
            archive = subprocess.check_output(
                ["git", "archive", arguments.against, "src"], cwd=Path(__file__).parents[1]
            )
            subprocess.run(["tar", "-x", "-C", scratch], input=archive, check=True)
        for case in arguments.cases:
            words = command(case, Path(scratch))
            seconds, cpu, gigabytes = measure(words + ["--splice"] * case.startswith("splice"))
            line = f"{case:12}{seconds:8.2f} s {cpu:8.2f} s of CPU {gigabytes:6.2f} GB"
            if arguments.against:
                same = case.replace("splice", "melody")
                earlier[same] = then, then_cpu, _ = earlier.get(same) or measure(words, Path(scratch, "src"))
                line += f"   {then / seconds:5.1f} times as fast, {then_cpu / cpu:5.1f} in CPU time"
            print(line, flush=True)
