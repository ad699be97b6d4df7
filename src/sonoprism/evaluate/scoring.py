"""Scoring one item."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.util import find_spec

import numpy as np

from sonoprism import metrics
from sonoprism.errors import SonoprismError, require_extra
from sonoprism.evaluate.results import ItemScore, SourceScore
from sonoprism.metrics import Signal

MEASURES: dict[str, Callable[[Signal, Signal, int], float]] = {
    "si_sdr": lambda estimate, reference, _: metrics.si_sdr(estimate, reference),
    "sdr": lambda estimate, reference, _: metrics.sdr(estimate, reference),
    "stoi": metrics.stoi,
    "pesq": metrics.pesq,
}


@dataclass(frozen=True)
class Case:
    id: str
    mixture: Signal  # (samples,)
    references: Signal  # (sources, samples)
    tracks: Signal  # (tracks, samples), in any order
    rate: int
    metrics: tuple[str, ...]


def choose_metrics(names: Sequence[str] | None) -> tuple[str, ...]:
    """Check the names, as typed, and that their packages are installed. PESQ is a default only if it is."""
    if names is None:
        names = [name for name in MEASURES if name != "pesq" or find_spec("pesq")]
    wanted = {name.strip().lower().replace("-", "_") for name in names} - {""}
    if not wanted or wanted - MEASURES.keys():
        raise SonoprismError(f"Metrics must be among si-sdr, sdr, stoi and pesq, not {','.join(names)!r}")
    if "stoi" in wanted:
        require_extra("eval", "pystoi", "threadpoolctl")
    if "pesq" in wanted:
        require_extra("pesq", "pesq")
    return tuple(name for name in MEASURES if name in wanted)


def score_case(case: Case) -> ItemScore:
    silent = np.array([metrics.is_silent(reference) for reference in case.references])
    notes = [f"source {n + 1} is silent, so it has no score" for n in np.flatnonzero(silent)]
    if silent.all():
        return ItemScore(case.id, notes=tuple(notes))
    audible = np.flatnonzero(~silent)
    if failure := _unscorable(case, len(audible)):
        return ItemScore(case.id, failure=failure)
    sources = []
    order = metrics.match_tracks(case.tracks, case.references[audible])
    for source, track in zip(audible.tolist(), order.tolist(), strict=True):
        values = _measure(case, case.tracks[track], case.references[source])
        sources.append(SourceScore(source + 1, track + 1, values))
        if metrics.is_silent(case.tracks[track]):
            notes.append(f"track {track + 1} is silent, so it gets the lowest scores")
        undefined = (name.upper() for name in case.metrics if name not in values)
        notes += [f"source {source + 1} has too little speech for {name}" for name in undefined]
    return ItemScore(case.id, tuple(sources), tuple(notes))


def _measure(case: Case, track: Signal, reference: Signal) -> dict[str, float]:
    values: dict[str, float] = {}
    for name in case.metrics:
        after, before = (MEASURES[name](signal, reference, case.rate) for signal in (track, case.mixture))
        if not math.isnan(after - before):
            values |= {name: after, f"{name}_mixture": before, f"{name}_improvement": after - before}
    return values


def _unscorable(case: Case, audible: int) -> str | None:
    if case.tracks.shape[1:] != case.mixture.shape:
        return f"the tracks have shape {case.tracks.shape}, but the mixture has {len(case.mixture)} samples"
    if len(case.tracks) < audible:
        return f"there are {audible} sources, but tracks for only {len(case.tracks)}"
    if not np.isfinite(case.tracks).all():
        return "a track has NaN or infinite samples"
    return None
