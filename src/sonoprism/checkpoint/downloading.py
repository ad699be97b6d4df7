"""Fetching the official models, and our checkpoints from Hugging Face. Clients are imported on use."""

import os
import re
import sys
from pathlib import Path

from sonoprism.checkpoint.catalogue import OFFICIAL
from sonoprism.errors import ModelError, require_extra
from sonoprism.hub import fetch_file

HUB_PREFIX = "hf://"
HUB_FILE = "model.safetensors"
HUB_ADDRESS = re.compile(r"hf://(?P<repo>[\w.-]+/[\w.-]+)(?:@(?P<revision>[^/]+))?(?:/(?P<file>.*))?")


def cached_path(name: str) -> Path:
    """Where an official model is kept, whether or not it has been downloaded."""
    import pooch

    folder = os.environ.get("SONOPRISM_CACHE") or pooch.os_cache("sonoprism")
    return Path(folder).expanduser() / f"{name}.pth"


def fetch_official(name: str) -> Path:
    """The cached file. A download takes its final name only once its checksum is right."""
    import pooch
    import requests

    model, path = OFFICIAL[name], cached_path(name)
    downloader = pooch.HTTPDownloader(progressbar=sys.stderr.isatty(), chunk_size=1 << 16)
    try:
        pooch.retrieve(model.url, f"sha256:{model.sha256}", path.name, path.parent, downloader=downloader)
        return path
    except requests.HTTPError as error:
        assert error.response is not None
        cause = f"the server answered {error.response.status_code}"
    except requests.exceptions.ChunkedEncodingError:
        cause = "the transfer was cut short"
    except requests.RequestException:
        cause = "the server could not be reached, or stopped answering"
    except ValueError:
        cause = "the file that arrived has the wrong checksum"
    stale = ", in place of the damaged file there" if path.exists() else ""
    raise ModelError(
        f"Could not download {name}: {cause}. Fetch {model.url} by hand and save it as {path}{stale}"
    )


def fetch_from_hub(address: str) -> Path:
    """The file at hf://OWNER/REPOSITORY[@REVISION][/FILE], in Hugging Face's own cache."""
    match = HUB_ADDRESS.fullmatch(address)
    if not match:
        raise ModelError(f"{address} is not of the form hf://OWNER/REPOSITORY[@REVISION][/FILE]")
    file = match["file"] or HUB_FILE
    if not file.endswith(".safetensors"):
        raise ModelError(f"{address}: only Sonoprism's .safetensors checkpoints load from Hugging Face")
    require_extra("hub", "huggingface_hub")
    return fetch_file(match["repo"], file, match["revision"])
