"""The models that have names. Nothing here imports torch."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

DEFAULT_SEPARATOR = "separator"
GROWN_SEPARATOR = "separator-grown"
DEFAULT_ENHANCER = "enhancer"
VOICEPRINT = "voiceprint"

BUNDLED = {
    DEFAULT_SEPARATOR: "Parts voices (the default for separate)",
    GROWN_SEPARATOR: "A deeper one, which finds the overlaps for --cascade",
    DEFAULT_ENHANCER: "Speech in noise (the default for enhance)",
    VOICEPRINT: "Tells who is who",
}

RELEASE_URL = "https://github.com/merlresearch/tf-locoformer/raw/b76d38baad9428629cb2fbf23a951e4c76290015"
AVERAGED_WEIGHTS = "valid.loss.ave_5best.pth"


@dataclass(frozen=True)
class OfficialModel:
    """A checkpoint published by TF-Locoformer's authors."""

    purpose: str
    corpus: str
    size_bytes: int
    sha256: str
    settings: dict[str, Any]  # where its ModelConfig differs from size M
    experiment: str = "enh_train_enh_tflocoformer_raw"

    @property
    def url(self) -> str:
        return f"{RELEASE_URL}/egs2/{self.corpus}/enh1/exp/{self.experiment}/{AVERAGED_WEIGHTS}"


OFFICIAL = {
    "wsj0-2mix": OfficialModel(
        "Two clean voices, 8 kHz",
        "wsj0_2mix",
        59979488,
        "c536fa8499b28e2cf812b1906d899ae6337665232ca523dbe628682dd7df983c",
        {},
    ),
    "libri2mix": OfficialModel(
        "Two clean voices, 8 kHz",
        "librimix",
        59979488,
        "9c691cee4bb0d9664a3fac024b031dfdf8ca3e66fc22a66f2f17119767b49129",
        {},
    ),
    "whamr": OfficialModel(
        "Two voices in a noisy room, 8 kHz",
        "whamr",
        59942624,
        "3e14c736d19cd2158e09f0446fe214be4b47e28ed6d6c11d037cf2d4dae82d6a",
        {"n_fft": 256, "hidden": (192, 192), "kernel": 8},
    ),
    "whamr-small": OfficialModel(
        "As whamr, at a third of the size",
        "whamr",
        20553016,
        "4ba8ffd35258687aeb6f4dd0cf30622728d440b2581e35ae6b4e1f8274dc5dd8",
        {"n_fft": 256, "hidden": (128, 128), "kernel": 8, "blocks": 4, "dim": 96},
        "enh_train_enh_tflocoformer_small_raw",
    ),
    "dns": OfficialModel(
        "Speech in noise, 16 kHz",
        "dns_ins20",
        59972116,
        "6ffa518f2b73bed289e38349366eb777c94b9130acc32bf4c085cb049d9d1666",
        {"sample_rate": 16000, "tracks": 1, "n_fft": 256, "hop": 128},
    ),
}


def bundled_path(name: str) -> Path:
    return Path(__file__).parents[1] / "weights" / f"{name}.safetensors"
