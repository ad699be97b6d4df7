"""The options, and the loop over files, that `separate` and `enhance` share."""

import atexit
import errno
import gc
import re
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain, groupby
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple, TextIO

import typer

from sonoprism.errors import AudioError, SonoprismError

if TYPE_CHECKING:
    from sonoprism.audio.source import Progress
    from sonoprism.outputs import Outputs
    from sonoprism.outputs.batch import Item

SMALL_FILE = 8 << 20  # bytes. Up to this, each core takes files of its own; a larger file gets them all
CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
INPUT, OUTPUT, MODEL = "Input", "Output", "Model"  # the panels of --help


def option(panel: str, help: str, *names: str, **more: Any) -> Any:
    return typer.Option(*names, help=help, rich_help_panel=panel, **more)


def parse_channel(text: str | None) -> int | str | None:
    return int(text) if text and text.isdecimal() else text


def no_pipe(folder: Path) -> Path:
    if folder == Path("-"):
        raise SonoprismError("only enhance writes to a pipe; give -o a folder")
    return folder


Inputs = Annotated[
    list[Path],
    typer.Argument(help="Audio or video files, or folders to search.", metavar="INPUT...", readable=False),
]
Folder = Annotated[
    Path, option(OUTPUT, "The folder for the results.", "--output", "-o", metavar="DIR", callback=no_pipe)
]
Format = Annotated[Literal["wav", "flac", "mp3", "opus"], option(OUTPUT, "WAV is 32-bit float.")]
Loudness = Annotated[
    float | None, option(OUTPUT, "Bring each track to this loudness, such as -16 or -23.", metavar="LUFS")
]
Residual = Annotated[bool, option(OUTPUT, "Also write what the results leave out.", "--residual")]
Report = Annotated[
    bool, option(OUTPUT, "Also write a page to look at and listen to the results.", "--report")
]
Overwrite = Annotated[bool, option(OUTPUT, "Replace Sonoprism's earlier results.", "--overwrite")]
Start = Annotated[float, option(INPUT, "Begin this far into each input.", metavar="SECONDS")]
Duration = Annotated[float | None, option(INPUT, "Take only this much of each input.", metavar="SECONDS")]
Stream = Annotated[
    int | None,
    option(INPUT, "Which sound stream of a video, from 1. Its default one otherwise.", metavar="N", min=1),
]
InputRate = Annotated[int | None, option(INPUT, "The rate of files with no header.", metavar="HZ", min=1)]
Model = Annotated[
    str | None, option(MODEL, "A name from `sonoprism models`, or a checkpoint.", metavar="NAME|PATH")
]
Engine = Annotated[Literal["fast", "plain"], option(MODEL, "plain runs the readable module as it stands.")]
Device = Annotated[str, option(MODEL, "auto, cpu, cuda, cuda:N or mps.", metavar="NAME")]
Precision = Annotated[str, option(MODEL, "float32, bf16, int8, or fp16 on a GPU.", metavar="NAME")]
Threads = Annotated[int | None, option(MODEL, "CPU threads. All cores by default.", metavar="N", min=1)]


class Work(NamedTuple):
    process: Callable[..., Outputs]  # one file
    spread: Callable[..., Iterator[Any]] = map  # as `map`, but it may take several small files at once


class Stopped(Exception):
    """Ends the files that are under way when their batch ends."""


def run_batch(
    inputs: list[Path], folder: Path, load: Callable[[], Work], protect: Iterable[Path] = (), **options: Any
) -> None:
    """Process every input with what `load` gives. A bad file is named, and the rest go on.

    No output replaces an input, or one of the files in `protect`.
    """
    from sonoprism.outputs import Protected
    from sonoprism.outputs.batch import plan_batch
    from sonoprism.publishing import closing_stages_on_signals

    batch = plan_batch(inputs)
    protected, failures = Protected(batch.inputs, protect), len(batch.problems)
    for problem in batch.problems:
        say(f"error: {problem}", sys.stderr)
    if not batch.items:
        raise typer.Exit(1)
    with never_collected():
        work = load()
    bars: dict[Item, Progress | None] = {}  # only the file whose result is awaited has one
    stopped = threading.Event()

    def attempt(item: Item) -> Outputs | AudioError | OSError:
        def progress(completed: float, total: float) -> None:
            if stopped.is_set():
                raise Stopped
            if bar := bars.get(item):
                bar(completed, total)

        try:
            place = {"folder": folder / item.folder, "stem": item.stem, "protect": protected}
            return work.process(item.path, progress=progress, **place, **options)
        except (AudioError, OSError) as error:
            return error

    groups = groupby(batch.items, lambda item: item.size <= SMALL_FILE)
    outcomes = chain.from_iterable((work.spread if small else map)(attempt, same) for small, same in groups)
    with closing_stages_on_signals(), ExitStack() as stack:
        stack.callback(stopped.set)
        for number, item in enumerate(batch.items, 1):
            count = f"{number}/{len(batch.items)} " if len(batch.items) > 1 else ""
            with progress_bar(count + item.path.name) as bars[item]:
                outcome = next(outcomes)
            del bars[item]
            if not isinstance(outcome, Exception):
                report(item.path, outcome)
                continue
            failures += 1
            line = f"error: {item.path}: {str(outcome).removeprefix(f'{item.path}: ')}"
            if number < len(batch.items) and _disk_is_full(outcome):
                say(f"{line}. Make room, and the same command goes on from here", sys.stderr)
                break
            say(line, sys.stderr)
    if failures:
        raise typer.Exit(1)


def report(path: Path, outputs: Outputs) -> None:
    for notice in outputs.notices:
        say(f"notice: {path}: {notice}", sys.stderr)
    gain = outputs.description["gain_db"]
    what = "residual " * (outputs.description["settings"].get("loudness") is not None)
    notes = " (already there)" * outputs.kept
    notes += f" ({what}turned down {-gain:.1f} dB, not to clip)" * (gain < 0)
    shown = outputs.tracks + [file for file in outputs.files if file.suffix == ".html"] or outputs.files
    say(f"{path} -> {', '.join(map(str, shown))}{notes}", sys.stdout)


def _disk_is_full(error: BaseException | None) -> bool:
    if error is None:
        return False
    return getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT) or _disk_is_full(error.__cause__)


def say(line: str, stream: TextIO) -> None:
    """A file's name may hold a line break, a terminal's codes, or letters that the stream can't encode."""
    line = CONTROL.sub(lambda match: ascii(match[0])[1:-1], line)
    encoding = stream.encoding or "utf-8"
    print(line.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)


@contextmanager
def never_collected() -> Iterator[None]:
    """Torch's objects live until exit. Searching them for garbage takes a fifth of a short command's time."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        if "triton" in sys.modules:  # at exit, it prints a page about the objects that were never freed
            atexit.register(gc.unfreeze)
        gc.enable()


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[float, float], None] | None]:
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
    with Progress(*columns, TimeRemainingColumn(), console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(label.encode(errors="replace").decode(), total=None)
        yield lambda completed, total: bar.update(task, completed=completed, total=total or None)
