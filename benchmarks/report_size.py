"""The size and the memory of --report, which should not grow with the recording.

python benchmarks/report_size.py
"""

import tempfile
import tracemalloc
from pathlib import Path

import numpy as np

from sonoprism.audio import read_audio, resample
from sonoprism.audio.source import Source
from sonoprism.audio.writer import AudioWriter
from sonoprism.report.listening import write_report

ROOT = Path(__file__).parents[1]
RATE = 48000


def record(path, clip, seconds):
    """One file of the demo clip, repeated."""
    audio = resample(*read_audio(ROOT / "examples" / "clip" / f"{clip}.flac"), RATE)
    with AudioWriter(path, RATE, 1) as writer:
        for start in range(0, seconds * RATE, audio.shape[1]):
            writer.write(audio[:, : seconds * RATE - start])
    return path


def report_cost(folder):
    """The clip's own voices stand in for tracks, so that no time goes on separating."""
    for seconds in (120, 720, 7200):
        turns = [[start, start + 4] for start in np.arange(0, seconds - 4, 7.1).tolist()]
        tracks = [
            {
                "file": record(folder / f"{voice}.wav", voice, seconds).name,
                "channel": "average",
                "turns": turns,
            }
            for voice in ("reader", "digits")
        ]
        source = Source.open(record(folder / "input.wav", "two_voices", seconds))
        description = {
            "input": {"path": "input.wav"},
            "settings": {},
            **{"model": "none", "seconds": seconds, "sample_rate": RATE, "gain_db": 0, "tracks": tracks},
        }
        tracemalloc.start()
        write_report(page := folder / "report.html", description, source)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        print(f"{seconds} s: {page.stat().st_size / 1e6:.1f} MB, memory {peak / 1e6:.0f} MB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        report_cost(Path(folder))
