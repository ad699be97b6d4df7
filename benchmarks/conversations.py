"""Score `sonoprism separate` on long recordings: turns, monologues and a minute of overlap.

python benchmarks/conversations.py CORPUS/speech/test
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from conversation_sets import RATE, Maker, score_overlap, score_turns, spare_level

from sonoprism.audio import read_audio, write_audio


def separate(recordings, options):
    """The tracks that the command gives for each (mixture, rate)."""
    with tempfile.TemporaryDirectory() as folder:
        for index, (mixture, rate) in enumerate(recordings):
            write_audio(f"{folder}/{index}.wav", mixture, rate)
        command = [sys.executable, "-m", "sonoprism", "separate", folder, "-o", folder, *options]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        paths = [[f"{folder}/{index}_{track}.wav" for track in (1, 2)] for index in range(len(recordings))]
        return [np.concatenate([read_audio(path)[0] for path in pair]) for pair in paths]


def report_turns(conversations, tracks, options):
    right, scores = map(np.array, zip(*map(score_turns, conversations, tracks), strict=True))
    same = np.array([conversation.same_sex for conversation in conversations])
    return (
        f"{right.mean():.1%} of {right.size} turns on the right track (same sex {right[same].mean():.1%}), "
        f"median SI-SDR {np.median(scores):.1f} dB"
    )


def report_monologues(conversations, tracks, options):
    levels = np.array([spare_level(pair) for pair in tracks])
    return (
        f"spare track at {np.median(levels):.1f} dB (median), {levels.max():.1f} dB (worst); "
        f"{(levels <= -20).sum()} of {len(levels)} at -20 dB or lower"
    )


def report_overlap(conversations, tracks, options):
    """Each piece is scored in its own better order, so only the long form can lose by swapping voices."""
    pieces = [piece for c in conversations for piece in np.split(c.voices, 15, axis=1)]
    apart = separate([(piece.sum(0), RATE) for piece in pieces], options)
    ordered = [
        pair if (pair * piece).sum() >= (pair[::-1] * piece).sum() else pair[::-1]
        for pair, piece in zip(apart, pieces, strict=True)
    ]
    joined = [np.concatenate(ordered[i : i + 15], axis=1) for i in range(0, len(ordered), 15)]
    whole, rejoined = (
        np.array([score_overlap(c.voices, pair) for c, pair in zip(conversations, pairs, strict=True)])
        for pairs in (tracks, joined)
    )
    return (
        f"SI-SDR {whole.mean():.2f} dB as a minute, {rejoined.mean():.2f} dB as 4 s pieces joined "
        f"in the right order; the worst minute is {(rejoined - whole).max():.1f} dB behind"
    )


REPORTS = {
    "turns": report_turns,
    "telephone": report_turns,
    "lively": report_turns,
    "monologue": report_monologues,
    "overlap": report_overlap,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to sonoprism separate.")
    parser.add_argument("speech", type=Path, help="one subfolder a speaker")
    parser.add_argument("--count", type=int, default=12, help="recordings in each set")
    parser.add_argument("--sets", nargs="+", choices=REPORTS, default=list(REPORTS))
    arguments, options = parser.parse_known_args()
    for name in arguments.sets:
        maker = Maker(arguments.speech, seed=list(REPORTS).index(name))
        conversations = [getattr(maker, name)(index) for index in range(arguments.count)]
        tracks = separate([(c.mixture, c.rate) for c in conversations], options)
        print(f"{name}: {REPORTS[name](conversations, tracks, options)}", flush=True)


if __name__ == "__main__":
    main()
