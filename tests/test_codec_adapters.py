"""Tracing, and loading. The libraries' real classes are built narrow, with random weights."""

import json
import time
from functools import partial

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from sonoprism import errors
from sonoprism.codec import Codec, Layer, load_codec
from sonoprism.codec.adapters import products, seanet
from sonoprism.codec.adapters.cores import on_cores
from sonoprism.codec.audit.probing import Probe
from sonoprism.codec.geometry.presets import PRESETS
from sonoprism.devices import using_threads
from sonoprism.errors import ModelError, SonoprismError


class Calling(nn.Module):
    def __init__(self, function, **modules):
        super().__init__()
        self.function, self.parts = function, nn.ModuleDict(modules)

    def forward(self, audio):
        return self.function(audio, **self.parts)


@given(st.lists(st.tuples(st.integers(1, 9), st.integers(1, 4), st.integers(1, 3)), min_size=1, max_size=4))
def test_the_gradient_spans_the_traced_field(layers):
    encoder = nn.Sequential(*(nn.Conv1d(1, 1, k, s, dilation=d) for k, s, d in layers))
    codec = Codec(encoder, 8000)
    assert codec.gradient_support() == codec.geometry.receptive_field


def test_parallel_branches_and_functional_calls_are_counted_once():
    def forward(audio, long, short):
        return F.avg_pool1d(short(audio) + long(audio), 4)

    branches = {"long": nn.Conv1d(1, 2, 8, 2, padding=3), "short": nn.Conv1d(1, 2, 2, 2)}
    codec = Codec(Calling(forward, **branches), 8000)
    assert (codec.geometry.hop, codec.geometry.receptive_field, codec.gradient_support()) == (8, 14, 14)


def test_recurrent_and_global_layers_are_noted():
    def forward(audio, conv, norm, gru):
        return gru(norm(conv(audio)).transpose(1, 2))[0].transpose(1, 2)

    parts = {
        "conv": nn.Conv1d(1, 4, 16, 8),
        "norm": nn.GroupNorm(1, 4),
        "gru": nn.GRU(4, 4, batch_first=True),
    }
    codec = Codec(Calling(forward, **parts), 8000)
    norm, gru = codec.geometry.notes
    assert "parts.norm is a norm over time" in norm and "parts.gru is a recurrent" in gru
    assert codec.gradient_support(local=True) == 16 < codec.gradient_support()


def test_downsampling_that_cannot_be_traced_needs_layers():
    encoder = Calling(lambda audio: audio[..., ::100])
    with pytest.raises(ModelError, match="give Codec its `layers`"):
        _ = Codec(encoder, 8000).geometry
    assert Codec(encoder, 8000, layers=(Layer(1, 100),)).geometry.latent_rate == 80


def test_an_encoder_without_a_gradient_still_has_a_geometry():
    codec = Codec(Calling(lambda audio, conv: conv(audio).detach(), conv=nn.Conv1d(1, 4, 16, 8)), 8000)
    assert (codec.geometry.receptive_field, codec.gradient_support()) == (16, None)


def test_a_model_in_training_is_left_as_it_was():
    encoder = nn.Sequential(nn.Conv1d(1, 4, 16, 8), nn.BatchNorm1d(4), nn.Dropout())
    codec, audio = Codec(encoder, 8000), np.ones((1, 800))
    assert codec.gradient_support() == 16
    assert np.array_equal(codec.encode(audio), codec.encode(audio))
    assert encoder[1].training and encoder[1].num_batches_tracked == 0 and encoder[0].weight.grad is None


@pytest.mark.parametrize(
    ("output", "note"),
    [
        (lambda mean: (mean, mean.sum()), "returns a tuple; output[0]"),
        (lambda mean: [mean.sum(), mean.long(), mean], "output[2]"),
        (lambda mean: {"lengths": None, "z": mean}, "output['z']"),
        (lambda mean: torch.distributions.Normal(mean, 1), "output.mean"),
        (lambda mean: mean + torch.randn_like(mean), "noise was set to 0"),
        (lambda mean: (mean + 0.1 * torch.randn(mean.shape), None), "noise was set to 0"),
        (lambda mean: torch.distributions.Normal(mean, 1).rsample(), "noise was set to 0"),
        (lambda mean: torch.distributions.Normal(mean, 1).sample(), "noise was set to 0"),
    ],
)
def test_the_latent_is_found_among_outputs_and_under_noise(output, note):
    conv, audio = nn.Conv1d(1, 4, 16, 8), np.random.default_rng(0).normal(size=(1, 800))
    codec = Codec(Calling(lambda audio, conv: output(conv(audio)), conv=conv), 8000)
    assert np.array_equal(codec.encode(audio), Codec(conv, 8000).encode(audio))
    assert codec.geometry.hop == 8 and note in codec.geometry.notes[-1]


def test_noise_that_stays_and_an_output_with_no_latent_are_named():
    noisy = Calling(lambda audio, conv: F.dropout(conv(audio), 0.1), conv=nn.Conv1d(1, 4, 16, 8))
    assert "could not be turned off" in Codec(noisy, 8000).geometry.notes[0]
    with pytest.raises(ModelError, match="returned a tuple with none"):
        _ = Codec(Calling(lambda audio: (audio.long(), 1)), 8000).geometry


@pytest.mark.parametrize("wrap", [lambda conv: conv, nn.utils.parametrizations.weight_norm])
def test_random_weights_are_seeded_and_leave_the_encoder_alone(wrap):
    codec, audio = Codec(wrap(nn.Conv1d(1, 4, 16, 8, bias=False)), 8000), np.ones((1, 80))
    before = codec.encode(audio)
    one, same, other = (codec.untrained(seed).encode(audio) for seed in (11, 11, 12))
    assert np.array_equal(one, same) and np.array_equal(before, codec.encode(audio))
    assert not np.allclose(one, other) and not np.allclose(one, before)


def test_a_file_of_ones_own(tmp_path):
    (tmp_path / "sizes_of_mine.py").write_text("KERNEL = 16")
    script = tmp_path / "my model.py"
    script.write_text(
        "from torch import nn\nfrom sizes_of_mine import KERNEL\n"
        "def build(): return nn.Conv1d(1, 4, KERNEL, 8)\ndef broken(): return 1 / 0\ndef number(): return 1"
    )
    assert load_codec(f"{script}:build", sample_rate=8000).geometry.receptive_field == 16
    mistakes = {"build": "--sample-rate", "broken": "ZeroDivision", "number": "got int", "x": "no function"}
    for function, message in mistakes.items():
        with pytest.raises(ModelError, match=message):
            load_codec(f"{script}:{function}")


def test_unknown_names_and_missing_extras_are_explained(monkeypatch):
    with pytest.raises(ModelError, match="Give one of encodec"):
        load_codec("mimo")
    monkeypatch.setattr(errors, "find_spec", lambda name: None)
    with pytest.raises(SonoprismError, match=r"pip install '.\[codec\]'"):
        load_codec("dac", random_weights=True)


def narrow_model(name):
    torch.manual_seed(0)
    preset = PRESETS[name]
    if preset.architecture == "oobleck":
        diffusers = pytest.importorskip("diffusers")
        return diffusers.AutoencoderOobleck(
            encoder_hidden_size=4, decoder_channels=2, decoder_input_channels=2
        )
    transformers = pytest.importorskip("transformers")
    model_class, sizes = {
        "encodec": ("EncodecModel", {"num_filters": 2, "hidden_size": 8, "codebook_size": 16}),
        "dac": ("DacModel", {"encoder_hidden_size": 2, "decoder_hidden_size": 16, "codebook_size": 16}),
        "mimi": (
            "MimiModel",
            {"num_filters": 2, "num_hidden_layers": 1, "intermediate_size": 8, "codebook_size": 16},
        ),
        "wav2vec2": ("Wav2Vec2Model", {"conv_dim": [8] * 7, "hidden_size": 48, "num_hidden_layers": 1}),
    }[preset.architecture]
    model_class = getattr(transformers, model_class)
    model = model_class(model_class.config_class(**preset.config, **sizes))
    for name, tensor in model.state_dict().items():
        if "codebook.embed" in name:  # these start as zeros
            tensor.normal_()
        elif preset.architecture == "dac" and tensor.ndim == 3 and name.endswith("weight"):
            nn.init.kaiming_normal_(tensor, a=3)  # or so few channels' gradient would underflow
    return model.eval()


@pytest.mark.parametrize("name", [name for name in PRESETS if PRESETS[name].repository])
def test_presets_match_the_real_classes_and_their_gradients(name, tmp_path):
    narrow_model(name).save_pretrained(tmp_path)
    codec, preset = load_codec(tmp_path), PRESETS[name].geometry
    traced, expected = (
        [(x.kernel, x.stride, x.dilation) for x in g.layers] for g in (codec.geometry, preset)
    )
    assert (codec.sample_rate, traced) == (preset.sample_rate, expected)
    assert len(codec.geometry.notes) == len(preset.notes)
    assert codec.gradient_support(local=True) == preset.receptive_field
    assert (codec.gradient_support() > preset.receptive_field) == (name in ("encodec", "wav2vec2"))


@pytest.mark.parametrize("name", ["encodec", "dac", "mimi", "stable-audio"])
def test_our_round_trip_is_the_librarys(name):
    model = narrow_model(name)
    codec = load_codec(model)
    audio = 0.1 * torch.randn(1, 1, 8 * codec.geometry.hop)
    with torch.no_grad():
        if name == "stable-audio":
            expected = model(audio.repeat(1, 2, 1)).sample[0].mean(0)
        else:
            expected = model(audio, **{"bandwidth": 24.0} if name == "encodec" else {}).audio_values.flatten()
    ours = codec.decode(codec.encode(audio[0].numpy())[0], len(expected))
    assert np.abs(ours - expected.numpy()).max() < 1e-4 * expected.abs().max()


@pytest.mark.parametrize(
    ("name", "bandwidth", "codebooks"), [("encodec", 1.5, 5), ("dac", 0.7, 2), ("mimi", 0.4, 8)]
)
def test_bandwidth_chooses_the_codebooks(name, bandwidth, codebooks):
    model = narrow_model(name)  # with 4 bits a codebook
    codec = load_codec(model, bandwidth=bandwidth)
    latent = codec.encode(np.zeros((1, 8 * codec.geometry.hop)))
    assert codec.tokenize(latent)[0].shape[1] == codec.settings["codebooks"] == codebooks
    assert codec.untrained(0).encode(np.zeros((1, 8 * codec.geometry.hop))).shape == latent.shape
    for wrong in (0.01, 1000, np.nan):
        with pytest.raises(ModelError, match="bandwidth is from"):
            load_codec(model, bandwidth=wrong)


@pytest.mark.parametrize("onednn", sorted({False, products.HAS_ONEDNN}))
def test_fixed_linear_layers_give_torchs_products(onednn, monkeypatch):
    monkeypatch.setattr(products, "HAS_ONEDNN", onednn)
    model = nn.Sequential(nn.Linear(7, 33), nn.Sequential(nn.Linear(33, 1, bias=False)))
    rows = torch.linspace(-1, 1, 3 * 7 * 5).view(3, 7, 5).transpose(1, 2)
    expected = model(rows)
    products.fix_linears(model)
    assert not list(model.parameters())
    torch.testing.assert_close(model(rows), expected)


@pytest.fixture(scope="module")
def mimi_both_ways(tmp_path_factory):
    """With the shortcut, and through the library's own layers."""
    model, folder = narrow_model("mimi"), tmp_path_factory.mktemp("mimi")
    model.save_pretrained(folder)
    quick, plain = load_codec(folder, quantize=False), load_codec(model, quantize=False)
    assert quick.shortcut and not plain.shortcut and len(quick.settings["weights_sha256"]) == 64
    return quick, plain


@pytest.mark.parametrize("shape", [(1, 960), (5, 7 * 960), (2, 131 * 960), (1, 5000)])
def test_mimis_shortcut_gives_the_librarys_latent_and_audio(mimi_both_ways, shape):
    audio = np.random.default_rng(0).normal(0, 0.1, shape)
    quick, plain = mimi_both_ways
    latent = plain.encode(audio)
    np.testing.assert_allclose(quick.encode(audio), latent, atol=1e-4 * latent.std())
    decoded = plain.decode(latent[0], shape[1])
    np.testing.assert_allclose(quick.decode(latent[0], shape[1]), decoded, atol=1e-3 * decoded.std())


def test_cores_give_the_same_latents_and_stop_when_cancelled(mimi_both_ways):
    quick, started = mimi_both_ways[0], []
    audio = np.random.default_rng(0).normal(0, 0.1, (4, 1, 9600))
    tasks = [partial(quick.encode, each) for each in audio]
    with using_threads(2):
        with on_cores(quick, tasks) as latents:
            np.testing.assert_allclose(list(latents), [task() for task in tasks], atol=1e-4)
        with pytest.raises(KeyError), on_cores(quick, [lambda: started.append(time.sleep(0.01))] * 500):
            raise KeyError
        assert len(started) < 100 and torch.get_num_threads() == 2


@pytest.mark.parametrize("frames", [2, 9])
def test_one_cycle_of_a_tone_gives_the_frames_of_a_long_one(mimi_both_ways, frames):
    hertz, phases = np.array([53.3, 441.7, 2907.1]), np.array([[0, 1], [2, 3], [4, 5.0]])
    probes = list(map(Probe, mimi_both_ways))
    probes[0].cycle_points = 32
    quick, plain = (np.array(list(probe.alone(hertz, phases, frames))) for probe in probes)
    assert np.std(quick - plain) < 0.015 * plain.std((1, 3)).mean()


@pytest.mark.parametrize("signals", [[(110, 220), (75, 150, 225)], [(110, 220), (112.5,)], [(110, 220.01)]])
def test_one_period_of_a_mixture_gives_the_frames_of_a_long_one(mimi_both_ways, signals):
    phases = [np.arange(len(signal)) for signal in signals]
    quick, plain = (np.array(list(Probe(codec).mixed(signals, phases, 13))) for codec in mimi_both_ways)
    np.testing.assert_allclose(quick, plain, atol=1e-4 * plain.std())


@pytest.mark.parametrize(("batch", "frames"), [(1, 1), (3, 7), (1, 43)])
def test_tiled_filters_give_the_librarys_convolutions(batch, frames, monkeypatch):
    monkeypatch.setattr(seanet, "TILED_WEIGHTS", range(10**9))
    model, signal = narrow_model("mimi"), torch.randn(batch, 1, 960 * frames) / 10
    for module in (model.encoder.encoder_seanet, model.decoder.decoder_seanet):
        with torch.no_grad():
            tiled, signal = seanet.Seanet(module)(signal), module(signal)
        torch.testing.assert_close(tiled, signal, atol=1e-4 * signal.std().item(), rtol=1e-4)


def test_a_folders_code_and_pickles_are_never_loaded(tmp_path):
    model = narrow_model("wav2vec2")
    model.save_pretrained(tmp_path)
    (tmp_path / "custom.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    path = tmp_path / "config.json"
    config = json.loads(path.read_text()) | {"auto_map": {"AutoModel": "custom.Model"}}
    path.write_text(json.dumps(config))
    assert load_codec(tmp_path).geometry.hop == 320
    for change, message in (({"model_type": "custom"}, "Supported"), ({"num_hidden_layers": 2}, "lacks")):
        path.write_text(json.dumps(config | change))
        with pytest.raises(ModelError, match=message):
            load_codec(tmp_path)
    path.write_text(json.dumps(config))
    (tmp_path / "model.safetensors").unlink()
    torch.save(model.state_dict(), tmp_path / "pytorch_model.bin")
    with pytest.raises(ModelError, match="Can't load"):
        load_codec(tmp_path)
    assert not (tmp_path / "ran").exists()
