import json
import subprocess
import sys

import pytest
import torch
from safetensors.torch import load_file, save_file

from sonoprism.checkpoint import load_any, load_network, load_voiceprint
from sonoprism.checkpoint.native import build_network, save_checkpoint
from sonoprism.errors import ModelError
from sonoprism.model.config import ModelConfig, VoiceprintConfig

SMALL = {"dim": 8, "blocks": 1, "hidden": (8, 8), "attention_dim": 8, "heads": 2}
CONFIGS = {
    "direct": ModelConfig(**SMALL),
    "mask": ModelConfig(**SMALL, form="mask", depthwise=True, norm="layer"),
    "bands": ModelConfig(**SMALL, form="bands", bands=((8, 8),), filter_frames=3),
    "gains": ModelConfig(**SMALL, form="gains", bands=((8, 8),), context_bins=20),
    "voiceprint": VoiceprintConfig(channels=8, blocks=1),
}


def saved(folder, form="direct", dtype=torch.float32):
    network = build_network(CONFIGS[form]).eval()
    save_checkpoint(network, folder / "model.safetensors", dtype)
    return network, folder / "model.safetensors"


@pytest.mark.parametrize("form", CONFIGS)
def test_round_trip_gives_the_same_output_and_leaves_the_generator_alone(form, tmp_path):
    network, path = saved(tmp_path, form)
    generator = torch.get_rng_state()
    loaded = load_any(path)
    assert torch.equal(generator, torch.get_rng_state())
    assert (loaded.config, loaded.training) == (network.config, False)
    path.write_bytes(b"")  # the network must not lean on the file
    audio = torch.randn(1, 4000)
    assert torch.equal(loaded(audio), network(audio))


def test_a_checkpoint_has_the_permissions_of_any_new_file(tmp_path):
    (tmp_path / "other").touch()
    assert saved(tmp_path)[1].stat().st_mode == (tmp_path / "other").stat().st_mode


def test_half_precision_loads_as_float32_that_trains(tmp_path):
    network, _ = saved(tmp_path, dtype=torch.float16)
    for loaded, original in zip(load_network(tmp_path).parameters(), network.parameters(), strict=True):
        assert loaded.requires_grad
        assert torch.equal(loaded, original.half().float())


@pytest.mark.parametrize(
    ("form", "header", "settings", "message"),
    [
        ("direct", {"sonoprism_format": "3"}, {}, "has format '3'.*Upgrade"),
        ("direct", {"config": "{"}, {}, "config that can't be used"),
        ("direct", {}, {"colour": 1}, "colour"),
        ("direct", {}, {"dim": 2**40}, "much larger network"),
        ("direct", {}, {"blocks": 10**9}, "much larger network"),
        ("direct", {}, {"n_fft": 2**40, "hop": 2**39}, "n_fft .* above the limit"),
        ("direct", {}, {"n_fft": 4096, "hop": 1}, "n_fft .* above the limit"),
        ("direct", {}, {"sample_rate": 10**9}, "sample_rate .* above the limit"),
        ("bands", {}, {"filter_frames": 10**9 + 1}, "much larger network"),
        ("voiceprint", {}, {"mel_bands": 10**9}, "mel_bands .* above the limit"),
    ],
)
def test_bad_headers(form, header, settings, message, tmp_path):
    network, path = saved(tmp_path, form)
    config = json.dumps(network.config.model_dump() | settings)
    save_file(load_file(path), tmp_path / "bad", {"sonoprism_format": "1", "config": config} | header)
    with pytest.raises(ModelError, match=message):
        load_any(tmp_path / "bad")


def test_bad_files(tmp_path):
    _, path = saved(tmp_path)
    for kept in 5, 100, -1:
        (tmp_path / "cut").write_bytes(path.read_bytes()[:kept])
        with pytest.raises(ModelError, match="truncated"):
            load_any(tmp_path / "cut")
    save_file({"weight": torch.ones(8)}, path)
    with pytest.raises(ModelError, match="not a Sonoprism checkpoint"):
        load_any(path)


def test_wrong_names_and_kinds(tmp_path):
    with pytest.raises(ModelError, match="Did you mean libri2mix"):
        load_network("LibriMix")
    with pytest.raises(ModelError, match=r"holds no \.safetensors"):
        load_network(tmp_path)
    with pytest.raises(ModelError, match="is a voiceprint model"):
        load_network(saved(tmp_path, "voiceprint")[1])
    with pytest.raises(ModelError, match="not a voiceprint model"):
        load_voiceprint(saved(tmp_path)[1])


def test_bundled_models_load_without_the_download_clients():
    script = """
import sys
from sonoprism.checkpoint import load_network, load_voiceprint
print(*(load_network(name).config.tracks for name in ("separator", "enhancer")), load_voiceprint().training)
print(sorted({"pooch", "yaml", "huggingface_hub", "torch._dynamo"} & sys.modules.keys()))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).splitlines() == [
        "2 1 False",
        "[]",
    ]
