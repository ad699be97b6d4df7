"""Reading files as people bring them, and writing them back."""

import os

import av
import numpy as np
import pytest
import soundfile
from audio_helpers import encode, make, mux, read, snr, spans, speech
from hypothesis import given
from hypothesis import strategies as st

from sonoprism.audio import TruncatedError, read_audio, resample, write_audio
from sonoprism.audio.reader import AudioFile
from sonoprism.audio.stream import excerpt, windows
from sonoprism.errors import AudioError

FILES = [
    ("a.wav", "PCM_16", 44100, 60),
    ("a.wav", "PCM_U8", 8000, 15),
    ("a.wav", "ULAW", 8000, 30),
    ("a.wav", "GSM610", 8000, 10),
    ("a.wav", "PCM_24/WAVEX", 96000, 100),
    ("a.wav", "PCM_24/RF64", 48000, 100),
    ("a.wav", "DOUBLE", 22050, 120),
    ("a.aiff", "PCM_16", 44100, 60),
    ("a.w64", "PCM_16", 16000, 60),
    ("a.caf", "PCM_24", 16000, 100),
    ("a.mkv", "flac", 48000, 60),
    ("a.flac", "PCM_24", 44100, 100),
    ("a.ogg", "VORBIS", 44100, 15),
    ("a.mp3", "libmp3lame", 48000, 15),
    ("a.opus", "libopus", 48000, 15),
    ("a.m4a", "aac", 48000, 15),
    ("a.webm", "libopus", 48000, 15),
]


@pytest.mark.parametrize(("name", "codec", "rate", "floor"), FILES)
def test_formats_are_read_in_full_and_in_part_with_no_delay(tmp_path, name, codec, rate, floor):
    audio = make(tmp_path / name, codec, rate)
    whole, read_rate = read_audio(tmp_path / name)
    assert (whole.shape, whole.dtype, read_rate) == ((1, len(audio)), np.float32, rate)
    assert snr(whole[0], audio) > floor
    start = round(2.3 * rate) + 1
    part, notices = read(tmp_path / name, start=start / rate, duration=1000 / rate)
    assert snr(part, whole[:, start : start + 1000]) > 50 and not notices


@pytest.mark.parametrize(("name", "codec", "rate", "floor"), [f for f in FILES if f[0] != "a.m4a"])
def test_a_truncated_file_is_refused_with_a_duration_that_works(tmp_path, name, codec, rate, floor):
    audio = make(path := tmp_path / name, codec, rate)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    for start in 0, 0.55:
        with pytest.raises(TruncatedError, match=f"{name}: it is truncated") as caught:
            read(path, start=start)
        usable = caught.value.usable_seconds
        assert f"--duration {usable:.1f} " in str(caught.value) and 1.4 < start + usable < 2.5
        part, _ = read(path, start=start, duration=usable)
        assert snr(part[0], audio[round(start * rate) :][: round(usable * rate)]) > floor


@pytest.mark.parametrize(("name", "options"), [("a.mkv", {}), ("a.mp4", {"movflags": "faststart"})])
@pytest.mark.parametrize("share", [0.4, 0.5, 0.6, 0.7])
def test_a_cut_video_is_read_with_the_advised_duration(tmp_path, name, options, share):
    encode(path := tmp_path / name, "aac", [(0, speech(48000))], picture=3, container_options=options)
    path.write_bytes(path.read_bytes()[: round(path.stat().st_size * share)])
    with pytest.raises(TruncatedError) as caught:
        read(path)
    usable = caught.value.usable_seconds
    assert usable > 0.7 and read(path, duration=usable)[0].shape == (1, round(usable * 48000))


def test_an_m4a_that_was_cut_before_its_index_is_refused(tmp_path):
    make(path := tmp_path / "a.m4a", "aac")
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(AudioError, match="truncated"):
        read(path)


@pytest.mark.parametrize("subtype", ["PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE"])
def test_a_big_endian_wav_is_the_same_as_a_little_endian_one(tmp_path, subtype):
    audio = speech(16000)[:, None] * [1, -0.5]
    for endian in "BIG", "LITTLE":
        soundfile.write(tmp_path / f"{endian}.wav", audio, 16000, subtype, endian)
    for start in 0, 2.5:
        big, little = (read(tmp_path / f"{endian}.wav", start=start)[0] for endian in ("BIG", "LITTLE"))
        assert big.any() and np.array_equal(big, little)


@pytest.mark.parametrize("start", [1e308, float("inf"), float("nan"), -1, 1e7, 3.5])
def test_a_start_outside_the_file_is_one_clear_error(tmp_path, start):
    make(path := tmp_path / "a.flac", "PCM_16", 8000)
    with pytest.raises(AudioError, match="start"):
        read(path, start=start)


@pytest.mark.parametrize("duration", [1e308, float("inf")])
def test_a_huge_duration_takes_everything(tmp_path, duration):
    audio = make(path := tmp_path / "a.flac", "PCM_16", 8000)
    assert read(path, duration=duration)[0].shape == (1, len(audio))


@pytest.mark.parametrize("name", ["a.mkv", "a.mp4"])
def test_the_default_sound_stream_is_taken_and_another_can_be_chosen(tmp_path, name):
    audio = speech(48000)
    with av.open(path := tmp_path / name, "w") as container:
        streams = [container.add_stream("aac", 48000, layout="mono") for _ in range(2)]
        streams[1].disposition, streams[1].metadata["language"] = av.stream.Disposition.default, "fra"
        for stream, sound in zip(streams, [0 * audio, audio], strict=True):
            mux(container, stream, sound[None])
            container.mux(stream.encode(None))
    heard, notices = read(path)
    assert snr(heard[0], audio) > 15
    assert notices == ["took sound stream 2 of 2 (mono, fra); --stream takes another"]
    first, notices = read(path, stream=1)
    assert np.abs(first).max() < 1e-3 and not notices
    for missing in 0, 3, -1:
        with pytest.raises(AudioError, match=f"no sound stream {missing}; it has 2"):
            read(path, stream=missing)


@pytest.mark.parametrize("length", [0, 0xFFFFFFFF, 0x7FFFF000])
def test_a_wav_of_unknown_length_with_a_latin_1_tag_and_a_colon_in_its_name(tmp_path, length):
    audio = make(path := tmp_path / "take:1 100%d.wav", "PCM_16")
    data = path.read_bytes()
    tag = b"LIST\x10\0\0\0INFOINAM\4\0\0\0\xe9t\xe9\0"
    path.write_bytes(data[:36] + tag + b"data" + length.to_bytes(4, "little") + data[44:])
    assert snr(read(path)[0][0], audio) > 60


def test_joined_mp3s_of_different_rates_are_read_to_the_end(tmp_path):
    make(tmp_path / "a.mp3", "libmp3lame", 48000)
    make(tmp_path / "b.mp3", "libmp3lame", 32000)
    (tmp_path / "ab.mp3").write_bytes((tmp_path / "a.mp3").read_bytes() + (tmp_path / "b.mp3").read_bytes())
    audio, rate = read_audio(tmp_path / "ab.mp3")
    assert audio.shape[1] / rate == pytest.approx(6.02, abs=0.2)


@pytest.mark.parametrize(("name", "codec"), [("a.mkv", "pcm_s16le"), ("a.mkv", "aac"), ("a.mp4", "aac")])
def test_sound_that_starts_late_or_has_a_gap_stays_with_the_picture(tmp_path, name, codec):
    audio = speech(48000, 1.024)
    encode(tmp_path / name, codec, [(0.5, audio), (2.5, audio)], picture=4)
    (heard,), (notice,) = read(tmp_path / name)
    assert spans(notice) == [pytest.approx((1.52, 2.5), abs=0.05)]  # a late start is no fault
    for start in 24000, 120000:
        lags = np.correlate(heard[start + 9000 : start + 21000], audio[12000:18000])
        assert abs(lags.argmax() - 3000) <= 48  # Matroska counts in milliseconds
    assert not heard[80000:110000].any()


def test_a_headerless_file_needs_its_rate(tmp_path):
    audio = make(path := tmp_path / "call.ul", "ULAW/RAW", 8000)
    with pytest.raises(AudioError, match="--input-rate"):
        read_audio(path)
    file = AudioFile(path, 8000)
    assert file.rate == 8000 and snr(np.concatenate(list(file.blocks()), axis=1)[0], audio) > 30


@pytest.mark.parametrize("name", ["list.wav", "list.m3u8", "list.ffconcat"])
@pytest.mark.parametrize(
    "text",
    [
        "ffconcat version 1.0\nfile a.mp3\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:3\n#EXTINF:3,\na.mp3\n#EXT-X-ENDLIST\n",
    ],
)
def test_a_playlist_is_not_followed(tmp_path, name, text):
    make(tmp_path / "a.mp3", "libmp3lame")
    (tmp_path / name).write_text(text)
    with pytest.raises(AudioError, match="not an audio"):
        read_audio(tmp_path / name)


def day_long(path):
    soundfile.write(path, np.zeros(24 * 3600 * 10 + 10), 10, "PCM_U8")


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda path: None, "No such file"),
        (lambda path: path.touch(), "is empty"),
        (os.mkfifo, "not a regular file"),
        (lambda path: path.write_text("Minutes of the meeting\n" * 50), "not an audio"),
        (lambda path: encode(path, "", [], picture=1, format="mp4"), "no audio stream"),
        (lambda path: soundfile.write(path, np.zeros(0), 8000), "no samples"),
        (lambda path: soundfile.write(path, [0.1, np.nan], 8000, "FLOAT"), "NaN"),
        (lambda path: soundfile.write(path, np.zeros(800), 8000, "G721_32"), "G.721"),
        (lambda path: soundfile.write(path, np.zeros(800), 8000, "ULAW", "BIG"), "convert it to PCM"),
        (lambda path: soundfile.write(path, np.zeros((9, 65)), 8000), "65 channels"),
        (lambda path: soundfile.write(path, np.zeros(9), 768001), "768000"),
        (day_long, "24 hours"),
    ],
)
def test_bad_files_are_named_with_their_fault(tmp_path, write, message):
    write(tmp_path / "bad.wav")
    with pytest.raises(AudioError, match=f"bad.wav: .*{message}"):
        read_audio(tmp_path / "bad.wav")


@pytest.mark.parametrize(
    ("suffix", "channels", "rate", "written_rate", "floor"),
    [
        ("wav", 64, 8000, 8000, 200),
        ("wav", 1, 768000, 768000, 200),
        ("flac", 6, 44100, 44100, 100),
        ("mp3", 2, 44100, 44100, 15),
        ("mp3", 1, 16000, 16000, 15),
        ("mp3", 1, 96000, 48000, 15),
        ("opus", 2, 44100, 48000, 15),
    ],
)
def test_written_files_read_back_with_no_delay(tmp_path, suffix, channels, rate, written_rate, floor):
    audio = speech(rate) * np.linspace(1, 0.5, channels, dtype=np.float32)[:, None]
    write_audio(path := tmp_path / f"a:b.{suffix}", audio, rate)
    expected = resample(audio, rate, written_rate)
    heard, read_rate = read_audio(path)
    assert (heard.shape, read_rate) == (expected.shape, written_rate)
    assert soundfile.info(path).frames == expected.shape[1]
    assert snr(heard, expected) > floor


@pytest.mark.parametrize("suffix", ["wav", "flac"])
@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.int16, np.int32])
def test_integers_are_scaled_on_writing(tmp_path, suffix, dtype):
    limits, audio = np.iinfo(dtype), speech(8000)
    half = (limits.max - limits.min + 1) / 2
    write_audio(
        path := tmp_path / f"a.{suffix}", np.round((audio + 1.0) * half + limits.min).astype(dtype), 8000
    )
    assert np.abs(read_audio(path)[0][0] - audio).max() < max(1 / half, 1e-6)


@pytest.mark.parametrize(
    ("audio", "message"),
    [
        (np.array([0, 30000]), "int64 has no full scale"),
        (np.zeros((8000, 2)), r"\(8000, 2\); transpose"),
        (np.array([0, np.nan]), "NaN"),
        (np.zeros((0, 9)), "no channels"),
    ],
)
def test_an_array_that_can_not_be_written_leaves_no_file(tmp_path, audio, message):
    with pytest.raises(AudioError, match=message):
        write_audio(tmp_path / "a.flac", audio, 8000)
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")  # noqa: PTH110
@pytest.mark.parametrize("samples", [10, 100000])
def test_a_full_disk_is_an_error(tmp_path, samples):
    (tmp_path / "a.wav").symlink_to("/dev/full")
    with pytest.raises(AudioError, match="No space"):
        write_audio(tmp_path / "a.wav", np.zeros(samples), 8000)


cuts = st.lists(st.integers(0, 200), max_size=8).map(sorted)


@given(cuts, st.integers(2, 90), st.floats(0, 0.5), st.integers(0, 30))
def test_windows_cover_a_stream_however_it_is_cut(cuts, length, share, stretch):
    audio, overlap = np.arange(200.0)[None], int(length * share)
    first, *rest = windows(np.split(audio, cuts, axis=1), length, overlap, stretch)
    assert np.array_equal(np.concatenate([first, *(w[:, overlap:] for w in rest)], axis=1), audio)
    assert all(overlap < window.shape[1] <= length + stretch for window in rest)


@given(cuts, st.integers(0, 199), st.none() | st.integers(1, 300))
def test_an_excerpt_is_a_slice(cuts, skip, samples):
    audio = np.arange(200.0)[None]
    blocks = list(excerpt(np.split(audio, cuts, axis=1), skip, samples))
    assert np.array_equal(np.concatenate(blocks, axis=1), audio[:, skip:][:, :samples])
