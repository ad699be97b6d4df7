"""The audit on a user's own recordings: their partials, their latents, and their round trip."""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from sonoprism.audio import resample
from sonoprism.audio.recording import open_recording
from sonoprism.audio.stream import windows
from sonoprism.codec.audit.collapse import collapse_alone, respond_alone
from sonoprism.codec.audit.probing import Probe, Tick
from sonoprism.codec.edit.gabor import GaborBank
from sonoprism.codec.edit.peaks import find_peaks
from sonoprism.codec.edit.verdict import decibels
from sonoprism.codec.geometry.aliasing import PROBE_SECONDS, alias, collapse
from sonoprism.codec.geometry.signals import COMPONENTS, LOWEST_SAMPLE_RATE, Signal
from sonoprism.errors import AudioError, naming
from sonoprism.outputs.manifest import file_digest
from sonoprism.walking import find_recordings

SHORTEST_SECONDS = 0.5
QUIETEST = 1e-3  # an excerpt's peak
RANGE = 0.03  # of the strongest partial's amplitude
KEPT_WITHIN_DB, KEPT_WITHIN_CENTS = 3.0, 25.0


@dataclass(frozen=True)
class Excerpt:
    file: str
    start_seconds: float
    audio: np.ndarray  # mono
    rate: int


@dataclass(frozen=True)
class Material:
    files: list[dict[str, str]]  # the name and hash of each that gave an excerpt
    excerpts: list[Excerpt]
    notices: list[str]


def read_material(
    sources: Sequence[str | Path], count: int, seed: int, stream: int | None, tick: Tick
) -> Material:
    """`count` excerpts of 2 s, drawn evenly from all the sound in the files and folders."""
    paths = [
        path
        for source in map(Path, sources)
        for path in (find_recordings(source) if source.is_dir() else [source])
    ]
    chance, notices = np.random.default_rng(seed), []
    drawn: list[tuple[float, Path, Excerpt]] = []
    for path in paths:
        with naming(path):
            recording = open_recording(path, None, stream=stream)
            for index, window in enumerate(
                windows(recording.blocks(), round(PROBE_SECONDS * recording.rate))
            ):
                # The loudest channel, since a mean of channels can cancel.
                audio = window[window.std(1).argmax()]
                if len(audio) >= SHORTEST_SECONDS * recording.rate and np.ptp(audio) > 2 * QUIETEST:
                    entry = (
                        chance.random(),
                        path,
                        Excerpt(path.name, index * PROBE_SECONDS, audio, recording.rate),
                    )
                    (heapq.heappush if len(drawn) < count else heapq.heappushpop)(drawn, entry)
                tick()
        notices += [f"{path.name}: {notice}" for notice in recording.notices()]
    if not drawn:
        raise AudioError(
            f"There is no {SHORTEST_SECONDS} s of sound to audit in {', '.join(map(str, sources))}."
        )
    drawn.sort(key=lambda entry: (entry[1], entry[2].start_seconds))
    files = [
        {"name": path.name, "sha256": file_digest(path)}
        for path in dict.fromkeys(path for _, path, _ in drawn)
    ]
    return Material(files, [excerpt for *_, excerpt in drawn], notices)


def measure_material(probe: Probe, material: Material, bank: GaborBank, tick: Tick) -> dict[str, Any]:
    """A row for each excerpt. Its signal is the strongest partials of its most tonal frame."""
    codec, rows = probe.codec, []
    rate, decodes = codec.sample_rate, codec.decoder is not None and not codec.random_weights
    for excerpt in material.excerpts:
        audio = resample(excerpt.audio, excerpt.rate, rate)
        audio = np.pad(audio, (0, max(0, probe.samples(8) - len(audio))))
        latent = codec.encode(audio[None])[0].astype(float)
        error = bank.synthesise(*bank.analyse(latent)) - latent
        frame, signal, levels = _partials(audio, rate)
        row = {"file": excerpt.file, "start_seconds": excerpt.start_seconds, "hertz": signal}
        row["glrf_snr_db"] = decibels(latent.var(1).sum(), (error**2).mean(1).sum())
        if decodes:
            decoded = codec.decode(latent, len(audio))
            row["round_trip_snr_db"] = decibels(float(audio @ audio), float(np.sum((decoded - audio) ** 2)))
            if signal:
                row["partials_kept"] = _kept(decoded, rate, frame, signal, levels)
        rows.append(row)
        tick()
    tonal: list[Any] = [row for row in rows if len(row["hertz"]) > 1]  # type: ignore[arg-type]
    responses = respond_alone(probe, [row["hertz"] for row in tonal], tick)
    for each in tonal:
        each["predicted"] = collapse(alias(each["hertz"], codec.geometry.latent_rate))
        each["alone"] = collapse_alone(each["hertz"], responses)
    return {"files": material.files, "rows": rows}


def _partials(audio: np.ndarray, rate: int) -> tuple[int, Signal, np.ndarray]:
    peaks = find_peaks(audio, rate)
    amplitude = peaks.amplitude * (peaks.hertz < LOWEST_SAMPLE_RATE / 2)
    frame = int((amplitude**2).sum(1).argmax())
    chosen = np.flatnonzero(amplitude[frame] > RANGE * amplitude[frame].max())[: max(COMPONENTS)]
    chosen = chosen[np.argsort(peaks.hertz[frame, chosen])]
    return frame, tuple(peaks.hertz[frame, chosen].astype(float).round(2).tolist()), amplitude[frame, chosen]


def _kept(decoded: np.ndarray, rate: int, frame: int, signal: Signal, levels: np.ndarray) -> float:
    peaks = find_peaks(decoded, rate)
    near = np.abs(1200 * np.log2(peaks.hertz[frame] / np.array(signal)[:, None])) < KEPT_WITHIN_CENTS
    level = np.abs(20 * np.log10((peaks.amplitude[frame] + 1e-12) / levels[:, None])) < KEPT_WITHIN_DB
    return float((near & level).any(1).mean())
