"""Damaged and joined files: all the sound that is left, at its own time, and a notice."""

import struct
import tracemalloc

import av
import numpy as np
import pytest
import soundfile
from audio_helpers import encode, make, mux, read, snr, spans, speech
from hypothesis import given, settings
from hypothesis import strategies as st

from sonoprism.audio import read_audio, resample
from sonoprism.audio.gaps import Gaps
from sonoprism.audio.reader import AudioFile
from sonoprism.audio.source import Source
from sonoprism.errors import AudioError

SECONDS = 7
KINDS = {
    "a.flac": ("PCM_16", 44100, {}),
    "a.ogg": ("VORBIS", 44100, {}),
    "flac.oga": ("flac", 16000, {}),
    "a.opus": ("libopus", 48000, {}),
    "small_pages.opus": ("libopus", 48000, {"page_duration": "20000"}),
    "constant.mp3": ("libmp3lame", 48000, {}),
    "no_length.mp3": ("libmp3lame", 48000, {"write_xing": "0"}),
    "variable.mp3": ("MPEG_LAYER_III", 44100, {"bitrate_mode": "VARIABLE", "compression_level": 0.4}),
    "narrow.mp3": ("MPEG_LAYER_III", 16000, {}),
    "a.m4a": ("aac", 48000, {}),
    "a.mka": ("aac", 48000, {"cluster_time_limit": "500"}),
    "a.ac3": ("ac3", 48000, {}),
}


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    """By name: a file, its sound and its rate."""
    folder, files = tmp_path_factory.mktemp("whole"), {}
    for name, (codec, rate, options) in KINDS.items():
        make(folder / name, codec, rate, SECONDS, **options)
        audio, notices = read(folder / name)
        assert not notices
        files[name] = folder / name, audio, rate
    return files


def zeroed(path, *runs):
    """A copy with zeros at each (offset or share of the file, bytes)."""
    data = bytearray(path.read_bytes())
    for at, count in runs:
        offset = at if isinstance(at, int) else round(at * len(data))
        data[offset : offset + count] = bytes(count)
    (copy := path.with_stem("damaged")).write_bytes(data)
    return copy


def assert_only_the_named_spans_are_lost(path, audio, rate, most_seconds):
    heard, (notice,) = read(path)
    assert heard.shape == audio.shape
    assert 0 < sum(end - start for start, end in spans(notice)) < most_seconds
    kept = np.ones(audio.shape[1], bool)
    for start, end in spans(notice):
        assert not heard[:, round((start + 0.01) * rate) : max(round((end - 0.01) * rate), 0)].any()
        kept[max(round((start - 0.03) * rate), 0) : round((end + 0.2) * rate)] = False  # a decoder settles
    assert snr(heard[:, kept], audio[:, kept]) > 20
    return spans(notice)


@pytest.mark.parametrize("name", KINDS)
@settings(max_examples=10)
@given(at=st.floats(0.15, 0.6), count=st.integers(900, 3000))
def test_a_zeroed_run_becomes_silence_and_the_rest_keeps_its_time(whole, name, at, count):
    path, audio, rate = whole[name]
    assert_only_the_named_spans_are_lost(zeroed(path, (at, count)), audio, rate, 3.6)


def test_300_bytes_cost_an_m4a_a_tenth_of_a_second(whole):
    path, audio, rate = whole["a.m4a"]
    assert_only_the_named_spans_are_lost(zeroed(path, (0.5, 300)), audio, rate, 0.1)


@given(at=st.floats(0.01, 0.1) | st.floats(0.1, 0.9), count=st.integers(20, 3000))
def test_every_sample_of_a_damaged_flac_is_right_or_silent(whole, at, count):
    path, audio, _ = whole["a.flac"]
    heard, notices = read(zeroed(path, (at, count)))
    assert heard.shape == audio.shape and notices
    assert np.array_equal(heard[heard != 0], audio[heard != 0]) and np.mean(heard == audio) > 0.9


@pytest.mark.parametrize("name", ["constant.mp3", "no_length.mp3"])
def test_zeros_within_one_mp3_frame_are_found(whole, name):
    path, audio, rate = whole[name]
    with av.open(path) as container:
        frame = list(container.demux())[100].pos
    assert_only_the_named_spans_are_lost(zeroed(path, (frame + 50, 100)), audio, rate, 0.05)


def test_an_mp3_that_is_padded_with_zeros_is_not_damaged(tmp_path):
    with av.open(path := tmp_path / "a.mp3", "w") as container:
        stream = container.add_stream("libmp3lame", 48000, {"reservoir": "0", "b": "320k"}, layout="mono")
        mux(container, stream, np.concatenate([speech(48000, 1), np.zeros(9600), speech(48000, 1)])[None])
        container.mux(stream.encode(None))
    assert path.read_bytes().count(bytes(500)) > 5
    assert not read(path)[1]


def test_a_start_in_a_long_hole_or_beyond_a_cut(whole, tmp_path):
    path, audio, rate = whole["a.flac"]
    heard, (notice,) = read(zeroed(path, (0.3, path.stat().st_size // 2)), start=4.5)
    assert np.array_equal(heard[:, -rate:], audio[:, -rate:]) and heard.shape[1] == 2.5 * rate
    assert spans(notice)[0][1] > 5
    (cut := tmp_path / "cut.flac").write_bytes(path.read_bytes()[: path.stat().st_size // 3])
    with pytest.raises(AudioError, match="truncated"):
        read(cut, start=6)


@pytest.mark.parametrize("name", ["a.flac", "small_pages.opus", "constant.mp3", "a.m4a"])
def test_each_of_several_runs_is_named(whole, name):
    path, audio, rate = whole[name]
    damaged = zeroed(path, (0.2, 900), (0.45, 2000), (0.7, 1200))
    assert len(assert_only_the_named_spans_are_lost(damaged, audio, rate, 1.2)) == 3


@pytest.mark.parametrize("name", [name for name in KINDS if name not in ("no_length.mp3", "a.ac3", "a.mka")])
def test_damage_to_the_first_sound_does_not_bring_the_rest_forward(whole, name):
    path, audio, rate = whole[name]
    with av.open(path) as container:
        first = next(container.demux()).pos
    lost = assert_only_the_named_spans_are_lost(zeroed(path, (first, 1500)), audio, rate, 1.5)
    assert lost[0][0] == 0


def test_a_matroska_that_lost_its_start_keeps_its_time_to_a_millisecond(whole):
    path, audio, _ = whole["a.mka"]
    with av.open(path) as container:
        first = next(container.demux()).pos
    heard, (notice,) = read(zeroed(path, (first, 1500)))
    assert heard.shape[1] == pytest.approx(audio.shape[1], abs=48) and spans(notice)[0][0] == 0


@pytest.mark.parametrize("name", ["a.ogg", "a.opus"])
def test_a_damaged_last_page_is_not_dropped_silently(whole, name):
    path = whole[name][0]
    with pytest.raises(AudioError, match=r"damaged from .* --duration"):
        read(zeroed(path, (path.stat().st_size - 60, 20)))


@pytest.mark.parametrize("name", ["a.flac", "a.opus", "constant.mp3", "variable.mp3", "a.m4a"])
def test_a_part_of_a_damaged_file_keeps_its_time_and_names_only_its_own_damage(whole, name):
    path, _, rate = whole[name]
    heard, notices = read(damaged := zeroed(path, (0.4, 3000)))
    ((start, end),) = spans(notices[0])
    after, notices = read(damaged, start=5.5)
    assert snr(after, heard[:, round(5.5 * rate) :]) > 20 and not notices
    assert not read(damaged, duration=1)[1]
    middle = round((start + end) / 2, 1)
    inside, (notice,) = read(damaged, start=middle)
    assert snr(inside, heard[:, round(middle * rate) :]) > 20 and spans(notice)[0][1] == end


def test_a_notice_is_given_once_however_often_the_file_is_read(whole):
    source = Source.open(damaged := zeroed(whole["a.flac"][0], (0.5, 300)))
    first = source.notices
    assert sum(block.shape[1] for block in source.mono()) == SECONDS * 44100
    assert source.notices == first and len(spans(first[0])) == 1
    with pytest.warns(UserWarning, match="damaged.flac: sound is damaged or missing at"):
        read_audio(damaged)


def test_a_long_list_of_gaps_is_summed_up():
    gaps = Gaps()
    for second in range(500):
        gaps = gaps.add(second, second + 0.25).add(second + 0.25, second + 0.5)
    (notice,) = gaps.notices()
    assert spans(notice) == [(n, n + 0.5) for n in range(10)] and "490 more, 250.0 s in all" in notice


def test_the_damage_of_a_video_leaves_its_sound_with_the_picture(tmp_path):
    encode(path := tmp_path / "a.mp4", "aac", [(0, speech(48000))], picture=3)
    assert_only_the_named_spans_are_lost(zeroed(path, (0.5, 900)), read(path)[0], 48000, 0.3)


@given(name=st.sampled_from(sorted(KINDS)), at=st.floats(0, 1), junk=st.binary(min_size=1, max_size=400))
def test_any_overwritten_bytes_give_sound_or_one_clear_error(whole, name, at, junk):
    data = bytearray((path := whole[name][0]).read_bytes())
    data[round(at * len(data)) : round(at * len(data)) + len(junk)] = junk
    (copy := path.with_stem("junk")).write_bytes(data)
    try:
        assert np.isfinite(read(copy)[0]).all()
    except AudioError as error:
        assert str(error).startswith(str(copy)) and "\n" not in str(error)


def id3(body):
    return b"ID3\3\0\0" + bytes(len(body) >> shift & 127 for shift in (21, 14, 7, 0)) + body


PICTURE = np.random.default_rng(0).bytes(30001)
ID3V1 = b"TAG" + b"Interview".ljust(125, b" ")
LIST = b"LIST" + struct.pack("<I", 212) + b"INFOICMT" + struct.pack("<I", 200) + b"A comment " * 20
TRAILERS = {
    "nothing": b"",
    "list": LIST,
    "two chunks": b"id3 " + struct.pack("<I", 30011) + id3(PICTURE) + b"\0" + LIST,
    "id3v1": ID3V1,
    "id3v2": id3(PICTURE),
    "list and id3v1": LIST + ID3V1,
}


@pytest.mark.parametrize("trailer", TRAILERS)
@pytest.mark.parametrize("stated", [0, 1])
def test_a_crashed_recorders_wav_is_read_to_its_end_without_its_tags(tmp_path, stated, trailer):
    make(path := tmp_path / "a.wav", "PCM_16", 16000)
    audio, data = read(path)[0], bytearray(path.read_bytes())
    data[4:8], data[40:44] = struct.pack("<I", 36 + 32000 * stated), struct.pack("<I", 32000 * stated)
    path.write_bytes(data + TRAILERS[trailer])
    heard, notices = read(path)
    assert np.array_equal(heard, audio)
    assert notices == [f"its header says {stated}.0 s, as if the recorder had crashed; took all 3.0 s"]
    assert np.array_equal(read(path, start=2.5)[0], audio[:, 40000:])


@pytest.mark.parametrize(
    ("format", "subtype", "endian"),
    [
        ("WAV", "FLOAT", "FILE"),
        ("WAV", "PCM_24", "BIG"),
        ("WAVEX", "PCM_24", "FILE"),
        ("RF64", "PCM_16", "FILE"),
        ("W64", "PCM_16", "FILE"),
        ("AIFF", "PCM_16", "FILE"),
        ("CAF", "PCM_16", "FILE"),
    ],
)
def test_a_header_that_was_last_written_after_one_second(tmp_path, format, subtype, endian):
    audio, path = speech(16000)[:, None] * [1, 0.5], tmp_path / "take"
    soundfile.write(path, audio[:16000], 16000, subtype, endian, format)
    early = path.read_bytes()
    soundfile.write(path, audio, 16000, subtype, endian, format)
    expected = read(path)[0]
    path.write_bytes(early + path.read_bytes()[len(early) :])
    heard, (notice,) = read(path)
    assert np.array_equal(heard, expected) and "says 1.0 s" in notice
    assert AudioFile(path).seconds == pytest.approx(3.01)


@pytest.mark.parametrize("trailer", [*TRAILERS.values(), LIST[:100], bytes(5000), b"\1\2\3"], ids=len)
@pytest.mark.parametrize("samples", [8000, 8001])
def test_what_follows_a_whole_wav_is_not_sound(tmp_path, samples, trailer):
    soundfile.write(path := tmp_path / "a.wav", speech(8000)[:samples], 8000, "PCM_U8")
    path.write_bytes(path.read_bytes() + trailer)
    heard, notices = read(path)
    assert heard.shape == (1, samples) and not notices


def test_the_tags_of_a_piped_wav_are_not_sound(tmp_path):
    audio = make(path := tmp_path / "a.wav", "PCM_16", 8000)
    data = path.read_bytes()
    path.write_bytes(data[:40] + b"\xff" * 4 + data[44:] + LIST)
    heard, notices = read(path)
    assert heard.shape == (1, len(audio)) and not notices


@pytest.mark.parametrize(
    "parts",
    [
        [("ogg", 16000, 1), ("ogg", 16000, 1)],
        [("ogg", 16000, 1), ("ogg", 44100, 1)],
        [("ogg", 44100, 1), ("ogg", 16000, 1)],
        [("ogg", 16000, 1), ("ogg", 16000, 2)],
        [("ogg", 16000, 2), ("ogg", 8000, 1), ("opus", 48000, 1)],
        [("opus", 48000, 1), ("opus", 48000, 2)],
        [("wav", 16000, 2), ("wav", 48000, 1)],
        [("flac", 44100, 1), ("flac", 44100, 1)],
        [("flac", 44100, 1), ("flac", 16000, 2)],
    ],
    ids=str,
)
def test_joined_files_are_read_whole_at_their_own_level(tmp_path, parts):
    rate, channels = max(part[1] for part in parts), max(part[2] for part in parts)
    data, expected = b"", []
    for kind, own_rate, own_channels in parts:
        audio = np.tile(speech(own_rate, 2), (own_channels, 1))
        format, subtype = ("OGG", "OPUS") if kind == "opus" else (kind, None)
        soundfile.write(path := tmp_path / "a", audio.T, own_rate, subtype, format=format)
        data += path.read_bytes()
        expected.append(np.tile(resample(audio[0], own_rate, rate), (channels, 1)))
    path.write_bytes(data)
    (heard, notices), expected = read(path), np.concatenate(expected, axis=1)
    assert heard.shape == expected.shape and snr(heard, expected) > 15 and not notices
    assert np.array_equal(read(path, start=3)[0], heard[:, 3 * rate :])


def test_a_joined_file_that_can_not_be_read_is_named(whole, tmp_path):
    path, audio, _ = whole["a.ogg"]
    (joined := tmp_path / "a.ogg").write_bytes(path.read_bytes() + path.read_bytes()[:200])
    heard, (notice,) = read(joined)
    assert np.array_equal(heard, audio) and "can't be read, at 7.0 s" in notice


@pytest.mark.parametrize("name", ["a.ogg", "constant.mp3"])
def test_tags_between_and_after_joined_files_are_not_damage(whole, tmp_path, name):
    path, audio, rate = whole[name]
    between = ID3V1 + id3(PICTURE + bytes(2000))
    (joined := tmp_path / name).write_bytes(path.read_bytes() + between + path.read_bytes() + between)
    heard, notices = read(joined)
    assert heard.shape[1] == pytest.approx(2 * audio.shape[1], abs=0.1 * rate) and not notices


@pytest.mark.parametrize("name", ["a.flac", "a.opus", "variable.mp3", "a.m4a"])
def test_tags_round_a_whole_file_are_not_damage(whole, tmp_path, name):
    path, audio, _ = whole[name]
    before = {"a.flac": id3(PICTURE), "variable.mp3": id3(PICTURE + bytes(3000))}.get(name, b"")
    (tagged := tmp_path / name).write_bytes(before + path.read_bytes() + ID3V1)
    heard, notices = read(tagged)
    assert np.array_equal(heard, audio) and not notices


def test_a_tag_in_front_hides_no_crash_cut_or_join(tmp_path):
    path, tag = tmp_path / "a", id3(PICTURE)
    make(path, "PCM_16/WAV", 16000)
    audio, data = read(path)[0], path.read_bytes()
    path.write_bytes(tag + data[:40] + struct.pack("<I", 32000) + data[44:])
    heard, (notice,) = read(path)
    assert np.array_equal(heard, audio) and "says 1.0 s" in notice
    path.write_bytes(tag + data[: len(data) // 2])
    with pytest.raises(AudioError, match=r"--duration 1\.5"):
        read(path)
    for codec in "PCM_16/WAV", "PCM_16/FLAC", "VORBIS/OGG":
        make(path, codec, 16000)
        audio = read(path)[0]
        path.write_bytes(tag + 2 * path.read_bytes())
        heard, notices = read(path)
        assert np.array_equal(heard, np.tile(audio, 2)) and not notices


def test_a_hole_in_raw_aac_is_estimated_from_its_bytes(tmp_path):
    make(path := tmp_path / "a.aac", "aac", 48000, SECONDS)
    audio, data = read(path)[0], path.read_bytes()
    heard, (notice,) = read(zeroed(path, (0.5, len(data) // 7)))
    ((start, end),) = spans(notice)
    assert end - start == pytest.approx(1, abs=0.1)
    assert heard.shape[1] == pytest.approx(audio.shape[1], abs=0.1 * 48000)
    path.write_bytes(2 * (id3(bytes(100)) + data))  # as a broadcast's segments are joined
    heard, notices = read(path)
    assert heard.shape[1] == 2 * audio.shape[1] and not notices


def test_a_file_with_no_sound_left_is_refused(whole):
    path = whole["a.m4a"][0]
    data = path.read_bytes()
    first = data.index(b"mdat") + 4
    with pytest.raises(AudioError, match="no samples that can be decoded"):
        read(zeroed(path, (first, data.index(b"moov") - 4 - first)))


def test_memory_does_not_grow_with_a_damaged_recording(tmp_path):
    audio = np.tile(speech(16000), 100)
    soundfile.write(path := tmp_path / "a.flac", audio, 16000)
    damaged = AudioFile(zeroed(path, (0.2, 1_000_000)))
    tracemalloc.start()
    samples = sum(block.shape[1] for block in damaged.blocks())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert samples == len(audio) and peak < audio.nbytes / 10
