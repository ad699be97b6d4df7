"""Turn a name, a folder, a repository, `file.py:function` or a module into a `Codec`."""

import importlib
import json
import re
import runpy
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import nn

from sonoprism.codec.adapters.architectures import ARCHITECTURES, Architecture, Options
from sonoprism.codec.adapters.downloading import download_codec
from sonoprism.codec.adapters.references import REFERENCES
from sonoprism.codec.adapters.wrapper import Codec, first_line
from sonoprism.codec.geometry.presets import Preset, find_preset
from sonoprism.errors import ModelError, require_extra
from sonoprism.hub import quiet
from sonoprism.outputs.manifest import file_digest

CodecSource = str | Path | nn.Module | Codec


def load_codec(
    source: CodecSource,
    *,
    sample_rate: int | None = None,
    quantize: bool = True,
    random_weights: bool = False,
    device: str = "cpu",
    bandwidth: float | None = None,
) -> Codec:
    """Weights come from safetensors, into the libraries' own classes: a repository's code never runs.

    `file.py:function` does run that file. `sample_rate` is for a bare encoder that doesn't state its own.
    `bandwidth` is in kbit/s; by default a quantiser uses every codebook.
    """
    name = str(source) if isinstance(source, str | Path) else ""
    preset = find_preset(name)
    if random_weights and not (preset and preset.repository):
        raise ModelError("Random weights need the name of a published codec, such as mimi.")
    origin: dict[str, Any] = {}
    options = Options(quantize, bandwidth, frozen=bool(name) and device == "cpu")
    if script := re.fullmatch(r"(.+\.py):(\w+)", name):
        source = _call(Path(script[1]), script[2])
        name, origin = f"{Path(script[1]).name}:{script[2]}", {"file_sha256": file_digest(Path(script[1]))}
    elif preset and not preset.repository:
        shape, name = preset.geometry, preset.architecture
        source = REFERENCES[name](sample_rate or shape.sample_rate, shape.receptive_field, shape.hop)
    elif preset and random_weights:
        source = _randomly_initialised(preset)
    elif name:
        location = preset.repository if preset and preset.repository else name
        local = Path(location).is_dir()
        folder = Path(location) if local else download_codec(location)
        source, origin = _pretrained(folder, location), _origin(folder, None if local else location)
    if name:
        _move(source, device)
    codec = _wrap(source, sample_rate, options)
    if sample_rate not in (None, codec.sample_rate):
        raise ModelError(f"{name or codec.name} runs at {codec.sample_rate} Hz, not {sample_rate} Hz.")
    if bandwidth is not None and "codebooks" not in codec.settings:
        raise ModelError(f"{name or codec.name} has no codebooks to choose from, so it takes no bandwidth.")
    if not name:
        return codec
    return replace(codec, name=name, random_weights=random_weights, settings={**origin, **codec.settings})


def _wrap(source: Any, sample_rate: int | None, options: Options) -> Codec:
    if isinstance(source, Codec):
        return source
    if not isinstance(source, nn.Module):
        raise ModelError(f"Expected a torch.nn.Module or a Codec, but got {type(source).__name__}.")
    name = type(source).__name__
    for architecture in ARCHITECTURES.values():
        if (architecture.library, architecture.model_class) == (source.__module__.split(".")[0], name):
            rebuild = partial(_rebuilt, architecture, source)
            return replace(architecture.wrap(source.eval(), options), name=name, rebuild=rebuild)
    sample_rate = getattr(source, "sample_rate", sample_rate)
    if sample_rate is None:
        raise ModelError("Give the encoder's sample rate: --sample-rate, or a `sample_rate` attribute.")
    return Codec(source, sample_rate, name=name)


def _rebuilt(architecture: Architecture, model: Any) -> Codec:
    build = type(model).from_config if architecture.library == "diffusers" else type(model)
    return architecture.wrap(build(model.config).eval(), Options())


def _origin(folder: Path, repository: str | None) -> dict[str, Any]:
    """What names these very weights: the hub's commit, which names the cache's folder, or their hashes."""
    if repository:
        return {
            "repository": repository,
            "revision": (folder.parent if folder.name == "vae" else folder).name,
        }
    files = sorted(_model_folder(folder).glob("*.safetensors"))
    return {"weights_sha256": ", ".join(map(file_digest, files))}


def _move(source: Any, device: str) -> None:
    if device == "cpu":
        return
    try:
        for part in (source.encoder, source.decoder) if isinstance(source, Codec) else (source,):
            if isinstance(part, nn.Module):
                part.to(device)
    except (RuntimeError, AssertionError) as error:
        raise ModelError(f"Can't use the device {device!r}: {first_line(error)}") from error


def _call(script: Path, function: str) -> Any:
    if not script.is_file():
        raise ModelError(f"{script} doesn't exist.")
    folder = str(script.resolve().parent)
    sys.path.insert(0, folder)  # as `python file.py` does, so that it can import its neighbours
    try:
        names = runpy.run_path(str(script))
        if callable(names.get(function)):
            return names[function]()
    except Exception as error:
        raise ModelError(f"{script}:{function} raised {type(error).__name__}: {first_line(error)}") from error
    finally:
        sys.path.remove(folder)
    raise ModelError(f"{script} has no function named {function}.")


def _model_class(architecture: Architecture) -> Any:
    require_extra("codec", architecture.library)
    return getattr(importlib.import_module(architecture.library), architecture.model_class)


def _randomly_initialised(preset: Preset) -> nn.Module:
    architecture = ARCHITECTURES[preset.architecture]
    model_class = _model_class(architecture)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        if architecture.library == "diffusers":
            return model_class(**preset.config)
        return model_class(model_class.config_class(**preset.config))


def _model_folder(folder: Path) -> Path:
    """A whole Stable Audio pipeline keeps its autoencoder one level down."""
    return folder / "vae" if (folder / "vae" / "config.json").is_file() else folder


def _pretrained(folder: Path, location: str) -> nn.Module:
    folder = _model_folder(folder)
    architecture = _architecture_in(folder)
    model_class = _model_class(architecture)
    # A config may name an attention kernel on the hub, which is code. Ours overrides it.
    attention = "sdpa" if getattr(model_class, "_supports_sdpa", False) else "eager"
    options = {"attn_implementation": attention} if architecture.library == "transformers" else {}
    try:
        with quiet(architecture.library):
            model, loading = model_class.from_pretrained(
                folder, use_safetensors=True, output_loading_info=True, **options
            )
    except Exception as error:  # the libraries raise many kinds for a damaged folder
        raise ModelError(f"Can't load {location}: {first_line(error)}") from error
    # wav2vec2's mask embedding serves only pretraining.
    if missing := sorted(set(loading["missing_keys"]) - {"masked_spec_embed"}):
        raise ModelError(f"{location} lacks {len(missing)} weights, such as {missing[0]}.")
    return model.float()


def _architecture_in(folder: Path) -> Architecture:
    try:
        config = json.loads((folder / "config.json").read_bytes())
        kind = config.get("model_type") or config.get("_class_name")
    except (OSError, ValueError, AttributeError) as error:
        raise ModelError(f"Can't read {folder / 'config.json'}: {first_line(error)}") from error
    for name, architecture in ARCHITECTURES.items():
        if kind in (name, architecture.model_class):
            return architecture
    raise ModelError(
        f"{folder} holds a {kind!r} model. Supported: {', '.join(ARCHITECTURES)}. "
        "For any other, build it in a file of your own and pass file.py:function."
    )
