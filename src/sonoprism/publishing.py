"""How every output reaches its folder: whole or not at all, and from one run at a time."""

import hashlib
import json
import os
import shutil
import signal
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from filelock import FileLock, Timeout

from sonoprism.errors import OutputError, SonoprismError

JOURNAL = ".publishing"  # in a stage: the names of its files, once all are whole
ENDING_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]

_open_stages: dict[Stage, int] = {}  # with the process that each belongs to, which a fork is not


@dataclass(frozen=True)
class Stage:
    """A hidden folder inside the output folder, so that a rename moves a file from one to the other."""

    path: Path

    def publish(self, names: Sequence[str]) -> None:
        """Move files into place, in order. If that is interrupted, `close` or the next run finishes it."""
        (self.path / JOURNAL).write_text(json.dumps(names), encoding="ascii")
        for name in names:
            (self.path / name).replace(self.path.parent / name)

    def close(self) -> None:
        with suppress(OSError, ValueError):
            names = json.loads((self.path / JOURNAL).read_bytes())
            for name in names:
                if (self.path / name).exists() and not os.path.lexists(self.path.parent / name):
                    (self.path / name).replace(self.path.parent / name)
        shutil.rmtree(self.path, ignore_errors=True)


@contextmanager
def replacing(path: str | PathLike[str]) -> Iterator[Path]:
    """Gives a path to write. If the block ends well, that file is synced to disk and takes `path`'s place."""
    path = Path(path)
    with staging(path.parent, path.name) as stage:
        yield stage.path / path.name
        with (stage.path / path.name).open("r+b") as file:
            os.fsync(file.fileno())
        stage.publish([path.name])


@contextmanager
def staging(folder: Path, name: str) -> Iterator[Stage]:
    """A stage for the output `name` and the files that go with it. Nothing unpublished outlives the block."""
    stage = Stage(_hidden(folder, name, ".partial"))
    with locked(folder, name), closing_stages_on_signals():
        stage.close()  # what a killed run left
        _open_stages[stage] = os.getpid()
        try:
            stage.path.mkdir()
            yield stage
        except OSError as error:
            raise OutputError(f"can't write {folder / name}: {error.strerror or error}") from error
        except SonoprismError as error:
            error.args = (str(error).replace(str(stage.path), str(folder)),)
            raise
        finally:
            stage.close()
            del _open_stages[stage]


@contextmanager
def locked(folder: Path, name: str = "") -> Iterator[None]:
    """Make `folder`, and claim it or the output `name` in it. Raises at once if another run has the claim.

    The system ends a claim when its process dies.
    """
    path = _hidden(folder, name, ".lock")
    with ExitStack() as stack:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            stack.enter_context(FileLock(path, blocking=False))
        except Timeout:
            raise OutputError(
                f"another run is writing {folder / name}; wait for it, or choose another folder"
            ) from None
        except OSError as error:
            reason = "it is not a folder" if isinstance(error, FileExistsError) else error.strerror
            raise OutputError(f"can't write to {folder}: {reason}") from error
        try:
            yield
        finally:
            with suppress(OSError):  # Windows can't remove an open file; there, the release removes it
                path.unlink()


def _hidden(folder: Path, name: str, suffix: str) -> Path:
    """By a hash, since `name` may be as long as a name can be. Many file systems ignore case."""
    return folder / f".sonoprism-{hashlib.sha256(os.fsencode(name.casefold())).hexdigest()[:16]}{suffix}"


@contextmanager
def closing_stages_on_signals() -> Iterator[None]:
    """These signals skip `finally`. A program's own handlers are left as they are."""
    on_main_thread = threading.current_thread() is threading.main_thread()
    fatal = [n for n in ENDING_SIGNALS if on_main_thread and signal.getsignal(n) is signal.SIG_DFL]
    for number in fatal:
        signal.signal(number, _close_stages_and_die)
    try:
        yield
    finally:
        for number in fatal:
            if signal.getsignal(number) is _close_stages_and_die:
                signal.signal(number, signal.SIG_DFL)


def _close_stages_and_die(number: int, frame: object) -> None:
    """It raises nothing, because a decoder's callback would swallow the exception."""
    for stage, process in list(_open_stages.items()):
        if process == os.getpid():
            stage.close()
            with suppress(OSError):
                stage.path.with_suffix(".lock").unlink()
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
    os._exit(128 + number)  # a container's first process ignores the default action
