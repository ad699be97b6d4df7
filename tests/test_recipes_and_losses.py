from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from sonoprism.checkpoint.native import build_network
from sonoprism.errors import RecipeError
from sonoprism.model.config import ModelConfig
from sonoprism.model.stft import STFT
from sonoprism.training import losses
from sonoprism.training.grouping import Grouping
from sonoprism.training.optimizer import orthogonalize, rate_factor
from sonoprism.training.recipe import Schedule
from sonoprism.training.recipe_files import load_recipe, recipe_names


def test_both_of_the_papers_losses_match_espnet():
    pair = np.load(Path(__file__).parent / "fixtures" / "loss_pair.npz")
    estimate, reference = (torch.from_numpy(pair[name]) for name in ("estimate", "reference"))
    assert losses.si_snr_loss(estimate, reference).mean().item() == pytest.approx(-12.4156, abs=1e-3)
    assert losses.multi_resolution_loss(estimate, reference).mean().item() == pytest.approx(840.62, abs=0.02)


@given(st.permutations(range(3)), st.permutations(range(3)))
def test_each_item_gets_its_own_best_order(first, second):
    references = torch.randn(2, 3, 100)
    estimates = references + 0.1 * torch.randn(2, 3, 100)
    shuffled = torch.stack([estimates[0, first], estimates[1, second]])
    found = losses.at_best_order(losses.si_snr_loss, shuffled, references)
    torch.testing.assert_close(found, losses.si_snr_loss(estimates, references))


def test_the_snr_loss_keeps_scale_and_allows_silence():
    voice = torch.randn(100)
    assert losses.snr_loss(voice, voice, voice, -20) == pytest.approx(-20, abs=0.1)
    assert losses.snr_loss(1.9 * voice, voice, voice, -20) == pytest.approx(0, abs=0.01)
    assert losses.snr_loss(0.4 * voice, 0 * voice, voice, -20) == pytest.approx(-6.02, abs=0.01)


def test_a_silent_reference_gives_si_snr_no_gradient():
    estimate = torch.randn(100, requires_grad=True)
    losses.si_snr_loss(estimate, torch.zeros(100)).backward()
    assert not estimate.grad.any()


@pytest.mark.parametrize(("name", "millions"), [("paper-s", 5.0), ("paper-m", 15.0), ("paper-l", 22.5)])
def test_the_papers_sizes(name, millions):
    with torch.device("meta"):
        network = build_network(load_recipe(name).model)
    assert round(sum(p.numel() for p in network.parameters()) / 1e6, 1) == millions


@pytest.mark.parametrize("name", recipe_names())
def test_every_packaged_recipe_has_an_end(name):
    recipe = load_recipe(name)
    assert recipe.steps or recipe.epochs or recipe.minutes


def test_overrides_reach_any_depth(tmp_path):
    (tmp_path / "mine.yaml").write_bytes(b"\xef\xbb\xbfextends: paper-s\r\nbatch: 8\r\n")
    recipe = load_recipe(tmp_path / "mine.yaml", ["optimizer.rate=3e-4", "model.hidden=[64]"])
    assert (recipe.batch, recipe.optimizer.rate, recipe.optimizer.clip) == (8, 3e-4, 5)
    assert (recipe.model.hidden, recipe.model.dim) == ((64,), 96)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("optimiser.rate=1", "did you mean 'optimizer'"),
        ("model.block=2", "did you mean 'model.blocks'"),
        ("warmup=2", "did you mean 'schedule.warmup'"),
        ("batch=many", "batch: .*integer"),
        ("batch", "KEY=VALUE"),
        ("model.heads=3", "heads must divide"),
        ("seed=!!python/object/apply:os.getpid []", "not valid YAML"),
    ],
)
def test_a_bad_override_is_explained(override, message):
    with pytest.raises(RecipeError, match=message):
        load_recipe("paper-m", [override])


def test_the_papers_schedule_halves_after_more_than_three_stale_epochs():
    schedule = load_recipe("paper-m").schedule
    assert rate_factor(schedule, 1999, 0, []) == 0.5
    factors = [rate_factor(schedule, 5000, 0, [2, 1] + [1.5] * stale) for stale in (3, 4, 7, 8)]
    assert factors == [1, 0.5, 0.5, 0.25]
    assert rate_factor(Schedule(warmup=0, cooldown=0.4), 9, 0.9, []) == pytest.approx(0.25)


@given(st.integers(2, 12), st.booleans())
def test_muon_evens_out_singular_values(size, tall):
    matrices = torch.randn(3, size, 4 * size, generator=torch.Generator().manual_seed(size)) * 50
    values = torch.linalg.svdvals(orthogonalize(matrices.mT if tall else matrices))
    assert values.min() > 0.6 and values.max() < 1.25


def test_the_grouping_loss_is_lowest_when_tokens_follow_the_louder_talker():
    config = ModelConfig(n_fft=32, hop=16, form="gains", bands=((2, 8),), dim=16, blocks=1)
    grouping, stft, time = Grouping(config), STFT(32, 16), torch.arange(640)
    grouping.probes[0] = torch.nn.Identity()
    references = torch.stack([torch.sin(0.7 * time), torch.sin(2.4 * time)])[None]  # one in each band
    voices = torch.eye(16)[:2]

    def loss(tokens, references):
        return grouping([tokens.expand(1, 41, 2, 16)], stft, references).item()

    by_band = torch.stack([voices[0], -voices[0]])
    by_time = voices[torch.arange(41) % 2, None]
    assert loss(by_band, references) == pytest.approx(loss(by_band, references.flip(1)), abs=1e-5)
    assert (
        loss(by_band, references) < 0.01 < 0.9 < min(loss(voices[0], references), loss(by_time, references))
    )
    lone = references.sum(1, keepdim=True) * torch.tensor([[1.0], [0.0]])
    assert loss(voices[0], lone) < 0.01 < 0.9 < loss(by_band, lone)
