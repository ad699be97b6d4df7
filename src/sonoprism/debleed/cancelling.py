"""From microphones on one clock to the bleed in each, a passage at a time."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

import numpy as np
from scipy import ndimage

from sonoprism.audio import Audio
from sonoprism.debleed.coupling import Coupling
from sonoprism.debleed.masking import echoing, leftover, noise_floor, own_share
from sonoprism.debleed.paths import Paths
from sonoprism.debleed.spectra import RATE, TINY, Powers, across_bins, analyse, power, synthesise
from sonoprism.separation.blocks import with_margins
from sonoprism.speakers.frames import Flags, widen

# A longer passage learns the paths better, and a shorter one follows people as they move.
PASSAGE, MARGIN, FADE = 40 * RATE, RATE, RATE // 20
MOST_SAMPLES = 4 * PASSAGE  # over all the microphones, which bounds the memory
MOST_ROUNDS, SETTLED_DB = 6, 1.0  # rounds end when none takes a microphone down by more
FIRST_MARGIN, LATER_MARGIN, LAST_MARGIN = 2, 4, 8  # a wide one costs the guess of a voice its weak sounds
MUTED = 0.01  # of the bleed that is due: a microphone that hears less is off, or behind a gate
ASSUMED = 0.1  # of the bleed that is due, as the least that a microphone heard
ADDED_DB, ADDED_BINS = 3, 33  # a rise that cancelling can't have caused by chance, over so many bins
FAINT = 1e-4  # of a voice's loudest frame, below which its bleed is not worth a filter


def bleed_blocks(
    blocks: Iterable[Audio], samples: int, coupling: Coupling, reached: Callable[[float], None]
) -> Iterator[Audio]:
    """(microphones, n) blocks, `samples` in all -> the bleed in them. `reached` is told the share done."""
    paths = {talker: Paths(bleed) for talker, bleed in enumerate(coupling.bleed.T) if bleed.any()}
    count = -(-samples // min(PASSAGE, MOST_SAMPLES // len(coupling.bleed)))
    fade, tail = np.linspace(0, 1, FADE, dtype=np.float32), None

    def reached_within(index: int, done: float) -> None:
        reached((index + done) / count)

    for index, passage in enumerate(with_margins(blocks, -(-samples // count), MARGIN)):
        bleed = np.zeros_like(passage)
        if paths and passage.any(1).sum() > 1:
            bleed = _passage_bleed(passage, coupling, paths, partial(reached_within, index))
        own = bleed[:, MARGIN:-MARGIN]
        if tail is not None:
            own[:, :FADE] = (tail + fade * (bleed[:, MARGIN : MARGIN + FADE] - tail))[:, : own.shape[1]]
        tail = bleed[:, -MARGIN : FADE - MARGIN]
        yield own


def _passage_bleed(
    audio: Audio, coupling: Coupling, paths: dict[int, Paths], reached: Callable[[float], None]
) -> Audio:
    """Each round masks the microphones to guess the voices, and cancels the bleed of those guesses."""
    heard = analyse(audio)
    cleaned, sharp = heard.copy(), power(heard)
    present = _present(sharp.sum(0), coupling)
    steady = ~widen(~present, 2)
    powers = across_bins(sharp, 3)
    noise = noise_floor(powers, steady)
    bleed = coupling.bleed @ echoing(sharp)
    gains = own_share(powers, noise, bleed, bleed.sum(0), FIRST_MARGIN)
    for round in range(MOST_ROUNDS):
        reached(round / MOST_ROUNDS)
        # The most likely filters, if what is left is Gaussian: a microphone's pauses count for most.
        # A knock that one microphone alone hears would count for more still, so at first bleed is assumed.
        weights = steady / (across_bins(sharp, 9) + noise + (0 if round else ASSUMED * bleed))
        voices = present * gains * cleaned
        own = power(voices)
        level = own.sum(0)
        speaks = level > np.maximum(4 * noise.sum(0), FAINT * level.max(1, keepdims=True))
        whole = np.zeros_like(coupling.bleed)
        for talker, path in paths.items():
            whole[path.hearers, talker] = path.cancel(cleaned, weights, voices[:, talker], speaks[talker])
        del weights, voices
        before, powers = powers, across_bins(sharp := power(cleaned), 3)
        fall = 10 * (steady * np.log10((before[::8] + noise[::8]) / (powers[::8] + noise[::8]))).mean((0, 2))
        last = round == MOST_ROUNDS - 1 or (round > 0 and fall.max() < SETTLED_DB)
        if last:
            np.copyto(cleaned, heard, where=_added_to(power(heard), sharp, noise))
            powers = across_bins(power(cleaned), 3)
        noise, echoes = noise_floor(powers, steady), echoing(own)
        bleed = leftover(powers, noise, echoes, whole, steady)
        gains = own_share(powers, noise, bleed, whole @ echoes.sum(0), LAST_MARGIN if last else LATER_MARGIN)
        if last:
            break
    for path in paths.values():
        path.end_passage()
    return synthesise(present * (heard - gains * cleaned))[:, : audio.shape[1]]


def _added_to(before: Powers, after: Powers, noise: Powers) -> Flags:
    """Where cancelling put sound in: it took out the bleed of a knock that never crossed the room."""
    return (
        ndimage.uniform_filter1d(np.log10((after + noise) / (before + noise)), ADDED_BINS, 0) > ADDED_DB / 10
    )


def _present(level: Powers, coupling: Coupling) -> Flags:
    """(microphones, frames). Subtracting bleed from a microphone that is off would put it there."""
    due = (coupling.bleed[..., None] * level).max(1)
    return level > np.maximum(MUTED * due, 1e-10 * level.max(1, keepdims=True)) + TINY
