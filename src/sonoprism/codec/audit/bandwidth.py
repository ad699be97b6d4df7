"""How wide an encoder's filters are, against the bound that its receptive field sets."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from sonoprism.codec.adapters.wrapper import Codec
from sonoprism.codec.audit.probing import Probe, Tick
from sonoprism.codec.geometry.layers import Geometry

LOWEST_HZ, HIGHEST_HZ = 40.0, 1400.0
FEWEST_POINTS = 20
SILENT_DB = -30  # under the strongest channel; above a Hann window's side lobes
KERNEL_PAIRS = 4096
SPACINGS = {
    "A semitone at 110 Hz": 110 * (2 ** (1 / 12) - 1),
    "A semitone at 440 Hz": 440 * (2 ** (1 / 12) - 1),
    "Harmonics of 100 Hz": 100.0,
}


def half_power_width(power: np.ndarray, step: float) -> float:
    """The contiguous span around the peak, with interpolated edges. NaN if it runs off either end."""
    peak, half = int(power.argmax()), power.max() / 2
    width = 0.0
    for side in (power[peak:], power[peak::-1]):
        outside = int((side < half).argmax())
        if not outside:
            return math.nan
        width += outside - (half - side[outside]) / (side[outside - 1] - side[outside])
    return float(width * step)


def circular_width(kernel: np.ndarray, rate: float, points: int = 512) -> float:
    """Of a filter's response, which wraps around, so a lobe at 0 Hz counts on both sides."""
    power = np.abs(np.fft.fft(kernel, points)) ** 2
    width = half_power_width(np.roll(power, points // 2 - int(power.argmax())), rate / points)
    return rate if math.isnan(width) else width


def spread(values: np.ndarray) -> dict[str, float] | None:
    return {"median": float(np.median(values)), "min": float(values.min())} if len(values) else None


@dataclass(frozen=True)
class Tuning:
    hertz: np.ndarray  # (points,)
    response: np.ndarray  # (channels, points), complex: the first harmonic over four input phases
    # If the encoder is blind to phase, it is the change from silence.

    @property
    def step(self) -> float:
        return float(self.hertz[1] - self.hertz[0])

    @cached_property
    def tuned(self) -> Tuning:
        """The channels that respond, and whose main lobe lies inside the sweep."""
        power = np.abs(self.response) ** 2
        loud = power.max(1) > power.max() * 10 ** (SILENT_DB / 10)
        inside = np.isfinite([half_power_width(curve, self.step) for curve in power[loud]])
        return Tuning(self.hertz, self.response[loud][inside])

    def widths(self) -> dict[str, np.ndarray]:
        power = np.abs(self.response) ** 2
        above = power >= power.max(1, keepdims=True) / 2
        return {
            "main_lobe_hz": np.array([half_power_width(curve, self.step) for curve in power]),
            "area_hz": power.sum(1) / power.max(1) * self.step,
            "lobes": (np.diff(above.astype(int), prepend=0) == 1).sum(1),
        }


def sweep(probe: Probe, steps_per_bound: int, audio_seconds: float, tick: Tick) -> Tuning:
    """Upwards from 40 Hz, as far as `audio_seconds` of probes reach."""
    codec = probe.codec
    step = min(codec.geometry.resolution_hz, 10) / steps_per_bound
    points = max(FEWEST_POINTS, int(audio_seconds * codec.sample_rate / (4 * probe.samples(1))))
    hertz = np.arange(LOWEST_HZ, HIGHEST_HZ, step)[:points]
    silence = probe.encode([[0]], 0, 1)[0, :, 0]
    response = []
    for latents in probe.alone(hertz, np.tile(np.arange(4) * np.pi / 2, (len(hertz), 1)), 1):
        mean, first_harmonic, *_ = np.fft.fft(latents[..., 0], axis=0)
        response.append(mean - 4 * silence if probe.phase_blind else first_harmonic)
        tick()
    return Tuning(hertz, np.transpose(response))


def measure_bandwidth(codec: Codec, tuning: Tuning) -> dict[str, Any]:
    tuned = tuning.tuned
    widths = tuned.widths()
    power = np.abs(tuned.response) ** 2
    typical = np.argsort(widths["area_hz"])[len(power) // 2 :][:1]
    return {
        "sweep_hz": [float(tuning.hertz[0]), float(tuning.hertz[-1])],
        "step_hz": tuning.step,
        "channels": len(tuning.response),
        "tuned_channels": len(power),
        **{name: spread(values) for name, values in widths.items()},
        "final_kernel": _final_kernel(codec),
        "separability": _separability(widths) if len(power) else [],
        **_overlaps(tuning),
        "each_channel": {name: values.round(2).tolist() for name, values in widths.items()},
        "typical_curve": (power[typical] / power[typical].max(initial=0))
        .ravel()
        .astype(float)
        .round(4)
        .tolist(),
    }


def _final_kernel(codec: Codec) -> dict[str, Any] | None:
    if codec.final_kernel is None:
        return None
    *earlier, last = codec.geometry.layers
    rate = Geometry(codec.sample_rate, tuple(earlier)).latent_rate / last.dilation
    pairs = np.random.default_rng(0).permutation(codec.final_kernel.reshape(-1, last.kernel))[:KERNEL_PAIRS]
    widths = np.array([circular_width(pair, rate, max(512, 8 * last.kernel)) for pair in pairs])
    floor = rate / (2 * max(1, last.kernel - 1))
    return {
        "width_hz": spread(widths),
        "floor_hz": floor,
        "pairs": len(pairs),
        "each": widths.round(2).tolist(),
    }


def _separability(widths: dict[str, np.ndarray]) -> list[dict[str, Any]]:
    """Spacing over the median width. Under 1, one filter passes both components."""
    main_lobe, area = (float(np.median(widths[key])) for key in ("main_lobe_hz", "area_hz"))
    return [
        {"spacing": name, "spacing_hz": hertz, "main_lobe": hertz / main_lobe, "area": hertz / area}
        for name, hertz in SPACINGS.items()
    ]


def _overlaps(tuning: Tuning) -> dict[str, list[float]]:
    """The median |h^H h'| of two tones 0, 1, 2... steps apart: all channels together, not one at a time."""
    unit = tuning.response / np.linalg.norm(tuning.response, axis=0).clip(1e-20)
    overlap = np.abs(unit.conj().T @ unit)
    steps = min(len(overlap) // 2, round(100 / tuning.step))
    above = (overlap[tone, tone:] < 0.5 for tone in range(len(overlap) // 2) if overlap[tone, tone] > 0)
    return {
        "overlap_by_spacing": [
            round(float(np.median(overlap.diagonal(offset))), 4) for offset in range(steps)
        ],
        "told_apart_hz": [round(int(np.append(apart, True).argmax()) * tuning.step, 2) for apart in above],
    }
