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
MARGIN = NOISE_FRAMES  # hops of its neighbours that a block needs at each end


class Treble:
    """A Wiener filter for one stream of blocks. The noise is what the model removed, carried on upwards."""

    def __init__(self, rate: int) -> None:
        self.hop = max(round(HOP * rate), 1)
        self.window = np.sin(np.pi * np.arange(2 * self.hop) / (2 * self.hop)).astype(np.float32)
        self.band = round(BAND_HZ * HOP) * 2 + 1  # bins
        # Over the frames with no speech: the treble's spectrum, and what the model removed below it.
        self.noise, self.removed = np.zeros(self.hop + 1), 0.0

    def shared(self, treble: Audio, heard: Audio, streams: Audio) -> Audio:
        """(samples,), (samples,) and (streams, samples), all at the input's rate -> each stream's treble."""
        scale = np.abs(heard).max() or 1
        # Differences leave mostly the highest frequencies. Frame f is hops f and f + 1.
        top = np.diff(np.concatenate([streams, [heard - streams.sum(0)]]) / scale, 2, prepend=0, append=0)
        energies = frame_energies(top, self.hop) * np.float64(scale) ** 2
        energies = energies[:, :-1] + energies[:, 1:] + 1e-300
        voices, removed = smooth(energies[:-1], SPEECH_FRAMES), smooth(energies[-1], NOISE_FRAMES)
        speech = voices.sum(0) / (voices.sum(0) + removed)

        padded = fit_length(treble / scale, (len(speech) + 1) * self.hop)
        spectra = np.fft.rfft(
            np.lib.stride_tricks.sliding_window_view(padded, 2 * self.hop)[:: self.hop] * self.window
        )
        power = np.abs(spectra).astype(np.float64) ** 2 * np.float64(scale) ** 2
        power = smooth(smooth(power.T, SPEECH_FRAMES).T, self.band) + 1e-300
        quiet = (1 - speech) ** 8
        self.noise = MEMORY * self.noise + quiet @ power
        self.removed = MEMORY * self.removed + quiet @ removed
        noise = np.outer(removed / (self.removed or np.inf), self.noise) * (1 - speech[:, None] ** 4)
        gains = (1 - OVERSUBTRACTION * (noise / power).clip(max=1)).clip(0) * (2 * np.sqrt(speech)).clip(
            max=1
        )[:, None]

        frames = np.fft.irfft(spectra * gains.astype(np.float32)) * (self.window * scale)
        halves = (voices / voices.sum(0)).astype(np.float32)[..., None, None] * frames.reshape(
            -1, 2, self.hop
        )
        shares = np.zeros((len(streams), len(frames) + 1, self.hop), np.float32)
        shares[:, :-1] = halves[:, :, 0]
        shares[:, 1:] += halves[:, :, 1]
        return shares.reshape(len(streams), -1)[:, : len(treble)]
