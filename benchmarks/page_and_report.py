"""The web page beside the command, the cost of --report, and --help beside `import torch`.

python benchmarks/page_and_report.py help page report
"""

import argparse
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path
from statistics import median

import numpy as np
from whole_command import SONOPRISM, timed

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


def help_time(folder):
    commands = [*SONOPRISM, "--help"], [sys.executable, "-c", "import torch"]
    ours, torch = map(median, zip(*([timed(c)[0] for c in commands] for _ in range(3)), strict=True))
    print(f"--help: {ours:.2f} s, {ours / torch:.2f} of import torch ({torch:.2f} s)")


def page_time(folder):
    sys.path.insert(0, str(ROOT / "tests"))
    from browser_helpers import chromium, press, serving, upload, visit

    with serving(folder) as server, chromium() as browser, visit(browser, server.url) as page:
        for seconds in (10, 300):
            path = record(folder / f"{seconds}.wav", "two_voices", seconds)
            command = timed([*SONOPRISM, "separate", path, "-o", folder / "out"])[0]
            start = time.perf_counter()
            upload(page, path)
            press(page)
            page.get_by_role("heading", name=path.name).wait_for()
            wall = time.perf_counter() - start
            print(f"{seconds} s: command {command:.1f} s, page {wall:.1f} s ({wall / command:.2f}x)")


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
        start = time.process_time()
        write_report(page := folder / "report.html", description, source)
        spent = time.process_time() - start
        tracemalloc.start()
        write_report(page, description, source)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        print(
            f"{seconds} s: {page.stat().st_size / 1e6:.1f} MB, CPU {spent:.1f} s, memory {peak / 1e6:.0f} MB"
        )


if __name__ == "__main__":
    cases = {"help": help_time, "page": page_time, "report": report_cost}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="+", choices=cases)
    for case in parser.parse_args().cases:
        with tempfile.TemporaryDirectory() as folder:
            cases[case](Path(folder))
