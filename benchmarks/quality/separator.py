"""Score the separator on each two-talker set, as `sonoprism evaluate SET` does, and print one table.

python benchmarks/quality/separator.py SETS
"""

import argparse
from pathlib import Path

from sonoprism.checkpoint import load_network
from sonoprism.data.manifest import Manifest
from sonoprism.evaluate import ScoringSet, evaluate, load_scoring_set
from sonoprism.evaluate.estimators import from_model

# Each row's label, its set, and whether it is one pass of the network.
ROWS = (
    ("Test speakers, 8 kHz", "test-8k", False),
    ("The same, one pass (`--raw`)", "test-8k", True),
    ("Test speakers, 16 kHz", "test-16k", False),
    ("The same, with noise at 10 dB", "test-16k-noise", False),
    ("The same, in a room instead", "test-16k-room", False),
    ("Outside sentences, 8 kHz", "outside-sentences-8k", False),
    ("Outside sentences, 16 kHz", "outside-sentences-16k", False),
    ("Outside words, 8 kHz", "outside-words-8k", False),
    ("Outside words, 16 kHz", "outside-words-16k", False),
)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sets", type=Path)
    parser.add_argument("--model", default="separator")
    parser.add_argument("--items", type=int, help="score only the first items of each set")
    arguments = parser.parse_args()
    network = load_network(arguments.model)
    estimators = {raw: from_model(network, raw) for raw in (False, True)}
    print("| Set | SI-SDR gain, dB | SDR gain, dB | Items | With a silent track |\n" + "| --- " * 5 + "|")
    for label, name, raw in ROWS:
        whole = load_scoring_set(arguments.sets / name)
        data = ScoringSet(Manifest(whole.manifest.items[: arguments.items]), whole.problems)
        result = evaluate(data, estimators[raw], ["si_sdr", "sdr"])
        assert not result.failures, result.failures[0].failure
        gains = " | ".join(result.summary()[f"{metric}_improvement"].text(1) for metric in result.metrics)
        silent = sum(bool(item.notes) for item in result.items)
        print(f"| {label} | {gains} | {result.scored} | {silent} |", flush=True)


if __name__ == "__main__":
    main()
