"""`sonoprism enhance` with `-` for standard input or output."""

import io
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from sonoprism.cli.batch import never_collected, progress_bar, say
from sonoprism.errors import SonoprismError, naming

if TYPE_CHECKING:
    from sonoprism import Enhancer
    from sonoprism.audio import Audio
    from sonoprism.separation.options import Reading

PIPE = Path("-")


def check_pipe(inputs: list[Path], output: Path, writing: dict[str, Any]) -> None:
    """Refuses what a pipe can't do, before any model loads."""
    if output != PIPE:
        raise SonoprismError("standard input goes to standard output: enhance - -o - > clean.wav")
    if len(inputs) > 1:
        raise SonoprismError(f"standard output takes one input, not {len(inputs)}; give -o a folder")
    if writing["format"] != "wav":
        raise SonoprismError(f"standard output is WAV; for {writing['format']}, pipe it into an encoder")
    for name in "loudness", "residual", "report":
        if writing[name] is not None and writing[name] is not False:
            raise SonoprismError(f"--{name} can't be used with a pipe; give a file, and -o a folder")
    if inputs == [PIPE] and (sys.stdin is None or sys.stdin.isatty()):
        raise SonoprismError("standard input is a terminal, or closed; pipe sound into it, or give a file")
    if sys.stdout is None or sys.stdout.isatty():
        raise SonoprismError("standard output is a terminal, or closed; pipe it on, or add > clean.wav")


def run_pipe(path: Path, load: Callable[[], Enhancer], max_attenuation: float | None, **reading: Any) -> None:
    with never_collected():
        from sonoprism.separation.options import Reading

        checked, enhancer = Reading(**reading), load()
    if path == PIPE:
        _from_pipe(enhancer, checked, max_attenuation)
    else:
        _from_file(path, enhancer, checked, max_attenuation)


def _from_pipe(enhancer: Enhancer, reading: Reading, max_attenuation: float | None) -> None:
    import numpy as np

    from sonoprism.audio.channels import downmix
    from sonoprism.audio.pipe import PipeReader, as_pcm, as_wav
    from sonoprism.audio.recording import span_in_samples
    from sonoprism.audio.stream import excerpt
    from sonoprism.separation.progress import Pass

    # Neither the first step's set-up nor a wrong option should wait for sound.
    rate = enhancer.network.config.sample_rate
    enhancer.live(rate, max_attenuation=max_attenuation).push(np.sin(np.arange(rate // 2)))
    with naming("standard input"):
        reader = PipeReader(cast(io.BufferedIOBase, sys.stdin.buffer), reading.sample_rate, reading.stream)
    rate, live = reader.rate, enhancer.live(reader.rate, max_attenuation=max_attenuation)
    channel = reading.channel if isinstance(reading.channel, int) else None

    def speech(bar: Pass) -> Iterator[Audio]:
        with naming("standard input"):
            blocks = excerpt(reader.blocks(), *span_in_samples(rate, reading.start, reading.duration))
            for block in bar.counting(blocks, rate):
                yield live.push(downmix(block, channel) if channel else block).sources
        if (rest := live.flush().sources).size:
            yield rest

    if channel and channel > reader.channels:
        raise SonoprismError(f"there is no channel {channel}; the pipe has {reader.channels}, counted from 1")
    channels, layout = (1, None) if channel else (reader.channels, reader.layout)
    with progress_bar("standard input") as progress:
        blocks = speech(Pass(progress))
        _send(as_pcm(blocks) if reader.is_headerless else as_wav(blocks, rate, channels, layout))
    if reader.lost:
        say(f"notice: standard input: {reader.lost:.2f} s could not be decoded, and is silent", sys.stderr)


def _from_file(path: Path, enhancer: Enhancer, reading: Reading, max_attenuation: float | None) -> None:
    """A file is in no hurry, so it gets the sound that `-o DIR` would write."""
    from sonoprism.audio.pipe import as_wav

    with progress_bar(path.name) as progress:
        parts = enhancer.stream(path, max_attenuation=max_attenuation, progress=progress, **asdict(reading))
        first = next(parts)
        blocks = (part.sources for part in chain([first], parts))
        _send(as_wav(blocks, first.sample_rate, len(first.sources), first.layout))
    for notice in first.notices:
        say(f"notice: {path}: {notice}", sys.stderr)


def _send(chunks: Iterable[bytes]) -> None:
    """A reader who has had enough is no error."""
    output = sys.stdout.buffer
    for chunk in chunks:
        try:
            output.write(chunk)
            output.flush()
        except OSError as error:
            os.dup2(os.open(os.devnull, os.O_WRONLY), output.fileno())  # Python flushes again at exit
            if isinstance(error, BrokenPipeError):
                return
            raise SonoprismError(f"standard output: {error.strerror}") from error
