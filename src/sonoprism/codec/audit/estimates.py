"""A figure with its 95% confidence interval, and how it is said."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from scipy import stats

RESAMPLES = 1000
AT_FLOOR = 1.02  # within this factor of a floor, a figure can't be told from it

Statistic = Callable[..., np.ndarray]  # takes one array for each column of a sample, and `axis`


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float | None = None  # None if the sample wasn't kept, or has one item
    high: float | None = None
    n: int | None = None
    bound: Literal["", "at most", "at least"] = ""

    def floored(self, floor: float) -> Estimate:
        """A measurement that can't go under `floor` says, at it, only that the truth is no higher."""
        if self.value > floor * AT_FLOOR:
            return self
        high = None if self.high is None else max(self.high, floor)
        return replace(
            self, value=max(self.value, floor), low=None if high is None else 0.0, high=high, bound="at most"
        )

    def over(self, divisor: float) -> Estimate:
        low, high = (None if end is None else end / divisor for end in (self.low, self.high))
        return replace(self, value=self.value / divisor, low=low, high=high)

    def into(self, dividend: float) -> Estimate:
        low, high = (dividend / end if end else None for end in (self.high, self.low))
        return Estimate(dividend / self.value, low, high, self.n, "at least" if self.bound else "")

    def say(self, form: str) -> str:
        """`form` is as "{:.1f} Hz"."""
        return f"{self.bound} {form.format(self.value)}".strip()

    def say_interval(self, form: str) -> str:
        """Nothing if its ends read the same: a sample with no spread says little of the next."""
        if (
            self.bound
            or self.low is None
            or self.high is None
            or form.format(self.low) == form.format(self.high)
        ):
            return ""
        return f"{form.partition(' ')[0].format(self.low)} to {form.format(self.high)}"


def bootstrap(
    statistic: Statistic, *columns: Sequence[float], stored: float | None = None
) -> Estimate | None:
    """By percentiles over resampled items. `stored` stands for a sample that an audit didn't keep."""
    if not (count := len(columns[0])):
        return None if stored is None else Estimate(stored)
    sample = np.array(columns, float)
    with np.errstate(invalid="ignore", divide="ignore"):
        value = float(statistic(*sample, axis=-1))
        picks = np.random.default_rng(0).integers(count, size=(RESAMPLES, count))
        spread = statistic(*sample[:, picks], axis=-1)
    if np.isnan(value):
        return None
    low, high = np.nanpercentile(spread, [2.5, 97.5]).tolist() if count > 1 else (None, None)
    return Estimate(value, low, high, count)


def proportion(successes: Any, trials: int) -> Estimate | None:
    """With Wilson's interval."""
    if successes is None or not trials:
        return None
    low, high = stats.binomtest(round(successes), trials).proportion_ci(method="wilson")
    return Estimate(successes / trials, float(low), float(high), trials)


def correlation(first: np.ndarray, second: np.ndarray, axis: int) -> np.ndarray:
    """Pearson's r; NaN where either doesn't vary."""
    varies = (np.ptp(first, axis) > 0) & (np.ptp(second, axis) > 0)
    covariance = (first * second).mean(axis) - first.mean(axis) * second.mean(axis)
    return np.where(varies, covariance / (first.std(axis) * second.std(axis)), np.nan).clip(-1, 1)
