"""Writing a recording's sound files as their audio arrives, so that none of them clips."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from itertools import batched, zip_longest
from pathlib import Path

import numpy as np

from sonoprism.audio import Audio
from sonoprism.audio.spool import Spool
from sonoprism.background import threaded_map
from sonoprism.outputs.loudness import find_level, level_notices
from sonoprism.outputs.manifest import Track

# The highest sample that each format is given. Lossy coding overshoots.
CEILINGS = {"flac": 1.0, "mp3": 0.89, "opus": 0.89}
OPEN_FILES = 32  # that are encoded side by side


@dataclass(frozen=True)
class Sounds:
    """Files of one length, whose audio comes together."""

    names: Sequence[str]
    blocks: Iterable[Audio]  # (files, channels, samples)
    rate: int
    timecode: int | None = None
    layout: str | None = None


def safe_gain(peak: float, format: str) -> float:
    """The gain, the same for every track, that keeps `format` from clipping."""
    return CEILINGS[format] / peak if peak > CEILINGS.get(format, np.inf) else 1.0


def write_sounds(
    folder: Path, groups: Sequence[Sounds], format: str, progress: Callable[[], None], threads: int = 1
) -> tuple[int, float]:
    """Gives the files' length in samples, and the gain that they all got.

    `progress` is called while files are encoded after the last block has come. It may raise to cancel.
    """
    if format not in CEILINGS:
        return max(_write(folder, [sounds], threads) for sounds in groups), 1.0
    files, gain = _turned_down(_held(groups, format, folder, progress), format)
    return _write_held(folder, files, threads), gain


def write_levelled(
    folder: Path,
    groups: Sequence[Sounds],
    format: str,
    progress: Callable[[], None],
    tracks: Sequence[Track],
    loudness: float,
    threads: int = 1,
) -> tuple[int, float, list[str]]:
    """As `write_sounds`, with each of `tracks` at `loudness`. Their entries get what was done to them.

    The gain is that of the other files. Also gives a notice for each track that is not at that loudness.
    """
    files, levelled, notices = _held(groups, format, folder, progress), [], []
    for track in tracks:
        file = files.pop(name := track["file"])
        level = find_level(file.blocks, file.group.rate, file.group.layout, loudness, format)
        track["gain_db"] = round(level.gain_db, 3)
        track["loudness"] = level.loudness and round(level.loudness, 2)
        notices += level_notices(name, level, loudness, file.peak)
        levelled.append(file.sounds(name, level.applied(file.blocks(), file.group.rate)))
    others, gain = _turned_down(files, format)
    return _write_held(folder, levelled + others, threads), gain, notices


@dataclass
class _Held:
    """A file's audio, in a spool that it shares with the others."""

    group: Sounds
    spool: Spool
    progress: Callable[[], None]
    places: list[tuple[int, int, int]] = field(default_factory=list)  # each block's start, end and channels
    peak: float = 0.0

    def append(self, block: Audio) -> None:
        self.places.append((self.spool.samples, self.spool.samples + block.size, len(block)))
        self.spool.append(block.reshape(1, -1))
        self.peak = max(self.peak, float(np.abs(block).max(initial=0)))

    def blocks(self, gain: float = 1.0) -> Iterator[Audio]:
        for start, end, channels in self.places:
            self.progress()
            yield self.spool.read(start, end).reshape(channels, -1) * np.float32(gain)

    def sounds(self, name: str, blocks: Iterable[Audio]) -> Sounds:
        return replace(self.group, names=[name], blocks=(block[None] for block in blocks))


def _held(
    groups: Sequence[Sounds], format: str, folder: Path, progress: Callable[[], None]
) -> dict[str, _Held]:
    """A gain depends on the last sample too, so all the audio waits."""
    from sonoprism.audio.writer import find_format

    spool = Spool(folder)
    files = {name: _Held(sounds, spool, progress) for sounds in groups for name in sounds.names}
    for sounds in groups:
        for block in sounds.blocks:
            find_format(format, block.shape[1])  # before the slow work
            for name, audio in zip(sounds.names, block, strict=True):
                files[name].append(audio)
    return files


def _turned_down(files: Mapping[str, _Held], format: str) -> tuple[list[Sounds], float]:
    gain = safe_gain(max((file.peak for file in files.values()), default=0), format)
    return [file.sounds(name, file.blocks(gain)) for name, file in files.items()], gain


def _write_held(folder: Path, files: Sequence[Sounds], threads: int) -> int:
    return max(_write(folder, some, threads) for some in batched(files, OPEN_FILES, strict=False))


def _write(folder: Path, groups: Sequence[Sounds], threads: int) -> int:
    """This thread reads a block of each group in turn, and each file's part is encoded on any thread."""
    from sonoprism.audio.writer import AudioWriter

    samples = dict.fromkeys((name for sounds in groups for name in sounds.names), 0)
    writers: dict[str, AudioWriter] = {}
    with ExitStack() as stack, threaded_map(min(threads, len(samples))) as each:
        for blocks in zip_longest(*(sounds.blocks for sounds in groups)):
            parts = {}
            for sounds, block in zip(groups, blocks, strict=True):
                for name, audio in zip(sounds.names, block, strict=True) if block is not None else ():
                    if name not in writers:
                        form = sounds.rate, len(audio), sounds.timecode, sounds.layout
                        writers[name] = stack.enter_context(AudioWriter(folder / name, *form))
                    parts[writers[name]] = audio
                    samples[name] += audio.shape[1]
            list(each(AudioWriter.write, parts, parts.values()))
    return max(samples.values())
