"""Run every measurement of one codec."""

import platform
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import partial
from importlib import metadata
from pathlib import Path
from threading import Event, Lock
from typing import Any

import torch

from sonoprism.codec.adapters.cores import on_cores
from sonoprism.codec.adapters.loading import CodecSource, load_codec
from sonoprism.codec.adapters.references import REFERENCES
from sonoprism.codec.adapters.wrapper import Codec
from sonoprism.codec.audit import bandwidth, collapse, refactoring
from sonoprism.codec.audit.material import Material, measure_material, read_material
from sonoprism.codec.audit.paper import PAPER
from sonoprism.codec.audit.probing import Probe, Tick
from sonoprism.codec.audit.result import Audit
from sonoprism.codec.audit.tokens import measure_tokens
from sonoprism.codec.audit.trials import draw_trials, run_trials
from sonoprism.codec.edit.gabor import GaborBank
from sonoprism.codec.edit.methods import WIDTH_HZ
from sonoprism.codec.geometry.design import assumptions, rank_schedules
from sonoprism.codec.geometry.layers import Geometry
from sonoprism.codec.geometry.signals import check_carries_signals
from sonoprism.errors import ModelError, SonoprismError
from sonoprism.versions import CODEC_FIGURES

LATENT_RATES = (4, 1000)  # Hz
LIBRARIES = ("sonoprism", "torch", "numpy", "scipy", "transformers", "diffusers")


@dataclass(frozen=True)
class Effort:
    name: str
    signals_per_family: int
    signals_per_rate: int  # observed at each compared sample rate, for each family
    steps_per_bound: int
    sweep_seconds: float  # of probe audio
    edits: int
    trials: int
    shared_alias_trials: int
    reference_signals: int = 4  # of each family, for random weights and the STFT
    reference_edits: int = 2
    token_signals: int = 2  # of each family
    reference_token_signals: int = 1
    excerpts: int = 12  # of the user's audio
    phases: int = 32  # of a steady tone's cycle, where the encoder has that shortcut
    every_method: bool = False


QUICK = Effort("quick", 16, 0, 2, 500, 4, 4, 2)
FULL = Effort("full", 130, 4, 4, 4000, 12, 50, 20, 130, 12, 24, 24, 120, 64, True)

Stage = Callable[[Tick], Any]


def audit_codec(
    codec: CodecSource,
    *,
    full: bool | Effort = False,
    seed: int = 0,
    audio: str | Path | Sequence[str | Path] = (),
    stream: int | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> Audit:
    """`audio` is files or folders of your own. `progress` gets (completed, total); it may raise to cancel."""
    effort = full if isinstance(full, Effort) else FULL if full else QUICK
    sources = [audio] if isinstance(audio, str | Path) else audio
    report = progress or (lambda completed, total: None)
    material = (
        read_material(sources, effort.excerpts, seed, stream, lambda: report(0, 1)) if sources else None
    )
    codec = load_codec(codec)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)  # for an encoder whose noise can't be turned off
        _check_range(codec)
        bank = GaborBank.fit(codec.geometry.latent_rate, WIDTH_HZ)
        groups = _stages(codec, bank, effort, seed, material)
        measured = _run(codec, groups, report)
        support = {"local": codec.gradient_support(local=True)}
        support["whole"] = support["local"] if codec.is_local else codec.gradient_support()
    data = {
        **CODEC_FIGURES.stamp(),
        "codec": codec.name,
        "random_weights": codec.random_weights,
        "quantized": codec.quantized,
        "effort": asdict(effort),
        "seed": seed,
        "settings": dict(codec.settings) | {"device": _device(codec), "threads": torch.get_num_threads()},
        "versions": _versions(),
        "notices": [*codec.encoder_notes, *(material.notices if material else ())],
        "geometry": codec.geometry.to_dict() | {"gradient_support": support},
        **measured["own"],
        **{group: measured.get(group) for group in ("untrained", "stft_control", "mel_control")},
        "design": _design(codec.geometry),
        "paper": PAPER,
    }
    return Audit(data, bank)


def _run(
    codec: Codec, groups: dict[str, dict[str, Stage]], report: Callable[[int, int], None]
) -> dict[str, dict[str, Any]]:
    stages = [(group, name, stage) for group, each in groups.items() for name, stage in each.items()]
    measured: dict[str, dict[str, Any]] = {group: {} for group in groups}
    completed, lock, ended = 0, Lock(), Event()

    def tick() -> None:
        if ended.is_set():
            raise CancelledError
        with lock:
            report(completed, len(stages))

    with on_cores(codec, [partial(stage, tick) for *_, stage in stages]) as results:
        try:
            for (group, name, _), result in zip(stages, results, strict=True):
                measured[group] |= result if name == "filters" else {name: result}
                completed += 1
                tick()
        finally:
            ended.set()
    return measured


def _stages(
    codec: Codec, bank: GaborBank, effort: Effort, seed: int, material: Material | None
) -> dict[str, dict[str, Stage]]:
    """What to measure: on the codec, on its architecture, and on two front ends with its hop and field."""
    probe, shape = Probe(codec, effort.phases), codec.geometry
    own = {"substitution": partial(_substitution, codec, effort, seed)} | _encoder_stages(
        probe, bank, effort, seed, material
    )
    groups = {
        "own": own | {"sample_rates": partial(collapse.compare_rates, probe, effort.signals_per_rate, seed)}
    }
    fewer = replace(
        effort,
        signals_per_family=effort.reference_signals,
        edits=effort.reference_edits,
        token_signals=effort.reference_token_signals,
    )
    if not codec.random_weights and (untrained := codec.untrained(seed)):
        groups["untrained"] = _encoder_stages(Probe(untrained, effort.phases), bank, fewer, seed, material)
    for group, name in (("stft_control", "stft"), ("mel_control", "log-mel")):
        if codec.settings.get("reference") != name:
            control = Probe(REFERENCES[name](shape.sample_rate, shape.receptive_field, shape.hop))
            groups[group] = {"filters": partial(_filters, control, None, effort, seed)}
            if not control.phase_blind:
                groups[group]["collapse"] = partial(
                    collapse.measure_collapse, control, fewer.signals_per_family, seed
                )
    return groups


def _encoder_stages(
    probe: Probe, bank: GaborBank, effort: Effort, seed: int, material: Material | None
) -> dict[str, Stage]:
    return {
        "collapse": partial(collapse.measure_collapse, probe, effort.signals_per_family, seed),
        "filters": partial(_filters, probe, bank, effort, seed),
        "edit_directions": partial(refactoring.measure_edit_directions, probe, bank, effort.edits, seed),
        "tokens": partial(measure_tokens, probe, effort.token_signals, seed),
        "audio": lambda tick: material and measure_material(probe, material, bank, tick),
    }


def _filters(probe: Probe, bank: GaborBank | None, effort: Effort, seed: int, tick: Tick) -> dict[str, Any]:
    """What one sweep gives, before GLRF and after it."""
    codec, tuning = probe.codec, bandwidth.sweep(probe, effort.steps_per_bound, effort.sweep_seconds, tick)
    figures: dict[str, Any] = {
        "phase_blind": probe.phase_blind,
        "bandwidth": bandwidth.measure_bandwidth(codec, tuning),
    }
    if bank:
        banks = (GaborBank.fit(bank.latent_rate, codec.geometry.resolution_hz), bank)
        latents = refactoring.sample_latents(codec, seed)
        figures["glrf"] = [refactoring.measure_bank(each, latents, tuning) for each in banks]
    return figures


def _check_range(codec: Codec) -> None:
    check_carries_signals(codec.sample_rate)
    lowest, highest = LATENT_RATES
    if not lowest <= codec.geometry.latent_rate <= highest:
        raise ModelError(
            f"{codec.name} has a latent rate of {codec.geometry.latent_rate:g} Hz. "
            f"The audit takes {lowest} to {highest} Hz."
        )


def _substitution(codec: Codec, effort: Effort, seed: int, tick: Tick) -> dict[str, Any] | None:
    if codec.decoder is None or codec.random_weights:
        return None
    shared = draw_trials(effort.shared_alias_trials, seed, codec.geometry.latent_rate)
    return {
        "random": run_trials(codec, draw_trials(effort.trials, seed), effort.every_method, tick),
        "shared_alias": run_trials(codec, shared, effort.every_method, tick),
    }


def _design(geometry: Geometry) -> dict[str, Any] | None:
    """Other hops near this one, with as many blocks, for the family where the hop matters most."""
    blocks = sum(layer.stride > 1 for layer in geometry.layers)
    for count in (blocks, 4):  # one stride, as an STFT has, is too long for any block
        with suppress(SonoprismError):
            schedules = rank_schedules(geometry.sample_rate, "round", geometry.latent_rate, blocks=count)
            shown = [each for rank, each in enumerate(schedules) if rank < 5 or each.hop == geometry.hop]
            return {
                "family": "round",
                "assumptions": assumptions("seanet", False),
                "schedules": list(map(asdict, shown)),
            }
    return None


def _device(codec: Codec) -> str:
    return next((str(weight.device) for weight in codec.encoder.parameters()), "cpu")


def _versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for library in LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions[library] = metadata.version(library)
    return versions
