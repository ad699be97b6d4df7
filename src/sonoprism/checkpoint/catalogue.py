"""The models that have names. Nothing here imports torch."""

from pathlib import Path

DEFAULT_SEPARATOR = "separator"
DEFAULT_ENHANCER = "enhancer"
VOICEPRINT = "voiceprint"

BUNDLED = {
    DEFAULT_SEPARATOR: "Two voices; the default for separate",
    DEFAULT_ENHANCER: "Speech in noise; the default for enhance",
    VOICEPRINT: "Keeps each voice on its track",
}


def bundled_path(name: str) -> Path:
    return Path(__file__).parents[1] / "weights" / f"{name}.safetensors"
