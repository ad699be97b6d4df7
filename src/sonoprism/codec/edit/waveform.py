"""The baseline with no codec: resample, then restore the length with FFmpeg's atempo."""

import math

import av
import numpy as np
import soxr
from av.filter import Graph

from sonoprism.audio.stream import fit_length


def shift_pitch(audio: np.ndarray, rate: int, ratio: float) -> np.ndarray:
    """Everything in mono audio moves."""
    faster = soxr.resample(np.pad(audio, (0, rate // 2)).astype(np.float32), rate * ratio, rate)
    stages = max(1, math.ceil(abs(math.log2(ratio))))  # each takes a factor of 2 at most
    graph = Graph()
    source = graph.add_abuffer(format="flt", sample_rate=rate, layout="mono")
    tempos = [graph.add("atempo", f"{ratio ** (-1 / stages):.9f}") for _ in range(stages)]
    graph.link_nodes(source, *tempos, graph.add("abuffersink")).configure()
    frame = av.AudioFrame.from_ndarray(faster[None], "flt", "mono")
    frame.rate, frame.pts = rate, 0
    graph.push(frame)
    graph.push(None)
    blocks = []
    try:
        while True:
            blocks.append(graph.pull().to_ndarray()[0])
    except av.EOFError:
        return fit_length(np.concatenate(blocks), len(audio))
