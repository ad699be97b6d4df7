"""Compare the RTTM that `sonoprism separate` writes with that of real meetings.

    python benchmarks/meetings.py CORPUS/real

Errors are shares of the reference's speaker time, in 10 ms frames, with overlap scored and no collar.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from scipy.optimize import linear_sum_assignment

FRAMES_A_SECOND = 100


def read_rttm(path, frames):
    """(speakers, frames) of 0 and 1."""
    speakers = {}
    for fields in map(str.split, path.read_text(encoding="utf-8").splitlines()):
        start, end = float(fields[3]), float(fields[3]) + float(fields[4])
        row = speakers.setdefault(fields[7], np.zeros(frames))
        row[round(start * FRAMES_A_SECOND) : round(end * FRAMES_A_SECOND)] = 1
    return np.array(list(speakers.values())).reshape(-1, frames)


def count_errors(reference, ours):
    """Frames of speaker time: in all, missed, false, confused, and beyond the two main talkers."""
    talking, found = reference.sum(0), ours.sum(0)
    together = reference @ ours.T
    matched = together[linear_sum_assignment(together, maximize=True)].sum()
    missed, false = (talking - found).clip(0).sum(), (found - talking).clip(0).sum()
    others = np.sort(reference.sum(1))[:-2].sum()
    return np.array([talking.sum(), missed, false, np.minimum(talking, found).sum() - matched, others])


def row(name, counts):
    missed, false, confused, others = counts[1:] / counts[0]
    return f"{name:12}" + "".join(
        f"{x:10.0%}" for x in (missed, false, confused, missed + false + confused, others)
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("meetings", type=Path, help="audio files, each with an .rttm beside it")
    parser.add_argument("--seconds", type=int, default=30)
    arguments, options = parser.parse_known_args()
    frames, totals, baseline = arguments.seconds * FRAMES_A_SECOND, 0, 0
    print(" " * 12 + "".join(f"{x:>10}" for x in ("missed", "false", "confused", "DER", "3rd, 4th")))
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "sonoprism", "separate", arguments.meetings, "-o", folder, *options]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        for path in sorted(arguments.meetings.glob("*.rttm")):
            reference = read_rttm(path, frames)
            counts = count_errors(reference, read_rttm(Path(folder, path.name), frames))
            totals, baseline = totals + counts, baseline + count_errors(reference, reference.max(0)[None])
            print(row(path.stem, counts))
    print(row("all", totals))
    print(row("one label", baseline), " (the true speech, all given to one speaker)")


if __name__ == "__main__":
    main()
