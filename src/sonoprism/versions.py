"""The version of each format that Sonoprism stores, under the key that its files have on disk."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from sonoprism.errors import SonoprismError


@dataclass(frozen=True)
class StoredFormat:
    description: str
    key: str = "sonoprism_format"
    version: int = 1

    def stamp(self) -> dict[str, Any]:
        """The entry that marks stored data as this format."""
        return {self.key: self.version}

    def text_stamp(self) -> dict[str, str]:
        """The same, for the headers of safetensors and ONNX, which hold only text."""
        return {self.key: str(self.version)}

    def marks(self, stored: object) -> bool:
        """Whether this release reads `stored`."""
        readable = map(str, range(1, self.version + 1))
        return isinstance(stored, Mapping) and str(stored.get(self.key)) in readable

    def check(self, stored: object, path: object, error: type[SonoprismError] = SonoprismError) -> None:
        if not isinstance(stored, Mapping) or self.key not in stored:
            raise error(f"{path} is not a Sonoprism {self.description}")
        if not self.marks(stored):
            raise error(
                f"{path} has format {stored[self.key]!r}, and this release reads format {self.version}. "
                "Upgrade Sonoprism"
            )


CHECKPOINT = StoredFormat("checkpoint", version=2)  # 2 adds settings; those that 1 lacks have defaults
ONNX_EXPORT = StoredFormat("ONNX export")
RESULT = StoredFormat("result")
TRAINING_RUN = StoredFormat("run", "format")
SCORES = StoredFormat("file of scores", "version")
CODEC_FIGURES = StoredFormat("file of codec figures", "format_version")
EDIT_REPORT = StoredFormat("report of an edit", "format_version", version=2)  # 2 judges whole notes
GABOR_BANK = StoredFormat("Gabor bank", "sonoprism_gabor")
