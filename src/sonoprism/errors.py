"""Errors that a user can act on. The command prints them as one line, with no traceback."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec


class SonoprismError(Exception):
    """The message names the cause and, where there is one, the fix."""


class AudioError(SonoprismError):
    """A recording can't be read or written."""


class ModelError(SonoprismError):
    """A model can't be found, loaded or run."""


class DataError(SonoprismError):
    """A corpus or manifest can't be used."""


class RecipeError(SonoprismError):
    """A training recipe or run folder can't be used."""


@contextmanager
def naming(path: object) -> Iterator[None]:
    """Put `path` in front of the message of an AudioError or OSError, and raise it as an AudioError."""
    try:
        yield
    except (AudioError, OSError) as error:
        raise AudioError(f"{path}: {getattr(error, 'strerror', None) or error}") from error


def require_extra(extra: str, *modules: str) -> None:
    """Raise, with the install command, unless every one of `modules` is installed."""
    missing = [module for module in modules if find_spec(module) is None]
    if missing:
        raise SonoprismError(
            f"This needs {', '.join(missing)}. In a clone of Sonoprism, run: pip install '.[{extra}]'"
        )
