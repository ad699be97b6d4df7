"""Where the tracks to be scored come from: a model, or files that something has written."""

from __future__ import annotations

import os
from collections.abc import Callable
from itertools import count, takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np

from sonoprism.audio import Audio, read_audio, resample
from sonoprism.audio.stream import fit_length
from sonoprism.data.layouts.folders import audio_by_stem
from sonoprism.data.manifest import Item, Manifest
from sonoprism.errors import DataError
from sonoprism.outputs.manifest import read_manifest
from sonoprism.speakers import Count, Speakers

if TYPE_CHECKING:
    from sonoprism.model.network import TFLocoformer
    from sonoprism.separation.result import Result

# From an item and its mixture, (samples,), to its tracks, (tracks, samples), at the item's rate.
Estimator = Callable[[Item, Audio], Audio]

ORACLE = "oracle"  # as `speakers`: tell the separator the true number of people in each item
NAMINGS = ("{name}_{track}", "s{track}/{name}", "{name}_enhanced", "{name}")
LENGTH_TOLERANCE_SECONDS = 0.1  # covers a lossy format's padding, and a last frame that was dropped


def speakers_told(speakers: Speakers, true: int) -> Speakers:
    return Count().clamp(true) if speakers == ORACLE else speakers


def from_model(
    network: TFLocoformer,
    raw: bool = False,
    *,
    speakers: Speakers = None,
    engine: Literal["fast", "plain"] = "fast",
    device: str = "auto",
    precision: str = "float32",
    threads: int | None = None,
) -> Estimator:
    """What `separate` or `enhance` gives, or with `raw` one pass, as papers score it."""
    from sonoprism.separation.enhancer import Enhancer
    from sonoprism.separation.separator import Separator

    kind = Enhancer if network.config.tracks == 1 and not raw else Separator
    model = kind(network, engine=engine, device=device, precision=precision, threads=threads)

    def estimate(item: Item, mixture: Audio) -> Audio:
        result: Result
        if isinstance(model, Enhancer):
            result = model.enhance(mixture, item.sample_rate)
        else:
            told = speakers_told(speakers, len(item.sources))
            result = model.separate(mixture, item.sample_rate, raw=raw, speakers=told)
        return fit_length(resample(result.sources, result.sample_rate, item.sample_rate), item.samples)

    return estimate


def from_folder(folder: Path, manifest: Manifest) -> Estimator:
    """Files named after each mixture's file or id, in whichever of `NAMINGS` fits the most items."""
    if not folder.is_dir():
        raise DataError(f"{folder} is not a folder")
    files = audio_by_stem(folder)
    schemes = [(naming, names) for names in (_file_names(manifest), _ids(manifest)) for naming in NAMINGS]
    found = [
        sum(naming.format(name=n, track=1) in files for n in names.values()) for naming, names in schemes
    ]
    naming, names = schemes[found.index(max(found))]
    if not any(found):
        name = next(iter(names.values()))
        raise DataError(
            f"{folder} has no estimates, such as {name}_1.wav, s1/{name}.wav or {name}_enhanced.wav"
        )

    def estimate(item: Item, mixture: Audio) -> Audio:
        numbers = count(1) if "{track}" in naming else [1]
        stems = (naming.format(name=names[item.id], track=number) for number in numbers)
        paths = [files[stem] for stem in takewhile(files.__contains__, stems)]
        lacking, following = (naming.format(name=names[item.id], track=len(paths) + n) for n in (1, 2))
        lost = "{track}" in naming and (following in files or _was_written(folder, names[item.id], lacking))
        if lost or not paths:
            raise DataError(f"{folder / lacking}.* is missing")
        return np.stack([_read_estimate(path, item) for path in paths])

    return estimate


def _was_written(folder: Path, name: str, stem: str) -> bool:
    """A system may find fewer people than there are. But a track that `separate` lists was found."""
    manifest = read_manifest(folder / f"{name}.json")
    listed = [Path(track["file"]).stem for track in manifest["tracks"]] if manifest else []
    return Path(stem).name in listed


def _ids(manifest: Manifest) -> dict[str, str]:
    return {item.id: item.id for item in manifest.items}


def _file_names(manifest: Manifest) -> dict[str, str]:
    """By id, each mixture's path below their common folder, which is how `separate` names its outputs."""
    paths = {item.id: item.mixture.absolute() for item in manifest.items if item.mixture}
    root = os.path.commonpath([path.parent for path in paths.values()])
    return {name: path.relative_to(root).with_suffix("").as_posix() for name, path in paths.items()}


def _read_estimate(path: Path, item: Item) -> Audio:
    audio, rate = read_audio(path)
    seconds, expected = audio.shape[1] / rate, item.samples / item.sample_rate
    if abs(seconds - expected) > LENGTH_TOLERANCE_SECONDS:
        raise DataError(f"{path} lasts {seconds:.2f} s, but its mixture lasts {expected:.2f} s")
    return fit_length(resample(audio[0], rate, item.sample_rate), item.samples)
