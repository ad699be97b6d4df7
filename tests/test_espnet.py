import datetime
import os
import shutil

import numpy as np
import pytest
import soundfile
import torch
import yaml
from espnet_cases import OPTIONS, WEIGHTS, agreement_db, stand_in_weights, write_experiment
from typer.testing import CliRunner

from sonoprism.checkpoint import load_network
from sonoprism.checkpoint.catalogue import OFFICIAL
from sonoprism.checkpoint.espnet_config import read_config
from sonoprism.cli import app
from sonoprism.errors import ModelError
from sonoprism.model.config import ModelConfig


@pytest.fixture
def experiment(tmp_path):
    return write_experiment(OPTIONS, tmp_path / "exp")


def edit_config(folder, changes):
    """`changes` maps dotted keys to values, or to ... to delete the key."""
    config = yaml.safe_load((folder / "config.yaml").read_text())
    for key, value in changes.items():
        *section, name = key.split(".")
        target = config[section[0]] if section else config
        target.pop(name) if value is ... else target.update({name: value})
    (folder / "config.yaml").write_text(yaml.safe_dump(config))
    return folder


def assert_same_weights(first, second):
    torch.testing.assert_close(first.state_dict(), second.state_dict(), rtol=0, atol=0)


def parity_db(case, engine, folder):
    model = write_experiment(case, folder / "exp")
    arguments = ["separate", case / "input.wav", "-o", folder, "--model", model, "--engine", engine, "--raw"]
    assert CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).exit_code == 0
    tracks = np.stack([soundfile.read(path)[0] for path in sorted(folder.glob("input_*.wav"))])
    agreement = agreement_db(tracks, np.load(case / "expected.npy"))
    print(f"{case.name}, {engine}: {agreement:.0f} dB")
    return agreement


@pytest.mark.parametrize("engine", ["plain", "fast"])
def test_matches_the_authors_code(engine, tmp_path):
    assert parity_db(OPTIONS, engine, tmp_path) > 80


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["plain", "fast"])
@pytest.mark.parametrize("name", OFFICIAL)
def test_official_sizes_match_the_authors_code(name, engine, shared, tmp_path):
    assert parity_db(shared / "espnet" / name, engine, tmp_path) > 80


@pytest.mark.parametrize("name", OFFICIAL)
def test_catalogue_agrees_with_the_official_config(name, shared):
    assert read_config(shared / "espnet" / name / "config.yaml") == ModelConfig(**OFFICIAL[name].settings)


def test_every_way_of_naming_an_experiment(experiment, tmp_path):
    expected = load_network(experiment / WEIGHTS)
    torch.save({}, experiment / "99epoch.pth")
    (tmp_path / "link.pth").symlink_to(experiment / WEIGHTS)
    for name in experiment, str(experiment), experiment / "config.yaml", tmp_path / "link.pth":
        assert_same_weights(load_network(name), expected)


@pytest.mark.parametrize(
    "repack",
    [
        lambda state: {name.removeprefix("separator."): tensor for name, tensor in state.items()},
        lambda state: {"model": state, "optimizers": [{"lr": 1e-3}]},
        lambda state: {name: torch.nn.Parameter(tensor.double()) for name, tensor in state.items()},
    ],
    ids=["standalone", "training state", "float64 parameters"],
)
def test_other_packings(experiment, repack):
    expected = load_network(experiment)
    torch.save(repack(stand_in_weights(OPTIONS)), experiment / WEIGHTS)
    assert_same_weights(load_network(experiment), expected)


def test_one_feed_forward_layer_and_no_positions(experiment):
    state = stand_in_weights(OPTIONS)
    kept = {k: v for k, v in state.items() if not any(p in k for p in ("ffn.1", "ffn_norm.1", "rope"))}
    torch.save(kept, experiment / WEIGHTS)
    changes = {"ffn_type": "swiglu_conv1d", "ffn_hidden_dim": 72, "pos_enc": "nope"}
    network = load_network(edit_config(experiment, {f"separator_conf.{k}": v for k, v in changes.items()}))
    assert (network.config.hidden, network.config.rotary) == ((72,), False)
    stored = state["separator.blocks.1.frame_path.ffn.0.conv1d.weight"]
    assert torch.equal(network.blocks[1].time.after.layer.up.weight, stored)


@pytest.mark.parametrize(
    ("changes", "field", "value"),
    [
        ({"sample_rate": 8000, "train_shape_file": ["exp/enh_stats_16k/train/x"]}, "sample_rate", 16000),
        ({"sample_rate": 44100, "train_shape_file": ["exp/enh_stats_44k/train/x"]}, "sample_rate", 44100),
        ({"sample_rate": ..., "train_shape_file": ["exp/enh_stats_22050/x"]}, "sample_rate", 22050),
        ({"model_conf": {}}, "normalize_variance", False),
        ({"model_conf": None}, "normalize_variance", False),
        ({"model_conf": {"normalize_variance_per_ch": True}}, "normalize_variance", True),
        ({"separator_conf.eps": "1e-6"}, "eps", 1e-6),  # YAML 1.1 reads this form as text
        ({"separator_conf.conv1d_shift": 2}, "stride", 2),
        ({"separator_conf.attention_dim": ...}, "attention_dim", 128),
    ],
)
def test_settings_are_applied(experiment, changes, field, value):
    assert getattr(read_config(edit_config(experiment, changes) / "config.yaml"), field) == value


@pytest.mark.parametrize("rate", [8000, 16000])
def test_every_default_of_espnet_202511_may_be_written_out(experiment, rate):
    """The defaults are those in the signatures of STFTEncoder, STFTDecoder and ESPnetEnhancementModel."""
    stft = yaml.safe_load(
        "{win_length: null, window: hann, center: true, normalized: false, onesided: true, default_fs: 16000,"
        " spec_transform_type: null, spec_factor: 0.15, spec_abs_exponent: 0.5}"
    )
    model = yaml.safe_load(
        "{stft_consistency: false, loss_type: mask_mse, mask_type: null, flexible_numspk: false,"
        " extract_feats_in_collect_stats: false, normalize_variance_per_ch: false, categories: [],"
        " category_weights: [], always_forward_in_48k: false}"
    )
    sections = {
        "encoder_conf": stft | {"use_builtin_complex": True},
        "decoder_conf": stft,
        "model_conf": model,
    }
    expected = load_network(edit_config(experiment, {"sample_rate": rate})).config
    defaults = {f"{name}.{key}": value for name, keys in sections.items() for key, value in keys.items()}
    assert load_network(edit_config(experiment, defaults)).config == expected


def test_a_setting_given_twice_is_refused(experiment):
    config = experiment / "config.yaml"
    config.write_text("sample_rate: 48000\n" + config.read_text())
    with pytest.raises(ModelError, match="'sample_rate' is given twice, on lines 1 and"):
        load_network(experiment)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"separator": "tfgridnet"}, "another architecture, 'tfgridnet'"),
        ({"separator": ...}, "names no separator"),
        ({"encoder": "conv"}, "encoder: 'conv', which Sonoprism does not implement"),
        ({"encoder_conf.window": "hamming"}, "encoder_conf.window: 'hamming', which"),
        ({"decoder_conf.center": False}, "decoder_conf.center: False, which"),
        ({"encoder_conf.spec_transform_type": "log"}, "spec_transform_type: 'log', which"),
        ({"encoder_conf.win_length": 400}, "win_length other than n_fft"),
        ({"model_conf.always_forward_in_48k": True}, "always_forward_in_48k: True, which"),
        ({"decoder_conf.hop_length": 256}, "different STFT sizes"),
        ({"separator_conf.ffn_type": ["conv1d", "conv1d"]}, "ffn_type: 'conv1d', which"),
        ({"separator_conf.causal": True}, "separator_conf.causal: True, which"),
        ({"model_conf": {}, "speech_volume_normalize": 0.9}, "speech_volume_normalize"),
        ({"separator_conf.tf_order": ...}, "does not give separator_conf.tf_order"),
        ({"sample_rate": ...}, "does not give sample_rate"),
        ({"separator_conf.n_heads": 3}, "heads must divide"),
        ({"separator_conf.n_heads": 2}, "not trained with 2 heads"),
        ({"separator_conf.pos_enc": "nope"}, "no use for .*rope.freqs"),
        ({"separator_conf.n_layers": 1}, "no use for blocks.1"),
        ({"separator_conf.n_layers": 3}, "lacks blocks.2"),
        ({"separator_conf.num_spk": 2}, r"head.conv.weight is \[32, 6, 3, 3\], not \[32, 4, 3, 3\]"),
        ({"separator_conf.n_layers": 10**9}, "much larger network"),
    ],
)
def test_configs_that_are_refused(experiment, changes, message):
    with pytest.raises(ModelError, match=message):
        load_network(edit_config(experiment, changes))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n", "LFS pointer"),
        (lambda data: data[: len(data) // 2], "is truncated"),
        (lambda data: b"", "is truncated"),
        (lambda data: b"<!DOCTYPE html><title>Not found</title>", "neither a Sonoprism checkpoint"),
    ],
)
def test_damaged_files(experiment, damage, message):
    (experiment / WEIGHTS).write_bytes(damage((experiment / WEIGHTS).read_bytes()))
    with pytest.raises(ModelError, match=message):
        load_network(experiment)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda state: {"separator.rnn.weight": torch.ones(3)}, "another architecture"),
        (lambda state: list(state.values()), "not a state dict"),
        (lambda state: state | {"time": datetime.date(2024, 1, 1)}, "pickled objects"),
        (lambda state: {k: v * 1.01 if "rope" in k else v for k, v in state.items()}, "rotary frequencies"),
        (lambda state: state | {"separator.deconv.bias": torch.ones(6) / 0}, "infinite values in head"),
    ],
)
def test_weights_that_are_refused(experiment, change, message):
    torch.save(change(stand_in_weights(OPTIONS)), experiment / WEIGHTS)
    with pytest.raises(ModelError, match=message):
        load_network(experiment)


def test_missing_config(experiment):
    (experiment / "config.yaml").unlink()
    with pytest.raises(ModelError, match=r"no config\.yaml beside it"):
        load_network(experiment)


def test_a_folder_without_an_obvious_choice(experiment):
    shutil.copy(experiment / WEIGHTS, experiment / "1epoch.pth")
    (experiment / WEIGHTS).rename(experiment / "2epoch.pth")
    with pytest.raises(ModelError, match="holds 2 checkpoints"):
        load_network(experiment)


def test_loading_runs_no_code(experiment, tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    (experiment / "config.yaml").write_text(f"separator: !!python/object/apply:os.mkdir [{tmp_path}/ran]")
    with pytest.raises(ModelError, match="not plain YAML"):
        load_network(experiment)
    torch.save({"weight": MakesFolder()}, experiment / WEIGHTS)
    with pytest.raises(ModelError, match="could run code"):
        load_network(experiment)
    assert not (tmp_path / "ran").exists()
