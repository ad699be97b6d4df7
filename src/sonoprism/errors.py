"""Errors that a user can act on. The command prints them as one line, with no traceback."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec


class SonoprismError(Exception):
    """The message names the cause and, where there is one, the fix."""


class AudioError(SonoprismError):
    """A recording can't be read or written."""


class OutputError(AudioError):
    """A file can't be put in its folder: something is in its way, or the folder can't be written."""


class ModelError(SonoprismError):
    """A model can't be found, loaded or run."""


class DataError(SonoprismError):
    """A corpus or manifest can't be used."""


class RecipeError(SonoprismError):
    """A training recipe or run folder can't be used."""


@contextmanager
def naming(path: object) -> Iterator[None]:
    """Put `path` in front of an AudioError's message. An OSError becomes an AudioError too."""
    try:
        yield
    except AudioError as error:
        error.args = (f"{path}: {error}", *error.args[1:])
        raise
    except OSError as error:
        raise AudioError(f"{path}: {error.strerror or error}") from error


def require_extra(extra: str, *modules: str) -> None:
    """Raise, with the install command, unless every one of `modules` is installed."""
    missing = [module for module in modules if find_spec(module) is None]
    if missing:
        raise SonoprismError(
            f"This needs {', '.join(missing)}. In a clone of Sonoprism, run: pip install '.[{extra}]'"
        )
