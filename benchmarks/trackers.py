"""Compare three ways of keeping a voice on its track, on 6 s turns with 5 s pauses.

python benchmarks/trackers.py CORPUS/speech/valid
"""

import argparse
import time
from functools import partial
from pathlib import Path

import numpy as np
from conversation_sets import RATE, Maker
from conversations import report_turns

from sonoprism import Separator
from sonoprism.separation.activity import frame_energies, frame_length, speaking, speech_level
from sonoprism.separation.chunks import separate_chunks


def overlap_alone(separator, mixture):
    config = separator.network.config
    blocks = separate_chunks([mixture[None]], RATE, separator.runner, config, separator.chunking)
    return np.concatenate([block[0] for block in blocks], axis=1)


def voiceprints(separator, mixture):
    return separator.separate(mixture, RATE).sources


def earlier_speech(separator, mixture, seconds):
    """The network hears each track's latest speech before every 3 s chunk, and so shows which is which."""
    buffers, parts, frame = [np.zeros(0, np.float32)] * 2, [], frame_length(RATE)
    for chunk in np.split(mixture, range(3 * RATE, len(mixture), 3 * RATE)):
        tracks = np.zeros((2, len(chunk)), np.float32)
        if chunk.any():
            known = np.concatenate([np.eye(2)[:, [i]] * buffer for i, buffer in enumerate(buffers)], axis=1)
            tracks = separator.runner(np.concatenate([*buffers, chunk])[None])[0]
            agreement = np.einsum("in,jn->ij", known, tracks[:, : known.shape[1]])
            tracks = tracks[:: 1 if agreement.trace() >= agreement[::-1].trace() else -1, known.shape[1] :]
            energies = frame_energies(tracks, frame)
            active = speaking(energies, speech_level(energies)).repeat(frame, axis=1)[:, : len(chunk)]
            main = energies.sum(1).argmax()
            buffers[main] = np.concatenate([buffers[main], tracks[main, active[main]]])[-seconds * RATE :]
        parts.append(tracks)
    return np.concatenate(parts, axis=1)


METHODS = {
    "overlap alone": overlap_alone,
    "buffer of 1 s": partial(earlier_speech, seconds=1),
    "buffer of 2 s": partial(earlier_speech, seconds=2),
    "voiceprints": voiceprints,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("speech", type=Path, help="one subfolder a speaker")
    parser.add_argument("--count", type=int, default=12)
    arguments = parser.parse_args()
    separator, maker = Separator.load(), Maker(arguments.speech)
    conversations = [maker.turns(index) for index in range(arguments.count)]
    for name, method in METHODS.items():
        start = time.process_time()
        tracks = [method(separator, conversation.mixture) for conversation in conversations]
        spent = time.process_time() - start
        print(
            f"{name}: {report_turns(conversations, tracks, [])}; {spent:.0f} s of processor time", flush=True
        )


if __name__ == "__main__":
    main()
