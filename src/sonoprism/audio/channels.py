"""Which channels of a recording hold its speech, and their mix into one."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sonoprism.audio.stream import Audio
from sonoprism.errors import AudioError

# The average has cancelled the sound if it is this much weaker than an average of unrelated channels.
CANCELLED = 0.25
AS_LOUD = 0.9  # of the loudest channel's energy. Noise must not decide between a channel and its inverse
AUDIBLE = 1e-3  # of the loudest channel's energy

# Speech dips between syllables: 35 to 60% of its frames are 6 dB under their block's mean. Music has 13%.
FRAME_SECONDS, DIP, SPEECH_DIPS = 0.02, 0.25, 0.3
BASS_HZ = 200  # an LFE channel ends at 120 Hz, and its drum beats dip as syllables do


class Survey:
    """What a pass over a recording learns: its exact length, and which channels to listen to."""

    def __init__(self, rate: int = 1, layout: str | None = None) -> None:
        self.rate = rate
        self.samples = self.channels = 0
        self._centre = _centre_of(layout)
        self._products: Any = 0.0  # (channels, channels): the sum over time of each pair's product
        self._cues: Any = 0.0  # (3, channels): level, level times the share of dips, energy of the slope
        self._choice: tuple[list[int], str] | None = None
        self._rescued: int | None = None

    def add(self, block: Audio) -> None:
        self.samples += block.shape[1]
        self.channels, self._choice = len(block), None
        if len(block) > 1:
            rows = block.astype(np.float64)
            self._products = self._products + rows @ rows.T
            if self._centre is not None:
                self._cues = self._cues + _speech_cues(rows, self.rate)

    @property
    def heard(self) -> list[int]:
        """The channels to average, counted from 1."""
        return [row + 1 for row in self._choose()[0]]

    @property
    def reason(self) -> str:
        """Why the other channels are left out."""
        return self._choose()[1]

    def rescue_channel(self) -> int | None:
        return self.heard[0] if len(self.heard) == 1 < self.channels else None

    def _choose(self) -> tuple[list[int], str]:
        if self._choice is None:
            self._choice = list(range(self.channels)), ""
            if np.any(self._products):
                rows = self._choice[0] if self._centre is None else self._dialogue(self._centre)
                if self._cancel(rows):
                    self._choice = [self._loudest(rows)], "their average cancels the sound"
                else:
                    self._choice = rows, "the others seem to hold no speech"
        return self._choice

    def _dialogue(self, centre: int) -> list[int]:
        """The centre, and any other channel that sounds like speech: a FLAC calls three microphones L/R/C."""
        energies, (level, dips, slope) = self._products.diagonal(), self._cues
        above_bass = slope > energies * (2 * np.pi * BASS_HZ / self.rate) ** 2
        loudest = energies.max(where=above_bass, initial=0)
        audible = energies > AUDIBLE * loudest
        speaks = audible & above_bass & (dips > SPEECH_DIPS * level)
        if audible[centre]:
            speaks[centre] = True
        elif not speaks.any():  # stereo in a surround file, with its speech under music
            speaks = audible & above_bass if loudest else audible
        return np.flatnonzero(speaks).tolist()

    def _cancel(self, rows: list[int]) -> bool:
        products = self._products[np.ix_(rows, rows)]
        return bool(products.sum() < CANCELLED * products.trace())

    def _loudest(self, rows: list[int]) -> int:
        """It keeps an earlier choice while that is as loud, so that a live stream's polarity holds."""
        energies = self._products.diagonal()
        loud = [row for row in rows if energies[row] >= AS_LOUD * energies[rows].max()]
        if self._rescued is None or self._rescued not in loud:
            self._rescued = loud[0]
        return self._rescued


def mix(block: Audio, channels: Sequence[int]) -> Audio:
    """(1, samples): the average of some channels, counted from 1."""
    return downmix(block if len(channels) == len(block) else block[[c - 1 for c in channels]], None)


def downmix(block: Audio, channel: int | None) -> Audio:
    """(1, samples): one channel, counted from 1, or the average."""
    if channel is None:
        return block.mean(0, keepdims=True) if len(block) > 1 else block
    if not 1 <= channel <= len(block):
        raise AudioError(f"there is no channel {channel}; the recording has {len(block)}, counted from 1")
    return block[channel - 1 : channel].copy()


def _centre_of(layout: str | None) -> int | None:
    if layout is None:
        return None
    import av  # only a file has a layout

    names = [channel.name for channel in av.AudioLayout(layout).channels]
    return names.index("FC") if "FC" in names else None


def _speech_cues(rows: np.ndarray, rate: int) -> np.ndarray:
    length = min(max(round(FRAME_SECONDS * rate), 1), rows.shape[1])
    frames = rows[:, : rows.shape[1] // length * length].reshape(len(rows), -1, length)
    energies = np.vecdot(frames, frames)  # (channels, frames)
    dips = (energies < DIP * energies.mean(1, keepdims=True)).mean(1)
    level, slope = np.sqrt(energies.sum(1)), np.diff(rows)
    return np.stack([level, level * dips, np.vecdot(slope, slope)])
