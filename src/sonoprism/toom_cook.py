"""Toom-Cook (Winograd) convolution: m outputs of a K-tap filter from m + K - 1 products, not m * K.

For taps w, with `narrow`, `taps` and `wide` as below:

    correlation of m + K - 1 inputs = narrow.T @ ((taps @ w) * (wide.T @ x))
    full convolution of m inputs    = wide @ ((taps @ w) * (narrow @ x))
"""

import numpy as np

# For each count, the points beside 0, infinity and their own negatives that magnify rounding errors least.
PAIRED_POINTS = {6: (0.65, 1.535), 12: (0.358, 0.691, 1, 1.447, 2.793)}


class ToomCook:
    """`narrow` and `wide` are kept as sparse factors, which halves the work of applying them."""

    narrow: list[np.ndarray]
    wide: list[np.ndarray]

    def __init__(self, taps: int, points: int) -> None:
        """If `points` leave nothing to save, the convolution is the ordinary one."""
        if taps == 1 or taps >= points:
            self.points, self.step = taps, 1
            self.taps, self.narrow, self.wide = np.eye(taps), [np.ones((taps, 1))], [np.eye(taps)]
            return
        self.points, self.step = points, points - taps + 1
        self.taps = self._evaluation(taps)
        # The values at p and -p are the sum and the difference of the even and odd terms.
        butterfly = np.eye(points)
        for i in range(1, points - 1, 2):
            butterfly[i : i + 2, i : i + 2] = [[1, 1], [1, -1]]
        unmix = np.linalg.inv(butterfly)
        self.narrow = [butterfly, unmix @ self._evaluation(self.step)]
        self.wide = [np.linalg.inv(self._evaluation(points)) @ butterfly, unmix]

    @property
    def cost(self) -> float:
        """Products for each output."""
        return self.points / self.step

    def _evaluation(self, terms: int) -> np.ndarray:
        """Maps a polynomial's coefficients to its values at the points: (points, terms)."""
        finite = np.array([0, *(sign * p for p in PAIRED_POINTS[self.points] for sign in (1, -1))])
        return np.vstack([finite[:, None] ** np.arange(terms), np.eye(terms)[-1]])


def transposed(factors: list[np.ndarray]) -> list[np.ndarray]:
    return [factor.T for factor in reversed(factors)]
