import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile

from sonoprism.data.layouts import load_manifest, load_sounds, scan_corpus
from sonoprism.data.manifest import Item
from sonoprism.data.reading import read_clip
from sonoprism.errors import DataError

IDS = ("0001", "a.b")


def write(path, samples=800, rate=8000, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, np.random.default_rng(0).uniform(-0.5, 0.5, samples), rate, **options)
    return path


def make_set(root, *folders):
    for folder in folders:
        for name in IDS:
            write(root / folder / f"{name}.wav")
    return root


def items(root, mixture, *sources):
    return tuple(
        Item(n, tuple(root / s / f"{n}.wav" for s in sources), root / mixture / f"{n}.wav", None, 8000, 800)
        for n in IDS
    )


VOICEBANK = "noisy_trainset_28spk_wav clean_trainset_28spk_wav"
LIBRIMIX = "mix_clean mix_both mix_single s1 s2 noise"
WHAMR = "mix_both_reverb mix_clean_anechoic mix_single_reverb s1_anechoic s2_anechoic s1_reverb s2_reverb"


@pytest.mark.parametrize(
    ("folders", "given", "expected"),
    [
        ("mix s1 s2", "", "mix s1 s2"),
        ("mix s1 s2 s3", "mix", "mix s1 s2 s3"),
        ("mix s1 noise", "", "mix s1"),
        ("noisy clean", "", "noisy clean"),
        ("Noisy Clean", "", "Noisy Clean"),
        ("Mix S1 S2", "", "Mix S1 S2"),
        (f"{VOICEBANK} trainset_28spk_txt", "", VOICEBANK),
        (f"{VOICEBANK} noisy_testset_wav clean_testset_wav", "noisy_trainset_28spk_wav", VOICEBANK),
        (LIBRIMIX, "", "mix_clean s1 s2"),
        (LIBRIMIX, "mix_both", "mix_both s1 s2"),
        (LIBRIMIX, "mix_single", "mix_single s1"),
        (WHAMR, "", "mix_both_reverb s1_anechoic s2_anechoic"),
        (WHAMR, "mix_single_reverb", "mix_single_reverb s1_anechoic"),
    ],
)
def test_mixture_folders(folders, given, expected, tmp_path):
    make_set(tmp_path, *folders.split())
    assert load_manifest(tmp_path / given).items == items(tmp_path, *expected.split())


@pytest.mark.parametrize(
    "pairs",
    [
        {
            "book_1_snr5_fileid_1": "clean_fileid_1",
            "clnsp9_fan_snr0_fileid_10": "clean_fileid_10",
        },  # DNS 2020
        {"a_snr0_fileid_1": "clean_fileid_1", "a_snr9_fileid_1": "clean_fileid_1"},
        {"a_noisy": "a_clean", "noisy-b": "b"},
        {"a_fileid_1": "a_fileid_1", "b_fileid_1": "b_fileid_1"},
    ],
)
def test_pairs_whose_names_differ(pairs, tmp_path):
    expected = {
        write(tmp_path / f"noisy/{noisy}.wav"): (write(tmp_path / f"clean/{clean}.wav"),)
        for noisy, clean in pairs.items()
    }
    write(tmp_path / "noise/noise_fileid_1.wav")
    assert {item.mixture: item.sources for item in load_manifest(tmp_path).items} == expected
    write(tmp_path / "noisy/alone_fileid_2.wav")
    write(tmp_path / "clean/clean_fileid_3.wav")
    assert [problem.id for problem in scan_corpus(tmp_path)[1]] == ["alone_fileid_2", "clean_fileid_3"]


@pytest.mark.parametrize(
    ("folders", "message"),
    [
        ("noisy_trainset_28spk_wav clean_testset_wav", "no clean_trainset_28spk_wav/"),
        ("clean noise", "noise/ among its speakers"),
    ],
)
def test_noise_is_never_taken_for_a_speaker(folders, message, tmp_path):
    with pytest.raises(DataError, match=message):
        load_manifest(make_set(tmp_path, *folders.split()))


def test_spellings_of_a_name_are_one_speaker(tmp_path):
    names = ["Ann Lé", "ann lé", "ANN  LE\u0301", "Anne"]
    rows = [f"{write(tmp_path / f'{n}.wav').name},{name}" for n, name in enumerate(names)]
    (tmp_path / "list.csv").write_text("\n".join(["path,speaker", *rows]), encoding="utf-8")
    assert [item.speaker for item in load_manifest(tmp_path / "list.csv").items] == ["Ann Lé"] * 3 + ["Anne"]


def test_folders_without_inode_numbers(tmp_path, monkeypatch):
    """WebDAV and SSHFS-Win give every file the number 0."""

    def numberless(stat):
        def call(*arguments, **options):
            mode, _, *rest = stat(*arguments, **options)
            return os.stat_result([mode, 0, *rest])

        return call

    make_set(tmp_path, "ann/book/chapter", "bo")
    for name in "stat", "lstat":
        monkeypatch.setattr(os, name, numberless(getattr(os, name)))
    assert [item.speaker for item in load_manifest(tmp_path).items] == ["ann", "ann", "bo", "bo"]


def test_speaker_folders(tmp_path):
    for name in "ann/chapter/1.flac", "ann/2.WAV", "ann/._2.wav", ".cache/x.wav", "../elsewhere/3.wav":
        write(tmp_path / "voices" / name)
    (tmp_path / "voices/ann/notes.txt").write_text("not audio")
    (tmp_path / "voices/ann/loop").symlink_to(tmp_path / "voices")
    (tmp_path / "voices/bo").symlink_to(tmp_path / "elsewhere")
    found = [(i.id, i.speaker, i.mixture) for i in load_manifest(tmp_path / "voices").items]
    assert found == [
        ("ann/2.WAV", "ann", None),
        ("ann/chapter/1.flac", "ann", None),
        ("bo/3.wav", "bo", None),
    ]


def test_loose_files_are_sounds_but_not_speakers(tmp_path):
    paths = [write(tmp_path / "deep/er/fan.flac"), write(tmp_path / "rain.wav")]
    assert [item.sources[0] for item in load_sounds(tmp_path).items] == paths
    with pytest.raises(DataError, match=r"rain\.wav has no speaker"):
        load_manifest(tmp_path)


@pytest.mark.parametrize(
    ("folders", "named"),
    [
        ("wav8k/min/tt/mix wav8k/min/tt/s1", "wav8k/min/tt"),
        (f"{VOICEBANK} noisy_testset_wav clean_testset_wav", "noisy_testset_wav, .*noisy_trainset_28spk_wav"),
        ("dns/no_reverb/noisy dns/no_reverb/clean", "dns/no_reverb"),
        ("train-clean-100/19 test-clean/61", "train-clean-100"),
        ("speech/train/ann speech/test/bo noise", "speech/train"),
    ],
)
def test_the_root_of_a_corpus_is_not_taken_for_speakers(folders, named, tmp_path):
    with pytest.raises(DataError, match=f"Name one: .*{named}"):
        load_manifest(make_set(tmp_path, *folders.split()))


def test_the_check_names_every_bad_file(tmp_path):
    for name in "good", "lost", "orphan", "short", "rate", "junk", "empty", "cut", "lossy":
        for folder in "mix", "s1":
            write(tmp_path / folder / f"{name}.{'flac' if name == 'cut' else 'wav'}", 16000)
    (tmp_path / "s1/lost.wav").unlink()
    (tmp_path / "mix/orphan.wav").unlink()
    write(tmp_path / "s1/short.wav", 15999)
    write(tmp_path / "s1/rate.wav", 16000, 16000)
    (tmp_path / "s1/junk.wav").write_text("not audio")
    write(tmp_path / "mix/empty.wav", 0)
    os.truncate(tmp_path / "s1/cut.flac", 20000)
    write(tmp_path / "mix/lossy.wav", 16000, format="MP3")
    manifest, problems = scan_corpus(tmp_path)
    assert [item.id for item in manifest.items] == ["good"]
    assert [problem.reason.removeprefix(f"{tmp_path}/") for problem in problems] == [
        "s1/cut.flac is truncated",
        "mix/empty.wav is empty",
        "s1/junk.wav is unreadable: it is damaged, or is not WAV, FLAC or Ogg",
        "mix/lossy.wav is MPEG Layer III, which can't be cut exactly. Convert it to FLAC",
        "s1/lost.wav is missing",
        "mix/orphan.wav is missing",
        "s1/rate.wav is at 16000 Hz, but its mixture is at 8000 Hz",
        "s1/short.wav has 15999 samples, but its mixture has 16000",
    ]
    with pytest.raises(DataError, match=r"8 of 9 items .*cut\.flac.*short\.wav"):
        load_manifest(tmp_path)


def test_librimix_metadata_follows_its_corpus(tmp_path):
    split = make_set(tmp_path / "old/min/dev", *LIBRIMIX.split())
    rows = [
        f"{n},{','.join(f'{split}/{f}/{n}.wav' for f in ('mix_both', 's1', 's2', 'noise'))},800" for n in IDS
    ]
    table = Path("min/metadata/mixture_dev_mix_both.csv")
    (tmp_path / "old" / table).parent.mkdir()
    header = "mixture_ID,mixture_path,source_1_path,source_2_path,noise_path,length"
    (tmp_path / "old" / table).write_text("\n".join([header, *rows]))
    shutil.copy(tmp_path / "old" / table, tmp_path / "copy.csv")
    assert load_manifest(tmp_path / "copy.csv").items == items(split, "mix_both", "s1", "s2")
    (tmp_path / "old").rename(tmp_path / "new")
    assert load_manifest(tmp_path / "new" / table).items == items(
        tmp_path / "new/min/dev", "mix_both", "s1", "s2"
    )


CSV = "id,mixture,source_1,source_2\n" + "".join(f"{n},m/{n}.wav,x/{n}.wav,y/{n}.wav\n" for n in IDS)


@pytest.mark.parametrize(
    "text",
    [
        CSV,
        "\ufeff" + CSV.replace("\n", "\r\n"),
        CSV.replace(",", ";"),
        CSV.replace(",", "\t"),
        CSV.replace(",", " , "),
        CSV.replace("/", "\\"),
        CSV.replace("\n", ",\n,,,,\n\n"),
        "My mixtures, May\n\n" + CSV,
        CSV.replace("id,mixture,source_1,source_2", '"ID","Mix path","S1","Source 2 file"'),
    ],
)
def test_csv_as_people_save_it(text, tmp_path):
    (make_set(tmp_path, "m", "x", "y") / "list.csv").write_bytes(text.encode())
    assert load_manifest(tmp_path / "list.csv").items == items(tmp_path, "m", "x", "y")
    with pytest.raises(DataError, match=r"Name one: .*list\.csv"):
        load_manifest(tmp_path)


def test_csv_of_speakers(tmp_path):
    path = write(tmp_path / "one, two.wav")
    (tmp_path / "list.csv").write_text('Speaker,text,File\n007,hello,"one, two.wav"\n')
    assert load_manifest(tmp_path / "list.csv").items == (
        Item("one, two.wav", (path,), None, "007", 8000, 800),
    )


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (CSV.partition("\n")[2].encode(), "needs a header"),
        (CSV.replace("source_2", "source_3").encode(), "one column for source_2, and has 0"),
        (CSV.replace("source_2", "s1").encode(), "one column for source_1, and has 2"),
        (CSV.replace(",y/a.b.wav", "").encode(), "line 3 has no source_2"),
        (CSV.replace("m/a.b", "m/a,b").encode(), "line 3 has more cells"),
        (CSV.replace("a.b,", "0001,").encode(), "line 3 repeats 0001"),
        (CSV.replace("m/a.b.wav", "sox a.wav - |").encode(), "line 3 is a shell command"),
        (CSV.partition("\n")[0].encode(), "has no recordings"),
        (CSV.encode("utf-16"), "not UTF-8"),
    ],
)
def test_csv_errors(data, message, tmp_path):
    (tmp_path / "list.csv").write_bytes(data)
    with pytest.raises(DataError, match=message):
        load_manifest(tmp_path / "list.csv")


@pytest.fixture
def espnet(tmp_path):
    make_set(tmp_path / "my audio", "wav", "spk1", "spk2")
    folder = tmp_path / "dump/raw/dev"
    folder.mkdir(parents=True)
    for name, order in ("wav", IDS), ("spk1", IDS[::-1]), ("spk2", IDS):
        (folder / f"{name}.scp").write_text("".join(f"{n} my audio/{name}/{n}.wav\n" for n in order))
    return folder


def test_scp_files_are_joined_by_id_from_any_working_directory(espnet, tmp_path, monkeypatch):
    assert load_manifest(espnet).items == items(tmp_path / "my audio", "wav", "spk1", "spk2")
    (tmp_path / "work").mkdir()
    (tmp_path / "my audio").rename(tmp_path / "work/my audio")
    monkeypatch.chdir(tmp_path / "work")
    assert load_manifest(espnet / "wav.scp").items == items(Path("my audio"), "wav", "spk1", "spk2")


@pytest.mark.parametrize(
    ("file", "text", "message"),
    [
        ("wav.scp", "0001 touch ran |", "line 1 is a shell command"),
        ("wav.scp", "0001 data.ark:17", "Kaldi archive"),
        ("wav.scp", "0001 a.wav\n0001 b.wav", "line 2 repeats"),
        ("wav.scp", "a.wav", "needs an id"),
        ("wav.scp", "0001 a.wav", "ids that wav.scp lacks, such as a.b"),
        ("spk2.scp", "0001 a.wav", "lacks 1 of the ids in wav.scp, such as a.b"),
        ("segments", "", "segments file"),
    ],
)
def test_scp_errors(file, text, message, espnet, monkeypatch):
    monkeypatch.chdir(espnet)
    (espnet / file).write_text(text)
    with pytest.raises(DataError, match=message):
        load_manifest(espnet)
    assert not (espnet / "ran").exists()


def test_clips_are_exact_slices_of_the_first_channel(tmp_path):
    path = write(tmp_path / "stereo.flac", (800, 2))
    whole = soundfile.read(path, dtype="float32")[0][:, 0]
    for start, samples in (0, None), (100, 50), (790, 50), (900, 5):
        np.testing.assert_array_equal(read_clip(path, start, samples), whole[start:][:samples], strict=True)


def test_corpora_need_neither_pyav_nor_torch():
    script = "import sys, sonoprism.data.layouts; print({'av', 'torch'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
