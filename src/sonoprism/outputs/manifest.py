"""The JSON beside a recording's outputs, which says what they are and marks them as complete."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Literal, NotRequired, TypedDict

from pydantic import ConfigDict, TypeAdapter, with_config

from sonoprism.outputs.values import Turn
from sonoprism.versions import RESULT

LARGEST_MANIFEST = 256 << 20  # bytes: several million turns


class Input(TypedDict):
    path: str | None  # the file's name, without its folder; None for audio in memory
    sha256: str | None
    sample_rate: int
    channels: int
    samples: int


class Track(TypedDict):
    """An enhanced file has only `file`."""

    file: str
    label: NotRequired[str]  # in the RTTM and the Audacity labels
    name: NotRequired[str | None]
    channel: NotRequired[int | Literal["average"]]
    speech_seconds: NotRequired[float]
    turns: NotRequired[list[list[float]]]  # [start, end]
    doubtful: NotRequired[list[list[float]]]  # those of `turns` that may be someone else's
    loudness: NotRequired[float | None]  # LUFS, if one was asked for; None for silence
    gain_db: NotRequired[float]  # that brought it there, in place of the manifest's own


class Checksum(TypedDict):
    bytes: int
    sha256: str


@with_config(ConfigDict(extra="allow"))
class Manifest(TypedDict):
    """Release 0.1.0 wrote no `notices`, `checksums`, `name` or `doubtful`."""

    sonoprism_format: int
    input: Input
    settings: dict[str, Any]
    model: str | None
    sample_rate: int
    seconds: float
    gain_db: float
    tracks: list[Track]
    notices: NotRequired[list[str]]
    files: list[str]
    checksums: NotRequired[dict[str, Checksum]]


@dataclass(frozen=True)
class Outputs:
    """The finished files of one recording."""

    manifest: Path  # the JSON file
    description: Manifest  # its contents
    kept: bool  # True if they were there already, and nothing was computed
    folder_notices: Sequence[str] = ()  # of the files that this run found in the folder

    @property
    def tracks(self) -> list[Path]:
        return [self.manifest.with_name(track["file"]) for track in self.description["tracks"]]

    @property
    def files(self) -> list[Path]:
        return [*map(self.manifest.with_name, self.description["files"]), self.manifest]

    @property
    def names(self) -> list[str | None]:
        return [track.get("name") for track in self.description["tracks"]]

    @property
    def turns(self) -> list[Turn]:
        return manifest_turns(self.description["tracks"])

    @property
    def notices(self) -> list[str]:
        return [*self.description.get("notices", []), *self.folder_notices]


def manifest_turns(tracks: Sequence[Track]) -> list[Turn]:
    turns = []
    for row, track in enumerate(tracks):
        doubtful = set(map(tuple, track.get("doubtful", [])))
        turns += [Turn(row, start, end, (start, end) in doubtful) for start, end in track.get("turns", [])]
    return sorted(turns, key=lambda turn: turn.start)


def turn_entries(turns: Sequence[Turn]) -> dict[str, Any]:
    """What a `Track` says of its turns, to the millisecond."""

    def spans(turns: Sequence[Turn]) -> list[list[float]]:
        return sorted([round(float(turn.start), 3), round(float(turn.end), 3)] for turn in turns)

    return {
        "speech_seconds": round(float(sum(turn.end - turn.start for turn in turns)), 3),
        "turns": spans(turns),
        "doubtful": spans([turn for turn in turns if turn.doubtful]),
    }


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def checksum(path: Path) -> Checksum:
    return {"bytes": path.stat().st_size, "sha256": file_digest(path)}


def write_manifest(path: Path, manifest: Manifest) -> None:
    path.write_text(json.dumps(manifest, indent=1) + "\n", encoding="utf-8")


def read_manifest(path: Path) -> Manifest | None:
    """None unless `path` is a manifest of ours, and names only files beside itself."""
    try:
        data = path.read_bytes() if path.is_file() and path.stat().st_size < LARGEST_MANIFEST else b""
        if RESULT.key.encode() not in data or not RESULT.marks(stored := json.loads(data)):
            return None
        manifest = _validator().validate_python(stored)
    except OSError, ValueError, RecursionError:
        return None
    names = manifest["files"] + [track["file"] for track in manifest["tracks"]]
    return manifest if all(name not in ("", "..") and Path(name).name == name for name in names) else None


@cache
def _validator() -> TypeAdapter[Manifest]:
    return TypeAdapter(Manifest)
