"""The options that the codec commands share, and what they lead to."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from sonoprism.cli.batch import never_collected
from sonoprism.errors import SonoprismError

if TYPE_CHECKING:
    from sonoprism.codec import Codec

CODEC_HELP = (
    "mimi, encodec, dac, dac-24khz, dac-16khz, stable-audio, wav2vec2, stft or log-mel; "
    "a folder; a Hugging Face repository; or file.py:function."
)
CodecName = Annotated[str, Argument(metavar="CODEC", help=CODEC_HELP)]
SampleRate = Annotated[int | None, Option(help="In Hz, for an encoder that doesn't state its own.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
Quantize = Annotated[bool, Option(help="Decode through the codec's quantiser.")]
Bandwidth = Annotated[float | None, Option(help="Of the quantiser, in kbit/s. By default, its highest.")]
Device = Annotated[str, Option(help="cpu, cuda, mps or auto.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace existing results.")]


def load(
    name: str,
    sample_rate: int | None,
    quantize: bool = True,
    device: str = "cpu",
    random_weights: bool = False,
    bandwidth: float | None = None,
    among_others: bool = False,
) -> Codec:
    """In a comparison, a published encoder ignores the options that can only be meant for the others."""
    from sonoprism.codec.adapters.loading import load_codec
    from sonoprism.codec.geometry.presets import find_preset
    from sonoprism.devices import resolve_device

    if among_others and (preset := find_preset(name)):
        sample_rate = None if preset.repository else sample_rate
        random_weights = random_weights and bool(preset.repository)
        bandwidth = bandwidth if preset.architecture in ("encodec", "dac", "mimi") else None
    where = str(resolve_device(device))
    with never_collected():
        return load_codec(
            name,
            sample_rate=sample_rate,
            quantize=quantize,
            random_weights=random_weights,
            device=where,
            bandwidth=bandwidth,
        )


def check_free(paths: list[Path], overwrite: bool) -> None:
    for path in paths:
        if os.path.lexists(path) and not overwrite:
            raise SonoprismError(f"{path} exists. Give --overwrite to replace it.")
