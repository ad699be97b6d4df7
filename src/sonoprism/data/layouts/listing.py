"""What the CSV and scp layouts share: a text file of paths."""

import os
from pathlib import Path

from sonoprism.errors import DataError

MAX_BYTES = 1 << 30  # several million items


def read_text(path: Path) -> str:
    if path.stat().st_size > MAX_BYTES:
        raise DataError(f"{path} is over {MAX_BYTES >> 30} GB, too large for a list of files")
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise DataError(f"{path} is not UTF-8 text. Save it as UTF-8") from error
    if "\0" in text:
        raise DataError(f"{path} is not UTF-8 text: it has zero bytes. Save it as UTF-8")
    return text


def listed_path(text: str, listing: Path, line: int) -> Path:
    """A path as someone wrote it, on any system."""
    if text.endswith("|") or text.startswith("|"):
        raise DataError(
            f"{listing}, line {line} is a shell command, and Sonoprism never runs those. "
            "Write the audio to files and list them"
        )
    return Path(os.path.expanduser(text.strip('"').replace("\\", "/")))  # noqa: PTH111 - never raises
