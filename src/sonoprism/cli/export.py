"""`sonoprism export`"""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from sonoprism.errors import OutputError, SonoprismError, require_extra


def export(
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE.onnx", help="The file to write.")],
    model: Annotated[
        str | None,
        typer.Option(metavar="NAME|PATH", help="A name from `sonoprism models`, or a checkpoint."),
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace an earlier export.")] = False,
) -> None:
    """Write a model as one ONNX file, from waveform to waveforms, and check it in ONNX Runtime.

    Example: sonoprism export --model separator -o separator.onnx
    """
    require_extra("onnx", "onnx", "onnxruntime", "onnxscript")
    if output.suffix.lower() != ".onnx" or output.is_dir():
        raise SonoprismError(f"{output} can't be the output; name a file that ends in .onnx")
    from sonoprism.checkpoint import DEFAULT_SEPARATOR, load_network
    from sonoprism.export import export_onnx, is_export

    if os.path.lexists(output):
        if not (output.is_file() and is_export(output)):
            raise OutputError(
                f"{output} already exists, and is no export of Sonoprism's; choose another name"
            )
        if not overwrite:
            raise OutputError(f"{output} already exists; --overwrite replaces it")
    network = load_network(model or DEFAULT_SEPARATOR)
    print("Exporting, which can take a minute or two...", file=sys.stderr)
    agreement = export_onnx(network, output)
    rate = network.config.sample_rate
    print(f"{output}: takes audio at {rate} Hz; ONNX Runtime agrees with the model to {agreement:.0f} dB")
