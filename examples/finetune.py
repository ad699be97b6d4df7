"""Fine-tune the bundled separator on your own voices.

VOICES has a folder for each person, with two or more recordings of that person alone.

pip install '.[train]'
python examples/finetune.py VOICES -o my-voices
sonoprism separate episode.mp3 -o tracks --model my-voices/run
"""

import argparse
import csv
import subprocess
import sys
from pathlib import Path

from sonoprism.data.layouts import load_manifest

VALID_EVERY = 10

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("voices", type=Path)
parser.add_argument("--output", "-o", type=Path, required=True)
arguments, train_options = parser.parse_known_args()  # such as --minutes 10, or --noise FOLDER

speakers = {}
for item in load_manifest(arguments.voices).items:
    speakers.setdefault(item.speaker, []).append(item.sources[0].absolute())

# The weights that do best on held-out recordings are the ones that are kept.
lists = {"train": [], "valid": []}
for speaker, paths in speakers.items():
    if len(paths) < 2:
        parser.error(f"{speaker} needs a second recording, to validate on")
    for number, path in enumerate(paths):
        lists["train" if number % VALID_EVERY else "valid"].append((path, speaker))

arguments.output.mkdir(parents=True, exist_ok=True)
command = ["train", "finetune", "--init", "separator", "-o", str(arguments.output / "run"), *train_options]
for name, rows in lists.items():
    with (table := arguments.output / f"{name}.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("path", "speaker"), *rows])
    command += [f"--{name}", str(table)]

print("sonoprism", *command, flush=True)
sys.exit(subprocess.call([sys.executable, "-m", "sonoprism", *command]))
