"""Arrays, tensors and blocks as callers pass them, checked and turned into `Audio`."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from sonoprism.audio.stream import Audio, check_limits
from sonoprism.errors import AudioError


def as_audio(samples: Any, channels: int = 0) -> Audio:
    """A float32 copy, (channels, samples), of an array or tensor. Integers are scaled to full scale 1."""
    array = as_array(samples, channels)
    with np.errstate(over="ignore"):
        audio = array.astype(np.float32)
    if array.dtype.kind != "f" and array.itemsize <= 4:  # no audio format has wider integers
        full_scale = 2.0 ** (8 * array.itemsize - 1)
        audio = audio / full_scale - (array.dtype.kind == "u")
    if not np.isfinite(audio).all():
        raise AudioError("the audio has NaN or infinite samples")
    return audio


def as_array(samples: Any, channels: int = 0) -> np.ndarray:
    """(channels, samples), in its own type. Known `channels` vouch for a block that is taller than long."""
    if hasattr(samples, "detach"):  # a tensor; NumPy has no bfloat16
        samples = samples.detach().cpu()
        samples = samples.float() if samples.is_floating_point() else samples
    elif isinstance(samples, list | tuple | deque):
        samples = _from_list(samples)
    array = np.asarray(samples)
    if array.dtype.kind not in "fiu" or array.ndim not in (1, 2):
        raise AudioError(
            f"audio must be real numbers, (samples,) or (channels, samples), not {array.dtype} {array.shape}"
        )
    array = np.atleast_2d(array)
    if len(array) != channels and array.size and len(array) > max(array.shape[1], 2):
        raise AudioError(f"audio must be (channels, samples), not {array.shape}; transpose it")
    return array


def checked_blocks(blocks: Iterable[Any]) -> Iterator[Audio]:
    """The blocks that hold samples, all with the channels of the first."""
    channels = 0
    for samples in blocks:
        if not (block := as_audio(samples, channels)).size:
            continue
        channels = channels or len(block)
        if len(block) != channels:
            raise AudioError(f"a block has {len(block)} channels, and the first had {channels}")
        check_limits(1, channels, 0)
        yield block


def _from_list(items: Sequence[Any]) -> np.ndarray:
    try:
        if len(items) > 1 and (shape := tuple(np.shape(items[0]))):
            raise AudioError(
                f"a list of {len(items)} arrays, the first {shape}, may be blocks or channels;"
                " pass iter(blocks) or np.stack(channels)"
            )
        return np.asarray(items)
    except ValueError as error:
        raise AudioError("audio must be real numbers, not a list of numbers and arrays") from error
