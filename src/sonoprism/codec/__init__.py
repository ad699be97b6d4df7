"""Audit what an audio encoder confuses or blurs, and edit pitch inside its latent."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sonoprism.codec.audit import Audit as Audit
    from sonoprism.codec.audit import audit_codec as audit_codec
    from sonoprism.codec.design import rank_schedules as rank_schedules
    from sonoprism.codec.editing import EditResult as EditResult
    from sonoprism.codec.editing import edit_pitch as edit_pitch
    from sonoprism.codec.gabor import GaborBank as GaborBank
    from sonoprism.codec.geometry import Geometry as Geometry
    from sonoprism.codec.geometry import Layer as Layer
    from sonoprism.codec.loading import load_codec as load_codec
    from sonoprism.codec.wrapper import Codec as Codec

# Loaded on first use, so that geometry never waits for torch.
_MODULES = {
    "Audit": "audit",
    "Codec": "wrapper",
    "EditResult": "editing",
    "GaborBank": "gabor",
    "Geometry": "geometry",
    "Layer": "geometry",
    "audit_codec": "audit",
    "edit_pitch": "editing",
    "load_codec": "loading",
    "rank_schedules": "design",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
