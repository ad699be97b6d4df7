"""The network's own output, for comparing with other implementations."""

from collections.abc import Iterable

import numpy as np

from sonoprism.audio import Audio
from sonoprism.audio.spool import spooled
from sonoprism.errors import AudioError
from sonoprism.outputs.values import Piece, Turn
from sonoprism.separation.activity import Detect, find_activity
from sonoprism.separation.blocks import resampled
from sonoprism.separation.local import fit_gains
from sonoprism.separation.runner import Runner
from sonoprism.speakers.frames import FRAMES_A_SECOND, RATE, frames_in, runs
from sonoprism.speakers.people import SHORTEST_PAUSE, joined

RAW_SECONDS = 120  # one pass takes memory in proportion to the length, and time in proportion to its square


def one_pass(mono: Iterable[Audio], rate: int, runner: Runner, model_rate: int) -> Piece:
    parts, samples = [], 0
    for block in resampled(mono, rate, model_rate):
        parts.append(block)
        if (samples := samples + block.shape[1]) > RAW_SECONDS * model_rate:
            raise AudioError(f"raw output is limited to {RAW_SECONDS} s; take a part with --duration")
    mixture = np.concatenate(parts, axis=1)
    return Piece(mixture, runner(mixture)[0])


def turns_in(piece: Piece, rate: int, detect: Detect) -> tuple[Turn, ...]:
    """When each track holds speech, whoever's it is."""
    rows = np.concatenate([piece.mixture, fit_gains(piece.sources, piece.mixture[0])])
    speech = find_activity(spooled(resampled([rows], rate, RATE)), detect, lambda _: None).speech
    return joined(
        Turn(track, start / FRAMES_A_SECOND, min(end / FRAMES_A_SECOND, rows.shape[1] / rate))
        for track, flags in enumerate(speech)
        for start, end in runs(flags, frames_in(SHORTEST_PAUSE)).tolist()
    )
