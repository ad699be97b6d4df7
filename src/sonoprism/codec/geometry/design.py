"""Rank stride schedules by the alias collapse that they would cause, before anything is trained."""

import math
from dataclasses import dataclass
from itertools import combinations_with_replacement

from sonoprism.codec.geometry.aliasing import predicted_collapse
from sonoprism.codec.geometry.layers import Geometry, check_sample_rate
from sonoprism.codec.geometry.presets import BLOCK_STYLES, block_layers
from sonoprism.codec.geometry.signals import check_carries_signals, draw_signals
from sonoprism.errors import SonoprismError

STRIDES = range(2, 14)
MAX_BLOCKS = 8
SIGNALS = 400


@dataclass(frozen=True)
class Schedule:
    strides: tuple[int, ...]
    collapse: float  # predicted, the mean over the family
    hop: int
    latent_rate: float
    resolution_hz: float
    frame_ms: float
    look_ahead_ms: float  # beyond the frame's own samples
    kernels: tuple[int, ...]  # of the downsampling layers
    layers: str  # all of them, as `codec geometry --layers` reads them


def rank_schedules(
    sample_rate: int,
    family: str = "notes",
    latent_rate: float = 75.0,
    *,
    tolerance: float = 0.15,
    blocks: int = 4,
    style: str = "seanet",
    causal: bool = False,
) -> list[Schedule]:
    """Every hop within `tolerance` of the latent rate, least collapse first.

    Collapse depends on the hop alone, so each hop appears once, with its most even strides in rising order.
    """
    check_sample_rate(sample_rate)
    check_carries_signals(sample_rate)
    if style not in BLOCK_STYLES:
        raise SonoprismError(f"Unknown style {style!r}. Choose from {', '.join(BLOCK_STYLES)}.")
    if not (1 <= blocks <= MAX_BLOCKS and 0 <= tolerance <= 0.5 and 0 < latent_rate < math.inf):
        raise SonoprismError(f"Give 1 to {MAX_BLOCKS} blocks, a tolerance of 0 to 0.5 and a positive rate.")
    signals = draw_signals(family, SIGNALS)
    evenest: dict[int, tuple[int, ...]] = {}
    for strides in sorted(combinations_with_replacement(STRIDES, blocks), key=sum):
        if abs(sample_rate / math.prod(strides) / latent_rate - 1) <= tolerance:
            evenest.setdefault(math.prod(strides), strides)
    if not evenest:
        raise SonoprismError(
            f"No {blocks} strides from {STRIDES[0]} to {STRIDES[-1]} come within {tolerance:.0%} of "
            f"{latent_rate:g} Hz. Change --blocks, --latent-rate or --tolerance."
        )
    schedules = []
    for hop, strides in evenest.items():
        collapse = float(predicted_collapse(signals, sample_rate / hop).mean())
        schedules.append(
            _describe(strides, Geometry(sample_rate, block_layers(strides, style)), collapse, causal)
        )
    return sorted(schedules, key=lambda each: (round(each.collapse, 9), abs(each.latent_rate - latent_rate)))


def assumptions(style: str, causal: bool) -> str:
    dilations, kernel = BLOCK_STYLES[style]
    return (
        f"Kernels: 7 at the input; in each block, residual kernels of {kernel} (dilation "
        f"{', '.join(map(str, dilations))}), then twice the stride; 3 at the output. "
        f"Padding is {'causal' if causal else 'centred'}."
    )


def _describe(strides: tuple[int, ...], geometry: Geometry, collapse: float, causal: bool) -> Schedule:
    milliseconds = 1000 / geometry.sample_rate
    return Schedule(
        strides=strides,
        collapse=collapse,
        hop=geometry.hop,
        latent_rate=geometry.latent_rate,
        resolution_hz=geometry.resolution_hz,
        frame_ms=geometry.hop * milliseconds,
        look_ahead_ms=0.0 if causal else (geometry.receptive_field - geometry.hop) / 2 * milliseconds,
        kernels=tuple(layer.kernel for layer in geometry.layers if layer.stride > 1),
        layers=",".join(f"{layer.kernel}:{layer.stride}:{layer.dilation}" for layer in geometry.layers),
    )
