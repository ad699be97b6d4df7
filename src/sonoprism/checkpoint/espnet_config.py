"""Reading ESPnet's config.yaml. A setting that could change the output is either applied or refused."""

import re
import reprlib
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, PositiveInt, ValidationError

from sonoprism.checkpoint.assembly import first_complaint
from sonoprism.errors import ModelError
from sonoprism.model.config import ModelConfig
from sonoprism.strict_yaml import load_yaml


class Section(BaseModel):
    """A Literal lists the values that we implement. `Any` marks a setting that has no effect on inference."""

    model_config = ConfigDict(extra="forbid")


class Transform(Section):
    n_fft: int = 512
    hop_length: int = 128
    win_length: int | None = None
    window: Literal["hann"] = "hann"
    center: Literal[True] = True
    normalized: Literal[False] = False
    onesided: Literal[True] = True
    spec_transform_type: Literal["none"] | None = None
    default_fs: Any = None  # ESPnet rescales the STFT by it for USES, BSRNN and TF-GridNet v3 only
    spec_factor: Any = None
    spec_abs_exponent: Any = None
    use_builtin_complex: Any = None


class Separator(Section):
    num_spk: int
    n_layers: int
    emb_dim: int
    norm_type: Literal["rmsgroupnorm", "layernorm"]
    num_groups: int | None = None
    tf_order: Literal["ft", "tf"]
    n_heads: int
    attention_dim: int = 128
    pos_enc: Literal["rope", "nope"] = "rope"
    ffn_type: list[Literal["swiglu_conv1d"]]
    ffn_hidden_dim: list[int]
    conv1d_kernel: int
    conv1d_shift: int
    eps: float = 1e-5
    dropout: Any = None
    flash_attention: Any = None


class Wrapper(Section):
    normalize_variance: bool = False
    normalize_variance_per_ch: bool = False  # the same thing, on one channel
    flexible_numspk: Literal[False] = False
    always_forward_in_48k: Literal[False] = False
    categories: Any = None
    category_weights: Any = None
    extract_feats_in_collect_stats: Any = None
    loss_type: Any = None
    mask_type: Any = None
    stft_consistency: Any = None


class Experiment(BaseModel):
    """The file's other keys are about training."""

    encoder: Literal["stft"] = "stft"
    decoder: Literal["stft"] = "stft"
    diffusion_model: Literal[None] = None
    use_adapter: Literal[False] = False
    encoder_conf: Transform = Transform()
    decoder_conf: Transform = Transform()
    separator_conf: Separator
    model_conf: Wrapper = Wrapper()
    speech_volume_normalize: Any = None
    sample_rate: PositiveInt | None = None
    train_shape_file: list[str] = []


def read_config(path: Path) -> ModelConfig:
    document = _read_yaml(path)
    if document["separator"] != "tflocoformer":
        name = reprlib.repr(document["separator"])
        raise ModelError(f"{path} describes another architecture, {name}. Only tflocoformer loads")
    try:
        return _translate(Experiment.model_validate(document), path)
    except ValidationError as error:
        detail = error.errors()[0]
        setting = ".".join(part for part in detail["loc"] if isinstance(part, str))
        if detail["type"] in {"literal_error", "extra_forbidden"}:
            raise _unimplemented(path, f"{setting}: {reprlib.repr(detail['input'])}") from error
        if detail["type"] == "missing":
            raise ModelError(f"{path} does not give {setting}. Add the value used in training") from error
        raise ModelError(f"{path} can't be used: {first_complaint(error)}") from error


def _read_yaml(path: Path) -> dict[str, Any]:
    try:
        document = load_yaml(path)
    except ValueError as error:
        raise ModelError(f"{path} is not plain YAML: {error}") from error
    if not isinstance(document, dict) or "separator" not in document:
        raise ModelError(f"{path} is not the config of an ESPnet enhancement model: it names no separator")
    if isinstance(separator := document.get("separator_conf"), dict):
        for key in separator.keys() & {"ffn_type", "ffn_hidden_dim"}:
            separator[key] = separator[key] if isinstance(separator[key], list) else [separator[key]]
    return {key: value for key, value in document.items() if value is not None or key == "separator"}


def _translate(experiment: Experiment, path: Path) -> ModelConfig:
    separator, stft, inverse = experiment.separator_conf, experiment.encoder_conf, experiment.decoder_conf
    normalizes = experiment.model_conf.normalize_variance or experiment.model_conf.normalize_variance_per_ch
    refusals = {
        "different STFT sizes in encoder_conf and decoder_conf": (stft.n_fft, stft.hop_length)
        != (inverse.n_fft, inverse.hop_length),
        "a win_length other than n_fft": {stft.win_length, inverse.win_length} - {None, stft.n_fft},
        "speech_volume_normalize without normalize_variance": experiment.speech_volume_normalize
        and not normalizes,
        "unequal numbers of ffn_type and ffn_hidden_dim": len(separator.ffn_type)
        != len(separator.ffn_hidden_dim),
        "other than one or two feed-forward layers": len(separator.ffn_type) not in {1, 2},
        "rmsgroupnorm without num_groups": separator.norm_type == "rmsgroupnorm" and not separator.num_groups,
    }
    for option, present in refusals.items():
        if present:
            raise _unimplemented(path, option)
    return ModelConfig.model_validate(
        {
            "sample_rate": _sample_rate(experiment, path),
            "tracks": separator.num_spk,
            "normalize_variance": normalizes,
            "n_fft": stft.n_fft,
            "hop": stft.hop_length,
            "dim": separator.emb_dim,
            "blocks": separator.n_layers,
            "order": separator.tf_order,
            "norm": "layer" if separator.norm_type == "layernorm" else "rms_group",
            "groups": separator.num_groups or 1,
            "eps": separator.eps,
            "hidden": separator.ffn_hidden_dim,
            "kernel": separator.conv1d_kernel,
            "stride": separator.conv1d_shift,
            "heads": separator.n_heads,
            "attention_dim": separator.attention_dim,
            "rotary": separator.pos_enc == "rope",
        }
    )


def _sample_rate(experiment: Experiment, path: Path) -> int:
    """ESPnet writes `sample_rate: 8000` whatever the data was, so the name of enh_stats_* comes first."""
    stated = experiment.sample_rate
    if witness := re.search(r"enh_stats_(\d{1,6}(?:\.\d+)?)(k?)", " ".join(experiment.train_shape_file)):
        rate = round(float(witness[1]) * (1000 if witness[2] else 1))
        return stated if stated and abs(stated - rate) < 1000 else rate  # 44k stands for 44,100 Hz
    if not stated:
        raise ModelError(f"{path} does not give sample_rate. Add the rate of the training data")
    return stated


def _unimplemented(path: Path, option: str) -> ModelError:
    return ModelError(f"{path} has {option}, which Sonoprism does not implement")
