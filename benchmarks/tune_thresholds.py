"""Search for the thresholds that an embedding should carry, on the `valid` sets of conversation_sets.py.

    python benchmarks/tune_thresholds.py SETS [--model NAME] [--voiceprint NAME] [--output NEW.safetensors]

Each recording is separated once. A setting is then scored from sums over frames, with no sound rendered.
"""

import argparse
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment

from sonoprism import Separator
from sonoprism.audio import read_audio, resample
from sonoprism.audio.stream import fit_length
from sonoprism.checkpoint import load_voiceprint
from sonoprism.checkpoint.native import save_checkpoint
from sonoprism.separation.counting import count_people
from sonoprism.separation.hearing import Heard
from sonoprism.speakers import Count
from sonoprism.speakers.frames import FRAME, RATE

WEIGHTS = {"conversations": 4, "answers": 1, "monologues": 1, "pairs": 1, "meetings": 2}
STEPS = {"same_person": 0.02, "noise_seconds": 0.15, "continuity": 0.04, "exclusion": 0.08, "ties": 0.15}
STEPS |= {"least_seconds": 0.5, "newcomer": 0.08, "duet": 0.2}


@dataclass
class Case:
    heard: Heard
    products: np.ndarray  # (frames, rows, rows), of the streams and then the true voices

    @classmethod
    def of(cls, heard, streams, voices):
        rows = np.concatenate([fit_length(part, heard.shape[1] * FRAME) for part in (streams, voices)])
        frames = rows.reshape(len(rows), -1, FRAME).transpose(1, 0, 2)
        return cls(heard, frames @ frames.mT)

    def score(self, people):
        """The measures of score_conversations.py."""
        count = self.heard.shape[0]
        held = (people.owners.T[:, None] == np.arange(max(len(people.names), 1))[:, None]).astype(np.float32)
        found = (held @ self.products[:, :count, :count] * held).sum(2)  # (frames, tracks)
        shared = (held @ self.products[:, :count, count:]).sum(0, dtype=np.float64)  # (tracks, voices)
        power = np.einsum("fvv->fv", self.products[:, count:, count:])
        speaking = power > 0.003 * np.percentile(power, 98, axis=0)
        alone = speaking & (speaking.sum(1, keepdims=True) == 1)
        won = alone.T.astype(float) @ (found.argmax(1)[:, None] == np.arange(found.shape[1]))
        target = shared.T**2 / power.sum(0)[:, None]
        decibels = 10 * np.log10((target + 1e-20) / (found.sum(0) - target).clip(1e-12)).clip(-2)
        voices, tracks = linear_sum_assignment(won + decibels / 100, maximize=True)
        si_sdr = np.full(power.shape[1], -20.0)
        si_sdr[voices] = decibels[voices, tracks]
        counted = np.sum(found.sum(0) > 0.01 * found.sum()) == len(si_sdr) == len(people.names)
        return won[voices, tracks].sum() / alone.sum(), counted, si_sdr


def listen(separator, path):
    conversation = separator.listen(path)
    streams = conversation.local.read(0, conversation.local.samples)[1:]
    voices = [read_audio(voice)[0][0] for voice in sorted((path.parents[1] / "voices" / path.stem).iterdir())]
    return Case.of(conversation.heard, resample(streams, conversation.model_rate, RATE), np.array(voices))


def measure(sets, thresholds, show=False):
    """Higher is better: a point of `right` is worth five of the count, or half a dB."""
    total = 0
    for kind, cases in sets.items():
        scores = [case.score(count_people(case.heard, Count(), thresholds)) for case in cases]
        right, counted, si_sdr = zip(*scores, strict=True)
        right, counted, si_sdr = np.mean(right), np.mean(counted), np.concatenate(si_sdr)
        total += WEIGHTS[kind] * (100 * right + 20 * counted + 2 * si_sdr.clip(0, 20).mean())
        if show:
            print(
                f"{kind:14} right {right:.1%}, count {counted:.0%}, median SI-SDR {np.median(si_sdr):.1f} dB"
            )
    return total / sum(WEIGHTS.values())


def search(sets, thresholds):
    """One setting at a time. A step must gain enough not to be the luck of one recording."""
    best, moved = measure(sets, thresholds, show=True), True
    while moved:
        moved = False
        for name, step in STEPS.items():
            values = [round(getattr(thresholds, name) + steps * step, 3) for steps in (-3, -1, 1, 3)]
            options = [thresholds.model_copy(update={name: value}) for value in values if value > 0]
            scores = [measure(sets, option) for option in options]
            if max(scores) > best + 0.1:
                best, thresholds, moved = max(scores), options[np.argmax(scores)], True
                print(f"{name} = {getattr(thresholds, name)}: {best:.2f}", flush=True)
    measure(sets, thresholds, show=True)
    return thresholds


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sets", type=Path)
    parser.add_argument("--model")
    parser.add_argument("--voiceprint", default="voiceprint")
    parser.add_argument("--output", type=Path, help="save the embedding here, with the thresholds found")
    arguments = parser.parse_args()
    separator = Separator.load(arguments.model)
    separator.voiceprint = voiceprint = load_voiceprint(arguments.voiceprint)
    paths = {kind: sorted((arguments.sets / kind / "mix").iterdir()) for kind in WEIGHTS}
    sets = {kind: [listen(separator, path) for path in paths[kind]] for kind in WEIGHTS}
    print(thresholds := search(sets, voiceprint.config.thresholds))
    if arguments.output:
        voiceprint.config = voiceprint.config.model_copy(update={"thresholds": thresholds})
        save_checkpoint(voiceprint, arguments.output, torch.float16)


if __name__ == "__main__":
    main()
