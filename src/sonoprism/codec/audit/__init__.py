"""Every measurement of one codec, as JSON and as a page."""

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass
from itertools import count
from pathlib import Path
from typing import Any

from sonoprism.codec.adapters.architectures import stft_codec
from sonoprism.codec.adapters.loading import CodecSource, load_codec
from sonoprism.codec.adapters.wrapper import Codec
from sonoprism.codec.audit import bandwidth, collapse, refactoring
from sonoprism.codec.audit.paper import PAPER
from sonoprism.codec.audit.probing import Tick
from sonoprism.codec.audit.trials import OURS, draw_trials, run_trials
from sonoprism.codec.edit.gabor import GaborBank
from sonoprism.codec.edit.substitution import WIDTH_HZ
from sonoprism.codec.geometry.design import assumptions, rank_schedules
from sonoprism.codec.geometry.layers import Geometry
from sonoprism.codec.geometry.signals import FAMILIES, check_carries_signals
from sonoprism.errors import ModelError, SonoprismError
from sonoprism.publishing import staging
from sonoprism.report.codec import render_audit
from sonoprism.versions import CODEC_FIGURES

FILES = ("audit.json", "audit.html", "gabor.safetensors")
LATENT_RATES = (4, 1000)  # Hz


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

    @property
    def control_signals(self) -> int:
        return min(self.signals_per_family, QUICK.signals_per_family)


QUICK = Effort("quick", 16, 0, 2, 500, 4, 4, 2)
FULL = Effort("full", 130, 4, 4, 4000, 12, 50, 20)


@dataclass(frozen=True)
class Audit:
    data: dict[str, Any]  # as in audit.json
    bank: GaborBank  # the one that edits use

    def summary(self) -> str:
        shape, aliases, width = (self.data[key] for key in ("geometry", "collapse", "bandwidth"))
        lines = [
            f"{self.data['codec']}: latent rate {shape['latent_rate']:.2f} Hz, "
            f"resolution bound {shape['resolution_hz']:.2f} Hz",
            f"  collapse over {aliases['signals']} signals of {len(FAMILIES)} families: "
            f"{aliases['predicted']:.1%} predicted, {aliases['alone']:.1%} observed",
        ]
        if width["main_lobe_hz"]:
            lobe, area = width["main_lobe_hz"]["median"], width["area_hz"]["median"]
            lines.append(f"  median filter: main lobe {lobe:.1f} Hz, area over peak {area:.1f} Hz")
        if self.data["substitution"]:
            trials = self.data["substitution"]["random"]
            lines.append(f"  pitch edits: {trials['methods'][OURS]['trimmed']} of {trials['trials']} succeed")
        return "\n".join(lines)

    def html(self) -> str:
        return render_audit(self.data)

    def save(self, folder: str | Path) -> Path:
        """Write audit.json, audit.html and gabor.safetensors, and return the page's path."""
        figures, page, bank = FILES
        with staging(Path(folder), page) as stage:
            (stage.path / figures).write_text(json.dumps(self.data, allow_nan=False), "utf-8")
            (stage.path / page).write_text(self.html(), "utf-8")
            self.bank.save(stage.path / bank)
            stage.publish(FILES)
        return Path(folder, page)


def audit_codec(
    codec: CodecSource,
    *,
    full: bool | Effort = False,
    seed: int = 0,
    progress: Callable[[int, int], None] | None = None,
) -> Audit:
    """`progress` gets (completed, total), and may raise to cancel."""
    effort = full if isinstance(full, Effort) else FULL if full else QUICK
    codec = load_codec(codec)
    geometry = codec.geometry
    _check_range(codec)
    edits = codec.decoder is not None and not codec.random_weights
    tick = _ticker(effort, edits, progress)
    bank = GaborBank.fit(geometry.latent_rate, WIDTH_HZ)
    support = {"local": codec.gradient_support(local=True), "whole": codec.gradient_support()}
    tuning = bandwidth.sweep(codec, effort.steps_per_bound, effort.sweep_seconds, tick)
    latents = refactoring.sample_latents(codec, seed)
    banks = (GaborBank.fit(geometry.latent_rate, geometry.resolution_hz), bank)
    data = {
        **CODEC_FIGURES.stamp(),
        "codec": codec.name,
        "random_weights": codec.random_weights,
        "quantized": codec.quantized,
        "effort": asdict(effort),
        "seed": seed,
        "geometry": geometry.to_dict() | {"gradient_support": support},
        "collapse": collapse.measure_collapse(codec, effort.signals_per_family, seed, tick),
        "sample_rates": collapse.compare_rates(codec, effort.signals_per_rate, seed, tick),
        "bandwidth": bandwidth.measure_bandwidth(codec, tuning),
        "glrf": [refactoring.measure_bank(each, latents, tuning) for each in banks],
        "edit_directions": refactoring.measure_edit_directions(codec, bank, effort.edits, seed, tick),
        "substitution": _substitution(codec, effort, seed, tick) if edits else None,
        "design": _design(geometry),
        "stft_control": _control(geometry, effort, seed, tick),
        "paper": PAPER,
    }
    return Audit(data, bank)


def _check_range(codec: Codec) -> None:
    check_carries_signals(codec.sample_rate)
    lowest, highest = LATENT_RATES
    if not lowest <= codec.geometry.latent_rate <= highest:
        raise ModelError(
            f"{codec.name} has a latent rate of {codec.geometry.latent_rate:g} Hz. "
            f"The audit takes {lowest} to {highest} Hz."
        )


def _ticker(effort: Effort, edits: bool, progress: Callable[[int, int], None] | None) -> Tick:
    total = (
        2 * bandwidth.SWEEP_BLOCKS
        + len(FAMILIES) * (effort.signals_per_family + effort.control_signals)
        + len(collapse.COMPARED_RATES) * len(collapse.COMPARED_FAMILIES)
        + effort.edits
        + edits * (effort.trials + effort.shared_alias_trials)
    )
    completed = count(1)
    return lambda: progress(next(completed), total) if progress else None


def _substitution(codec: Codec, effort: Effort, seed: int, tick: Tick) -> dict[str, Any]:
    shared = draw_trials(effort.shared_alias_trials, seed, codec.geometry.latent_rate)
    return {
        "random": run_trials(codec, draw_trials(effort.trials, seed), tick),
        "shared_alias": run_trials(codec, shared, tick),
    }


def _design(geometry: Geometry) -> dict[str, Any] | None:
    """Other hops near this one, with as many blocks, for the family where the hop matters most."""
    blocks = sum(layer.stride > 1 for layer in geometry.layers)
    try:
        schedules = rank_schedules(geometry.sample_rate, "round", geometry.latent_rate, blocks=blocks)
    except SonoprismError:
        return None
    shown = [each for rank, each in enumerate(schedules) if rank < 5 or each.hop == geometry.hop]
    return {
        "family": "round",
        "assumptions": assumptions("seanet", False),
        "schedules": list(map(asdict, shown)),
    }


def _control(geometry: Geometry, effort: Effort, seed: int, tick: Tick) -> dict[str, Any]:
    """An STFT with the same hop, and a window as long as the receptive field."""
    control = stft_codec(geometry.sample_rate, geometry.receptive_field, geometry.hop)
    tuning = bandwidth.sweep(control, effort.steps_per_bound, effort.sweep_seconds, tick)
    figures = collapse.measure_collapse(control, effort.control_signals, seed, tick)
    del figures["rows"]
    return {"collapse": figures, "bandwidth": bandwidth.measure_bandwidth(control, tuning)}
