"""Reading files as people bring them, and writing them back."""

import os
from fractions import Fraction

import av
import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from oracles import snr, voice

from sonoprism.audio import read_audio, resample, write_audio
from sonoprism.audio.reader import AudioFile
from sonoprism.audio.stream import excerpt, windows
from sonoprism.errors import AudioError


def speech(rate, seconds=3.01):
    """Never repeats, so that a delay shows."""
    return voice(0, seconds, rate) + resample(np.random.default_rng(0).normal(0, 0.05, 9000), 1000, rate)[
        : round(seconds * rate)
    ].astype(np.float32)


def encode(path, codec, spans, rate=48000, picture=0, **options):
    """Write (start in seconds, audio) spans, beside `picture` seconds of video."""
    with av.open(path, "w", **options) as container:
        sound = container.add_stream(codec, rate, layout="mono") if spans else None
        if picture:
            video = container.add_stream("mpeg4", 10, width=16, height=16)
            for index in range(10 * picture):
                frame = av.VideoFrame.from_ndarray(np.zeros((16, 16, 3), np.uint8), "rgb24")
                frame.pts = index
                container.mux(video.encode(frame))
            container.mux(video.encode(None))
        for start, audio in spans:
            for offset in range(0, len(audio), 1024):
                frame = av.AudioFrame.from_ndarray(audio[None, offset : offset + 1024], "flt", "mono")
                frame.rate, frame.pts = rate, round(start * rate) + offset
                frame.time_base = Fraction(1, rate)
                container.mux(sound.encode(frame))
        if sound:
            container.mux(sound.encode(None))


def make(path, codec, rate=48000):
    audio = speech(rate)
    if codec.isupper():
        subtype, _, format = codec.partition("/")
        soundfile.write(path, audio, rate, subtype, format=format or None)
    else:
        encode(path, codec, [(0, audio)], rate)
    return audio


FILES = [
    ("a.wav", "PCM_16", 44100, 60),
    ("a.wav", "PCM_U8", 8000, 15),
    ("a.wav", "ULAW", 8000, 30),
    ("a.wav", "GSM610", 8000, 10),
    ("a.wav", "PCM_24/WAVEX", 96000, 100),
    ("a.wav", "PCM_24/RF64", 48000, 100),
    ("a.wav", "DOUBLE", 22050, 120),
    ("a.aiff", "PCM_16", 44100, 60),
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
    read, read_rate = read_audio(tmp_path / name)
    assert (read.shape, read.dtype, read_rate) == ((1, len(audio)), np.float32, rate)
    assert snr(read[0], audio) > floor
    start = round(2.3 * rate) + 1
    part = np.concatenate(list(AudioFile(tmp_path / name).blocks(start, 1000)), axis=1)
    assert snr(part, read[:, start : start + 1000]) > 50


@pytest.mark.parametrize(("name", "codec", "rate", "floor"), FILES)
def test_a_truncated_file_is_refused(tmp_path, name, codec, rate, floor):
    make(path := tmp_path / name, codec, rate)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    with pytest.raises(AudioError, match="truncated"):
        read_audio(path)


@pytest.mark.parametrize("length", [0, 0xFFFFFFFF, 0x7FFFF000])
def test_a_wav_of_unknown_length_with_a_latin_1_tag_and_a_colon_in_its_name(tmp_path, length):
    audio = make(path := tmp_path / "take:1 100%d.wav", "PCM_16")
    data = path.read_bytes()
    tag = b"LIST\x10\0\0\0INFOINAM\4\0\0\0\xe9t\xe9\0"
    path.write_bytes(data[:36] + tag + b"data" + length.to_bytes(4, "little") + data[44:])
    assert snr(read_audio(path)[0][0], audio) > 60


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
    read = read_audio(tmp_path / name)[0][0]
    for start in 24000, 120000:
        lags = np.correlate(read[start + 9000 : start + 21000], audio[12000:18000])
        assert abs(lags.argmax() - 3000) <= 48  # Matroska counts in milliseconds
    assert not read[80000:110000].any()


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
    read, read_rate = read_audio(path)
    assert (read.shape, read_rate) == (expected.shape, written_rate)
    assert soundfile.info(path).frames == expected.shape[1]
    assert snr(read, expected) > floor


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
