"""One file from Hugging Face, with each way that it can fail put in a line. The client is imported on use."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path

from sonoprism.errors import ModelError


class DownloadError(ModelError):
    """`cause` has no advice that is meant for a terminal, so a page can show it."""

    def __init__(self, repository: str, cause: str, advice: str = "") -> None:
        super().__init__(repository, cause, advice)  # so that it pickles
        self.repository, self.cause, self.advice = repository, cause, advice

    def __str__(self) -> str:
        return f"Can't download {self.repository}: {self.cause}. {self.advice}".rstrip()


class GatedError(DownloadError):
    """The repository's owner wants its licence accepted first."""


class MissingFileError(DownloadError):
    """The repository is there, and the file is not."""


@contextmanager
def quiet(library: str) -> Iterator[None]:
    """Hold back the advice and the bars of transformers or diffusers, and then restore their settings."""
    logging = import_module(f"{library}.utils.logging")
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity(logging.CRITICAL)
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()


def fetch_file(
    repository: str, file: str, revision: str | None = None, tqdm_class: type | None = None
) -> Path:
    """The file, in Hugging Face's own cache. `tqdm_class` counts its bytes."""
    from huggingface_hub import errors, hf_hub_download, logging
    from huggingface_hub.utils import httpx

    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()  # it warns of each retry
    try:
        return Path(hf_hub_download(repository, file, revision=revision, tqdm_class=tqdm_class))
    except errors.GatedRepoError as error:
        cause = f"its licence must be accepted at https://huggingface.co/{repository}"
        raise GatedError(repository, cause, "Then run `hf auth login`.") from error
    except errors.RepositoryNotFoundError as error:
        cause = "there is no such repository, or it is private"
        raise DownloadError(repository, cause, "Check the name, or run `hf auth login`.") from error
    except errors.RevisionNotFoundError as error:
        raise DownloadError(repository, f"it has no revision {revision}") from error
    except errors.RemoteEntryNotFoundError as error:
        raise MissingFileError(repository, f"it has no {file}") from error
    except errors.LocalEntryNotFoundError as error:
        cause = "Hugging Face could not be reached or refused, and the file is not in the cache"
        raise DownloadError(repository, cause) from error
    except httpx.TransportError as error:
        raise DownloadError(repository, "the connection was lost", "Try again.") from error
    except Exception as error:  # a full disk, or one of the Xet client's own kinds
        cause = str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
        raise DownloadError(repository, cause) from error
    finally:
        logging.set_verbosity(verbosity)
