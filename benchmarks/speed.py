"""Print the table of docs/performance.md: every feature, through each interface. It runs on Linux.

    python benchmarks/speed.py CORPUS [--only separate cores ...]

It needs every extra, Chromium, and Whisper small and Mimi in Hugging Face's cache.
"""

import argparse
import os
import re
import subprocess
import tempfile
from pathlib import Path

import torch
from speed_comparisons import COMPARISONS
from speed_features import FEATURES
from speed_inputs import Inputs
from speed_interfaces import Interfaces


def main():
    jobs = {job.__name__: job for job in FEATURES + COMPARISONS}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--only", nargs="+", choices=jobs, default=jobs)
    parser.add_argument("--keep", type=Path, help="a folder that keeps the inputs for the next run")
    arguments = parser.parse_args()
    processor = re.search(r"Model name:\s*(.*)", subprocess.getoutput("LC_ALL=C lscpu"))[1]
    capability, cores = torch.backends.cpu.get_cpu_capability(), len(os.sched_getaffinity(0))
    print(f"{processor}, {capability}, {cores} cores, torch {torch.__version__}\n")
    print("| Job | Command, s | Its peak memory, MB | Python, s | Page, s |", "| --- " * 5 + "|", sep="\n")
    with tempfile.TemporaryDirectory() as folder, Interfaces(Path(folder)) as run:
        (kept := arguments.keep or Path(folder)).mkdir(exist_ok=True)
        inputs = Inputs(arguments.corpus, kept)
        for name in arguments.only:
            for label, command, python, page in jobs[name](inputs, run):
                cells = [f"{command.seconds:.1f}", f"{command.megabytes:.0f}"] if command else ["", ""]
                cells += [f"{seconds:.1f}" if seconds else "" for seconds in (python, page)]
                print("|", " | ".join([label, *cells]), "|", flush=True)


if __name__ == "__main__":
    main()
