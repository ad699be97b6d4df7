"""Making audio files, and reading them as the commands do."""

import re
from fractions import Fraction
from functools import cache
from pathlib import Path

import av
import numpy as np
import soundfile

from sonoprism.audio import resample
from sonoprism.audio.recording import open_recording

CLIPS = Path(__file__).parents[1] / "examples" / "clip"


@cache
def speech(rate, seconds=3.01, clip="reader"):
    """Real speech. Don't change it in place."""
    audio, own_rate = soundfile.read(CLIPS / f"{clip}.flac", dtype="float32")
    return resample(audio, own_rate, rate)[: round(seconds * rate)]


def snr(estimate, reference):
    error = np.sum((np.float64(estimate) - reference) ** 2)
    return 10 * np.log10(np.sum(np.float64(reference) ** 2) / max(error, 1e-300))


def read(path, **options):
    """(channels, samples), and the notices."""
    recording = open_recording(path, **options)
    return np.concatenate(list(recording.blocks()), axis=1), recording.notices()


def spans(notice):
    return [(float(start), float(end)) for start, end in re.findall(r"([\d.]+) to ([\d.]+) s", notice)]


def mux(container, stream, audio, start=0):
    codec = stream.codec_context
    for offset in range(0, audio.shape[1], 1024):
        block = np.ascontiguousarray(audio[:, offset : offset + 1024], np.float32)
        frame = av.AudioFrame.from_ndarray(block, "fltp", codec.layout)
        frame.rate, frame.pts = codec.rate, round(start * codec.rate) + offset
        frame.time_base = Fraction(1, codec.rate)
        container.mux(stream.encode(frame))


def encode(path, codec, spans, rate=48000, picture=0, layout="mono", **options):
    """Write (start in seconds, audio) spans, beside `picture` seconds of video."""
    with av.open(path, "w", **options) as container:
        sound = container.add_stream(codec, rate, layout=layout) if spans else None
        if picture:
            video = container.add_stream("mpeg4", 10, width=16, height=16)
            for index in range(10 * picture):
                frame = av.VideoFrame.from_ndarray(np.zeros((16, 16, 3), np.uint8), "rgb24")
                frame.pts = index
                container.mux(video.encode(frame))
            container.mux(video.encode(None))
        for start, audio in spans:
            mux(container, sound, np.atleast_2d(audio), start)
        if sound:
            container.mux(sound.encode(None))


def make(path, codec, rate=48000, seconds=3.01, **options):
    """Write speech, and return it. libsndfile writes the codecs in capitals, and FFmpeg the others."""
    audio = speech(rate, seconds)
    if codec.isupper():
        subtype, _, format = codec.partition("/")
        soundfile.write(path, audio, rate, subtype, format=format or None, **options)
    else:
        encode(path, codec, [(0, audio)], rate, container_options=options)
    return audio
