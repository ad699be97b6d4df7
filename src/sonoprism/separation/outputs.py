"""Writing a recording's output files so that they appear whole, or not at all."""

import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import numpy as np

from sonoprism.audio import Audio
from sonoprism.errors import AudioError, naming
from sonoprism.separation.activity import Turn

# The highest sample that each format is given. Lossy coding overshoots.
CEILINGS = {"flac": 1.0, "mp3": 0.89, "opus": 0.89}


@contextmanager
def staging(folder: Path, stem: str) -> Iterator[Path]:
    """A hidden folder for unfinished files. It is removed afterwards, with any that a killed run left."""
    root = folder / f".{stem}.partial"
    try:
        with naming(f"can't write to {folder}"):
            shutil.rmtree(root, ignore_errors=True)
            root.mkdir(parents=True)
            # A name of its own, so that two runs on one output never publish each other's files.
            stage = Path(tempfile.mkdtemp(dir=root))
        try:
            yield stage
        finally:
            shutil.rmtree(stage, ignore_errors=True)
    finally:
        with suppress(OSError):
            root.rmdir()


def refuse_existing(paths: Iterable[Path]) -> None:
    for path in paths:
        if path.exists():
            raise AudioError(f"{path} already exists; --overwrite replaces it")


def write_tracks(
    paths: Sequence[Path], blocks: Iterable[Sequence[Audio]], rate: int, timecode: int | None
) -> float:
    """Write float WAVs from blocks that hold a (channels, n) array for each path. Returns the peak."""
    from sonoprism.audio.writer import AudioWriter

    peak = 0.0
    writers: list[AudioWriter] = []
    with ExitStack() as stack:
        for block in blocks:
            for path, audio in zip(paths[len(writers) :], block, strict=False):
                writers.append(stack.enter_context(AudioWriter(path, rate, len(audio), timecode)))
            for writer, audio in zip(writers, block, strict=True):
                writer.write(audio)
                peak = max(peak, float(np.abs(audio).max()))
    return peak


def safe_gain(peak: float, format: str) -> float:
    """The gain, the same for every track, that keeps `format` from clipping."""
    return CEILINGS[format] / peak if peak > CEILINGS.get(format, np.inf) else 1.0


def encode(wav: Path, format: str, gain: float) -> Iterator[None]:
    """Write a float WAV again, beside itself, in another format. Yields after every block."""
    from sonoprism.audio.reader import AudioFile
    from sonoprism.audio.writer import AudioWriter

    if format != "wav":
        file = AudioFile(wav)
        with AudioWriter(wav.with_suffix(f".{format}"), file.rate, file.channels, file.timecode) as writer:
            for block in file.blocks():
                writer.write(block * np.float32(gain))
                yield
        wav.unlink()


def rttm_name(name: str) -> str:
    """RTTM's fields are split at white space, and some readers take quotes for quoting."""
    return "".join(c if c.isprintable() and not c.isspace() and c != '"' else "_" for c in name)


def write_rttm(path: Path, labels: Sequence[str], turns: Iterable[Turn]) -> None:
    lines = [
        f"SPEAKER {rttm_name(path.stem)} 1 {turn.start:.3f} {turn.end - turn.start:.3f}"
        f" <NA> <NA> {rttm_name(labels[turn.track])} <NA> <NA>\n"
        for turn in turns
    ]
    path.write_text("".join(lines), encoding="utf-8")
