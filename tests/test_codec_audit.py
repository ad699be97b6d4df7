"""The audit, on encoders whose answers are known."""

import csv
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

from sonoprism.audio import write_audio
from sonoprism.cli import app
from sonoprism.codec import Audit, Codec, GaborBank, audit_codec
from sonoprism.codec.adapters.architectures import Applied
from sonoprism.codec.adapters.references import stft_codec
from sonoprism.codec.audit.collapse import measure_collapse, respond_alone
from sonoprism.codec.audit.estimates import bootstrap, proportion
from sonoprism.codec.audit.probing import Probe
from sonoprism.codec.audit.running import Effort
from sonoprism.codec.audit.trials import OURS, draw_trials
from sonoprism.errors import ModelError, SonoprismError
from sonoprism.report import codec as pages

pytest.importorskip("matplotlib")
pytest.importorskip("jinja2")

EXAMPLE = Path(__file__).parents[1] / "examples" / "audit_own_encoder.py"
TINY = Effort("tiny", 4, 1, 4, 40, 2, 1, 1, reference_signals=2)
STFT = stft_codec(8000, 512, 160)


@pytest.fixture(autouse=True)
def plots_only_where_they_are_tested(request, monkeypatch):
    """Drawing them takes most of a small audit's time."""
    if not re.search("page|plots|open_whole", request.node.name):
        monkeypatch.setattr(pages, "_drawn", lambda painters: ())


@pytest.fixture(scope="module")
def audit():
    steps = []
    codec = replace(STFT, name="<script>alert(1)</script>")
    result = audit_codec(codec, full=TINY, progress=lambda *step: steps.append(step))
    assert steps[-1] == (steps[0][1],) * 2 and steps == sorted(steps)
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
    assert respond_alone(Probe(squaring), [(307.0,)], lambda: None)[307.0].peak_hz == pytest.approx(
        14, abs=0.01
    )  # the alias of 614 Hz
    assert measure_collapse(Probe(squaring), 4, 0, lambda: None)["peak_at_double_alias"] > 0.5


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


@pytest.mark.slow
def test_a_dead_encoder_still_gets_a_page():
    dead = nn.Conv1d(1, 2, 320, 160)
    nn.init.zeros_(dead.weight)
    result = audit_codec(Codec(dead, 8000), full=replace(TINY, signals_per_rate=0))
    assert result.data["collapse"]["alone"] > 0.6 and result.data["bandwidth"]["tuned_channels"] == 0
    assert "No channel is tuned" in result.html() and json.dumps(result.data, allow_nan=False)


def test_an_encoder_that_hardly_downsamples_is_refused():
    with pytest.raises(ModelError, match="latent rate of 4000 Hz"):
        audit_codec(Codec(nn.Conv1d(1, 2, 4, 2), 8000))


@pytest.mark.slow
def test_the_example_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("sonoprism.codec.audit.running.QUICK", replace(TINY, signals_per_rate=0))
    monkeypatch.setattr(sys, "argv", [str(EXAMPLE), str(tmp_path)])
    with torch.random.fork_rng():
        runpy.run_path(str(EXAMPLE), run_name="__main__")
    assert "latent rate 50.00 Hz" in capsys.readouterr().out
    assert json.loads((tmp_path / "audit.json").read_text())["collapse"]["r_alone"] > 0.98
    with pytest.raises(SonoprismError, match="--overwrite"):
        CliRunner().invoke(
            app, ["codec", "audit", f"{EXAMPLE}:build", "-o", str(tmp_path)], catch_exceptions=False
        )


def test_an_stft_is_not_compared_with_itself(audit):
    assert audit.data["stft_control"] is None and audit.data["untrained"] is None
    assert set(audit.figures["main_lobe_hz"].of) == {"own", "mel_control"}
    assert not re.search(r"[> ](n/a|nan|None)\b", audit.html() + audit.summary())


def small_codec():
    """Its last kernel has three taps, and its quantiser keeps the signs of every second frame."""

    def tokenize(latent):
        signs = latent[..., ::2] > latent.mean(-1, keepdim=True)
        return signs.long(), signs.float()

    with torch.random.fork_rng():
        torch.manual_seed(7)
        encoder = nn.Sequential(nn.Conv1d(1, 24, 320, 160), nn.ELU(), nn.Conv1d(24, 24, 3))
    return Codec(encoder, 8000, name="=small", quantized=True, tokenizer=tokenize)


@pytest.fixture(scope="module")
def small_audit():
    return audit_codec(small_codec(), full=replace(TINY, signals_per_rate=0), seed=3)


def test_a_figure_at_its_floor_is_an_upper_bound(small_audit):
    narrowest = small_audit.figures["kernel_narrowest_hz"]
    assert all(re.fullmatch(r"at most 12\.[567] Hz", narrowest.say(each)) for each in ("own", "untrained"))
    assert small_audit.figures["kernel_narrowest_ratio"].say().startswith("at most")
    assert not small_audit.figures["kernel_median_hz"].of["own"].bound


def test_every_figure_has_an_interval_and_stands_beside_random_weights(small_audit):
    for key, figure in small_audit.figures.items():
        estimate = figure.of["own"]
        assert estimate.n == 1 or estimate.bound or estimate.low <= estimate.value <= estimate.high, key
        assert "untrained" in figure.of or "_r_" in key, key  # r has no value where nothing varies
    assert small_audit.data["untrained"]["bandwidth"] != small_audit.data["bandwidth"]


def test_a_seed_gives_the_same_numbers_and_is_recorded(small_audit):
    state = torch.get_rng_state()
    again = audit_codec(small_codec(), full=replace(TINY, signals_per_rate=0), seed=3)
    assert again.data == small_audit.data and torch.equal(state, torch.get_rng_state())
    assert again.data["seed"] == 3 and again.data["versions"]["numpy"] == np.__version__


def test_tokens_collapse_at_their_own_rate(small_audit):
    predicted, observed = (
        small_audit.figures[f"token_collapse_{key}"].of["own"].value for key in ("predicted", "alone")
    )
    assert small_audit.data["tokens"]["rate"] == 25 and observed == pytest.approx(predicted, abs=0.05)


def test_intervals_cover_the_truth_about_as_often_as_they_say():
    chance = np.random.default_rng(0)
    means = [bootstrap(np.mean, chance.exponential(1, 80)) for _ in range(200)]
    assert 0.89 < np.mean([each.low < 1 < each.high for each in means]) < 0.99
    assert proportion(4, 4).low == pytest.approx(0.51, abs=0.005)


def test_a_lobe_under_the_bound_is_explained(small_audit):
    data = small_audit.data | {"geometry": small_audit.data["geometry"] | {"resolution_hz": 400.0}}
    assert "go by all the lobes" in Audit(data, small_audit.bank).conclusion["What it blurs"]
    assert "go by all the lobes" not in small_audit.conclusion["What it blurs"]


def test_an_audit_and_a_bank_from_before_intervals_open_whole(tmp_path):
    folder = Path(__file__).parent / "data" / "codec_audit_1"
    audit, stored = Audit.load(folder), json.loads((folder / "audit.json").read_text())
    audit.save(tmp_path)
    assert stored.items() <= Audit.load(tmp_path).data.items()
    latent = np.random.default_rng(0).normal(0, 1, (2, 200))
    np.testing.assert_allclose(audit.bank.synthesise(*audit.bank.analyse(latent)), latent, atol=0.01)
    assert audit.bank.latent_rate == 50 and audit.figures["collapse_alone"].of["own"].n == 10
    assert audit.figures["kernel_narrowest_hz"].of["own"].value > 0
    assert "What to change" in (tmp_path / "audit.html").read_text("utf-8")


def command(*words):
    return CliRunner().invoke(app, ["codec", "audit", *map(str, words)], catch_exceptions=False).stdout


@pytest.mark.slow
def test_the_command_compares_codecs_on_ones_own_audio_and_exports(small_audit, tmp_path, monkeypatch):
    monkeypatch.setattr("sonoprism.codec.audit.running.QUICK", replace(TINY, signals_per_rate=0))
    small_audit.save(tmp_path / "earlier")
    seconds = np.arange(4 * 8000) / 8000
    # At 50 frames a second, the first three share an alias.
    write_audio(
        tmp_path / "mine.wav", sum(0.1 * np.sin(2 * np.pi * f * seconds) for f in (210, 410, 610, 823)), 8000
    )
    out, codecs = tmp_path / "out", [f"{EXAMPLE}:build", "log-mel", tmp_path / "earlier"]
    said = command(*codecs, "-o", out, "--audio", tmp_path / "mine.wav")
    assert "50.0% of its strongest partials collapse" in " ".join(said.split()) and "only in phase" in said
    page = (out / "audit.html").read_text("utf-8")
    assert "<th>log-mel</th><th>=small</th><th>=small, random</th>" in page and "mine.wav, SHA-256" in page
    assert all((out / link).is_file() for link in re.findall(r'<a href="(.*?)"', page))
    rows = list(csv.DictReader((out / "3-small" / "figures.csv").read_text().splitlines()))
    assert (
        rows[0]["codec"] == "'=small" and float(rows[0]["value"]) == small_audit.data["collapse"]["predicted"]
    )
    with pytest.raises(SonoprismError, match="holds a comparison"):
        command(out, "-o", tmp_path / "again")


def test_plots_export_as_svg_and_pdf(small_audit, tmp_path, monkeypatch):
    plots = pages.audit_plots
    monkeypatch.setattr(pages, "audit_plots", lambda data: {"curve": plots(data)["curve"]})
    small_audit.save(tmp_path / "earlier")
    for folder in ("one", "two"):
        command(tmp_path / "earlier", "-o", tmp_path / folder, "--plots", "svg", "--plots", "PDF")
    for name, mark in (("plot-curve.svg", b"<svg"), ("plot-curve.pdf", b"%PDF")):
        assert (
            mark in (drawn := (tmp_path / "one" / name).read_bytes())
            and drawn == (tmp_path / "two" / name).read_bytes()
        )


def test_bad_input_is_refused_before_any_work(tmp_path):
    write_audio(tmp_path / "silent.wav", np.zeros(8000), 8000)
    (tmp_path / "audit.json").write_text('{"format_version": 1}')
    for words, message in (
        (["stft", "--audio", tmp_path / "silent.wav"], "no 0.5 s of sound"),
        (["stft", "--audio", tmp_path / "absent.wav"], "absent.wav"),
        (["stft", "--plots", "png"], "svg or pdf"),
        (["stft", "--bandwidth", 6], "takes no bandwidth"),
        (["stft", "mimo"], "Unknown codec"),
        ([tmp_path], "Can't read"),
    ):
        with pytest.raises(SonoprismError, match=message):
            command(*words, "-o", tmp_path / "out")
    assert not list(tmp_path.glob("out/*"))
