"""Time each codec command as a whole process, with its peak memory, beside `import torch`.

python benchmarks/codec_speed.py [geometry design edit-3 edit-30 edit-300 audit]

edit-N moves one tone of three in N seconds of 44.1 kHz audio. Mimi should be downloaded already.
"""

import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from sonoprism.audio import write_audio

RATE = 44100
CASES = ["geometry", "design", "edit-3", "edit-30", "edit-300", "audit"]


def measure(arguments):
    """Seconds and peak gigabytes. Linux counts memory in KiB and macOS in bytes."""
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{arguments} failed")
    return time.perf_counter() - start, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9


def command(case, folder):
    if case.startswith("edit-"):
        seconds = np.arange(int(case.removeprefix("edit-")) * RATE) / RATE
        chord = sum(0.07 * np.sin(2 * np.pi * hertz * seconds) for hertz in (196, 329.6, 587.3))
        write_audio(folder / "chord.wav", chord, RATE)
        return [
            "edit",
            "mimi",
            folder / "chord.wav",
            "-o",
            folder / f"{case}.wav",
            "--from",
            "E4",
            "--to",
            "G4",
        ]
    return {
        "geometry": ["geometry", "dac"],
        "design": ["design", "--sample-rate", 44100],
        "audit": ["audit", "mimi", "-o", folder / "audit"],
    }[case]


if __name__ == "__main__":
    torch_seconds, _ = measure(["-c", "import torch"])
    print(f"{'import torch':14}{torch_seconds:8.2f} s")
    with TemporaryDirectory() as scratch:
        for case in sys.argv[1:] or CASES:
            seconds, gigabytes = measure(["-m", "sonoprism", "codec", *command(case, Path(scratch))])
            ratio = seconds / torch_seconds
            print(f"{case:14}{seconds:8.2f} s {ratio:7.2f}x import torch {gigabytes:6.2f} GB", flush=True)
