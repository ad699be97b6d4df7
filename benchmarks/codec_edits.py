"""How often `sonoprism codec edit` succeeds, judged from the files that it writes.

python benchmarks/codec_edits.py tones [--seed 2] [--count 50] [EDIT OPTIONS, such as --no-quantize]
python benchmarks/codec_edits.py notes FOLDER [--seed 2] [--count 50]

FOLDER holds NSynth notes, named <instrument>-<MIDI pitch>-<velocity>. Their pitch is judged by Praat
(pip install praat-parselmouth). The command runs in this process, so that the codec loads only once.
"""

import argparse
import json
import random
from collections import Counter
from functools import cache
from itertools import permutations
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
from typer.testing import CliRunner

from sonoprism.audio import read_audio, write_audio
from sonoprism.cli import app, codec
from sonoprism.codec.audit.trials import draw_trials
from sonoprism.codec.geometry.pitch import midi_to_hertz
from sonoprism.errors import SonoprismError

RATE = 24000


def edit(name, recording, folder, source, target, options):
    """The command's own verdict, and the mono audio that it wrote with its rate."""
    output = folder / "edited.wav"
    words = ["codec", "edit", name, recording, "-o", output, "--from", source, "--to", target, *options]
    run = CliRunner().invoke(app, [*map(str, words), "--json", "--overwrite"])
    if isinstance(run.exception, SonoprismError):
        return "refused", *read_audio(recording)
    return json.loads(run.stdout)["outcome"], *read_audio(output)


def tones(arguments, options, folder):
    outcomes = Counter()
    for trial in draw_trials(arguments.count, arguments.seed):
        write_audio(folder / "mixture.wav", trial.mixture(RATE), RATE)
        said, audio, rate = edit(
            arguments.codec, folder / "mixture.wav", folder, trial.source, trial.target, options
        )
        outcomes[trial.succeeded(audio[0], rate), said] += 1
    successes = sum(count for (succeeded, _), count in outcomes.items() if succeeded)
    print(f"{successes} of {outcomes.total()} succeed. (Truth, the command's verdict): {dict(outcomes)}")


def tracked_pitch(audio, rate):
    """The median over voiced frames, in Hz; NaN if there are none."""
    import parselmouth

    # With Praat's default octave cost, some of the unedited notes come out an octave low.
    sound = parselmouth.Sound(audio[0].astype(float), rate)
    track = sound.to_pitch_ac(pitch_floor=60, pitch_ceiling=1600, octave_cost=0.1)
    voiced = track.selected_array["frequency"]
    return np.median(voiced[voiced > 0]) if voiced.any() else np.nan


def notes(arguments, options, folder):
    found = [(path, *path.stem.split("-")[:2]) for path in sorted(arguments.folder.glob("string*"))]
    pairs = [
        (path, int(note), int(other))
        for (path, instrument, note), (_, its_instrument, other) in permutations(found, 2)
        if instrument == its_instrument and 0 < abs(int(note) - int(other)) <= 12
    ]
    chosen = random.Random(arguments.seed).sample(pairs, min(len(pairs), arguments.count))
    right_way, errors, verdicts = 0, [], Counter()
    for path, note, other in chosen:
        source, target = midi_to_hertz(note), midi_to_hertz(other)
        said, audio, rate = edit(arguments.codec, path, folder, source, target, [*options, "--harmonic"])
        before, after = tracked_pitch(*read_audio(path)), tracked_pitch(audio, rate)
        # Tracking noise doesn't count as a move: it must be a quarter tone or more.
        right_way += np.sign(other - note) * 1200 * np.log2(after / before) >= 50
        errors.append(np.nan_to_num(abs(1200 * np.log2(after / target)), nan=np.inf))
        verdicts[said] += 1
        print(
            f"{path.stem} to {other}: {before:.1f} -> {after:.1f} Hz, {errors[-1]:.0f} cents off, {said}",
            flush=True,
        )
    median, ninetieth = np.percentile(errors, [50, 90], method="nearest")
    print(f"{right_way} of {len(chosen)} pairs (drawn from {len(pairs)}) move the right way.")
    print(f"Error: median {median:.1f} cents, 90th percentile {ninetieth:.1f}.", end=" ")
    print(f"{np.sum(np.array(errors) <= 50)} are within 50 cents. The command's verdicts: {dict(verdicts)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("task", choices=["tones", "notes"])
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--codec", default="mimi")
    parser.add_argument("--seed", type=int, default=2)
    parser.add_argument("--count", type=int, default=50)
    arguments, options = parser.parse_known_args()
    if arguments.task == "notes" and not arguments.folder:
        parser.error("notes needs a folder")
    with TemporaryDirectory() as scratch, patch.object(codec, "_load", cache(codec._load)):
        {"tones": tones, "notes": notes}[arguments.task](arguments, options, Path(scratch))
