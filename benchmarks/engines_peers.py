"""Each way of running a network, with its best settings. Each gives a call from mixture to tracks."""

import os
import sys

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from sonoprism.fast import tune

# Both runtimes would otherwise report their use over the network.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
sys.modules["openvino_telemetry"] = None


class Core(torch.nn.Module):
    """The part between the STFT and its inverse, which is all that the peers are given."""

    def __init__(self, network):
        super().__init__()
        self.network = network

    def forward(self, spectrum):
        return self.network.separate_spectrum(spectrum)


def example(network, frames=20):
    return torch.randn(1, frames, network.config.bins, 2)


def convert(network, path):
    """The ONNX file that both runtimes read. OpenVINO is no faster from its own converter."""
    core, shapes = Core(network).eval(), ({1: "frames"},)
    torch.onnx.export(core, (example(network),), path, dynamic_shapes=shapes, verbose=False)


def baseline(network, cell):
    """As the authors' code runs: Conv1d, ConvTranspose1d and an explicit softmax."""
    return sdpa_kernel(SDPBackend.MATH)(network)


def plain(network, cell):
    return network


def fast(network, cell):
    return tune(network, cell.precision)


def compiled(network, cell):
    core = torch.compile(network.separate_spectrum, dynamic=False, options={"freezing": True})
    network.separate_spectrum = torch.autocast("cpu", enabled=cell.precision == "bf16")(core)
    return network


def onnxruntime(network, cell):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = cell.threads
    options.add_free_dimension_override_by_name("frames", _frames(network, cell))
    session = onnxruntime.InferenceSession(cell.onnx, options, ["CPUExecutionProvider"])
    return _around(network, lambda spectrum: session.run(None, {"spectrum": spectrum})[0])


def openvino(network, cell):
    import openvino

    core = openvino.Core()
    model = core.read_model(cell.onnx)
    model.reshape(list(example(network, _frames(network, cell)).shape))
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": cell.threads,
        "INFERENCE_PRECISION_HINT": {"float32": "f32", "bf16": "bf16"}[cell.precision],
    }
    request = core.compile_model(model, "CPU", settings).create_infer_request()
    return _around(network, lambda spectrum: request.infer([spectrum], share_inputs=True)[0])


def _frames(network, cell):
    return -(-round(cell.seconds * network.config.sample_rate) // network.config.hop) + 1


def _around(network, core):
    """The peer's core between the network's own transforms."""
    del network.blocks
    network.separate_spectrum = lambda spectrum: torch.from_numpy(core(spectrum.numpy()))
    return network


ENGINES = {
    "openvino": openvino,
    "baseline": baseline,
    "plain": plain,
    "compile": compiled,
    "onnxruntime": onnxruntime,
    "fast": fast,
}
LOWER_PRECISIONS = ["compile:bf16", "openvino:bf16", "fast:bf16", "fast:int8"]
