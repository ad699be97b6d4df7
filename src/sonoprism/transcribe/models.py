"""Finding a Whisper, and fetching its settings and safetensors, and nothing else. This needs no torch."""

import json
import re
from pathlib import Path

from sonoprism.errors import ModelError, require_extra
from sonoprism.hub import fetch_file

CONFIG, WEIGHTS = "config.json", "model.safetensors"
SETTINGS = [CONFIG, "generation_config.json", "preprocessor_config.json", "tokenizer.json"]
SIZES = re.compile(r"(tiny|base|small|medium)(\.en)?|large(-v2|-v3|-v3-turbo)?")  # OpenAI's


def require_transcribe() -> None:
    require_extra("transcribe", "transformers", "huggingface_hub")


def cached_whisper(name: str) -> Path | None:
    """The folder that `name` is, or that all of it has been downloaded to."""
    require_transcribe()
    from huggingface_hub import try_to_load_from_cache

    if _is_folder(name):
        for file in SETTINGS:
            if not Path(name, file).is_file():
                raise ModelError(f"{name} has no {file}. Give a folder of Whisper in transformers' format")
        return _checked(name, Path(name, CONFIG))
    files = [try_to_load_from_cache(repository(name), file) for file in [*SETTINGS, WEIGHTS]]
    return _checked(name, Path(str(files[0]))) if all(isinstance(file, str) for file in files) else None


def download_whisper(name: str, tqdm_class: type | None = None) -> Path:
    """The same folder, downloaded if need be. `tqdm_class` gets a bar for each file, in bytes."""
    if folder := cached_whisper(name):
        return folder
    folder = _checked(name, fetch_file(repository(name), CONFIG, tqdm_class=tqdm_class))
    for file in [*SETTINGS[1:], WEIGHTS]:
        fetch_file(repository(name), file, tqdm_class=tqdm_class)
    return folder


def repository(name: str) -> str:
    size = name.lower().removeprefix("whisper-")
    if SIZES.fullmatch(size := "large-v3-turbo" if size == "turbo" else size):
        return f"openai/whisper-{size}"
    if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name) or Path(name).exists():
        raise ModelError(
            f"Unknown recogniser {name!r}. Give tiny, base, small, medium, turbo or large-v3, "
            "a Hugging Face repository of Whisper, or a folder"
        )
    return name


def _is_folder(name: str) -> bool:
    """A folder of results that happens to be called `small` is not taken for the model."""
    return Path(name).is_dir() and (Path(name, CONFIG).exists() or not SIZES.fullmatch(name))


def _checked(name: str, config: Path) -> Path:
    try:
        kind = json.loads(config.read_bytes()).get("model_type")
    except (ValueError, AttributeError) as error:
        raise ModelError(f"{config} is damaged") from error
    if kind != "whisper":
        raise ModelError(f"{name} is not Whisper in transformers' format, as openai/whisper-small is")
    return config.parent
