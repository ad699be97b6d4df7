"""What a recording's files are called."""

import hashlib
import os
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, count
from typing import Literal

from sonoprism.errors import SonoprismError

type Task = Literal["separate", "enhance", "transcribe", "debleed"]

LONGEST_FILE_NAME = 255  # bytes, on ext4, APFS and, at the least, NTFS
LONGEST_NAME = 120  # bytes of a person's name, which leaves room for the recording's
FORBIDDEN = re.compile(r'[<>:"/\\|?*\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]')  # by some file system
MARKS = {"enhance": "enhanced", "debleed": "debled"}  # in the names of the tasks that write one sound file
RESERVED = ("residual", "enhanced", "enhanced_residual")  # the endings of other outputs


@dataclass(frozen=True)
class Names:
    stem: str
    task: Task
    format: str

    def sound(self, label: str) -> str:
        return fitted(self.stem, f"_{label}.{self.format}")

    def beside(self, suffix: str) -> str:
        """Some tasks' have a mark, so that a recording can be separated in the same folder."""
        return fitted(self.stem, f".{MARKS[self.task]}{suffix}" if self.task in MARKS else suffix)

    @property
    def manifest(self) -> str:
        return self.beside(".transcript.json" if self.task == "transcribe" else ".json")

    @property
    def report(self) -> str:
        return self.beside(".html")

    @property
    def turns(self) -> list[str]:
        """The RTTM and the Audacity labels."""
        return [self.beside(".rttm"), self.beside(".labels.txt")] if self.task == "separate" else []


def fitted(stem: str, ending: str) -> str:
    """`stem` + `ending`. If that is too long, a hash of the stem stands for its end."""
    if len(os.fsencode(stem + ending)) <= LONGEST_FILE_NAME:
        return stem + ending
    ending = f"~{hashlib.sha256(os.fsencode(stem)).hexdigest()[:8]}{ending}"
    return _cut(stem, LONGEST_FILE_NAME - len(os.fsencode(ending))) + ending


def folded(name: str) -> str:
    """The same for names that some file system takes for one."""
    return unicodedata.normalize("NFC", name).casefold()


def check_name(name: str) -> str:
    """A person's name, less the space around it. Raises unless it can be part of a file's name."""
    name = unicodedata.normalize("NFC", name.strip())
    if not name:
        raise SonoprismError("a name can't be empty")
    if forbidden := FORBIDDEN.search(name):
        raise SonoprismError(f"the name {name!r} goes into a file's name, so it can't hold {forbidden[0]!r}")
    if len(name.encode()) > LONGEST_NAME:
        raise SonoprismError(f"the name {name[:20]!r}... is too long; the limit is {LONGEST_NAME} bytes")
    if folded(name) in RESERVED:
        raise SonoprismError(f"the name {name!r} is that of another output; choose a different one")
    return name


def track_labels(names: Sequence[str | None]) -> list[str]:
    """Each track's part of its file name: the person's name, or else its number. No two are alike."""
    taken, labels = set(RESERVED), [""] * len(names)
    for row in sorted(range(len(names)), key=lambda row: not names[row]):  # a name may be a number
        name = _cut(FORBIDDEN.sub("_", names[row] or ""), LONGEST_NAME)
        choices = chain([name], (f"{name}_{n}" for n in count(2))) if name else map(str, count(row + 1))
        labels[row] = next(label for label in choices if folded(rttm_name(label)) not in taken)
        taken.add(folded(rttm_name(labels[row])))
    return labels


def channel_prefixes(channels: int) -> list[str]:
    return [f"ch{channel + 1}_" for channel in range(channels)] if channels > 1 else [""]


def rttm_name(name: str) -> str:
    """RTTM's fields are split at white space, and some readers take quotes for quoting."""
    return "".join(c if c.isprintable() and not c.isspace() and c != '"' else "_" for c in name)


def _cut(text: str, size: int) -> str:
    """At most `size` bytes, in whole characters."""
    text = text[:size]
    while len(os.fsencode(text)) > size:
        text = text[:-1]
    return text
