"""Keeping each voice on its track, by reordering the tracks of each phrase according to their voiceprints."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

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
from sonoprism.separation.voices import Evidence, Tracking, Voices, best_orders

Embed = Callable[[Audio], np.ndarray]  # (samples,) of one voice -> a unit vector

SHORTEST_SPEECH = 0.2  # seconds; less has no usable voiceprint
FAINTEST_SPLIT = 1e-3  # of the main track's energy; a fainter spare track is left as it is
SHORTEST_REJOINED = 10.0  # seconds; in a shorter recording, one wrong join could empty a track
FADE = 0.02  # seconds, where the order changes
LEVEL_HALF_LIFE = 10.0  # seconds
STEPS = 3  # phrases are placed this many times in each lookahead


@dataclass
class Phrase:
    tracks: Audio
    energies: Energies
    merge: Audio  # (tracks, tracks) gains that rejoin a split voice
    evidence: Evidence | None = None


class Tracker:
    """Follows the voices of one stream of (tracks, n) blocks. Track 1 is the first voice heard."""

    def __init__(self, rate: int, embed: Embed, tracking: Tracking, gate: bool = False) -> None:
        self.rate, self.embed, self.tracking, self.gate = rate, embed, tracking, gate
        self.frame = frame_length(rate)
        self.level = self.pause = 0.0
        self.voices: Voices | None = None
        self.routing: np.ndarray | None = None  # (outputs, tracks) gains of the last phrase

    def follow(self, blocks: Iterable[Audio]) -> Iterator[Audio]:
        lookahead = self.tracking.lookahead * self.rate
        waiting: list[Phrase] = []
        for tracks in cut_phrases(blocks, self.rate):
            waiting.append(
                Phrase(tracks, frame_energies(tracks, self.frame), np.eye(len(tracks), dtype=np.float32))
            )
            if _samples(waiting) > lookahead * (1 + 1 / STEPS):
                yield from self._release(waiting, lookahead)
        if self.voices is None and _samples(waiting) < SHORTEST_REJOINED * self.rate:
            self.tracking = replace(self.tracking, split_overlap=-1)
        if waiting:
            yield from self._release(waiting, 0)

    def _release(self, waiting: list[Phrase], keep: float) -> Iterator[Audio]:
        """Place and remove the oldest phrases, until no more than `keep` samples are waiting."""
        self.level = max(self.level, speech_level(np.concatenate([p.energies for p in waiting], axis=1)))
        evidence = [self._listen(phrase) for phrase in waiting]
        voices = self.voices or Voices.unknown(len(waiting[0].tracks))
        orders = best_orders(voices, evidence, self.tracking)
        if not voices.seconds.any():
            orders = orders[:, _by_first_speech(evidence, orders)]
        for heard, order in zip(evidence, orders, strict=True):
            if _samples(waiting) <= keep:
                break
            phrase = waiting.pop(0)
            self.voices = voices = voices.after(heard, np.zeros(1, int), order[None], self.tracking.memory)
            self.level *= 0.5 ** (heard.seconds.max() / LEVEL_HALF_LIFE)
            gains = speaking(phrase.energies, self.level).max(1) | (not self.gate)
            yield self._route(phrase.tracks, (phrase.merge * gains[:, None])[order])

    def _listen(self, phrase: Phrase) -> Evidence:
        if phrase.evidence is None:
            prints, active = self._voiceprints(phrase)
            if split := self._split_voice(phrase, prints, active):
                phrase.merge[split[0], split[1]], phrase.merge[split[1], split[1]] = 1, 0
                phrase.energies = frame_energies(mix(phrase.merge, phrase.tracks), self.frame)
                prints, active = self._voiceprints(phrase)
            anyone = active.max(0)
            before = self.pause + FRAME * (anyone.argmax() if anyone.any() else len(anyone))
            self.pause = FRAME * anyone[::-1].argmax() if anyone.any() else before
            phrase.evidence = Evidence(prints, FRAME * active.sum(1), before)
        return phrase.evidence

    def _voiceprints(self, phrase: Phrase) -> tuple[np.ndarray, np.ndarray]:
        """(tracks, size), zero where a track has too little speech; and (tracks, frames), where it speaks."""
        active = speaking(phrase.energies, self.level)
        active &= active.sum(1, keepdims=True) * FRAME >= SHORTEST_SPEECH
        prints = list(map(self._embed_frames, mix(phrase.merge, phrase.tracks), active))
        return np.stack(np.broadcast_arrays(*prints)), active

    def _embed_frames(self, track: Audio, frames: np.ndarray) -> np.ndarray:
        return self.embed(track[frames.repeat(self.frame)[: len(track)]]) if frames.any() else np.zeros(1)

    def _split_voice(self, phrase: Phrase, prints: np.ndarray, active: np.ndarray) -> tuple[int, int] | None:
        """The two loudest tracks, if they sound alike and are seldom loud together: a split voice."""
        totals = phrase.energies.sum(1)
        if len(totals) < 2:
            return None
        main, spare = np.argsort(-totals, kind="stable")[:2]
        pair = phrase.energies[[main, spare]]
        if not active[main].any() or totals[spare] < FAINTEST_SPLIT * totals[main]:
            return None
        if pair.min(0).sum() > self.tracking.split_overlap * pair.max(0).sum():
            return None
        other = (
            prints[spare] if active[spare].any() else self._embed_frames(phrase.tracks[spare], active[main])
        )
        return (main, spare) if (prints[main] * other).sum() > self.tracking.split_likeness else None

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


def _by_first_speech(evidence: list[Evidence], orders: np.ndarray) -> np.ndarray:
    """The output tracks, from the one that is first to have spoken for half a second."""
    spoken = np.cumsum([heard.seconds[order] for heard, order in zip(evidence, orders, strict=True)], axis=0)
    return np.lexsort((-spoken[-1], (spoken < 0.5).sum(0)))
