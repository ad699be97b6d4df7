"""Write the mixtures that the separator's weights are chosen on.

    python benchmarks/quality/make_validation.py CORPUS/speech/valid NOISE PAIRS

A quarter each are at 16 kHz, at 8 kHz, in a room, and in noise. Runs are compared on the same 600 items.
"""

import argparse
from pathlib import Path

from make_sets import write_pairs

from sonoprism.data.layouts import load_sounds

ITEMS = 150


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in "speech", "noise", "pairs":
        parser.add_argument(name, type=Path)
    arguments = parser.parse_args()
    kinds = {
        "wide": {},
        "narrow": {"rate": 8000},
        "room": {"room": True},
        "noise": {"noises": load_sounds(arguments.noise).items},
    }
    for seed, (kind, options) in enumerate(kinds.items()):
        write_pairs(arguments.speech, arguments.pairs, items=ITEMS, seed=seed, prefix=f"{kind}-", **options)


if __name__ == "__main__":
    main()
