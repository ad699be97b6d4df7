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

# Speech dips between syllables: 35 to 70% of its frames are 6 dB under their block's mean. Most music has
# under 20%, but drums and effects may pass for speech, so a surround mix takes its other channels at -12 dB.
FRAME_SECONDS, DIP, SPEECH_DIPS = 0.02, 0.25, 0.3
OFF_CENTRE = 0.25
BASS_HZ = 200  # an LFE channel ends at 120 Hz, and its drum beats dip as syllables do
SURROUND_COUNTS, USUAL_ORDER = (6, 8), ("FL", "FR", "FC", "LFE")  # of channels that have no names


class Survey:
    """What a pass over a recording learns: its exact length, and which channels to listen to."""

    def __init__(self, rate: int = 1, layout: str | None = None) -> None:
        self.rate = rate
        self.samples = self.channels = 0
        self._names = channel_names(layout)
        self._products: Any = 0.0  # (channels, channels): the sum over time of each pair's product
        self._cues: Any = 0.0  # (3, channels): level, level times the share of dips, energy of the slope
        self._choice: tuple[np.ndarray, str] | None = None
        self._rescued: int | None = None

    def add(self, block: Audio) -> None:
        self.samples += block.shape[1]
        self.channels, self._choice = len(block), None
        if len(block) > 1:
            rows = block.astype(np.float64)
            self._products = self._products + rows @ rows.T
            if "FC" in self._order:
                self._cues = self._cues + _speech_cues(rows, self.rate)

    def mix(self, block: Audio) -> Audio:
        """(1, samples), by all that has been added so far."""
        return block if len(block) == 1 else self._choose()[0].astype(np.float32)[None] @ block

    @property
    def heard(self) -> list[int]:
        """The channels in the mix, counted from 1."""
        return (np.flatnonzero(self._choose()[0]) + 1).tolist()

    @property
    def reason(self) -> str:
        """Why the other channels are left out."""
        return self._choose()[1]

    @property
    def _order(self) -> Sequence[str]:
        return self._names or (USUAL_ORDER if self.channels in SURROUND_COUNTS else ())

    def _choose(self) -> tuple[np.ndarray, str]:
        """Each channel's gain, and the reason for those that are 0."""
        if self._choice is None:
            gains = self._dialogue() if "FC" in self._order and np.any(self._products) else None
            if gains is None:
                gains = np.ones(self.channels) / max(self.channels, 1)
            self._choice = gains, "the others seem to hold no speech"
            if np.any(self._products) and self._cancels(gains):
                loudest = self._loudest(np.flatnonzero(gains).tolist())
                self._choice = np.eye(self.channels)[loudest], "their average cancels the sound"
        return self._choice

    def _dialogue(self) -> np.ndarray | None:
        """The centre, and any other channel that sounds like speech: a FLAC calls three microphones L/R/C."""
        energies, (level, dips, slope) = self._products.diagonal(), self._cues
        above_bass = slope > energies * (2 * np.pi * BASS_HZ / self.rate) ** 2
        loudest = energies.max(where=above_bass, initial=0)
        audible = energies > AUDIBLE * loudest
        speaks = audible & above_bass & (dips > SPEECH_DIPS * level)
        centre = self._order.index("FC")
        is_surround = "LFE" in self._order and not (audible & above_bass)[self._order.index("LFE")]
        if not self._names:
            return speaks / speaks.sum() if is_surround and speaks[centre] else None
        if is_surround and speaks[centre]:
            return np.where(np.arange(self.channels) == centre, 1.0, OFF_CENTRE * speaks)
        if audible[centre]:
            speaks[centre] = True
        elif not speaks.any():  # stereo in a surround file, with its speech under music
            speaks = audible & above_bass if loudest else audible
        return speaks / speaks.sum()

    def _cancels(self, gains: np.ndarray) -> bool:
        return bool(gains @ self._products @ gains < CANCELLED * gains**2 @ self._products.diagonal())

    def _loudest(self, rows: list[int]) -> int:
        """It keeps an earlier choice while that is as loud, so that a live stream's polarity holds."""
        energies = self._products.diagonal()
        loud = [row for row in rows if energies[row] >= AS_LOUD * energies[rows].max()]
        if self._rescued is None or self._rescued not in loud:
            self._rescued = loud[0]
        return self._rescued


def downmix(block: Audio, channel: int | None) -> Audio:
    """(1, samples): one channel, counted from 1, or the average."""
    if channel is None:
        return block.mean(0, keepdims=True) if len(block) > 1 else block
    if not 1 <= channel <= len(block):
        raise AudioError(f"there is no channel {channel}; the recording has {len(block)}, counted from 1")
    return block[channel - 1 : channel].copy()


def channel_names(layout: str | None) -> list[str]:
    """FFmpeg's name for each channel of a layout, as "FC" for the centre."""
    if layout is None:
        return []
    import av  # only a file has a layout

    return [channel.name for channel in av.AudioLayout(layout).channels]


def _speech_cues(rows: np.ndarray, rate: int) -> np.ndarray:
    length = min(max(round(FRAME_SECONDS * rate), 1), rows.shape[1])
    frames = rows[:, : rows.shape[1] // length * length].reshape(len(rows), -1, length)
    energies = np.vecdot(frames, frames)  # (channels, frames)
    dips = (energies < DIP * energies.mean(1, keepdims=True)).mean(1)
    level, slope = np.sqrt(energies.sum(1)), np.diff(rows)
    return np.stack([level, level * dips, np.vecdot(slope, slope)])
