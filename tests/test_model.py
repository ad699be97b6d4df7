import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from sonoprism.model.config import ModelConfig, VoiceprintConfig
from sonoprism.model.network import TFLocoformer
from sonoprism.model.stft import STFT
from sonoprism.model.voiceprint import Voiceprint
from sonoprism.training.losses import at_best_order, si_snr_loss

TINY = {"dim": 16, "blocks": 1, "hidden": (16, 16), "heads": 2, "attention_dim": 16, "n_fft": 32, "hop": 16}
FORMS = {
    "authors": {},
    "explainer": {"form": "mask", "depthwise": True},
    "bands": {
        "form": "bands",
        "bands": ((4, 2), (2, 4)),
        "filter_frames": 3,
        "phase_features": True,
        "rotary": False,
    },
    "gains": {"form": "gains", "bands": ((4, 2), (2, 4)), "context_bins": 6},
}


def tiny(form, **changes):
    torch.manual_seed(0)
    return TFLocoformer(ModelConfig(**TINY | FORMS[form] | changes))


@pytest.mark.parametrize("form", FORMS)
def test_each_form_learns_a_fixed_batch(form):
    network = tiny(form)
    time = torch.arange(400)
    sources = torch.stack([torch.sin(0.5 * time), torch.sin(1.7 * time) * torch.sin(0.02 * time)])[None]
    optimizer = torch.optim.Adam(network.parameters(), 1e-2)
    losses = []
    for _ in range(50):
        loss = at_best_order(si_snr_loss, network(sources.sum(1)), sources).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    assert losses[0] > -3
    assert min(losses) < -12


@given(st.sampled_from(list(FORMS)), st.integers(1, 4), st.integers(1, 200), st.floats(1e-4, 1e3))
def test_any_length_and_track_count_at_any_level(form, tracks, samples, gain):
    network = tiny(form, tracks=tracks)
    mixture = torch.randn(2, samples)
    output = network(mixture)
    assert output.shape == (2, tracks, samples)
    assert (network(mixture * gain) / gain - output).norm() < 1e-3 * output.norm()


@pytest.mark.parametrize("form", FORMS)
def test_silence_stays_zero(form):
    assert not tiny(form)(torch.zeros(1, 100)).any()


def test_the_end_has_no_spike_just_short_of_a_hop():
    output = tiny("authors", n_fft=256, hop=128)(torch.randn(1, 128 * 8 - 1)).abs()
    assert output[..., -16:].max() < 2 * output[..., :-16].max()


@given(st.sampled_from([16, 24, 64]), st.integers(2, 8), st.integers(10, 30))
def test_stft_agrees_with_torch(n_fft, hop, frames):
    stft, audio = STFT(n_fft, hop), torch.randn(2, hop * frames + 40 * hop)
    expected = torch.stft(audio, n_fft, hop, window=stft.window, return_complex=True)
    torch.testing.assert_close(torch.view_as_complex(stft(audio)), expected.mT, atol=1e-4, rtol=0)
    changed = expected * torch.rand(expected.shape)
    torch.testing.assert_close(
        stft.inverse(torch.view_as_real(changed.mT), audio.shape[1]),
        torch.istft(changed, n_fft, hop, window=stft.window, length=audio.shape[1]),
    )


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"heads": 3}, "heads"),
        ({"form": "bands"}, "bands must cover"),
        ({"filter_frames": 3}, "need form"),
        ({"context_bins": 3}, "need form: gains"),
        ({"form": "gains", "bands": ((1, 64),), "context_bins": 65}, "can't exceed"),
    ],
)
def test_an_impossible_config_names_its_cause(changes, cause):
    with pytest.raises(ValueError, match=cause):
        ModelConfig(**changes)


def test_a_voiceprint_ignores_level_but_not_content():
    torch.manual_seed(0)
    network, noise = Voiceprint(VoiceprintConfig(channels=16)).eval(), torch.randn(8000)
    loud, quiet, other = network(torch.stack([noise, 1e-3 * noise, torch.sin(0.1 * torch.arange(8000))]))
    torch.testing.assert_close(loud, quiet)
    assert (loud - other).norm() > 0.05
