"""How often `sonoprism codec edit` succeeds, judged from the files that it writes.

python benchmarks/codec_edits.py tones [--seed 2] [--count 50] [EDIT OPTIONS, such as --no-quantize]
python benchmarks/codec_edits.py notes FOLDER [--semitones 3] [--only NAME...] [EDIT OPTIONS]

FOLDER holds NSynth notes, named <instrument>-<MIDI pitch>-<velocity>. They are judged by means that the
command doesn't use: Praat (pip install praat-parselmouth), and one spectrum of the whole file. The command
runs in this process, so that the codec loads only once.
"""

import argparse
import json
from collections import Counter, defaultdict
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
from typer.testing import CliRunner

from sonoprism.audio import read_audio, write_audio
from sonoprism.cli import app
from sonoprism.cli.codec import edit as command
from sonoprism.codec.audit.trials import draw_trials
from sonoprism.codec.geometry.pitch import midi_to_hertz
from sonoprism.errors import SonoprismError

RATE = 24000
OLD_ENERGY_UNDER = 0.03


def edit(name, recording, folder, source, target, options):
    """The command's own report, and the mono audio that it wrote with its rate."""
    output = folder / "edited.wav"
    words = ["codec", "edit", name, recording, "-o", output, "--from", source, "--to", target, *options]
    run = CliRunner().invoke(app, [*map(str, words), "--json", "--overwrite"])
    if isinstance(run.exception, SonoprismError):
        return {"outcome": "refused", "explanation": str(run.exception)}, *read_audio(recording)
    if not run.stdout:
        raise run.exception
    return json.loads(run.stdout), *read_audio(output)


def tones(arguments, options, folder):
    outcomes, options = Counter(), [*options, "--partial", "--no-compare"]
    for trial in draw_trials(arguments.count, arguments.seed):
        write_audio(mixture := folder / "mixture.wav", trial.mixture(RATE), RATE)
        said, audio, rate = edit(arguments.codec, mixture, folder, trial.source, trial.target, options)
        outcomes[trial.succeeded(audio[0], rate), said["outcome"]] += 1
    successes = sum(count for (succeeded, _), count in outcomes.items() if succeeded)
    print(f"{successes} of {outcomes.total()} succeed. (Truth, the command's verdict): {dict(outcomes)}")


def tracked_pitch(audio, rate):
    """The median over voiced frames, by amplitude, in Hz; NaN if there are none."""
    import parselmouth

    # With Praat's default octave cost, some of the unedited notes come out an octave low.
    sound = parselmouth.Sound(audio[0].astype(float), rate)
    track = sound.to_pitch_ac(pitch_floor=60, pitch_ceiling=2000, octave_cost=0.1, voicing_threshold=0.3)
    hertz = track.selected_array["frequency"]
    weights = [sound.get_rms(at - 0.02, at + 0.02) for at in track.xs()] * (hertz > 0)
    return np.quantile(hertz, 0.5, weights=weights, method="inverted_cdf") if weights.any() else np.nan


def old_energy(audio, rate, old, new):
    """Within 30 cents of the first 10 old harmonics, over that and the same for the new ones.

    An old harmonic within 60 cents of a new one can't be told from it, and is left out.
    """
    power = np.abs(np.fft.rfft(audio[0])) ** 2
    hertz = np.fft.rfftfreq(audio.shape[1], 1 / rate).clip(1)
    olds, news = np.outer([old, new], np.arange(1, 11))
    olds = olds[np.abs(1200 * np.log2(olds[:, None] / news)).min(1) > 60]
    left, moved = (
        power[np.abs(1200 * np.log2(hertz[:, None] / each)).min(1) < 30].sum() for each in (olds, news)
    )
    return left / (left + moved)


def notes(arguments, options, folder):
    paths = [
        path
        for path in sorted(arguments.folder.glob("*.flac"))
        if path.stem in (arguments.only or [path.stem])
    ]
    shares, errors, verdicts, methods = [], [], Counter(), defaultdict(list)
    for path in paths:
        note = int(path.stem.split("-")[1])
        source, target = midi_to_hertz(note), midi_to_hertz(note + arguments.semitones)
        said, audio, rate = edit(arguments.codec, path, folder, source, target, options)
        shares.append(old_energy(audio, rate, source, target))
        errors.append(np.nan_to_num(abs(1200 * np.log2(tracked_pitch(audio, rate) / target)), nan=np.inf))
        verdicts[
            said["outcome"], "moved" if shares[-1] < OLD_ENERGY_UNDER and errors[-1] < 50 else "not"
        ] += 1
        for method, reading in said.get("comparison", {}).items():
            methods[method].append((reading["old_energy"] or 0, reading["outcome"] == "worked"))
        print(
            f"{path.stem}: {shares[-1]:.1%} old, {errors[-1]:.0f} cents off. It says {said['outcome']}, "
            f"{said.get('old_energy') or 0:.1%} old. {said['explanation']}",
            flush=True,
        )
    print(
        f"{np.sum(np.less(shares, OLD_ENERGY_UNDER))} of {len(paths)} keep under 3% at the old pitch.",
        end=" ",
    )
    print(
        f"Medians: {np.median(shares):.1%}, {np.median(errors):.1f} cents. (Verdict, file): {dict(verdicts)}"
    )
    for method, readings in methods.items():
        left, worked = np.transpose(readings)
        print(
            f"{method}: {np.sum(left < OLD_ENERGY_UNDER)} under 3%, "
            f"median {np.median(left):.1%}, {worked.sum():.0f} worked"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter, allow_abbrev=False
    )
    parser.add_argument("task", choices=["tones", "notes"])
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--codec", default="mimi")
    parser.add_argument("--seed", type=int, default=2)
    parser.add_argument("--count", type=int, default=50)
    parser.add_argument("--semitones", type=int, default=3)
    parser.add_argument("--only", nargs="+")
    arguments, options = parser.parse_known_args()
    if arguments.task == "notes" and not arguments.folder:
        parser.error("notes needs a folder")
    with TemporaryDirectory() as scratch, patch.object(command, "load", cache(command.load)):
        {"tones": tones, "notes": notes}[arguments.task](arguments, options, Path(scratch))
