"""Audit what an audio encoder confuses or blurs, and edit pitch inside its latent."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sonoprism.codec.adapters.loading import load_codec as load_codec
    from sonoprism.codec.adapters.wrapper import Codec as Codec
    from sonoprism.codec.audit.result import Audit as Audit
    from sonoprism.codec.audit.result import Comparison as Comparison
    from sonoprism.codec.audit.running import audit_codec as audit_codec
    from sonoprism.codec.edit.editing import edit_pitch as edit_pitch
    from sonoprism.codec.edit.gabor import GaborBank as GaborBank
    from sonoprism.codec.edit.result import EditResult as EditResult
    from sonoprism.codec.geometry.design import rank_schedules as rank_schedules
    from sonoprism.codec.geometry.layers import Geometry as Geometry
    from sonoprism.codec.geometry.layers import Layer as Layer

# Loaded on first use, so that geometry never waits for torch.
_MODULES = {
    "Audit": "audit.result",
    "Codec": "adapters.wrapper",
    "Comparison": "audit.result",
    "EditResult": "edit.result",
    "GaborBank": "edit.gabor",
    "Geometry": "geometry.layers",
    "Layer": "geometry.layers",
    "audit_codec": "audit.running",
    "edit_pitch": "edit.editing",
    "load_codec": "adapters.loading",
    "rank_schedules": "geometry.design",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
