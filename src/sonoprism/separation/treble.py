"""Giving streams the treble that the model never heard, by what it did at the top of its own band."""

import numpy as np

from sonoprism.audio import Audio
from sonoprism.audio.stream import fit_length
from sonoprism.speakers.frames import frame_energies, smooth

HOP = 0.005  # seconds; a frame is two of them
BAND_HZ = 1500  # the width over which the noise's spectrum is taken to be flat
NOISE_FRAMES, SPEECH_FRAMES = 9, 3  # that energies are averaged over
OVERSUBTRACTION = 1.5  # noise is seldom at its mean, and its peaks would ring
MEMORY = 0.8  # what is kept of the noise's spectrum from one block to the next
TINY = 1e-200
MARGIN = NOISE_FRAMES  # hops of its neighbours that a block needs at each end


class Treble:
    """A Wiener filter for one stream of blocks. The noise is what the model removed, carried on upwards."""

    def __init__(self, rate: int) -> None:
        self.hop = max(round(HOP * rate), 1)
        self.window = np.sin(np.pi * np.arange(2 * self.hop) / (2 * self.hop)).astype(np.float32)
        self.band = round(BAND_HZ * HOP) * 2 + 1  # bins
        # Sums over the frames with no speech: the treble's spectrum, what the model removed below it, and 1.
        self.noise, self.removed, self.frames = np.zeros(self.hop + 1), 0.0, 0.0

    def shared(self, treble: Audio, heard: Audio, streams: Audio) -> Audio:
        """(samples,), (samples,) and (streams, samples), all at the input's rate -> each stream's treble."""
        # Differences leave mostly the highest frequencies. Frame f is hops f and f + 1.
        top = np.diff(np.pad(np.concatenate([streams, [heard - streams.sum(0)]]), ((0, 0), (1, 1))), 2)
        energies = frame_energies(top, self.hop)
        energies = energies[:, :-1] + energies[:, 1:] + TINY
        voices, removed = smooth(energies[:-1], SPEECH_FRAMES), smooth(energies[-1], NOISE_FRAMES)
        speech = voices.sum(0) / (voices.sum(0) + removed)

        hops = fit_length(treble, (len(speech) + 1) * self.hop).reshape(-1, self.hop)
        spectra = np.fft.rfft(np.hstack([hops[:-1], hops[1:]]) * self.window)
        gains = self._gains(np.abs(spectra).astype(np.float64) ** 2, speech, removed)
        halves = (np.fft.irfft(spectra * gains.astype(np.float32)) * self.window).reshape(-1, 2, self.hop)

        weights = (voices / voices.sum(0)).astype(np.float32)[..., None]
        shares = np.zeros((len(streams), *hops.shape), np.float32)
        shares[:, :-1] = weights * halves[:, 0]
        shares[:, 1:] += weights * halves[:, 1]
        return shares.reshape(len(streams), -1)[:, : len(treble)]

    def _gains(self, power: np.ndarray, speech: np.ndarray, removed: np.ndarray) -> np.ndarray:
        """`power` is (frames, bins), and `speech` the voices' share of the top of the model's band."""
        power = smooth(smooth(power.T, SPEECH_FRAMES).T, self.band) + TINY
        quiet = (1 - speech) ** 8
        self.noise = MEMORY * self.noise + quiet @ power
        self.removed = MEMORY * self.removed + quiet @ removed
        self.frames = MEMORY * self.frames + quiet.sum()
        # Under loud speech the model lets noise through, so there only the steady part of it is known.
        steady = np.minimum(self.noise / (self.frames or np.inf), 2 * np.percentile(power[::4], 15, axis=0))
        moving = np.outer(removed * (1 - speech**4), self.noise / (self.removed or np.inf))
        wiener = 1 - OVERSUBTRACTION * np.maximum(steady, moving).clip(max=power) / power
        return wiener.clip(0) * (2 * np.sqrt(speech)).clip(max=1)[:, None]
