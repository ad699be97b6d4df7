"""Separate overlapping voices, and audit and edit neural audio codecs."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sonoprism.errors import SonoprismError
    from sonoprism.separation.conversation import Conversation
    from sonoprism.separation.enhancer import Enhancer
    from sonoprism.separation.result import Enhancement, Separation
    from sonoprism.separation.separator import Separator
    from sonoprism.transcribe.transcriber import Transcriber
    from sonoprism.transcribe.transcript import Transcript

__all__ = [
    "Conversation",
    "Enhancement",
    "Enhancer",
    "Separation",
    "Separator",
    "SonoprismError",
    "Transcriber",
    "Transcript",
]

# Each name is imported on first use, so that importing the package does not import torch.
_MODULES = {
    "Conversation": "separation.conversation",
    "Enhancement": "separation.result",
    "Enhancer": "separation.enhancer",
    "Separation": "separation.result",
    "Separator": "separation.separator",
    "SonoprismError": "errors",
    "Transcriber": "transcribe.transcriber",
    "Transcript": "transcribe.transcript",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'sonoprism' has no attribute {name!r}")
    return getattr(import_module(f"sonoprism.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*globals(), *__all__]
