"""Time `sonoprism evaluate --estimates` beside a plain loop over the libraries, and compare the means.

python benchmarks/quality/scoring_speed.py SETS/test-8k
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import fast_bss_eval
import numpy as np
import pesq
import pystoi
import soundfile

FOLDERS = ("mix", "s1", "s2")


def write_case(data, folder, count):
    """A copy of the first items, and estimates in which the other voice is 12 dB down."""
    for path in sorted((data / "mix").iterdir())[:count]:
        (mixture, rate), (first, _), (second, _) = (soundfile.read(data / f / path.name) for f in FOLDERS)
        files = {"mix": mixture, "s1": first, "s2": second}
        files |= {"estimates/s1": second + first / 4, "estimates/s2": first + second / 4}
        for name, audio in files.items():
            (folder / name).mkdir(parents=True, exist_ok=True)
            soundfile.write(folder / name / path.name, audio, rate, "FLOAT")


def command(folder):
    arguments = ["evaluate", folder, "--estimates", folder / "estimates", "--json"]
    scores = json.loads(subprocess.check_output([sys.executable, "-m", "sonoprism", *arguments]))["metrics"]
    return [scores[f"{name}_improvement"]["mean"] for name in ("si_sdr", "sdr", "stoi", "pesq")]


def plain_loop(folder):
    def measure(track, source, rate):
        return np.array(
            [
                fast_bss_eval.si_sdr(source[None], track[None], zero_mean=True)[0],
                fast_bss_eval.sdr(source[None], track[None])[0],
                pystoi.stoi(source, track, rate),
                pesq.pesq(rate, source, track, "nb" if rate == 8000 else "wb"),
            ]
        )

    gains = []
    for path in sorted((folder / "mix").iterdir()):
        mixture, rate = soundfile.read(path)
        sources, tracks = (
            np.stack([soundfile.read(root / name / path.name)[0] for name in FOLDERS[1:]])
            for root in (folder, folder / "estimates")
        )
        _, order = fast_bss_eval.si_sdr(sources, tracks, zero_mean=True, return_perm=True)
        for track, source in zip(tracks[order], sources, strict=True):
            gains.append(measure(track, source, rate) - measure(mixture, source, rate))
    return np.mean(gains, axis=0)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--items", type=int, default=100)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        write_case(arguments.data, Path(name), arguments.items)
        for method in command, plain_loop:
            started = time.perf_counter()
            gains = method(Path(name))
            print(f"{method.__name__:<11}{time.perf_counter() - started:5.1f} s  gains {np.round(gains, 4)}")


if __name__ == "__main__":
    main()
