"""A recording's place in an output folder: what is there already, and what may give way."""

import os
import threading
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from sonoprism.background import threaded_map
from sonoprism.errors import OutputError
from sonoprism.outputs.manifest import Manifest, Outputs, checksum, read_manifest, write_manifest
from sonoprism.outputs.names import folded
from sonoprism.outputs.ownership import Protected, is_ours
from sonoprism.publishing import Stage

_publishing = threading.Lock()  # two recordings of a batch may want one name for their outputs


@dataclass(frozen=True)
class Destination:
    """No input is replaced, and no file that we did not write. Ours are, if incomplete or on request."""

    manifest: Path
    input_sha256: str | None  # None for audio in memory, which is never taken for an earlier input
    settings: dict[str, Any]  # as JSON gives them back
    overwrite: bool
    inputs: Protected

    @cached_property
    def earlier(self) -> Manifest | None:
        return read_manifest(self.manifest)

    def finished(self, wanted: Iterable[str]) -> Outputs | None:
        """What an earlier run of the same job left, if that is complete and includes the files `wanted`."""
        if self.overwrite or not self.earlier or self._difference():
            return None
        notices = []
        for name in {*self.earlier["files"], *wanted}:
            path, known = self.manifest.with_name(name), self.earlier.get("checksums", {}).get(name)
            if name not in self.earlier["files"] or not path.is_file():
                return None
            size = path.stat().st_size
            may_be_empty = known["bytes"] == 0 if known else path.suffix == ".rttm"
            if not size and not may_be_empty:
                return None
            if known and size != known["bytes"]:
                notices.append(_left_alone(path))
        return Outputs(self.manifest, self.earlier, True, sorted(notices))

    def check(self, names: Iterable[str]) -> list[str]:
        """Raises unless the files can be written. Gives the edited ones, which a resumed job leaves."""
        if self.earlier and not self.overwrite and (difference := self._difference()):
            raise OutputError(f"{self.manifest} {difference}; --overwrite replaces it")
        edited = []
        for name in [*names, self.manifest.name]:
            path = self.manifest.with_name(name)
            if not os.path.lexists(path):
                continue
            listed = self._listed(path)
            if self._may_go(listed or path):
                continue
            if listed and not self.overwrite and path.is_file() and path.stat().st_size:
                edited.append(name)
            elif path in self.inputs:
                raise OutputError(f"its output would replace the input {path}; choose another folder")
            else:
                why = "has changed since Sonoprism wrote it" if listed else "is no known output of Sonoprism"
                raise OutputError(f"{path} already exists, and {why}; move it, or choose another folder")
        return edited

    def publish(self, stage: Stage, manifest: Manifest, notices: Sequence[str], threads: int = 1) -> Outputs:
        """Put the staged files in place of the earlier ones. The manifest goes last."""
        with threaded_map(threads) as each:
            checksums = each(checksum, [stage.path / name for name in manifest["files"]])
            manifest["checksums"] = dict(zip(manifest["files"], checksums, strict=True))
        write_manifest(stage.path / self.manifest.name, manifest)
        with _publishing:
            return self._move_in(stage, manifest, notices)

    def _move_in(self, stage: Stage, manifest: Manifest, notices: Sequence[str]) -> Outputs:
        edited = self.check(manifest["files"])  # again, since the work may have taken hours
        # All the earlier files go, or a run with fewer people or another format would leave stale tracks.
        earlier = [*self.earlier["files"], self.manifest.name] if self.earlier else []
        left = []
        for path in map(self.manifest.with_name, earlier):
            if self._may_go(path):
                path.unlink()
            elif path.exists() and path not in self.inputs:
                left.append(_left_alone(path))
        stage.publish([*(name for name in manifest["files"] if name not in edited), self.manifest.name])
        return Outputs(self.manifest, manifest, False, [*notices, *left])

    def _difference(self) -> str | None:
        """How the earlier job differs from this one."""
        assert self.earlier
        if self.input_sha256 is None:
            return "already exists"
        if self.earlier["input"]["sha256"] != self.input_sha256:
            return "came from another input"
        changed = [key for key, value in self.settings.items() if self.earlier["settings"].get(key) != value]
        what = ", ".join(key.removesuffix("_sha256") for key in changed)
        return f"came from other settings ({what})" if changed else None

    def _listed(self, path: Path) -> Path | None:
        """The file as the earlier manifest spells it: where case is ignored, `_ann` is the old `_Ann`."""
        for name in self.earlier["files"] if self.earlier else []:
            spelled = path.with_name(name)
            if name == path.name or (folded(name) == folded(path.name) and spelled in Protected([path])):
                return spelled
        return None

    def _may_go(self, path: Path) -> bool:
        if not self.earlier or path in self.inputs or not path.is_file():
            return False
        # The verdict is asked for up to three times, and a long track takes seconds to hash.
        status = path.stat()
        state = path, status.st_size, status.st_mtime_ns, status.st_ctime_ns
        if state not in self._verdicts:
            self._verdicts[state] = (
                read_manifest(path) is not None
                if path == self.manifest
                else is_ours(path, self.manifest, self.earlier)
            )
        return self._verdicts[state]

    @cached_property
    def _verdicts(self) -> dict[tuple[Path, int, int, int], bool]:
        return {}


def _left_alone(path: Path) -> str:
    return f"{path} has changed since it was written, and was left as it is"
