"""Geometry, predicted collapse, design and the Gabor bank: everything that needs no encoder."""

import json
import math
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import save_file
from typer.testing import CliRunner

from sonoprism.cli import app
from sonoprism.codec import GaborBank, Geometry, rank_schedules
from sonoprism.codec.audit.bandwidth import circular_width
from sonoprism.codec.audit.running import FULL
from sonoprism.codec.geometry.aliasing import alias, collapse, predicted_collapse
from sonoprism.codec.geometry.layers import parse_layers
from sonoprism.codec.geometry.pitch import parse_pitch
from sonoprism.codec.geometry.signals import FAMILIES, draw_signals
from sonoprism.errors import ModelError, SonoprismError


def run(*words):
    return CliRunner().invoke(app, ["codec", *words], catch_exceptions=False).stdout


@pytest.mark.parametrize(
    ("name", "hop", "rate", "field", "bound", "unstrided"),
    [
        ("facebook/encodec_24khz", 320, 75, 2718, 8.83, 55),
        ("dac_44khz", 512, 86.13, 7978, 5.53, 361),
        ("dac-24khz", 320, 75, 5314, 4.52, 355),
        ("DAC-16kHz", 320, 50, 5314, 3.01, 355),
        ("oobleck", 2048, 21.53, 31818, 1.39, 446),
        ("mimi", 960, 25, 4280, 5.61, 59),
        ("wav2vec2", 320, 50, 400, 40, 20),
    ],
)
def test_published_geometries(name, hop, rate, field, bound, unstrided):
    figures = json.loads(run("geometry", name, "--json"))
    assert (figures["hop"], figures["receptive_field"], figures["unstrided_field"]) == (hop, field, unstrided)
    assert (figures["latent_rate"], figures["resolution_hz"]) == pytest.approx((rate, bound), abs=0.005)


def test_layers_are_shown_one_by_one():
    figures = json.loads(
        run("geometry", "--sample-rate", "16000", "--layers", "10:5, 3 : 2,3:1:4,", "--json")
    )
    assert [(layer["hop"], layer["receptive_field"]) for layer in figures["layers"]] == [
        (5, 10),
        (10, 20),
        (10, 100),
    ]
    assert "recurrent" in run("geometry", "encodec")


@pytest.mark.parametrize("text", ["", "7", "0:1", "3:-1", "3:1:1:1", "3.5:1", "a:b", "9999:9999," * 9, "²:1"])
def test_bad_layers_are_refused(text):
    with pytest.raises(SonoprismError):
        parse_layers(text)


@pytest.mark.parametrize(
    "words", [[], ["--layers", "3:1"], ["mimi", "--layers", "3:1", "--sample-rate", "8000"]]
)
def test_geometry_needs_exactly_one_description(words):
    with pytest.raises(SonoprismError, match="either a codec"):
        run("geometry", *words)


def test_geometry_and_design_do_not_import_torch():
    script = (
        "import sys; from sonoprism.cli import app\n"
        "app(['codec', 'geometry', 'mimi'], standalone_mode=False); assert 'numpy' not in sys.modules\n"
        "app(['codec', 'design', '--sample-rate', '16000'], standalone_mode=False)\n"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)


@pytest.mark.parametrize(
    ("text", "hertz"),
    [("A4", 440), (" a4", 440), ("C#4", 277.18), ("Db4", 277.18), ("bb2", 116.54), ("B♭2", 116.54),
     ("B3", 246.94), ("440 Hz", 440), ("1.2kHz", 1200), (261.6, 261.6)],
)  # fmt: skip
def test_pitches(text, hertz):
    assert parse_pitch(text) == pytest.approx(hertz, abs=0.01)


@pytest.mark.parametrize("text", ["H4", "A", "-440", "0", "nan", "inf", "1,200", ""])
def test_bad_pitches_are_refused(text):
    with pytest.raises(SonoprismError, match="pitch"):
        parse_pitch(text)


@given(st.integers(1, 200), st.integers(1, 24), st.integers(1, 30))
def test_collapse_of_harmonics_matches_the_closed_form(numerator, denominator, count):
    period = denominator // math.gcd(numerator, denominator)
    classes = min(count, period // 2) + (count >= period)
    harmonics = 75 * numerator / denominator * np.arange(1, count + 1)
    assert collapse(alias(harmonics, 75)) == pytest.approx(1 - classes / count)


def test_a_class_does_not_chain():
    assert collapse([1.0, 1.4, 1.8], seconds=2) == pytest.approx(1 / 3)


def test_48_khz_is_worse_only_for_round_frequencies():
    def mean(family, sample_rate):
        return predicted_collapse(draw_signals(family, 200, components=(8,)), sample_rate / 320).mean()

    assert mean("round", 48000) > 0.35 > 0.05 > mean("round", 44100)
    assert mean("continuous", 48000) == pytest.approx(mean("continuous", 44100), abs=0.02)


def test_the_full_audit_has_643_different_signals():
    assert len({each for name in FAMILIES for each in draw_signals(name, FULL.signals_per_family)}) >= 643


def test_design_ranks_by_collapse_and_its_layers_read_back():
    ranked = rank_schedules(48000, "round", 150)
    assert ranked[0].collapse < 0.01 < 0.25 < ranked[-1].collapse
    assert ranked[-1].hop == 320
    for schedule in ranked:
        geometry = Geometry(48000, parse_layers(schedule.layers))
        assert geometry.hop == schedule.hop == math.prod(schedule.strides)
        assert schedule.frame_ms + 2 * schedule.look_ahead_ms == pytest.approx(geometry.receptive_field / 48)
    causal = json.loads(run("design", "--sample-rate", "48000", "--causal", "--json"))
    assert {schedule["look_ahead_ms"] for schedule in causal["schedules"]} == {0}
    assert "Kernels: 7" in run("design", "--sample-rate", "48000")


@pytest.mark.parametrize(
    "options",
    [
        {"family": "x"},
        {"style": "x"},
        {"blocks": 1},
        {"blocks": 99},
        {"latent_rate": 0},
        {"tolerance": math.nan},
    ],
)
def test_impossible_designs_are_refused(options):
    with pytest.raises(SonoprismError):
        rank_schedules(48000, **options)


@given(st.floats(10, 150), st.floats(0.5, 40), st.integers(2, 200))
def test_gabor_round_trip(rate, width, frames):
    latent = 5 + np.random.default_rng(frames).normal(size=(3, frames))
    bank = GaborBank.fit(rate, width)
    error = bank.synthesise(*bank.analyse(latent)) - latent
    assert 10 * np.log10(latent.var(-1).mean() / np.mean(error**2)) > 60


def test_a_tone_lands_in_the_bin_of_its_alias_and_band_is_a_masked_round_trip():
    bank = GaborBank.fit(25, 1.0)
    latent = np.sin(2 * np.pi * 444.2 * np.arange(200) / 25)[None]
    coefficients, means = bank.analyse(latent)
    assert bank.centres[np.abs(coefficients[0]).sum(-1).argmax()] == pytest.approx(5.8, abs=0.1)
    assert circular_width(bank.kernels[3], 25, 4096) == pytest.approx(1, abs=0.01)
    bins = bank.bins_near(444.2, 1.5)
    assert bank.band(latent - means, bins) == pytest.approx(bank.synthesise(coefficients * bins[:, None], 0))


def test_a_bank_is_saved_and_loaded(tmp_path):
    bank, path = GaborBank.fit(44100 / 512, 1.0), tmp_path / "bank.safetensors"
    bank.save(path)
    loaded = GaborBank.load(path)
    assert np.array_equal(loaded.kernels, bank.kernels) and np.array_equal(loaded.inverse, bank.inverse)
    save_file({"weight": np.zeros(1)}, path)
    with pytest.raises(ModelError, match="not a Sonoprism Gabor bank"):
        GaborBank.load(path)
    path.write_text("text")
    with pytest.raises(ModelError, match="Can't read"):
        GaborBank.load(path)
