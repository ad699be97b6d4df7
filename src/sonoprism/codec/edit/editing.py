"""Move a note or a tone in a recording of any length, rate and number of channels."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import count
from pathlib import Path

import numpy as np

from sonoprism.audio import resample
from sonoprism.audio.recording import Recording, open_recording
from sonoprism.audio.stream import fit_length
from sonoprism.codec.adapters.loading import CodecSource, load_codec
from sonoprism.codec.edit.choosing import Request, plan_moves
from sonoprism.codec.edit.methods import METHODS
from sonoprism.codec.edit.notes import SHORTEST_FRAMES
from sonoprism.codec.edit.peaks import find_peaks
from sonoprism.codec.edit.rendering import Renderer, Span
from sonoprism.codec.edit.result import EditResult
from sonoprism.codec.edit.transposing import Move
from sonoprism.codec.edit.verdict import RATE as JUDGED_RATE
from sonoprism.codec.edit.verdict import Claim, Neighbour, Reading, judge
from sonoprism.codec.edit.waveform import shift_pitch
from sonoprism.codec.geometry.pitch import parse_pitch
from sonoprism.errors import AudioError, SonoprismError

SHORTEST_SECONDS = 0.5
MAX_SAMPLES = 30 * 60 * 48000 * 2  # half an hour of 48 kHz stereo
COMPARED_SECONDS = 4.0


def edit_pitch(
    codec: CodecSource,
    audio: np.ndarray | Iterator[np.ndarray] | str | Path,
    from_pitch: float | str | None,
    to_pitch: float | str,
    *,
    sample_rate: int | None = None,
    stream: int | None = None,
    harmonic: bool = True,
    start: float = 0.0,
    end: float | None = None,
    method: str | None = None,
    trim: bool = True,
    splice: bool = False,
    compare: bool = True,
    progress: Callable[[int, int], None] | None = None,
) -> EditResult:
    """Edit the latent of a file, or of (samples,) or (channels, samples), and decode it.

    Pitches are in Hz or note names; `from_pitch=None` takes the strongest. `harmonic=False` moves one
    partial. `start` and `end` confine the edit, in seconds. `method` is frames, signature or paper. With
    `splice`, all but the moved notes is the input itself. `compare` tries the baselines on the loudest note.
    `stream` is a file's sound stream, from 1. `progress` gets (completed, total) and may raise to cancel.
    Raises AudioError if the sound isn't there.
    """
    from_hz = None if from_pitch is None else parse_pitch(from_pitch)
    request = Request(from_hz, parse_pitch(to_pitch), harmonic, start, math.inf if end is None else end)
    # A note's harmonics fill nearly every Gabor bin, so there the basis adds only time.
    method = method or ("frames" if harmonic else "signature")
    if method not in METHODS:
        raise SonoprismError(f"Unknown method {method!r}. Choose from {', '.join(METHODS)}.")
    recording = open_recording(audio, sample_rate, stream=stream)
    original, rate = _read(recording), recording.rate
    codec = load_codec(codec)
    codec.require_decoder()
    highest_hz = 0.48 * min(rate, codec.sample_rate)
    if max(from_hz or 0, request.to_hz) >= (limit := min(highest_hz, 0.48 * JUDGED_RATE)):
        raise AudioError(f"With this recording and codec, pitches must be under {limit:g} Hz.")

    distinct = original[:1] if (original == original[0]).all() else original  # mono that was saved as stereo
    plan = plan_moves([find_peaks(channel, rate) for channel in distinct], request)
    renderers = [
        Renderer(codec, resample(channel, rate, codec.sample_rate), moves, highest_hz)
        for channel, moves in zip(distinct, plan.moves, strict=True)
    ]
    stretches = list(map(Renderer.stretches, renderers, plan.staying, strict=True))
    trim = trim and method != "paper"
    pieces = [
        each.pieces(spans, METHODS[method], trim, splice)
        for each, spans in zip(renderers, stretches, strict=True)
    ]
    completed, total = count(), sum(map(len, pieces))

    def tick() -> None:
        if progress:
            progress(next(completed), total)

    tick()
    decoded = [renderer.render(own, tick) for renderer, own in zip(renderers, pieces, strict=True)]
    edited = np.array(
        [fit_length(resample(each, codec.sample_rate, rate), original.shape[1]) for each in decoded]
    )
    if splice:
        edited = np.array(
            [_spliced(*each, rate) for each in zip(distinct, edited, renderers, stretches, strict=True)]
        )
    edited = edited.repeat(len(original) // len(distinct), 0)
    moves = plan.moves * (len(original) // len(distinct))
    return EditResult(
        audio=edited[0] if getattr(audio, "ndim", 2) == 1 else edited,
        sample_rate=rate,
        from_hz=plan.from_hz,
        to_hz=request.to_hz,
        harmonic=harmonic,
        method=method,
        codec=codec.name,
        quantized=codec.quantized,
        settings=dict(codec.settings),
        comparison=_compare(renderers, decoded, method) if compare else {},
        original=original,
        claims=tuple(
            _claim(move, channel, original.shape[1] / rate)
            for channel, own in enumerate(moves)
            for move in own
        ),
        times=(request.start, request.end),
        notices=(*recording.notices(), *plan.notices, *codec.encoder_notes),
        layout=recording.layout,
    )


def _read(recording: Recording) -> np.ndarray:
    """Reading stops at the limit, so that a huge file is refused before it fills the memory."""
    blocks, size = [], 0
    for block in recording.blocks():
        blocks.append(block)
        size += block.size
        if max(size, recording.seconds * recording.rate * recording.channels) > MAX_SAMPLES:
            raise AudioError("An edit takes at most as many samples as half an hour of 48 kHz stereo.")
    if sum(block.shape[1] for block in blocks) < SHORTEST_SECONDS * recording.rate:
        raise AudioError(f"An edit needs at least {SHORTEST_SECONDS} s of audio.")
    return np.hstack(blocks)


def _spliced(
    original: np.ndarray, edited: np.ndarray, renderer: Renderer, stretches: list[Span], rate: int
) -> np.ndarray:
    output, scale = original.copy(), rate / renderer.rate
    for stretch in stretches:
        low, high = (min(len(output), math.ceil(edge * scale)) for edge in renderer.with_context(stretch))
        output[low:high] += renderer.weight(stretch, np.arange(low, high) / scale) * (
            edited[low:high] - output[low:high]
        )
    return output


def _claim(move: Move, channel: int, seconds: float, offset: float = 0.0) -> Claim:
    """For audio that lasts `seconds` from `offset`."""
    times = move.note.seconds
    inside = (max(move.start, offset) <= times) & (times <= min(move.end, offset + seconds))
    others = tuple(
        Neighbour(other.pitch, *(other.seconds[[0, -1]] - offset))
        for other in move.others
        if other.overlap(move.note) > SHORTEST_FRAMES
    )
    return Claim(channel, times[inside] - offset, move.note.hertz[inside], move.ratio, move.harmonic, others)


def _compare(renderers: list[Renderer], decoded: list[np.ndarray], method: str) -> dict[str, Reading]:
    """The same judge on the same seconds of the loudest note. "probe" is what a frame swap encodes."""
    moves = ((move, channel) for channel, renderer in enumerate(renderers) for move in renderer.moves)
    move, channel = max(moves, key=lambda pair: pair[0].note.energy)
    renderer, rate = renderers[channel], renderers[channel].rate
    whole = max(0, round(move.start * rate)), min(renderer.samples, round(move.end * rate))
    first, end = renderer.loudest(whole, COMPARED_SECONDS)
    low, high = renderer.with_context((first, end))
    substitution, inner = renderer.substitution((low, high)), slice(first - low, end - low)
    sounds = {
        method: decoded[channel][first:end],
        "probe": (substitution.target.sound + substitution.target.rest)[inner],
        "waveform": shift_pitch(renderer.audio[low:high], rate, move.ratio)[inner],
    }
    for name in sorted({"frames", "paper"} - {method}):
        sounds[name] = substitution.attempt(METHODS[name]).audio[inner]
    claim, before = _claim(move, 0, (end - first) / rate, first / rate), renderer.audio[None, first:end]
    readings = {name: judge(before, sound[None], rate, [claim])[0] for name, sound in sounds.items()}
    where = {"channel": channel, "start_seconds": round(first / rate, 2), "end_seconds": round(end / rate, 2)}
    return {name: replace(reading, **where) for name, reading in readings.items()}  # type: ignore[arg-type]
