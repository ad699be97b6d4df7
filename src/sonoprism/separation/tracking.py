"""Keeping each voice on its track, by reordering the tracks of each phrase according to their voiceprints."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from sonoprism.audio import Audio
from sonoprism.separation.activity import (
    FRAME,
    Energies,
    frame_energies,
    frame_length,
    speaking,
    speech_level,
)
from sonoprism.separation.phrases import cut_phrases
from sonoprism.separation.splits import Pair, loudest_pair, rejoining
from sonoprism.separation.voices import Evidence, Tracking, Voices, as_gains, best_routes

Embed = Callable[[Audio], np.ndarray]  # (samples,) of one voice -> a unit vector

SHORTEST_SPEECH = 0.2  # seconds; less has no usable voiceprint
SHORTEST_REJOINED = 10.0  # seconds; in a shorter recording, one wrong join could empty a track
LEAK_OVERLAP = 0.5  # a leak sounds beside its source for more than this share of its time
FADE = 0.02  # seconds, where the order changes
LEVEL_HALF_LIFE = 10.0  # seconds
STEPS = 3  # phrases are placed this many times in each lookahead


@dataclass
class Phrase:
    tracks: Audio
    energies: Energies
    pair: Pair | None
    merge: Audio = field(init=False)  # (tracks, tracks) gains that rejoin a split voice
    evidence: Evidence | None = None


class Tracker:
    """Follows the voices of one stream of (tracks, n) blocks. Track 1 is the first voice heard."""

    def __init__(self, rate: int, embed: Embed, tracking: Tracking, gate: bool = False) -> None:
        self.rate, self.embed, self.tracking, self.gate = rate, embed, tracking, gate
        self.frame = frame_length(rate)
        self.level = self.pause = 0.0
        self.main, self.rejoined = 0, False  # the last speech's loudest track, and whether it was split
        self.voices: Voices | None = None
        self.routing: np.ndarray | None = None  # (outputs, tracks) gains of the last phrase

    def follow(self, blocks: Iterable[Audio]) -> Iterator[Audio]:
        lookahead = self.tracking.lookahead * self.rate
        waiting: list[Phrase] = []
        for tracks in cut_phrases(blocks, self.rate):
            energies = frame_energies(tracks, self.frame)
            waiting.append(Phrase(tracks, energies, loudest_pair(tracks, energies)))
            if _samples(waiting) > lookahead * (1 + 1 / STEPS):
                yield from self._release(waiting, lookahead)
        if self.voices is None and _samples(waiting) < SHORTEST_REJOINED * self.rate:
            self.tracking = replace(self.tracking, split=np.inf, join=np.inf)
        if waiting:
            yield from self._release(waiting, 0)

    def _release(self, waiting: list[Phrase], keep: float) -> Iterator[Audio]:
        """Place and remove the oldest phrases, until no more than `keep` samples are waiting."""
        self.level = max(self.level, speech_level(np.concatenate([p.energies for p in waiting], axis=1)))
        pairs, count, evidence = [phrase.pair for phrase in waiting], len(waiting[0].tracks), []
        for index, phrase in enumerate(waiting):
            if phrase.evidence is None:
                phrase.evidence = self._listen(phrase, rejoining(pairs, index, count, self.tracking.split))
            evidence.append(phrase.evidence)
        voices = self.voices or Voices.unknown(count)
        routes = best_routes(voices, evidence, self.tracking)
        if not voices.seconds.any():
            routes = np.argsort(_by_first_speech(evidence, routes))[routes]
        for heard, route in zip(evidence, routes, strict=True):
            if _samples(waiting) <= keep:
                break
            phrase = waiting.pop(0)
            self.voices = voices = voices.after(heard, np.zeros(1, int), route[None], self.tracking.memory)
            self.level *= 0.5 ** (heard.seconds.max() / LEVEL_HALF_LIFE)
            gains = speaking(phrase.energies, self.level).max(1) | (not self.gate)
            yield self._route(phrase.tracks, as_gains(route) @ (phrase.merge * gains[:, None]))

    def _listen(self, phrase: Phrase, merge: Audio) -> Evidence:
        rejoined = not merge.diagonal().all()
        if phrase.pair and rejoined:  # the network's order means nothing here, so stay where the voice was
            merge[[phrase.pair.main, self.main]] = merge[[self.main, phrase.pair.main]]
        phrase.merge, tracks = merge, mix(merge, phrase.tracks)
        phrase.energies = frame_energies(tracks, self.frame)
        active = speaking(phrase.energies, self.level)
        active &= active.sum(1, keepdims=True) * FRAME >= SHORTEST_SPEECH
        prints, seconds = self._voiceprints(tracks, active), FRAME * active.sum(1)
        anyone = active.max(0)
        if not anyone.any():
            self.pause += FRAME * len(anyone)
            return Evidence(prints, seconds, self.pause)
        pause = np.inf if self.rejoined and not rejoined else self.pause + FRAME * anyone.argmax()
        self.pause, self.rejoined = FRAME * anyone[::-1].argmax(), rejoined
        self.main = int(phrase.energies.sum(1).argmax())
        # A leak must not teach a second track the same voice, or the voice would wander between the two.
        leaks = (prints * prints[self.main]).sum(1) > self.tracking.leak
        leaks &= (active & active[self.main]).sum(1) > LEAK_OVERLAP * active.sum(1)
        leaks[self.main] = False
        return Evidence(prints, np.where(leaks, 0, seconds), pause, FRAME * (active.sum(0) > 1).sum())

    def _voiceprints(self, tracks: Audio, active: np.ndarray) -> np.ndarray:
        """(tracks, size), from the active frames; zero for a track that has none."""
        prints = [
            self.embed(track[frames.repeat(self.frame)[: len(track)]]) if frames.any() else np.zeros(1)
            for track, frames in zip(tracks, active, strict=True)
        ]
        return np.stack(np.broadcast_arrays(*prints))

    def _route(self, tracks: Audio, routing: np.ndarray) -> Audio:
        routed = mix(routing, tracks)
        if self.routing is not None and (self.routing != routing).any():
            head = tracks[:, : round(FADE * self.rate)]
            fade = np.linspace(1, 0, head.shape[1], dtype=np.float32)
            routed[:, : len(fade)] += fade * mix(self.routing - routing, head)
        self.routing = routing
        return routed


def mix(gains: Audio, tracks: Audio) -> Audio:
    return np.einsum("oi,in->on", gains, tracks)


def _samples(phrases: list[Phrase]) -> int:
    return sum(phrase.tracks.shape[1] for phrase in phrases)


def _by_first_speech(evidence: list[Evidence], routes: np.ndarray) -> np.ndarray:
    """The output tracks, from the one that is first to have spoken for half a second."""
    spoken = np.einsum("pot,pt->po", as_gains(routes), [heard.seconds for heard in evidence]).cumsum(0)
    return np.lexsort((-spoken[-1], (spoken < 0.5).sum(0)))
