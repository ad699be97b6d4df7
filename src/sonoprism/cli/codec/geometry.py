"""`codec geometry` and `codec design`: arithmetic on an encoder's layers."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from typing import Annotated

from typer import Argument, Option

from sonoprism.cli.codec.options import (
    CODEC_HELP,
    AsJson,
    SampleRate,
    load,
)
from sonoprism.errors import SonoprismError
from sonoprism.versions import CODEC_FIGURES


def geometry(
    codec: Annotated[str | None, Argument(metavar="[CODEC]", help=CODEC_HELP)] = None,
    sample_rate: SampleRate = None,
    layers: Annotated[
        str | None, Option(help="KERNEL:STRIDE or KERNEL:STRIDE:DILATION, with commas.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show hop, latent rate, receptive field and resolution bound, layer by layer.

    Example: sonoprism codec geometry --sample-rate 16000 --layers 10:5,3:2,3:1:4
    """
    from sonoprism.codec.geometry.layers import Geometry, parse_layers
    from sonoprism.codec.geometry.presets import find_preset

    if codec and layers is None:
        preset = find_preset(codec)
        known = preset and sample_rate in (None, preset.geometry.sample_rate)
        found = preset.geometry if preset and known else load(codec, sample_rate).geometry
    elif layers is not None and sample_rate is not None and not codec:
        found = Geometry(sample_rate, parse_layers(layers))
    else:
        raise SonoprismError("Give either a codec, or both --sample-rate and --layers.")
    figures = found.to_dict()
    if as_json:
        print(json.dumps(figures, indent=2))
        return
    headings = ("layer", "kernel", "stride", "dilation", "hop", "rate (Hz)", "field", "bound (Hz)")
    keys = ("name", "kernel", "stride", "dilation", "hop", "latent_rate", "receptive_field", "resolution_hz")
    _print_table(headings, [[layer[key] for key in keys] for layer in figures["layers"]])
    print(
        f"\nAt {found.sample_rate} Hz: hop {found.hop}, latent rate {found.latent_rate:.2f} Hz, receptive "
        f"field {found.receptive_field} samples, resolution bound {found.resolution_hz:.2f} Hz.",
        *found.notes,
        sep="\n",
    )


def design(
    sample_rate: Annotated[int, Option(help="Of the audio, in Hz.")],
    family: Annotated[str, Option(help="Signals: notes, round, continuous, chords or scattered.")] = "notes",
    latent_rate: Annotated[float, Option(help="Frames a second to aim for.")] = 75.0,
    tolerance: Annotated[float, Option(help="How far from that rate, as a share of it.")] = 0.15,
    blocks: Annotated[int, Option(help="Number of downsampling blocks.")] = 4,
    style: Annotated[str, Option(help="Kernels: seanet (EnCodec, Mimi) or dac (DAC, Oobleck).")] = "seanet",
    causal: Annotated[bool, Option("--causal", help="Pad only the past, so there is no look-ahead.")] = False,
    top: Annotated[int, Option(min=1, help="Schedules to show.")] = 10,
    as_json: AsJson = False,
) -> None:
    """Rank stride schedules by the alias collapse that they would cause.

    Example: sonoprism codec design --sample-rate 48000 --family round --latent-rate 150
    """
    from sonoprism.codec.geometry.design import assumptions, rank_schedules
    from sonoprism.codec.geometry.signals import FAMILIES

    ranked = rank_schedules(
        sample_rate, family, latent_rate, tolerance=tolerance, blocks=blocks, style=style, causal=causal
    )
    if as_json:
        setting = {"sample_rate": sample_rate, "family": family, "assumptions": assumptions(style, causal)}
        print(
            json.dumps(
                {**CODEC_FIGURES.stamp(), **setting, "schedules": list(map(asdict, ranked[:top]))}, indent=2
            )
        )
        return
    headings = (
        "strides",
        "kernels",
        "hop",
        "rate (Hz)",
        "collapse",
        "bound (Hz)",
        "frame (ms)",
        "look-ahead (ms)",
    )
    rows = []
    for each in ranked[:top]:
        strides, kernels = (",".join(map(str, sizes)) for sizes in (each.strides, each.kernels))
        timing = (each.resolution_hz, each.frame_ms, each.look_ahead_ms)
        rows.append((strides, kernels, each.hop, each.latent_rate, f"{each.collapse:.1%}", *timing))
    _print_table(headings, rows)
    print(f"\nOf {len(ranked)} hops, the worst ({ranked[-1].hop}) collapses {ranked[-1].collapse:.1%}.")
    print(f"Signals: 3 to 8 {FAMILIES[family].description}.", assumptions(style, causal), sep="\n")


def _print_table(headings: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    cells = [
        [f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in row] for row in [headings, *rows]
    ]
    first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    for name, *figures in cells:
        print(name.ljust(first), *map(str.rjust, figures, widths, strict=True), sep="  ")
