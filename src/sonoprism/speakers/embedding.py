"""An embedding for each span of speech, in batches."""

from collections.abc import Callable
from itertools import batched

import numpy as np

from sonoprism.audio import Audio
from sonoprism.speakers.frames import FRAME
from sonoprism.speakers.segments import LONGEST, Segments, Spans

type Embed = Callable[[Audio], np.ndarray]  # (clips, samples) at RATE -> unit vectors

BATCH = 16


def embed_spans(
    spans: Spans, read: Callable[[int, int], Audio], embed: Embed, size: int, reached: Callable[[int], None]
) -> Segments:
    """`read` gives the streams between two samples. `reached` is told the frame that the work has come to."""
    embeddings = np.zeros((len(spans), size), np.float32)
    for rows in map(list, batched(range(len(spans)), BATCH, strict=False)):
        clips = [read(spans.starts[i] * FRAME, spans.ends[i] * FRAME)[spans.streams[i]] for i in rows]
        # Repeating a short clip keeps its statistics, where padding would dilute them.
        embeddings[rows] = embed(
            np.stack([np.resize(c / (abs(c).max() or 1), LONGEST * FRAME) for c in clips])
        )
        reached(spans.starts[rows[-1]])
    return Segments(spans.starts, spans.ends, spans.streams, spans.weights, embeddings)


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-12)


def totals(segments: Segments, labels: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """For each label, the weighted sum of its embeddings, (count, size), and their seconds, (count,)."""
    members = (labels == np.arange(count)[:, None]) * segments.weights.astype(np.float32)
    return members @ segments.embeddings, members.sum(1, dtype=np.float64)
