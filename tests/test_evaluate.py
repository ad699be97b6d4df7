import csv
import json
from pathlib import Path

import numpy as np
import pytest
import scipy.stats
import soundfile
import torch
from typer.testing import CliRunner

from sonoprism import metrics
from sonoprism.audio import resample
from sonoprism.checkpoint.native import build_network, save_checkpoint
from sonoprism.cli import app
from sonoprism.errors import SonoprismError
from sonoprism.evaluate import evaluate, load_scoring_set
from sonoprism.model.config import ModelConfig

RATE = 8000
GAINS_DB = {"a": 10, "b": 20, "c": 30}


def write(path, audio, rate=RATE):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, audio, rate, "FLOAT")


def run(*arguments):
    return CliRunner().invoke(app, ["evaluate", *arguments], catch_exceptions=False)


def report(*arguments):
    result = run(*arguments, "--json", "--metrics", "si-sdr")
    return result.exit_code, json.loads(result.stdout)


@pytest.fixture(autouse=True)
def tones(tmp_path, monkeypatch):
    """Orthogonal sources of equal power in data/, so that each estimate in out/ has a known gain."""
    monkeypatch.chdir(tmp_path)
    low, high = (0.3 * np.sin(2 * np.pi * hz * np.arange(RATE) / RATE) for hz in (200, 700))
    for name, gain in GAINS_DB.items():
        leak = 10 ** (-gain / 20)
        files = {"data/mix/": low + high, "data/s1/": low, "data/s2/": high}
        for folder, audio in files.items():
            write(f"{folder}{name}.wav", audio)
        write(f"out/{name}_1.wav", high + leak * low)
        write(f"out/{name}_2.wav", -0.5 * (low + leak * high))
    return low, high


def test_means_intervals_and_items():
    code, summary = report("data", "--estimates", "out", "--csv", "new/items.csv")
    assert (code, summary["items"], summary["scored"], summary["failures"]) == (0, 3, 3, [])
    low, high = scipy.stats.ttest_1samp([10, 20, 30], 0).confidence_interval()
    expected = {"mean": 20, "low": low, "high": high, "items": 3}
    assert summary["metrics"]["si_sdr_improvement"] == pytest.approx(expected, abs=1e-3)
    rows = list(csv.DictReader(Path("new/items.csv").read_text().splitlines()))
    assert {row["id"]: float(row["si_sdr_improvement"]) for row in rows} == pytest.approx(GAINS_DB, abs=1e-3)
    assert {row["tracks"] for row in rows} == {"s1=2 s2=1"}


def test_table_has_every_metric():
    lines = [line.split() for line in run("data", "--estimates", "out").stdout.splitlines()]
    assert {"SI-SDR", "SDR", "STOI", "PESQ"} <= {line[0] for line in lines if line}
    assert "20.00" in next(line for line in lines if line[:1] == ["SI-SDR"])


def test_estimates_in_folders_at_another_rate():
    for path in Path("out").iterdir():
        name, track = path.stem.split("_")
        write(f"other/s{track}/{name}.wav", resample(soundfile.read(path)[0], RATE, 16000)[:-9], 16000)
    assert report("data", "--estimates", "other")[1]["metrics"]["si_sdr"]["mean"] == pytest.approx(20, abs=1)


def test_enhanced_files_for_a_csv_whose_ids_stay_text():
    Path("list.csv").write_text("id,noisy,clean\n=1+1,data/mix/b.wav,data/s2/b.wav\n")
    Path("out/b_1.wav").rename("out/b_enhanced.wav")
    summary = report("list.csv", "--estimates", "out", "--csv", "items.csv")[1]
    assert summary["metrics"]["si_sdr"] == {"mean": pytest.approx(20), "low": None, "high": None, "items": 1}
    assert Path("items.csv").read_text().splitlines()[1].startswith("'=1+1,")


@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        (lambda: Path("out/b_1.wav").unlink(), "out/b_1.* is missing"),
        (lambda: Path("out/b_2.wav").rename("out/b_3.wav"), "out/b_2.* is missing"),
        (lambda: Path("data/s1/b.wav").unlink(), "data/s1/b.wav is missing"),
        (lambda: Path("out/b_1.wav").write_text("junk"), "b_1.wav"),
        (lambda: write("out/b_1.wav", np.ones(RATE // 2)), "lasts 0.50 s"),
        (lambda: write("out/b_1.wav", np.full(RATE, np.nan)), "NaN"),
        (lambda: write("data/s2/b.wav", np.full(RATE, np.inf)), "infinite"),
    ],
)
def test_an_item_that_cannot_be_scored_is_reported_everywhere(damage, reason):
    damage()
    code, summary = report("data", "--estimates", "out", "--csv", "items.csv")
    assert (code, summary["items"], summary["scored"]) == (1, 3, 2)
    assert [(failure["id"], reason in failure["reason"]) for failure in summary["failures"]] == [("b", True)]
    assert reason in Path("items.csv").read_text().splitlines()[2]
    assert reason in run("data", "--estimates", "out", "--metrics", "sdr").stderr


def test_silent_sources_have_no_score_and_silent_tracks_the_lowest():
    for name in "data/s1/a.wav", "data/s1/b.wav", "data/s2/b.wav", "out/c_1.wav":
        write(name, np.zeros(RATE))
    code, summary = report("data", "--estimates", "out")
    assert (code, summary["scored"]) == (0, 2)
    assert summary["metrics"]["si_sdr"]["mean"] == pytest.approx((10 + (30 - 100) / 2) / 2)
    assert [(note["id"], note["note"].partition(" is silent")[0]) for note in summary["notes"]] == [
        ("a", "source 1"),
        ("b", "source 1"),
        ("b", "source 2"),
        ("c", "track 1"),
    ]


def test_more_or_fewer_tracks_than_sources(tones):
    Path("out/a_2.wav").unlink()
    write("out/b_3.wav", sum(tones))
    write("out/c_3.wav", np.zeros(RATE))
    code, summary = report("data", "--estimates", "out", "--csv", "items.csv")
    assert (code, summary["counts"]) == (0, {"right": 1, "too_few": 1, "too_many": 1})
    assert summary["metrics"]["si_sdr"]["mean"] == pytest.approx(((10 - 100) / 2 + 20 + 30) / 3)
    assert summary["medians"]["si_sdr"] == pytest.approx(20)
    assert [(note["id"], note["note"].partition(",")[0]) for note in summary["notes"]] == [
        ("a", "source 1 has no track"),
        ("b", "track 3 matches no source"),
    ]
    assert "a,s1=none s2=1," in Path("items.csv").read_text()
    assert "right in 1 of 3" in run("data", "--estimates", "out", "--metrics", "si-sdr").stdout


def test_a_version_1_result_keeps_its_keys():
    summary = report("data", "--estimates", "out")[1]
    keys = "version items scored confidence metrics failures notes data model raw estimates"
    assert summary["version"] == 1 and summary.keys() >= set(keys.split())


def test_overwrite_replaces_only_a_table_of_scores():
    Path("list.csv").write_text("id,noisy,clean\nb,data/mix/b.wav,data/s2/b.wav\n")
    for name in "list.csv", "data/mix/b.wav", "out/b_1.wav", "out":
        with pytest.raises(SonoprismError, match="no table of scores"):
            report("list.csv", "--estimates", "out", "--csv", name, "--overwrite")
    report("data", "--estimates", "out", "--csv", "items.csv")
    with pytest.raises(SonoprismError, match="Add --overwrite"):
        report("list.csv", "--estimates", "out", "--csv", "items.csv")
    report("list.csv", "--estimates", "out", "--csv", "items.csv", "--overwrite")
    assert Path("items.csv").read_text().count("\n") == 2


def test_workers_give_the_same_scores(tones):
    def estimator(item, mixture):
        return np.stack(tones) + mixture / GAINS_DB[item.id]

    data = load_scoring_set(Path("data"))
    assert evaluate(data, estimator, ["sdr"], workers=2) == evaluate(data, estimator, ["sdr"])


@pytest.mark.parametrize("tracks", [1, 2])
def test_raw_scores_one_pass_of_the_network(tracks, tones):
    network = build_network(ModelConfig(tracks=tracks, dim=8, blocks=1, hidden=(8,), attention_dim=8)).eval()
    save_checkpoint(network, Path("tiny.safetensors"))
    if tracks == 1:
        Path("data/s2").rename("data/noise")
    outputs = network(torch.tensor(sum(tones), dtype=torch.float32)[None])[0].detach().numpy()
    sources = np.stack(tones[:tracks])
    matched = outputs[metrics.match_tracks(outputs, sources)]
    expected = np.mean(list(map(metrics.si_sdr, matched, sources, strict=True)))
    summary = report("data", "--model", "tiny.safetensors", "--raw")[1]
    assert summary["metrics"]["si_sdr"]["mean"] == pytest.approx(expected, abs=0.05)


def test_the_default_model_scores_the_same_as_the_files_that_it_writes(request):
    clip = request.config.rootpath / "examples/clip"
    assert CliRunner().invoke(app, ["separate", str(clip / "two_voices.flac"), "-o", "tracks"]).exit_code == 0
    direct, written = (
        report(str(clip / "clip.csv"), *options)[1]["metrics"]["si_sdr_improvement"]["mean"]
        for options in ([], ["--estimates", "tracks"])
    )
    assert direct == pytest.approx(written, abs=0.05)
    Path("tracks/two_voices_2.wav").unlink()
    assert report(str(clip / "clip.csv"), "--estimates", "tracks")[0] == 1  # lost, which is not a miscount


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("nowhere", "does not exist"),
        ("data --estimates data/s1 --model separator", "not both"),
        ("data --estimates out --raw", "not both"),
        ("data --estimates nowhere", "not a folder"),
        ("data --estimates voices", "has no estimates"),
        ("data --estimates out --metrics mos", "among si-sdr"),
        ("data --estimates out --csv data/mix/a.wav", "already exists"),
        ("data --model enhancer", "1 track, but .* 2 sources"),
        ("data --estimates out --collar 0.25", "--collar is for diarization"),
        ("data --stream 2", "--stream is for diarization"),
        ("data --speakers many", "a number from 1 to 20"),
        ("data --speakers 2 --raw", "takes no --speakers"),
        ("voices", "single voices"),
    ],
)
def test_mistakes(arguments, message, tones):
    write("voices/ann/1.wav", tones[0])
    with pytest.raises(SonoprismError, match=message):
        run(*arguments.split())
