"""Errors and notices as the page words them: with no path of the server, and no option of the command."""

import logging
import re
from collections.abc import Mapping
from pathlib import Path

from sonoprism.errors import SonoprismError

# What the page has in place of an option. Advice about any other is left out.
ADVICE = {
    "--stream": "choose another under Sound stream",
    "--duration": "trim the recording to take what is there",
    "--speakers": "give the number of people if you know it",
}
ADVICE_CLAUSE = re.compile(r"(?:;|(?<=\.)) (?:(?!\. )[^;])*?(?<!\S)(--[a-z-]+)[^;]*")


def for_page(text: str) -> str:
    """Messages give their advice last, after a semicolon or a full stop."""
    text = ADVICE_CLAUSE.sub(lambda clause: f"; {ADVICE[clause[1]]}" if clause[1] in ADVICE else "", text)
    return text.replace(".;", ";").replace("--start", "the start that you chose")


def explain(error: Exception, names: Mapping[Path, str]) -> str:
    """`names` are what to call the server's files and folders."""
    if not isinstance(error, SonoprismError | OSError):
        logging.getLogger(__name__).error("A job failed", exc_info=error)
        return "Something went wrong. The terminal that runs Sonoprism has the details."
    if isinstance(error, OSError):
        return f"The server can't keep the files: {error.strerror}."
    paths = {str(path): name for path, name in names.items()}
    # Only the text between paths is reworded, as a file's name may look like advice.
    parts = re.split(f"({'|'.join(map(re.escape, paths))})", str(error)) if paths else [str(error)]
    text = "".join(paths[part] if part in paths else for_page(part) for part in parts)
    if parts[0]:  # otherwise it starts with a file's name, which keeps its case
        text = text[0].upper() + text[1:]
    return text if text.endswith(".") else f"{text}."
