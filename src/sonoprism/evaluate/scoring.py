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
        raise SonoprismError(
            f"Metrics must be among si-sdr, sdr, stoi and pesq, or der alone, not {','.join(names)!r}"
        )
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
    if failure := _unscorable(case):
        return ItemScore(case.id, failure=failure)
    given = len(case.tracks)
    tracks = np.pad(case.tracks, ((0, max(len(audible) - given, 0)), (0, 0)))  # a missing track is silent
    sounding = [n for n, track in enumerate(tracks) if not metrics.is_silent(track)]
    order, sources = metrics.match_tracks(tracks, case.references[audible]).tolist(), []
    for source, track in zip(audible.tolist(), order, strict=True):
        reference = case.references[source]
        values = _measure(case, tracks[track], reference)
        sources.append(SourceScore(source + 1, track + 1 if track < given else None, values))
        if track >= given:
            notes.append(f"source {source + 1} has no track, so it gets the lowest scores")
        elif track not in sounding:
            notes.append(f"track {track + 1} is silent, so it gets the lowest scores")
        undefined = (name.upper() for name in case.metrics if name not in values)
        notes += [f"source {source + 1} has too little speech for {name}" for name in undefined]
        if "pesq" in values and (pieces := metrics.pesq_pieces(reference, case.rate)) > 1:
            notes.append(f"source {source + 1} is too long for PESQ, which is its mean over {pieces} pieces")
    if len(sounding) > len(case.references):
        notes += [f"track {n + 1} matches no source, so it has no score" for n in sounding if n not in order]
    return ItemScore(case.id, tuple(sources), tuple(notes), found=len(sounding))


def _measure(case: Case, track: Signal, reference: Signal) -> dict[str, float]:
    values: dict[str, float] = {}
    for name in case.metrics:
        after, before = (MEASURES[name](signal, reference, case.rate) for signal in (track, case.mixture))
        if not math.isnan(after - before):
            values |= {name: after, f"{name}_mixture": before, f"{name}_improvement": after - before}
    return values


def _unscorable(case: Case) -> str | None:
    if case.tracks.shape[1:] != case.mixture.shape:
        return f"the tracks have shape {case.tracks.shape}, but the mixture has {len(case.mixture)} samples"
    if not np.isfinite(case.tracks).all():
        return "a track has NaN or infinite samples"
    return None
