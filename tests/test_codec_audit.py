"""The audit, on encoders whose answers are known."""

import errno
import json
import re
import runpy
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn
from typer.testing import CliRunner

from sonoprism.cli import app
from sonoprism.codec import Codec, GaborBank, audit_codec
from sonoprism.codec.adapters.architectures import Applied, stft_codec
from sonoprism.codec.audit import Effort
from sonoprism.codec.audit.collapse import Observer, measure_collapse
from sonoprism.codec.audit.probing import Probe
from sonoprism.codec.audit.trials import OURS, draw_trials
from sonoprism.errors import ModelError, SonoprismError

pytest.importorskip("matplotlib")
pytest.importorskip("jinja2")

EXAMPLE = Path(__file__).parents[1] / "examples" / "audit_own_encoder.py"
TINY = Effort("tiny", 4, 1, 4, 40, 2, 1, 1)
STFT = stft_codec(8000, 512, 160)


@pytest.fixture(scope="module")
def audit():
    steps = []
    codec = replace(STFT, name="<script>alert(1)</script>")
    result = audit_codec(codec, full=TINY, progress=lambda *step: steps.append(step))
    assert steps[-1] == (len(steps), len(steps))
    return result


def test_an_stft_collapses_as_predicted_but_not_at_the_wrong_rate(audit):
    collapse = audit.data["collapse"]
    assert collapse["r_alone"] > 0.999 and collapse["r_control"] < 0.5 and collapse["r_mixed"] > 0.8
    for row in audit.data["sample_rates"]:
        assert row["sample_observed"] == pytest.approx(row["sample_predicted"])


def test_an_stft_has_the_width_of_its_window(audit):
    bandwidth, (at_bound, narrow) = audit.data["bandwidth"], audit.data["glrf"]
    assert bandwidth["main_lobe_hz"]["median"] == pytest.approx(1.44 * 8000 / 512, rel=0.02)
    assert bandwidth["lobes"]["median"] == 1
    assert narrow["main_lobe_hz"]["median"] == pytest.approx(1, abs=0.1)
    assert min(at_bound["centred_snr_db"], narrow["centred_snr_db"]) > 40


def test_a_bin_swap_loses_a_tone_that_shares_the_alias(audit):
    methods = audit.data["substitution"]["shared_alias"]["methods"]
    assert (methods[OURS]["plain"], methods["Gabor bin swap, as in the paper"]["plain"]) == (1, 0)


def test_the_page_is_self_contained_and_names_stay_text(audit, tmp_path):
    page = audit.save(tmp_path).read_text("utf-8")
    assert "<script>alert" not in page and "&lt;script&gt;" in page
    assert set(re.findall(r'(?:src|href)="(\w+)', page)) == {"data"}
    assert page.count("<img") == 8 and "Theirs" in page and "does not undo aliasing" in page
    assert json.loads((tmp_path / "audit.json").read_text())["format_version"] == 1
    assert GaborBank.load(tmp_path / "gabor.safetensors").latent_rate == 50


def test_a_save_that_fails_leaves_the_earlier_audit_whole(audit, tmp_path, monkeypatch):
    def full_disk(self):
        raise OSError(errno.ENOSPC, "No space left on device")

    (tmp_path / "audit.json").write_text("earlier")
    monkeypatch.setattr(type(audit), "html", full_disk)
    with pytest.raises(SonoprismError, match="No space left"):
        audit.save(tmp_path)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"audit.json": "earlier"}


def test_the_observation_comes_from_the_encoder():
    squaring = Codec(Applied(nn.Conv1d(1, 1, 1, 160), lambda conv, audio: conv(audio**2)), 8000)
    assert Observer(squaring).respond(307.0).peak_hz == pytest.approx(14, abs=0.01)  # the alias of 614 Hz
    assert measure_collapse(squaring, 4, 0, lambda: None)["peak_at_double_alias"] > 0.5


@pytest.mark.parametrize("padding", [(0, 0), (700, 0), (350, 350), (0, 700)])
def test_probes_never_see_padding(padding):
    average = nn.Sequential(nn.ConstantPad1d(padding, 9.0), nn.AvgPool1d(800, 100))
    assert np.abs(Probe(Codec(average, 8000)).encode([[100.0]], 0, 5)).max() < 1e-6


def test_the_judge_of_trials_can_fail():
    (trial,) = draw_trials(1, 0)
    before, after = trial.mixture(8000), trial.mixture(8000, edited=True)
    noise = np.random.default_rng(0).normal(0, 0.03, len(after))
    assert trial.succeeded(after, 8000)
    assert not any(
        trial.succeeded(x, 8000) for x in (before, after + 0.12 * before, 0.68 * after, after + noise)
    )


def test_a_dead_encoder_still_gets_a_page():
    dead = nn.Conv1d(1, 2, 320, 160)
    nn.init.zeros_(dead.weight)
    result = audit_codec(Codec(dead, 8000), full=replace(TINY, signals_per_rate=0))
    assert result.data["collapse"]["alone"] > 0.6 and result.data["bandwidth"]["tuned_channels"] == 0
    assert "n/a" in result.html() and json.dumps(result.data, allow_nan=False)


def test_an_encoder_that_hardly_downsamples_is_refused():
    with pytest.raises(ModelError, match="latent rate of 4000 Hz"):
        audit_codec(Codec(nn.Conv1d(1, 2, 4, 2), 8000))


def test_the_example_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [str(EXAMPLE), str(tmp_path)])
    with torch.random.fork_rng():
        runpy.run_path(str(EXAMPLE), run_name="__main__")
    assert "latent rate 50.00 Hz" in capsys.readouterr().out
    assert json.loads((tmp_path / "audit.json").read_text())["collapse"]["r_alone"] > 0.98
    with pytest.raises(SonoprismError, match="--overwrite"):
        CliRunner().invoke(
            app, ["codec", "audit", f"{EXAMPLE}:build", "-o", str(tmp_path)], catch_exceptions=False
        )


def test_the_command_audits_a_file_of_ones_own(tmp_path, monkeypatch):
    monkeypatch.setattr("sonoprism.codec.audit.QUICK", replace(TINY, signals_per_rate=0))
    words = ["codec", "audit", f"{EXAMPLE}:build", "-o", str(tmp_path / "new")]
    assert "audit.html" in CliRunner().invoke(app, words, catch_exceptions=False).stdout
    assert "needs a trained decoder" in (tmp_path / "new" / "audit.html").read_text("utf-8")
