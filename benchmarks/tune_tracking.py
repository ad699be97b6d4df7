"""Search for the settings of `Chunking` and `Tracking` that suit a separator and its voiceprint.

    python benchmarks/tune_tracking.py CORPUS/speech/valid

The network runs once for each chunking. Tracking is then varied one setting at a time, on stored tracks.
"""

import argparse
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from conversation_sets import Maker, score_overlap, score_turns, spare_level

from sonoprism import Separator
from sonoprism.separation.chunks import Chunking, separate_chunks
from sonoprism.separation.tracking import Tracker

SETS = {"turns": 8, "telephone": 6, "lively": 8, "monologue": 12, "overlap": 4}
CHOICES = {
    "split": (0.3, 0.4, 0.45, 0.5, 0.6, 1),
    "join": (0, 0.3, 1),
    "at_once": (0.5, 1, 2),
    "same_voice": (0.25, 0.3, 0.35, 0.4, 0.45),
    "leak": (0.4, 0.55, 1),
    "reorder": (0.7, 1.5, 3),
    "new_voice": (0.7, 1.4, 2),
    "doubt": (0.15, 0.3, 0.6),
}


def run_network(separator, conversation, chunking):
    blocks = [conversation.mixture[None]]
    chunks = separate_chunks(blocks, conversation.rate, separator.runner, separator.network.config, chunking)
    return np.concatenate([chunk[0] for chunk in chunks], axis=1)


def score(sets, tracks):
    """One figure to raise, in which 5% of turns weigh as much as 1 dB of overlap; and its parts."""
    parts = {}
    for name, conversations in sets.items():
        if name == "monologue":
            parts["quiet spares"] = np.mean([spare_level(pair) <= -20 for pair in tracks[name]])
        elif name == "overlap":
            parts["overlap dB"] = np.mean(
                list(map(score_overlap, [c.voices for c in conversations], tracks[name]))
            )
        else:
            right, scores = zip(*map(score_turns, conversations, tracks[name]), strict=True)
            parts[name], parts[f"{name} dB"] = np.mean(right), np.median(np.clip(scores, None, 25))
    weights = {"overlap dB": 1, "quiet spares": 5, "turns": 10, "telephone": 5, "lively": 5}
    total = sum(weights.get(name, 0.05) * value for name, value in parts.items())
    return total, "  ".join(f"{name} {value:.2f}" for name, value in parts.items())


class Trials:
    def __init__(self, separator, sets):
        self.separator, self.sets, self.prints = separator, sets, {}

    def network(self, chunking):
        run = partial(run_network, self.separator, chunking=chunking)
        return {name: list(map(run, conversations)) for name, conversations in self.sets.items()}

    def embed(self, rate, speech):
        if (key := (len(speech), speech[:: len(speech) // 64].tobytes())) not in self.prints:
            self.prints[key] = self.separator.embed(speech, rate)
        return self.prints[key]

    def judge(self, label, untracked, tracking):
        def follow(conversation, tracks):
            tracker = Tracker(conversation.rate, partial(self.embed, conversation.rate), tracking)
            return np.concatenate(list(tracker.follow([tracks])), axis=1)

        tracks = {name: list(map(follow, self.sets[name], untracked[name])) for name in self.sets}
        total, parts = score(self.sets, tracks)
        print(f"{label:22}{total:6.2f}  {parts}", flush=True)
        return total

    def search(self, untracked, tracking):
        best = self.judge("as it is", untracked, tracking)
        for name, values in CHOICES.items():
            for value in sorted(set(values) - {getattr(tracking, name)}):
                total = self.judge(f"{name} {value}", untracked, trial := replace(tracking, **{name: value}))
                if total > best + 0.1:  # a smaller gain is chance
                    best, tracking = total, trial
        return tracking


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("speech", type=Path, help="one subfolder a speaker")
    parser.add_argument(
        "--chunks", nargs="+", default=["4/1", "6/1.5", "8/2"], help="length/overlap, in seconds"
    )
    arguments = parser.parse_args()
    separator, maker = Separator.load(), Maker(arguments.speech, seed=100)
    trials = Trials(separator, {name: list(map(getattr(maker, name), range(n))) for name, n in SETS.items()})
    results = []
    for text in arguments.chunks:
        untracked = trials.network(chunking := Chunking(*map(float, text.split("/"))))
        results.append((trials.judge(f"chunks {text}", untracked, separator.tracking), chunking, untracked))
    _, chunking, untracked = max(results, key=lambda result: result[0])
    print(chunking, trials.search(untracked, separator.tracking), sep="\n")


if __name__ == "__main__":
    main()
