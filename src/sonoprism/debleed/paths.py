"""The way from one talker's microphone to each of the others: a filter in each bin, fitted as they talk."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sonoprism.background import cores, threaded_map
from sonoprism.debleed.spectra import BINS, Powers, Spectra
from sonoprism.speakers.frames import Flags, Indices

# In frames. Bleed comes before the talker's own sound if their microphone hears the room too.
LEAD, TAPS = 4, 14
SLAB = 32  # bins at a time, which stay in the cache
MOST_THREADS = 4  # each holds a slab's taps
HALF_LIFE = 600  # frames of a talker's speech, after which what was learned counts half: people move
LOADING = 1 + 1e-5 * np.eye(TAPS, dtype=np.float32)  # a steady tone would leave the equations singular
# The power that a tap is expected to have, over that of the whole path.
EXPECTED = 0.15 * np.r_[0.4 ** np.arange(LEAD, 0, -1), 0.7 ** np.arange(TAPS - LEAD)][::-1].astype(np.float32)


class Paths:
    """Minimises the sum of weights * |microphone - filter * voice|^2 + |filter|^2 / expected power."""

    def __init__(self, bleed: np.ndarray) -> None:
        """`bleed` is the power of this talker at each microphone, over that at their own."""
        self.hearers: Indices = np.flatnonzero(bleed)
        self._ridge = (np.eye(TAPS) / (bleed[self.hearers, None, None] * EXPECTED)).astype(np.float32)
        # The normal equations, with the right side as a last column: of earlier passages, and with this one.
        self._earlier = np.zeros((BINS, len(self.hearers), TAPS, TAPS + 1), np.complex64)
        self._sums = self._earlier.copy()
        self._frames: Indices = np.zeros(0, np.intp)
        self._bleed: Spectra = np.zeros((BINS, len(self.hearers), 0), np.complex64)

    def cancel(self, microphones: Spectra, weights: Powers, voice: Spectra, speaks: Flags) -> Powers:
        """Fit the paths of `voice`, (bins, frames), and take its bleed out of `microphones`, in place.

        What an earlier call on this passage took out is put back first. Gives the power of the bleed
        at each hearer, over that of the voice.
        """
        frames = np.flatnonzero(np.convolve(speaks, np.ones(TAPS))[LEAD : LEAD + len(speaks)])
        history = sliding_window_view(np.pad(voice, [(0, 0), (TAPS - 1 - LEAD, LEAD)]), TAPS, axis=1)
        bleed = np.empty((BINS, len(self.hearers), len(frames)), np.complex64)
        kept = np.float32(0.5 ** (speaks.sum() / HALF_LIFE))
        stride = 2 if self._earlier[0].any() else 1  # frames overlap, so half do once something is known

        def cancel_slab(start: int) -> None:
            bins = slice(start, start + SLAB)
            heard = microphones[bins, self.hearers]
            heard[..., self._frames] += self._bleed[bins]
            taps = history[bins, frames]  # (bins, frames, taps)
            fitted, sums = taps[:, ::stride], self._sums[bins]
            conjugate = np.conjugate(fitted.mT, order="C")
            for column, hearer in enumerate(self.hearers):
                weighted = conjugate * (stride * weights[bins, hearer, None].take(frames[::stride], axis=2))
                sums[:, column, :, :-1] = weighted @ fitted
                sums[:, column, :, -1] = np.matvec(weighted, heard[:, column].take(frames[::stride], axis=1))
            sums += kept * self._earlier[bins]
            filters = np.linalg.solve(sums[..., :-1] * LOADING + self._ridge, sums[..., -1:])[..., 0]
            bleed[bins] = filters @ taps.mT
            heard[..., frames] -= bleed[bins]
            microphones[bins, self.hearers] = heard

        with threaded_map(min(cores(), MOST_THREADS)) as each:
            list(each(cancel_slab, range(0, BINS, SLAB)))
        self._frames, self._bleed = frames, bleed
        return np.vecdot(bleed, bleed).real.sum(0) / (np.vdot(voice, voice).real + 1e-30)

    def end_passage(self) -> None:
        self._earlier[:] = self._sums
        self._frames, self._bleed = self._frames[:0], self._bleed[..., :0].copy()
