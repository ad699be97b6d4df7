"""Time each codec command as a whole process, beside an earlier commit if one is named.

python benchmarks/codec_speed.py [--against COMMIT] [--keep FOLDER] [audit held-300 melody-300 splice-300 ...]

held-N moves one note of a chord of three that lasts N seconds, at 44.1 kHz. melody-N moves a note that
comes once in a melody of N seconds, and splice-N does that with --splice. Mimi should be downloaded already.
--keep leaves each command's output in FOLDER/now and FOLDER/then, so that the results can be compared.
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


def command(case, scratch, folder):
    kind, _, seconds = case.partition("-")
    folder.mkdir(parents=True, exist_ok=True)
    if seconds:
        write_audio(recording := scratch / "in.wav", sound(kind, int(seconds)), RATE)
        options = ["--from", "E4", "--to", "G4", "--harmonic", *["--splice"] * (kind == "splice")]
        return ["edit", "mimi", recording, "-o", folder / f"{case}.wav", *options, "--overwrite"]
    return {
        "geometry": ["geometry", "dac"],
        "design": ["design", "--sample-rate", 44100],
        "audit": ["audit", "mimi", "-o", folder / "audit", "--overwrite"],
    }[case]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="*", default=CASES)
    parser.add_argument("--against", metavar="COMMIT")
    parser.add_argument("--keep", metavar="FOLDER", type=Path)
    arguments, earlier = parser.parse_args(), {}
    with TemporaryDirectory() as name:
        scratch, outputs = Path(name), arguments.keep or Path(name)
        if arguments.against:
            archive = subprocess.check_output(
                ["git", "archive", arguments.against, "src"], cwd=Path(__file__).parents[1]
            )
            subprocess.run(["tar", "-x", "-C", scratch], input=archive, check=True)
        for case in arguments.cases:
            seconds, cpu, gigabytes = measure(command(case, scratch, outputs / "now"))
            print(f"{case:12}{seconds:8.2f} s {cpu:8.2f} s of CPU {gigabytes:6.2f} GB", flush=True)
            if arguments.against:
                same = case.replace("splice", "melody")
                if same not in earlier:
                    earlier[same] = measure(command(same, scratch, outputs / "then"), scratch / "src")
                then, then_cpu, gigabytes = earlier[same]
                print(
                    f"{arguments.against:>10}  {then:8.2f} s {then_cpu:8.2f} s of CPU {gigabytes:6.2f} GB"
                    f"   now {then / seconds:.1f} times as fast, {then_cpu / cpu:.1f} in CPU time",
                    flush=True,
                )
