"""An exported file gives in ONNX Runtime what the network gives."""

import os
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import sonoprism
from sonoprism import export
from sonoprism.checkpoint.native import save_checkpoint
from sonoprism.cli import main
from sonoprism.errors import ModelError
from sonoprism.model.config import ModelConfig
from sonoprism.model.network import TFLocoformer

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")

TINY = {"n_fft": 32, "hop": 16, "dim": 8, "blocks": 1, "hidden": (8,), "heads": 2, "attention_dim": 8}
BANDS = {"form": "bands", "bands": ((4, 2), (2, 4)), "filter_frames": 3, "phase_features": True}


def network_for(**changes):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        return TFLocoformer(ModelConfig(**TINY | changes)).eval().requires_grad_(False)


@pytest.fixture
def run(monkeypatch, capsys):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["sonoprism", "export", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit:
            main()
        return exit.value.code, *capsys.readouterr()

    return run


@pytest.mark.parametrize(
    "changes",
    [
        {"form": "gains", "bands": BANDS["bands"], "context_bins": 6, "window": "sqrt_hann"},
        pytest.param(BANDS | {"rotary": False}, marks=pytest.mark.slow),
        pytest.param({"hidden": (8, 8), "hop": 8, "kernel": 8}, marks=pytest.mark.slow),
        pytest.param({"stride": 3, "tracks": 3, "norm": "layer", "order": "tf"}, marks=pytest.mark.slow),
        pytest.param({"form": "mask", "depthwise": True, "n_fft": 40, "tracks": 1}, marks=pytest.mark.slow),
    ],
)
def test_any_length_and_batch(run, tmp_path, changes):
    network, output = network_for(**changes), tmp_path / "new" / "tiny.onnx"
    save_checkpoint(network, tmp_path / "tiny.safetensors")
    code, printed, _ = run("--model", tmp_path / "tiny.safetensors", "-o", output)
    assert code == 0 and "8000 Hz" in printed
    assert list(output.parent.iterdir()) == [output]
    assert "--overwrite replaces it" in run("-o", output)[2]
    assert str(Path(sonoprism.__file__).parent).encode() not in output.read_bytes()
    session = onnxruntime.InferenceSession(output)
    assert session.get_modelmeta().custom_metadata_map["sample_rate"] == "8000"
    for shape in (1, 1), (1, 5), (1, 32), (3, 127), (2, 128), (1, 4001):
        mixture = np.random.default_rng(0).normal(size=shape).astype(np.float32)
        expected, (tracks,) = (
            network(torch.tensor(mixture)).numpy(),
            session.run(["tracks"], {"mixture": mixture}),
        )
        assert tracks.shape == expected.shape
        assert np.linalg.norm(tracks - expected) < 1e-4 * np.linalg.norm(expected), shape
    assert not session.run(None, {"mixture": np.zeros((1, 100), np.float32)})[0].any()


@pytest.mark.slow
def test_millions_of_values_lose_no_accuracy(tmp_path):
    network, mixture = (
        network_for(n_fft=512, hop=256, dim=128, heads=1),
        torch.tensor(np.random.default_rng(0).laplace(size=(1, 100_000))).float(),
    )
    export.export_onnx(network, tmp_path / "wide.onnx")
    (tracks,) = onnxruntime.InferenceSession(tmp_path / "wide.onnx").run(None, {"mixture": mixture.numpy()})
    assert np.linalg.norm(tracks - network(mixture).numpy()) < 1e-4 * np.linalg.norm(tracks)


@pytest.mark.slow
def test_a_graph_that_disagrees_replaces_nothing(tmp_path, monkeypatch):
    convert, output = export._convert, tmp_path / "model.onnx"
    monkeypatch.setattr(export, "_convert", lambda network: convert(network_for(rotary=False)))
    output.write_text("earlier")
    with pytest.raises(ModelError, match="nothing was written"):
        export.export_onnx(network_for(), output)
    assert list(tmp_path.iterdir()) == [output] and output.read_text() == "earlier"


def test_files_are_not_replaced_by_accident(run, tmp_path):
    anothers = onnx.ModelProto(producer_name="someone").SerializeToString()
    for name, data, cause in (
        ("a.onnx", b"earlier", "no export of Sonoprism's"),
        ("b.onnx", anothers, "no export of Sonoprism's"),
        ("a.safetensors", b"earlier", ".onnx"),
    ):
        (tmp_path / name).write_bytes(data)
        code, _, error = run("-o", tmp_path / name, "--overwrite")
        assert code == 1 and cause in error and (tmp_path / name).read_bytes() == data
