"""How well an edit worked, judged from the decoded audio against the recording."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from sonoprism.codec.edit.partials import Partials, Scene, Spectrum, at_rate

SOURCE_AT_MOST_DB = -20.0
LEVEL_WITHIN_DB = 3.0
PURITY_AT_LEAST = 0.9
AUDIBLE_SHARE = 0.01  # of the energy: weaker partials aren't judged one by one
STEADY_AT_LEAST = 0.8
TINY = 1e-15

Outcome = Literal["worked", "partial", "failed"]


def decibels(power: np.ndarray | float, reference: np.ndarray | float) -> np.ndarray:
    return np.asarray(10 * np.log10((power + TINY) / (reference + TINY)))


@dataclass(frozen=True)
class Reading:
    """In dB against the recording. None means that there was nothing to measure."""

    source_db: float | None  # what is left at the old pitch
    target_db: float  # the new pitch against the old one's level
    kept_db: float | None  # the other partial that changed most
    purity: float  # the share of energy in the wanted partials, over that share in the recording

    @property
    def level_error(self) -> float:
        return max(abs(self.target_db), abs(self.kept_db or 0))

    @property
    def shortfall(self) -> float:
        """The worst of the three criteria, scaled so that 1 is just a success."""
        source = 0 if self.source_db is None else 2 ** ((self.source_db - SOURCE_AT_MOST_DB) / 6)
        return max(source, self.level_error / LEVEL_WITHIN_DB, (1 - self.purity) / (1 - PURITY_AT_LEAST))

    @property
    def outcome(self) -> Outcome:
        if self.shortfall <= 1:
            return "worked"
        moved = self.target_db > -10 and (self.source_db is None or self.source_db < self.target_db - 6)
        return "partial" if moved else "failed"


class Meter:
    """Compares bands of 1% (2 Hz at least) either side of each partial, narrower for a small move."""

    def __init__(self, recording: np.ndarray, rate: int, scene: Scene, target: Partials) -> None:
        self.rate, self.target, self.kept = rate, target.hertz, scene.kept.hertz
        self.width = min(0.01, abs(target.hertz[0] / scene.moved.hertz[0] - 1) / 2)
        self.active = at_rate(scene.active, len(recording), rate)
        before = Spectrum(recording * self.active, rate)
        moved_power, self.kept_power = (
            self._powers(before, scene.moved.hertz),
            self._powers(before, self.kept),
        )
        self.energy = float(moved_power.sum())
        self.share = (self.energy + self.kept_power.sum()) / before.power.sum()
        # The share of the power within a quarter tone of the low harmonics that lies on them.
        low = scene.moved.hertz[:8]
        close, around = (before.near(low, np.maximum(2, part * low)).sum() for part in (0.01, 0.03))
        self.steadiness = float(close / (around + TINY))
        # Where partials coincide they can't be told apart: a kept one counts with the target.
        shared = self._overlap(self.target, self.kept)
        self.target_power = moved_power[: len(target)] + shared @ self.kept_power
        self.distinct = ~shared.any(0)
        self.judged = self.distinct & (self.kept_power > AUDIBLE_SHARE * before.power.sum())
        alone = ~self._overlap(scene.moved.hertz, self.target).any(1)
        self.source, self.source_power = scene.moved.hertz[alone], moved_power[alone].sum()

    def read(self, audio: np.ndarray) -> Reading:
        after = Spectrum(audio * self.active, self.rate)
        source, target, kept = (self._powers(after, hertz) for hertz in (self.source, self.target, self.kept))
        kept_db = decibels(kept, self.kept_power)[self.judged]
        measurable = self.source_power > AUDIBLE_SHARE * self.energy
        share = (target.sum() + kept[self.distinct].sum()) / (after.power.sum() + TINY)
        return Reading(
            source_db=float(decibels(source.sum(), self.source_power)) if measurable else None,
            target_db=float(decibels(target.sum(), self.target_power.sum())),
            kept_db=float(max(kept_db, key=abs)) if len(kept_db) else None,
            purity=min(1.0, float(share / self.share)),
        )

    def level_errors(self, audio: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """In dB, for each target and each kept partial; 0 for those too weak to judge."""
        after = Spectrum(audio * self.active, self.rate)
        target = decibels(self._powers(after, self.target), self.target_power)
        kept = decibels(self._powers(after, self.kept), self.kept_power)
        return target * (self.target_power > AUDIBLE_SHARE * self.energy), kept * self.judged

    def _reach(self, hertz: np.ndarray) -> np.ndarray:
        return np.maximum(2, self.width * hertz)

    def _powers(self, spectrum: Spectrum, hertz: np.ndarray) -> np.ndarray:
        return spectrum.near(hertz, self._reach(hertz))

    def _overlap(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return np.abs(rows[:, None] - columns) < self._reach(rows)[:, None] + self._reach(columns) / 2
