"""Digests of what a run learns from, by which a resumed run knows that they are the same."""

import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypedDict

from torch import nn

from sonoprism.data.manifest import Item

SAMPLED_BYTES = 1 << 28  # of one corpus. A smaller one is read whole
SPANS, SHORTEST_SPAN = 4, 2048  # from each file of a larger one; a single span might fall on silence


class Origin(TypedDict):
    name: str  # for messages only, so that data may move
    digest: str


# By the option that gives each, such as "--train". None if it is not given.
type Origins = Mapping[str, Origin | None]


def origin_of_data(path: Path, items: Sequence[Item]) -> Origin:
    """Of the items' order, speakers and sound, and not of where their files are."""
    files = [[*filter(None, [item.mixture]), *item.sources] for item in items]
    span = max(SAMPLED_BYTES // (SPANS * sum(map(len, files))), SHORTEST_SPAN)
    digest = hashlib.sha256()
    for item, paths in zip(items, files, strict=True):
        digest.update(ascii((item.speaker, item.sample_rate, item.samples, len(paths))).encode())
        for file in paths:
            digest.update(_sample(file, span))
    return Origin(name=str(path), digest=digest.hexdigest())


def _sample(path: Path, span: int) -> bytes:
    size, parts = path.stat().st_size, []
    with path.open("rb", buffering=0) as file:
        if size <= SPANS * span:
            return file.readall()
        for number in range(SPANS):
            file.seek((size - span) * number // (SPANS - 1))
            parts.append(file.read(span))
    return b"".join(parts)


def origin_of_weights(network: nn.Module) -> Origin:
    digest = hashlib.sha256()
    for name, tensor in sorted(network.state_dict().items()):
        digest.update(name.encode() + tensor.cpu().numpy().tobytes())
    return Origin(name="", digest=digest.hexdigest())


def changed_origins(before: Origins, now: Origins) -> list[str]:
    """A phrase for each option in both that differs."""
    changes = []
    for option, new in now.items():
        old = before.get(option, new)
        if (old and old["digest"]) == (new and new["digest"]):
            continue
        if old is None:
            detail = "it began without one"
        elif not old["name"]:
            detail = f"it began from {'other weights' if new else 'one'}"
        elif new and new["name"] == old["name"]:
            detail = f"the contents of {old['name']} have changed"
        else:
            detail = f"it began with {old['name']}"
        changes.append(f"{option} ({detail})")
    return changes
