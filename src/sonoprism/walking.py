"""Finding the recordings in a folder."""

import os
from collections.abc import Callable, Container, Iterator
from pathlib import Path

AUDIO = ".aac .ac3 .aif .aifc .aiff .al .amr .ape .au .bwf .caf .flac .gsm .m4a .m4b .mka .mp2 .mp3 .oga .ogg"
MORE_AUDIO = ".opus .rf64 .sph .spx .ul .w64 .wav .wave .weba .wma .wv"
VIDEO = ".3gp .avi .flv .m2ts .m4v .mkv .mov .mp4 .mpeg .mpg .mts .mxf .ogv .ts .webm .wmv"
SUFFIXES = frozenset(f"{AUDIO} {MORE_AUDIO} {VIDEO}".split())


def find_recordings(
    folder: Path, on_error: Callable[[OSError], None] | None = None, *, suffixes: Container[str] = SUFFIXES
) -> Iterator[Path]:
    """Audio and video at any depth, by suffix, in order of name. Follows links and skips hidden files.

    A folder that can't be read raises, or goes to `on_error`.
    """

    # Loops are found by path: network drives give every folder the same inode number.
    def visit(parent: Path, above: frozenset[str]) -> Iterator[Path]:
        if (real := os.path.realpath(parent)) in above:
            return
        try:
            with os.scandir(parent) as entries:
                visible = sorted((entry.name, _is_folder(entry)) for entry in entries if entry.name[0] != ".")
        except OSError as error:
            if on_error is None:
                raise
            on_error(error)
            return
        for name, is_folder in visible:
            if is_folder:
                yield from visit(parent / name, above | {real})
            elif name[name.rfind(".") :].lower() in suffixes:
                yield parent / name

    return visit(folder, frozenset())


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # a link to itself, or into a folder that is closed to us
        return False
