"""A network as one ONNX file: waveforms of any length in, the waveforms of their tracks out."""

import logging
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path
from typing import Any

import torch

from sonoprism.errors import ModelError, require_extra
from sonoprism.fast.gpu import LinearEncoder
from sonoprism.model.forms import ConvEncoder
from sonoprism.model.network import TFLocoformer
from sonoprism.publishing import replacing
from sonoprism.versions import ONNX_EXPORT

OPSET = 18
LEAST_AGREEMENT = 60.0  # dB


def export_onnx(network: TFLocoformer, path: str | os.PathLike[str]) -> float:
    """Write a plain network, if ONNX Runtime then agrees with it. Returns the agreement in dB.

    The graph maps `mixture`, (batch, samples), to `tracks`, (batch, tracks, samples), as the network does.
    """
    require_extra("onnx", "onnx", "onnxruntime", "onnxscript")
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # or ONNX Runtime reports its use to Microsoft
    network = deepcopy(network).cpu().eval().requires_grad_(False)
    with replacing(path) as staged:
        _convert(network).save(staged, external_data=False)
        agreement = _agreement(network, staged)
        if not agreement >= LEAST_AGREEMENT:
            raise ModelError(
                f"ONNX Runtime agrees with the model to only {agreement:.0f} dB; nothing was written"
            )
    return agreement


def is_export(path: Path) -> bool:
    """Whether `export_onnx` wrote the file."""
    import onnx
    from google.protobuf.message import DecodeError

    try:
        model = onnx.load(path, load_external_data=False)
    except DecodeError:
        return False
    return ONNX_EXPORT.marks({entry.key: entry.value for entry in model.metadata_props})


def _convert(network: TFLocoformer) -> Any:
    config, network = network.config, deepcopy(network)
    if type(network.encoder) is ConvEncoder:
        network.encoder = LinearEncoder(network.encoder).eval()  # whose norm stays exact on long inputs
    with _quiet():
        program: Any = torch.onnx.export(
            network,
            (torch.zeros(2, 9 * config.n_fft + 1),),
            input_names=["mixture"],
            output_names=["tracks"],
            dynamic_shapes=({0: "batch", 1: "samples"},),
            opset_version=OPSET,
            verbose=False,
        )
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with the paths of this machine
    program.model.metadata_props.update(
        ONNX_EXPORT.text_stamp(),
        sample_rate=str(config.sample_rate),
        config=config.model_dump_json(),
    )
    return program


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporter warns of its own internals, and of packages that we don't use."""
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.setLevel(level)


def _agreement(network: TFLocoformer, path: Path) -> float:
    """On a batch size and a length that the exporter did not see."""
    import onnxruntime

    mixture = torch.randn(1, 13 * network.config.n_fft + 5, generator=torch.Generator().manual_seed(0))
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    expected, actual = network(mixture), torch.tensor(session.run(None, {"mixture": mixture.numpy()})[0])
    return 20 * torch.log10(expected.norm() / (expected - actual).norm()).item()
