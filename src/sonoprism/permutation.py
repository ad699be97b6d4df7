"""Matching tracks to references, from a matrix of pairwise scores."""

from functools import cache
from itertools import permutations

import torch
from torch import Tensor


@cache
def _orders(count: int, device: torch.device) -> Tensor:
    with torch.inference_mode(False):  # the cached tensor must also serve training
        return torch.tensor(list(permutations(range(count))), device=device)


def best_order(scores: Tensor) -> Tensor:
    """For scores of shape (..., references, tracks), the track for each reference: (..., references).

    The order has the highest total score, and a tie keeps the tracks as they are. Trying every order is
    quick for a few voices, and never waits for the device.
    """
    count = scores.shape[-1]
    orders = _orders(count, scores.device)
    totals = scores[..., torch.arange(count, device=scores.device), orders].sum(-1)
    return orders[totals.argmax(-1)]
