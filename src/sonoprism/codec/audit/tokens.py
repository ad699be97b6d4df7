"""What is left of steady tones after the quantiser: their collapse, and the tokens that they share."""

from itertools import batched
from typing import Any

import numpy as np

from sonoprism.codec.audit.collapse import Observer, collapse_alone, draw_phases, latents_alone
from sonoprism.codec.audit.probing import Probe, Tick
from sonoprism.codec.audit.trials import APART_HZ
from sonoprism.codec.geometry.aliasing import PROBE_SECONDS, alias, collapse
from sonoprism.codec.geometry.signals import FAMILIES, draw_signals

WARM_UP_STEPS = 2
TONES_AT_ONCE = 16


def measure_tokens(probe: Probe, per_family: int, seed: int, tick: Tick) -> dict[str, Any] | None:
    codec = probe.codec
    if codec.tokenizer is None or not codec.quantized:
        return None
    short, long = (codec.tokenize(probe.encode([[0]], 0, 1).repeat(frames, -1))[0] for frames in (8, 32))
    frames_a_step = 24 / (long.shape[-1] - short.shape[-1])
    rate = codec.geometry.latent_rate / frames_a_step
    observer = Observer(rate)
    frames = round((observer.frames + WARM_UP_STEPS) * frames_a_step)
    signals = [signal for family in FAMILIES for signal in draw_signals(family, per_family, seed)]
    phases, _ = draw_phases(signals)
    tokens: list[np.ndarray] = []
    found: list[Any] = []
    for latents in batched(latents_alone(probe, phases, frames), TONES_AT_ONCE, strict=False):
        numbers, vectors = (each[..., -observer.frames :] for each in codec.tokenize(np.array(latents)))
        tokens.extend(numbers)
        found.extend(map(observer.respond, vectors))
        tick()
    responses = dict(zip(phases, found, strict=True))
    rows = [
        {
            "hertz": signal,
            "predicted": collapse(alias(signal, rate)),
            "alone": collapse_alone(signal, responses),
        }
        for signal in signals
    ]
    hertz, stacked = np.array(list(phases)), np.array(tokens)
    return {
        "rate": rate,
        "codebooks": stacked.shape[1],
        "rows": rows,
        "shared": {"first": _shared(stacked[:, :1], hertz, rate), "all": _shared(stacked, hertz, rate)},
    }


def _shared(tokens: np.ndarray, hertz: np.ndarray, rate: float) -> dict[str, list[float]]:
    """For each tone, the mean share of its tokens that distant tones use too, in any order.

    `tokens` is (tones, codebooks, steps).
    """
    shares = np.zeros((len(tokens), len(tokens)))
    for codebook in tokens.swapaxes(0, 1):
        numbers = np.unique(codebook, return_inverse=True)[1]
        counts = np.array([np.bincount(row, minlength=numbers.max() + 1) for row in numbers], np.float32)
        shares += counts @ (counts > 0).T / tokens[0].size
    distant = np.abs(hertz[:, None] - hertz) >= APART_HZ
    same_alias = np.abs(alias(hertz, rate)[:, None] - alias(hertz, rate)) <= 1 / PROBE_SECONDS
    return {
        name: [
            round(float(row[chosen].mean()), 4)
            for row, chosen in zip(shares, pairs, strict=True)
            if chosen.any()
        ]
        for name, pairs in (("same_alias", distant & same_alias), ("other", distant & ~same_alias))
    }
