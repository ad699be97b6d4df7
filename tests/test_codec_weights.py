"""On published weights. These skip when the hub is out of reach."""

from functools import cache
from pathlib import Path

import numpy as np
import pytest

from sonoprism.codec import GaborBank, edit_pitch, load_codec
from sonoprism.codec.audit.collapse import measure_collapse
from sonoprism.codec.audit.probing import Probe
from sonoprism.codec.audit.refactoring import sample_latents
from sonoprism.codec.audit.trials import draw_trials
from sonoprism.codec.geometry.presets import PRESETS
from sonoprism.errors import AudioError, ModelError

pytestmark = pytest.mark.slow
pytest.importorskip("transformers")

RATE = 24000
NOTES = Path(__file__).parents[2] / "shared" / "corpus" / "notes"


@cache
def published(name, quantize=True):
    try:
        return load_codec(name, quantize=quantize)
    except ModelError as error:
        if "Can't download" not in str(error):
            raise
        pytest.skip(str(error))


@pytest.mark.parametrize("name", ["mimi", "wav2vec2"])
def test_the_gradient_confirms_the_preset(name):
    codec, field = published(name), PRESETS[name].geometry.receptive_field
    assert codec.geometry.receptive_field == codec.gradient_support(local=True) == field


def test_mimi_collapses_as_predicted():
    figures = measure_collapse(Probe(published("mimi")), 6, 0, lambda: None)
    assert figures["r_alone"] >= 0.98 and figures["r_control"] < 0.3


def test_glrf_restores_mimis_latent():
    bank = GaborBank.fit(25, 1.0)
    for latent in sample_latents(published("mimi"), 0):
        assert np.mean((bank.synthesise(*bank.analyse(latent)) - latent) ** 2) < 1e-4 * latent.var(-1).mean()


@pytest.mark.parametrize("quantize", [True, False])
def test_mimi_replaces_a_tone(quantize):
    for trial in draw_trials(2, 0) + draw_trials(1, 0, shared_alias_at=25):
        codec = published("mimi", quantize)
        result = edit_pitch(
            codec,
            trial.mixture(RATE),
            trial.source,
            trial.target,
            sample_rate=RATE,
            harmonic=False,
            compare=False,
        )
        assert trial.succeeded(result.audio, RATE) and result.outcome == "worked"


def test_mimi_moves_a_plucked_note():
    seconds = np.arange(2 * RATE) / RATE
    note = sum(
        0.1 / k * np.sin(2 * np.pi * 220 * k * seconds + k * k) * np.exp(-k * seconds / 3)
        for k in range(1, 9)
    )
    audio = edit_pitch(published("mimi"), note, "A3", "C4", sample_rate=RATE).audio
    lags = np.arange(60, 150)
    period = lags[np.argmax([audio[lag:] @ audio[:-lag] for lag in lags])]
    assert RATE / period == pytest.approx(261.6, rel=0.01)


def test_mimi_cannot_reproduce_a_high_tone():
    tone = 0.07 * np.sin(2 * np.pi * 440 * np.arange(2 * RATE) / RATE)
    result = edit_pitch(published("mimi"), tone, 440, 5013, sample_rate=RATE)
    assert result.outcome != "worked" and "can't reproduce" in result.explanation


@pytest.mark.skipif(not NOTES.is_dir(), reason="needs the NSynth notes")
@pytest.mark.parametrize(
    ("name", "old", "new"),
    [("brass_acoustic_006-055-050", 196.0, 246.9), ("string_acoustic_057-069-075", 440.0, 523.3)],
)
def test_mimi_moves_a_real_note_and_refuses_its_octave(name, old, new):
    result = edit_pitch(published("mimi"), NOTES / f"{name}.flac", old, new, compare=False)
    power = np.abs(np.fft.rfft(result.audio[0])) ** 2
    hertz = np.fft.rfftfreq(result.audio.shape[1], 1 / result.sample_rate)
    left, moved = (power[np.abs(hertz / pitch - 2) < 0.06].sum() for pitch in (old, new))
    assert result.outcome == "worked" and left < 0.03 * moved
    with pytest.raises(AudioError, match=r"It has (G3|A4)"):
        edit_pitch(published("mimi"), NOTES / f"{name}.flac", 2 * old, 2 * new)
