"""A download from Hugging Face, in a process of its own: its client has no other way to be stopped."""

import json
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from pkgutil import resolve_name
from threading import Thread
from typing import IO, TYPE_CHECKING, Any

from sonoprism.errors import SonoprismError
from sonoprism.hub import DownloadError, GatedError

if TYPE_CHECKING:
    from sonoprism.web.worker import Progress

WATCH_SECONDS = 0.1


def download(function: str, name: str, progress: Progress) -> None:
    """Have `function`, as "module:name", called with `name` and a tqdm class."""
    latest: dict[str, Any] = {"bytes": (0, 0)}

    def listen(lines: IO[str]) -> None:
        for line in lines:
            latest.update(json.loads(line))

    command, pipe = [sys.executable, "-P", "-m", __name__, function, name], subprocess.PIPE
    # A session of its own keeps Ctrl+C from ending it before it has cleared up.
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, start_new_session=True) as child:
        assert child.stdin
        (listener := Thread(target=listen, args=[child.stdout])).start()
        try:
            while listener.is_alive():
                done, total = latest["bytes"]
                size = f" ({total / 1e6:.0f} MB)" if total > 1e6 else ""
                progress.report(f"Downloading {name}{size}", done, total)
                listener.join(WATCH_SECONDS)
        finally:
            child.stdin.close()
            listener.join()
    if not latest.get("finished"):
        raise SonoprismError(latest.get("error", f"The download of {name} stopped. Try again."))


def _fetch(function: str, name: str) -> None:
    """The child. It stops when its input closes, which also happens if the server is killed."""
    from tqdm import tqdm

    unfinished: list[str] = []

    def say(**news: Any) -> None:
        print(json.dumps(news), flush=True)

    def note_unfinished(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and str(arguments[0]).endswith(".incomplete"):
            unfinished.append(str(arguments[0]))

    def stop_when_told() -> None:
        os.read(sys.stdin.fileno(), 1)
        for path in unfinished:  # the client never resumes one, and nothing else would remove it
            with suppress(OSError):
                Path(path).unlink()
        os._exit(1)

    class Bar(tqdm):
        def __init__(self, **options: Any) -> None:
            super().__init__(total=options.get("total"), initial=options.get("initial", 0), miniters=1)

        def display(self, *arguments: Any, **options: Any) -> None:
            say(bytes=(self.n, self.total or 0))

        def close(self) -> None:
            """It would write a new line to the terminal."""

    sys.addaudithook(note_unfinished)
    Thread(target=stop_when_told, daemon=True).start()
    try:
        resolve_name(function)(name, Bar)
        say(finished=True)
    except DownloadError as error:
        login = ", by the Hugging Face account that the server uses" if isinstance(error, GatedError) else ""
        say(error=f"Can't download {name}: {error.cause}{login}.")


if __name__ == "__main__":
    _fetch(*sys.argv[1:])
