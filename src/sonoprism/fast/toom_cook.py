"""Toom-Cook (Winograd) convolution: m outputs of a K-tap filter from m + K - 1 products, not m * K."""

from typing import NamedTuple

import torch
from torch import Tensor

# With infinity, 12 points. More would save little and lose float32's accuracy quickly.
POINTS = (0, 1, -1, 2, -2, 1 / 2, -1 / 2, 4 / 3, -3 / 4, 3 / 4, -4 / 3)
SPAN = len(POINTS) + 1


class Transforms(NamedTuple):
    """For a piece of m = SPAN - K + 1 positions, and taps w:

    full convolution of x (m) = wide @ ((taps @ w) * (narrow @ x))
    correlation of x (SPAN) = narrow.T @ ((taps @ w) * (wide.T @ x))
    """

    narrow: Tensor  # (SPAN, m)
    taps: Tensor  # (SPAN, K)
    wide: Tensor  # (SPAN, SPAN)


def evaluation(terms: int) -> Tensor:
    """Maps a polynomial's coefficients to its values at the points: (SPAN, terms), in float64."""
    finite = torch.tensor(POINTS, dtype=torch.float64)[:, None] ** torch.arange(terms)
    return torch.cat([finite, torch.eye(terms, dtype=torch.float64)[-1:]])


def transforms(kernel: int) -> Transforms:
    return Transforms(evaluation(SPAN - kernel + 1), evaluation(kernel), evaluation(SPAN).inverse())
