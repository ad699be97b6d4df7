"""Several channels: which are heard, how they are written, and arrays that could be taken two ways."""

import numpy as np
import pytest
from audio_helpers import encode, read, snr, speech
from hypothesis import given
from hypothesis import strategies as st

from sonoprism.audio import write_audio
from sonoprism.audio.reader import AudioFile
from sonoprism.audio.source import Source
from sonoprism.errors import AudioError

RATE = 16000
VOICE, OTHER = speech(RATE, 7), speech(RATE, 7, "two_voices")[::-1]
TIME = np.arange(len(VOICE)) / RATE
MUSIC = np.float32(0.05 * sum(np.sin(2 * np.pi * hz * TIME) for hz in (262, 330, 392, 1046)))
DRUMS = np.float32(np.random.default_rng(0).normal(0, 0.1, len(TIME)) * np.exp(-20 * (TIME % 0.5)))
RUMBLE = np.float32(0.5 * np.sin(2 * np.pi * 50 * TIME) * np.exp(-8 * (TIME % 0.5)))
SILENCE = 0 * VOICE


def mono(source, channel=None):
    return np.concatenate(list(source.mono(channel)), axis=1)[0]


def written(tmp_path, rows, layout):
    write_audio(tmp_path / "a.wav", np.stack(rows), RATE, layout=layout)
    return Source.open(tmp_path / "a.wav")


@pytest.mark.parametrize(
    ("layout", "rows"),
    [
        ("3.0", [MUSIC, MUSIC, VOICE]),
        ("5.1", [MUSIC, MUSIC, VOICE, RUMBLE, MUSIC, MUSIC]),
        ("5.1(side)", [MUSIC, -MUSIC, VOICE, SILENCE, SILENCE, SILENCE]),
        ("7.1", [MUSIC, MUSIC, VOICE, RUMBLE, *[MUSIC] * 4]),
        (None, [MUSIC, MUSIC, VOICE, RUMBLE, MUSIC, MUSIC]),
    ],
)
def test_dialogue_in_the_centre_is_heard_alone_at_its_level(tmp_path, layout, rows):
    source = written(tmp_path, rows, layout)
    assert np.array_equal(mono(source), VOICE) and source.chosen_channel == 3
    assert f"took channel 3 of {len(rows)}" in source.downmix_notices()[0]
    assert np.array_equal(mono(source, 1), MUSIC)


@pytest.mark.parametrize(("name", "codec"), [("a.mp4", "aac"), ("a.ac3", "ac3"), ("a.opus", "libopus")])
def test_the_centre_is_found_whatever_order_a_codec_stores(tmp_path, name, codec):
    rows = np.stack([MUSIC, MUSIC, VOICE, RUMBLE, MUSIC, MUSIC]).repeat(3, axis=1)[:, :144000]
    encode(tmp_path / name, codec, [(0, rows)], layout="5.1")
    source = Source.open(tmp_path / name)
    assert source.chosen_channel == 3 and mono(source).std() == pytest.approx(rows[2].std(), rel=0.1)


@pytest.mark.parametrize("side", [OTHER, DRUMS], ids=["a voice", "drums"])
def test_what_may_be_speech_beside_the_centre_is_kept_12_db_down(tmp_path, side):
    source = written(tmp_path, [side, MUSIC, VOICE, RUMBLE, MUSIC, MUSIC], "5.1")
    assert snr(mono(source), VOICE + side / 4) > 100


@pytest.mark.parametrize(
    ("layout", "rows", "expected"),
    [
        ("5.1", [VOICE, VOICE, SILENCE, RUMBLE, SILENCE, SILENCE], VOICE),
        ("5.1", [VOICE + 2 * MUSIC] * 2 + [SILENCE] * 4, VOICE + 2 * MUSIC),
        ("3.0", [VOICE, OTHER, VOICE], (2 * VOICE + OTHER) / 3),
        ("5.1", [VOICE, OTHER] * 3, (VOICE + OTHER) / 2),
        (None, [VOICE, MUSIC, VOICE, OTHER, VOICE, VOICE], (4 * VOICE + MUSIC + OTHER) / 6),
        ("stereo", [VOICE, MUSIC], (VOICE + MUSIC) / 2),
        ("5.1", [SILENCE] * 6, SILENCE),
    ],
)
def test_stereo_and_microphones_lose_nobody(tmp_path, layout, rows, expected):
    assert np.allclose(mono(written(tmp_path, rows, layout)), expected, atol=1e-6)


@pytest.mark.parametrize("live", [False, True])
@pytest.mark.parametrize("lead", [0, 2, 3.3])
def test_anti_phase_stereo_that_opens_with_faint_noise_is_heard(lead, live):
    noise = np.random.default_rng(0).normal(0, 1e-4, (2, round(lead * RATE)))
    audio = np.concatenate([noise, [VOICE, -VOICE]], axis=1)
    source = Source.open(iter(np.array_split(audio, 9, axis=1)), RATE, live=live)
    assert np.array_equal(mono(source)[noise.shape[1] :], VOICE)
    assert "cancels" in source.downmix_notices()[0]


@pytest.mark.parametrize("suffix", ["wav", "flac"])
@pytest.mark.parametrize(
    "layout", ["2.1", "3.0", "quad", "5.0", "5.1", "5.1(side)", "6.1", "7.1", "7.1(wide)"]
)
def test_a_layout_is_written_as_given(tmp_path, suffix, layout):
    count = 4 if layout == "quad" else int(layout[0]) + int(layout[2])
    audio = VOICE[:4000] * np.linspace(0.2, 1, count, dtype=np.float32)[:, None]
    write_audio(path := tmp_path / f"a.{suffix}", audio, RATE, layout=layout)
    assert AudioFile(path).layout == layout and snr(read(path)[0], audio) > 90


@pytest.mark.parametrize(("suffix", "layout"), [("wav", None), ("flac", "3.0")])
def test_the_third_of_three_unnamed_channels_is_not_made_an_lfe(tmp_path, suffix, layout):
    write_audio(path := tmp_path / f"a.{suffix}", np.stack([SILENCE, SILENCE, VOICE]), RATE)
    assert AudioFile(path).layout == layout


def test_channels_in_another_order_still_play_where_they_did(tmp_path):
    source = written(tmp_path, [VOICE, MUSIC, SILENCE], "FC+FL+FR")
    assert source.recording.layout == "3.0" and np.array_equal(mono(source, 3), VOICE)


@pytest.mark.parametrize(("layout", "message"), [("5.1", "has 6 channels"), ("surround", "not a channel")])
def test_a_wrong_layout_is_refused(tmp_path, layout, message):
    with pytest.raises(AudioError, match=message):
        write_audio(tmp_path / "a.wav", np.zeros((3, 9)), RATE, layout=layout)


@pytest.mark.parametrize(
    ("audio", "message"),
    [
        (lambda: np.split(VOICE, 7), r"list of 7 arrays, the first \(16000,\).*iter\(blocks\)"),
        (lambda: tuple(np.array_split(VOICE, 3)), "list of 3 arrays"),
        (lambda: iter(VOICE.reshape(-1, 64, 1)), r"not \(64, 1\); transpose"),
        (lambda: iter(VOICE.reshape(-1, 32, 2)), r"not \(32, 2\); transpose"),
        (lambda: VOICE[:, None], r"not \(112000, 1\); transpose"),
        (lambda: iter([np.zeros((2, 9)), np.zeros(9)]), "1 channels, and the first had 2"),
        (lambda: iter(VOICE), r"not float32 \(\)"),
        (lambda: iter([b"\0\1" * 64]), "real numbers"),
        (lambda: iter([]), "no samples"),
    ],
)
def test_a_shape_that_could_be_misread_is_named(audio, message):
    with pytest.raises(AudioError, match=message):
        Source.open(audio(), RATE)


@given(st.integers(1, 4), st.lists(st.integers(8, 200), max_size=8).map(sorted))
def test_blocks_of_any_length_after_the_first_are_the_array(channels, cuts):
    audio = np.arange(200 * channels, dtype=np.int16).reshape(channels, 200)
    source = Source.open(iter(np.split(audio, cuts, axis=1)), RATE)
    assert np.array_equal(np.concatenate(list(source.recording.blocks()), axis=1), audio / 32768)
