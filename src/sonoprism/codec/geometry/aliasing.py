"""Alias collapse as arithmetic predicts it, from the latent rate alone."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

PROBE_SECONDS = 2.0  # aliases closer than its inverse count as one


def alias(frequencies: ArrayLike, latent_rate: float) -> np.ndarray:
    """Where audio frequencies land in a latent's band, from 0 to half its rate."""
    hertz = np.asarray(frequencies, np.float64)
    return np.abs(hertz - latent_rate * np.round(hertz / latent_rate))


def collapse(aliases: ArrayLike, seconds: float = PROBE_SECONDS) -> float:
    """1 - classes / components. A class holds the aliases within 1 / seconds of its lowest."""
    ordered = np.sort(aliases).tolist()
    classes, lowest = 0, -np.inf
    for hertz in ordered:
        if hertz - lowest > 1 / seconds + 1e-9:
            classes, lowest = classes + 1, hertz
    return 1 - classes / len(ordered)


def predicted_collapse(
    signals: Iterable[ArrayLike], latent_rate: float, seconds: float = PROBE_SECONDS
) -> np.ndarray:
    """One figure for each signal, which is a list of its components' frequencies."""
    return np.array([collapse(alias(signal, latent_rate), seconds) for signal in signals])
