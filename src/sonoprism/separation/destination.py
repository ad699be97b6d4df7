"""A recording's place in an output folder, and the JSON manifest that says what is there."""

import hashlib
import json
from collections.abc import Container, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sonoprism.errors import AudioError, naming
from sonoprism.separation.activity import Turn
from sonoprism.separation.outputs import refuse_existing

FORMAT_VERSION = 1
ENHANCED = ".enhanced"  # in the name of enhance's manifest, so that its result can be separated beside it
LARGEST_MANIFEST = 64 << 20  # bytes

FileId = tuple[int, int]


def file_id(path: Path) -> FileId:
    """The same for every name of a file, through links and in any case."""
    status = path.stat()
    return status.st_dev, status.st_ino


def read_manifest(path: Path) -> dict[str, Any] | None:
    """None unless `path` is a manifest of ours."""
    try:
        manifest = json.loads(path.read_bytes()) if path.stat().st_size < LARGEST_MANIFEST else None
    except (OSError, ValueError):
        return None
    shape = {"input": dict, "settings": dict, "files": list, "tracks": list}
    if not isinstance(manifest, dict) or manifest.get("sonoprism_format") != FORMAT_VERSION:
        return None
    return manifest if all(isinstance(manifest.get(key), kind) for key, kind in shape.items()) else None


@dataclass(frozen=True)
class Outputs:
    """The finished files of one recording."""

    manifest: Path  # the JSON file
    description: dict[str, Any]  # its contents
    kept: bool  # True if they were there already, and nothing was computed

    @property
    def tracks(self) -> list[Path]:
        return [self.manifest.with_name(track["file"]) for track in self.description["tracks"]]

    @property
    def files(self) -> list[Path]:
        return [*map(self.manifest.with_name, self.description["files"]), self.manifest]

    @property
    def turns(self) -> list[Turn]:
        tracks = enumerate(self.description["tracks"])
        turns = [Turn(row, start, end) for row, track in tracks for start, end in track.get("turns", [])]
        return sorted(turns, key=lambda turn: turn.start)


class Destination:
    """Guards the files `names` beside `manifest`: no input is replaced, and other files only on request."""

    def __init__(
        self,
        source: Path,
        manifest: Path,
        names: Sequence[str],
        settings: dict[str, Any],
        overwrite: bool,
        protect: Container[FileId],
    ) -> None:
        self.manifest, self.names, self.overwrite = manifest, list(names), overwrite
        with naming(source), source.open("rb") as file:
            self.input = {
                "path": str(source.absolute()),
                "sha256": hashlib.file_digest(file, "sha256").hexdigest(),
            }
        self.settings = settings
        self.is_input = lambda path: file_id(path) == file_id(source) or file_id(path) in protect
        self.earlier = read_manifest(manifest)

    def finished(self) -> Outputs | None:
        """The outputs, if an earlier run left them complete. Raises if something else is in the way."""
        paths = [self.manifest.with_name(name) for name in self.names]
        with naming(self.manifest.parent):
            clashes = [path for path in paths if path.exists() and self.is_input(path)]
        if clashes:
            raise AudioError(f"its output would replace the input {clashes[0]}; choose another folder")
        if self.overwrite:
            return None
        if self.earlier is None:
            refuse_existing([self.manifest, *paths])
            return None
        changed = [key for key, value in self.settings.items() if self.earlier["settings"].get(key) != value]
        if self.earlier["input"].get("sha256") != self.input["sha256"]:
            raise AudioError(f"{self.manifest} came from another input; --overwrite replaces it")
        if changed:
            what = ", ".join(key.removesuffix("_sha256") for key in changed)
            raise AudioError(f"{self.manifest} came from other settings ({what}); --overwrite replaces it")
        refuse_existing(path for path in paths if path.name not in self.earlier["files"])
        return Outputs(self.manifest, self.earlier, True) if all(path.exists() for path in paths) else None

    def describe(self, input: dict[str, Any], result: dict[str, Any]) -> dict[str, Any]:
        description = {"sonoprism_format": FORMAT_VERSION, "input": self.input | input}
        return description | {"settings": self.settings, **result, "files": self.names}

    def publish(self, stage: Path, description: dict[str, Any]) -> Outputs:
        """Move the finished files into place. The manifest goes last, and marks them as complete."""
        text = json.dumps(description, indent=1) + "\n"
        with naming(self.manifest):
            (stage / self.manifest.name).write_text(text, encoding="utf-8")
            if self.overwrite:
                self._remove_earlier()
            for name in self.names:
                if self.overwrite or not self.manifest.with_name(name).exists():
                    (stage / name).replace(self.manifest.with_name(name))
            (stage / self.manifest.name).replace(self.manifest)
        return Outputs(self.manifest, description, False)

    def _remove_earlier(self) -> None:
        """Without this, tracks in another format would stay beside labels that no longer match them."""
        self.manifest.unlink(missing_ok=True)
        for name in map(str, self.earlier["files"] if self.earlier else []):
            path = self.manifest.parent / name
            ours = path.name == name and name.startswith(self.manifest.stem.removesuffix(ENHANCED))
            if ours and path.is_file() and not self.is_input(path):
                path.unlink()
