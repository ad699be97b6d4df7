"""The clips that are embedded, and sums of their embeddings."""

from collections.abc import Callable, Iterator
from itertools import batched

import numpy as np

from sonoprism.audio import Audio
from sonoprism.speakers.frames import FRAME
from sonoprism.speakers.segments import LONGEST, Segments, Spans

BATCH = 16


def clip_batches(spans: Spans, read: Callable[[int, int], Audio]) -> Iterator[Audio]:
    """(clips, samples), all of one length and one peak. `read` gives the streams between two samples."""
    for rows in batched(range(len(spans)), BATCH, strict=False):
        clips = [read(spans.starts[i] * FRAME, spans.ends[i] * FRAME)[spans.streams[i]] for i in rows]
        # Repeating a short clip keeps its statistics, where padding would dilute them.
        yield np.stack([np.resize(clip / (abs(clip).max() or 1), LONGEST * FRAME) for clip in clips])


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-12)


def totals(segments: Segments, labels: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """For each label, the weighted sum of its embeddings, (count, size), and their seconds, (count,)."""
    members = (labels == np.arange(count)[:, None]) * segments.weights.astype(np.float32)
    return members @ segments.embeddings, members.sum(1, dtype=np.float64)
