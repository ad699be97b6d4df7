"""Noticing that the network has split one voice between two tracks."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sonoprism.audio import Audio
from sonoprism.separation.activity import Energies

FAINTEST = 1e-3  # of the main track's energy; a fainter spare track is left as it is
NEIGHBOURS = 3  # phrases on each side that have a say
OWN_SHARE = 0.6  # of the threshold, which a phrase must reach whatever its neighbours say


class Pair(NamedTuple):
    """The two loudest tracks of a phrase."""

    main: int
    spare: int
    kinship: float  # near 0 for two voices, near 1 for two parts of one
    weight: float


def loudest_pair(tracks: Audio, energies: Energies) -> Pair | None:
    """Parts of one voice agree in their waveforms, and rise and fall together."""
    totals = energies.sum(1)
    rows = np.argsort(-totals, kind="stable")[:2]
    if len(rows) < 2 or totals[rows[1]] <= FAINTEST * totals[rows[0]]:
        return None
    kinship = (_correlation(tracks[rows]) + _correlation(energies[rows] ** 0.25)) / 2
    return Pair(rows[0], rows[1], kinship, np.sqrt(totals.sum() * energies.shape[1]))


def rejoining(pairs: Sequence[Pair | None], index: int, tracks: int, threshold: float) -> Audio:
    """(tracks, tracks) gains that add a phrase's spare track to its main one, if they hold one voice."""
    gains = np.eye(tracks, dtype=np.float32)
    if pair := pairs[index]:
        near = [other for other in pairs[max(index - NEIGHBOURS, 0) : index + NEIGHBOURS + 1] if other]
        around = np.average([other.kinship for other in near], weights=[other.weight for other in near])
        if pair.kinship > OWN_SHARE * threshold and (pair.kinship + 2 * around) / 3 > threshold:
            gains[:, pair.spare] = gains[:, pair.main]
    return gains


def _correlation(pair: np.ndarray) -> float:
    centred = pair - pair.mean(1, keepdims=True, dtype=np.float64)
    gram = np.einsum("in,jn->ij", centred, centred)
    return gram[0, 1] / (np.sqrt(gram[0, 0]) * np.sqrt(gram[1, 1]) or 1)
