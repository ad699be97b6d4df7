"""What filters can't cancel, such as a long echo or a talker who moves, is predicted as power alone."""

import numpy as np
from scipy import signal

from sonoprism.debleed.spectra import BINS, TINY, Powers, across_bins
from sonoprism.speakers.frames import Flags, smooth, widen

BANDS = np.array([0, 32, 64, 96, 128, 192, 256, 384, 512, 768])  # the first bin of each
DECAY = 0.6  # of an echo's power, from one frame to the next
LEAST_FRAMES, QUANTILE = 10, 20  # of a band's ratios: low, since the microphone's own talker adds to some
# A talker is silent where cancelling left under the first share of the bleed, and nowhere near the second.
SILENT, NOT_SILENT, NEAR = 0.25, 0.5, 6
MOST_EXCESS = 200  # of a bin's bleed over its band's, in one step
DOUBT = 0.04  # the share of silent time at which such an excess is half believed
# A talker may be speaking where there is this much of the leftover bleed, of all the bleed, and of the noise.
OVER_LEFTOVER, OVER_BLEED, OVER_NOISE = 5, 0.1, 3
DEEPEST = 1e-7  # the least noise, over the mean power: float32 resolves no more


def noise_floor(heard: Powers, present: Flags) -> Powers:
    """(bins, microphones, 1): the steady sound, from the frames in which each microphone is on."""
    noise = np.zeros((*heard.shape[:2], 1), np.float32)
    for row in np.flatnonzero(present.any(1)):
        own = across_bins(heard[:, row].take(np.flatnonzero(present[row])[::4], axis=1), 9)
        noise[:, row, 0] = np.percentile(own, 10, axis=1) + DEEPEST * own.mean()
    return noise + TINY


def echoing(voices: Powers) -> Powers:
    """The shape of each talker's bleed: their power, a little blurred, and held as a room holds it."""
    held = signal.lfilter(np.float32([1 - DECAY]), np.float32([1, -DECAY]), voices)
    return across_bins(np.maximum(voices, held), 5)


def leftover(heard: Powers, noise: Powers, echoes: Powers, whole: np.ndarray, present: Flags) -> Powers:
    """The power of the bleed still in `heard`. whole[i, j] is echo j's share in i before cancelling."""
    above_noise = heard - noise
    bleed = _band_shares(above_noise, echoes, whole, present).repeat(np.diff(BANDS, append=BINS), 0) @ echoes
    # A bin holds far more than its band where the room all but cancels a talker at their own microphone.
    uncancelled = whole @ echoes.sum(0)
    left = smooth(heard.sum(0), 3) / (smooth(uncancelled, 3) + TINY)
    silent = present & (left < SILENT) & ~widen(left > NOT_SILENT, NEAR)
    weights = uncancelled / (uncancelled.max(1, keepdims=True) + TINY)  # or breaths would count as bleed
    for _ in range(2):
        found = np.vecdot(np.minimum(above_noise, MOST_EXCESS * bleed), silent * weights)
        doubt = DOUBT * np.vecdot(bleed, weights) + TINY
        bleed *= ((found + doubt) / (np.vecdot(bleed, silent * weights) + doubt)).clip(1)[..., None]
    return bleed


def _band_shares(heard: Powers, echoes: Powers, whole: np.ndarray, present: Flags) -> Powers:
    """[band, i, j]: measured where talker j is loud, and their bleed was most of what microphone i heard."""
    shares = np.zeros((len(BANDS), *whole.shape), np.float32)
    for share, own, talkers in zip(
        shares, *(np.add.reduceat(x, BANDS) for x in (heard, echoes)), strict=True
    ):
        loud = talkers > 0.02 * np.percentile(talkers, 99, axis=1, keepdims=True)
        half = np.maximum(own, whole @ talkers) / 2
        for i, j in np.argwhere(whole):
            frames = loud[j] & present[i] & (whole[i, j] * talkers[j] > half[i])
            if frames.sum() >= LEAST_FRAMES:
                share[i, j] = np.percentile(own[i, frames] / talkers[j, frames], QUANTILE)
    return shares.clip(0)


def own_share(heard: Powers, noise: Powers, bleed: Powers, uncancelled: Powers, margin: float) -> Powers:
    """Wiener gains that are 1 where there is no bleed, and leave the microphone's own noise.

    Where its talker is silent they allow for `margin` times the bleed. A breath that stands out still passes.
    `uncancelled` is (microphones, frames): the power of all the bleed that there was.
    """
    explained = np.maximum(OVER_LEFTOVER * bleed.sum(0), OVER_BLEED * uncancelled) + OVER_NOISE * noise.sum(0)
    talks = widen(smooth(heard.sum(0), 3) > smooth(explained, 3), 2)
    bleed = bleed * (margin ** (1 - smooth(talks, 3))).astype(np.float32)
    own = np.maximum(heard - bleed, noise)
    return np.maximum(own / (own + bleed), np.sqrt(noise / np.maximum(heard, noise)))
