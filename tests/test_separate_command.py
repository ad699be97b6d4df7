"""`sonoprism separate` and `enhance`: outputs, batches and bad input."""

import json
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch
from oracles import RATE, OracleNetwork, conversation, oracle_separator, snr

from sonoprism import Enhancer, Separator
from sonoprism.audio import read_audio, resample
from sonoprism.audio.reader import AudioFile
from sonoprism.audio.writer import AudioWriter
from sonoprism.cli import main

VOICES = conversation([0, 1, 0], turn=1.5, pause=1)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs the command in tmp_path, and gives its exit status, output and lines of errors."""

    def run(*arguments):
        monkeypatch.setattr("sys.argv", ["sonoprism", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit:
            main()
        output, errors = capsys.readouterr()
        return exit.value.code, output, errors.splitlines()

    monkeypatch.chdir(tmp_path)
    return run


@pytest.fixture
def oracle(monkeypatch):
    """Replaces the models, and counts how often they load."""
    loads = []
    enhancer = Enhancer(OracleNetwork(tracks=1, bands=2), engine="plain", device="cpu")
    monkeypatch.setattr(Separator, "load", lambda *a, **k: loads.append(a) or oracle_separator())
    monkeypatch.setattr(Enhancer, "load", lambda *a, **k: enhancer)
    return loads


def record(*names, audio=None):
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(name, VOICES.sum(0) if audio is None else audio.T, RATE)


def tree(folder):
    return sorted(str(path.relative_to(folder)) for path in Path(folder).rglob("*") if path.is_file())


def test_tracks_residual_and_labels(run, oracle):
    record("my talk.wav")
    assert run("separate", "my talk.wav", "-o", "out", "--residual")[0] == 0
    *tracks, residual = (read_audio(f"out/my talk_{end}.wav")[0][0] for end in (1, 2, "residual"))
    assert snr(tracks, VOICES) > 35
    assert np.allclose(sum(tracks) + residual, read_audio("my talk.wav")[0][0], atol=1e-6)
    rows = [line.split() for line in Path("out/my talk.rttm").read_text().splitlines()]
    assert [(len(row), row[1], row[7]) for row in rows] == [
        (10, "my_talk", f"my_talk_{n}") for n in (1, 2, 1)
    ]
    assert np.allclose(
        [[float(row[3]), float(row[4])] for row in rows], [[0, 1.5], [2.5, 1.5], [5, 1.5]], atol=0.1
    )
    manifest = json.loads(Path("out/my talk.json").read_text())
    assert [(t["label"], t["file"]) for t in manifest["tracks"]] == [
        (f"my_talk_{n}", f"my talk_{n}.wav") for n in (1, 2)
    ]
    assert sorted([*manifest["files"], "my talk.json"]) == sorted(p.name for p in Path("out").iterdir())


def test_a_part_keeps_its_place_in_the_timecode(run, oracle):
    with AudioWriter(Path("a.wav"), RATE, 1, timecode=3600 * RATE) as writer:
        writer.write(VOICES.sum(0, keepdims=True))
    run("separate", "a.wav", "-o", "out", "--start", 2.5, "--duration", 2)
    assert AudioFile("out/a_1.wav").timecode == 3602.5 * RATE
    assert snr(read_audio("out/a_1.wav")[0][0], VOICES[1, 20000:36000]) > 35


@pytest.mark.parametrize("format", ["wav", "flac", "mp3", "opus"])
def test_nothing_clips(run, oracle, format):
    soundfile.write("a.wav", 9 * VOICES.sum(0), RATE, "FLOAT")
    _, output, _ = run("separate", "a.wav", "-o", "out", "--format", format)
    gain = 10 ** (json.loads(Path("out/a.json").read_text())["gain_db"] / 20)
    tracks = np.stack([soundfile.read(f"out/a_{n}.{format}")[0] for n in (1, 2)])
    assert (gain == 1) == (format == "wav") == ("turned down" not in output)
    assert format == "wav" or np.abs(tracks).max() <= 1
    assert snr(tracks, 9 * gain * VOICES) > (35 if format in ("wav", "flac") else 10)


def test_each_channel_has_its_own_voice_first(run, oracle):
    record("a.wav", audio=np.array([[1, 0.3], [0.3, 1]]) @ VOICES)
    run("separate", "a.wav", "-o", "out", "--channel", "each")
    assert snr([read_audio(f"out/a_ch{n}_1.wav")[0][0] for n in (1, 2)], VOICES) > 35
    tracks = json.loads(Path("out/a.json").read_text())["tracks"]
    assert [(t["channel"], len(t["turns"])) for t in tracks] == [(1, 2), (1, 1), (2, 1), (2, 2)]


def test_enhance_keeps_the_channels(run, oracle):
    record("in/deep/a.flac", audio=np.stack([VOICES.sum(0), -VOICES.sum(0)]))
    assert run("enhance", "in", "-o", "out")[0] == 0
    assert tree("out") == ["deep/a.enhanced.json", "deep/a_enhanced.wav"]
    assert snr(read_audio("out/deep/a_enhanced.wav")[0], np.stack([VOICES[0], -VOICES[0]])) > 35


def test_a_batch_goes_on_past_bad_files(run, oracle):
    record("in/a.wav", "in/z/Z.WAV")
    record("in/short.wav", audio=np.full(20, 0.1))
    record("in/silent.wav", audio=np.zeros(RATE))
    for name in "in/empty.wav", "in/._a.wav", "in/notes.txt":
        Path(name).touch()
    status, _, errors = run("separate", "in", "missing.wav", "-o", "out")
    assert status == 1 and len(oracle) == 1
    assert [line for line in errors if not line.startswith("notice: ")] == [
        "error: missing.wav: No such file or directory",
        "error: in/empty.wav: the file is empty",
    ]
    assert [name for name in tree("out") if "json" in name] == [
        "a.json",
        "short.json",
        "silent.json",
        "z/Z.json",
    ]


@pytest.mark.parametrize("format", ["wav", "flac"])
def test_more_cores_write_the_same_files_and_lines(run, monkeypatch, format):
    monkeypatch.setattr(Separator, "load", lambda *_, threads, **k: oracle_separator(threads=threads))
    for number in range(5):
        record(f"in/{number}.wav", audio=VOICES.sum(0)[: (number + 1) * RATE])
    Path("in/2b.wav").write_text("not sound")
    record("in/long.wav", audio=resample(VOICES.sum(0), RATE, 2 * RATE))
    monkeypatch.setattr("sonoprism.cli.batch.SMALL_FILE", Path("in/long.wav").stat().st_size - 1)
    results = []
    for threads in 1, 3:
        lines = run("separate", "in", "-o", "out", "--format", format, "--threads", threads)
        results.append((lines, {name: Path("out", name).read_bytes() for name in tree("out")}))
        Path("out").rename(f"out{threads}")
    assert results[0] == results[1] and results[0][0][0] == 1 and "long.json" in results[0][1]


def test_inputs_with_one_stem_never_collide(run, oracle):
    names = "a.wav", "A.flac", "x/b.wav", "y/b.wav", "x/z/c.wav", "y/z/c.wav"
    record(*names)
    assert run("separate", *names, "a.wav", "-o", "out")[0] == 0
    stems = [path.stem for path in sorted(Path("out").glob("*.json"))]
    assert [stem[:2] if stem[0] == "c" else stem for stem in stems] == [
        "A_flac",
        "a_wav",
        "c_",
        "c_",
        "x_b",
        "y_b",
    ]


def test_other_settings_need_overwrite(run, oracle):
    record("a.wav")
    command = "separate", "a.wav", "-o", "out"
    run(*command)
    assert "already there" in run(*command)[1]
    assert "other settings (gate)" in run(*command, "--gate")[2][0]
    assert run(*command, "--overwrite", "--format", "flac")[0] == 0
    assert tree("out") == ["a.json", "a.labels.txt", "a.rttm", "a_1.flac", "a_2.flac"]


def test_a_voice_sample_is_never_replaced(run, oracle):
    record("a.wav")
    record("ann.wav", audio=VOICES[0])
    assert run("separate", "a.wav", "-o", ".", "--voice", "Ann=ann.wav")[0] == 0
    before = Path("a_Ann.wav").read_bytes()
    status, _, errors = run("separate", "a.wav", "-o", ".", "--voice", "Ann=a_Ann.wav", "--overwrite")
    assert status == 1 and "would replace the input a_Ann.wav" in errors[-1]
    assert Path("a_Ann.wav").read_bytes() == before


@pytest.mark.parametrize("name", ["a.rttm", "a.labels.txt"])
def test_turns_are_corrected_where_they_were_written(run, oracle, name):
    record("a.wav")
    run("separate", "a.wav", "-o", "out")
    turns = Path("out", name)
    turns.write_text(corrected := turns.read_text().replace("a_2", "Bo"))
    assert run("separate", "a.wav", "-o", "out", "--turns", turns, "--overwrite")[0] == 0
    assert tree("out") == ["a.json", "a.labels.txt", "a.rttm", "a_1.wav", "a_Bo.wav"]
    assert turns.read_text() == corrected and snr(read_audio("out/a_Bo.wav")[0][0], VOICES[1]) > 35


def test_other_files_and_inputs_are_never_replaced(run, oracle):
    record("a.wav", "b.wav", "b_1.wav")
    Path("a.json").write_text('["a transcript"]')
    assert "a.json already exists" in run("separate", "a.wav", "-o", ".")[2][0]
    before = Path("b_1.wav").read_bytes()
    assert "would replace the input" in run("separate", "b.wav", "b_1.wav", "-o", ".", "--overwrite")[2][0]
    assert Path("b_1.wav").read_bytes() == before


def test_outputs_are_not_taken_as_inputs(run, oracle):
    record("a.wav")
    run("separate", ".", "-o", ".", "--residual")
    run("enhance", ".", "-o", "sub")
    before = tree(".")
    assert run("separate", ".", "-o", ".", "--residual")[0] == 0
    assert run("separate", ".", "-o", ".", "--residual", "--overwrite")[0] == 0
    assert tree(".") == before
    assert run("enhance", "a_1.wav", "-o", "sub")[0] == 0 and "sub/a_1_enhanced.wav" in tree(".")
    assert run("separate", "sub/a_enhanced.wav", "-o", "sub")[0] == 0 and "sub/a_enhanced_1.wav" in tree(".")


def test_a_report_can_be_added_to_finished_outputs(run, oracle):
    record("a.wav")
    run("separate", "a.wav", "-o", "out")
    assert "a.html" in run("separate", "a.wav", "-o", "out", "--report")[1]
    assert "data:audio" in Path("out/a.html").read_text()


@pytest.mark.parametrize("calls", [1, 6, 12])
def test_cancelling_leaves_nothing(tmp_path, calls):
    class Cancelled(Exception):
        pass

    def cancel(completed, total, seen=[]):  # noqa: B006
        seen.append(completed)
        if len(seen) == calls:
            raise Cancelled

    record(tmp_path / "a.wav")
    with pytest.raises(Cancelled):
        oracle_separator().separate_file(tmp_path / "a.wav", tmp_path, format="mp3", progress=cancel)
    assert [path.name for path in tmp_path.iterdir()] == ["a.wav"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-o", "a.wav/out"], "can't write to"),
        (["-o", "-"], "only enhance writes to a pipe"),
        (["-o", "out", "--device", "cuda:99"], "no device 'cuda:99'"),
        (["-o", "out", "--channel", "left"], "channel must be"),
        (["-o", "out", "--start", "99"], "ends before"),
        (["-o", "out", "--start", "1e308"], "start must be"),
        (["-o", "out", "--stream", "2"], "stream 2"),
        (["-o", "out", "--raw", "--format", "mp3"], "float WAV"),
        (["-o", "out", "--engine", "plain", "--precision", "bf16"], "fast engine"),
    ],
)
def test_bad_settings_get_one_line(run, arguments, message):
    record("a.wav")
    status, _, errors = run("separate", "a.wav", *arguments)
    assert status == 1 and len(errors) == 1 and message in errors[0]
    assert tree(".") == ["a.wav"]


def test_raw_is_the_networks_own_output(run):
    record("a.wav")
    assert run("separate", "a.wav", "-o", "out", "--raw", "--threads", 1)[0] == 0
    network = Separator.load(device="cpu").network
    audio = resample(read_audio("a.wav")[0], RATE, network.config.sample_rate)
    with torch.no_grad():
        expected = network(torch.from_numpy(audio))[0].numpy()
    assert snr([read_audio(f"out/a_{n}.wav")[0][0] for n in (1, 2)], expected) > 80
