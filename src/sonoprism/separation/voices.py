"""Deciding which voice each track of each phrase holds, by a beam search over the orders of the tracks."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations

import numpy as np

BEAM = 16
HEARD_ACROSS = 1.5  # seconds: the longest pause that the network hears both sides of
VOUCHED_COST = 0.2


@dataclass(frozen=True)
class Tracking:
    """Scores are in seconds of speech that plainly matches its voice."""

    lookahead: float = 45.0  # seconds that are heard before a phrase is placed
    same_voice: float = 0.35  # the likeness of voiceprints above which a phrase counts as the same voice
    doubt: float = 0.3  # how far from that a likeness must be to count in full
    new_voice: float = 1.4  # the cost of putting a voice on an empty track
    reorder: float = 0.7  # the cost of departing from the network's order, in running speech
    pause: float = 0.5  # seconds of pause over which that cost fades
    memory: float = 120.0  # seconds of speech over which a track forgets
    split: float = 0.5  # the kinship above which two tracks of a phrase are one voice; 1 never rejoins
    leak: float = 0.55  # the likeness to a phrase's loudest track above which another is taken for its leak


@dataclass(frozen=True)
class Evidence:
    prints: np.ndarray  # (tracks, size): a unit vector for each track of a phrase
    seconds: np.ndarray  # (tracks,): how much speech each is based on
    pause: float  # seconds since the speech before


@dataclass(frozen=True)
class Voices:
    """What each output track has held so far, under each of several hypotheses."""

    sums: np.ndarray  # (hypotheses, tracks, size): voiceprints, weighted by their seconds
    seconds: np.ndarray  # (hypotheses, tracks)
    order: np.ndarray  # (hypotheses, tracks): the network's track that each output track last took

    @classmethod
    def unknown(cls, tracks: int) -> "Voices":
        return cls(np.zeros((1, tracks, 1)), np.zeros((1, tracks)), np.arange(tracks)[None])

    def after(self, phrase: Evidence, parents: np.ndarray, orders: np.ndarray, memory: float) -> "Voices":
        """Each of the hypotheses `parents`, continued by placing the phrase in one of `orders`."""
        added = phrase.seconds[orders]
        kept = np.exp(-added / memory)
        sums = self.sums[parents] * kept[..., None] + phrase.prints[orders] * added[..., None]
        return Voices(sums, self.seconds[parents] * kept + added, orders)

    def scores(self, phrase: Evidence, orders: np.ndarray, tracking: Tracking) -> np.ndarray:
        """(hypotheses, orders): how well the phrase fits in each order."""
        known = self.seconds[..., None]
        # The mean voiceprint is not rescaled, so its likeness does not grow with the speech behind it.
        likeness = (self.sums[:, :, None] * phrase.prints).sum(-1) / known.clip(1e-9)
        match = np.tanh((likeness - tracking.same_voice) / tracking.doubt) * known / (known + 1)
        opened = (known + phrase.seconds).clip(max=1) - known.clip(max=1)
        outputs = np.arange(orders.shape[1])
        fit, opening = (pairs[:, outputs, orders].sum(-1) for pairs in (match * phrase.seconds, opened))
        changed = (orders != self.order[:, None]).any(-1)
        # A new voice needs little proof if the network, having heard both, kept it apart from the last.
        vouched = ~changed & (phrase.pause < HEARD_ACROSS)
        opening = opening * tracking.new_voice * np.where(vouched, VOUCHED_COST, 1)
        return fit - opening - changed * (tracking.reorder * np.exp(-phrase.pause / tracking.pause) + 1e-6)


def best_orders(voices: Voices, phrases: Sequence[Evidence], tracking: Tracking) -> np.ndarray:
    """(phrases, tracks): for each output track, the track of each phrase that it should take."""
    orders = np.array(list(permutations(range(voices.order.shape[1]))))
    totals, paths = np.zeros(1), np.zeros((1, 0), int)
    for phrase in phrases:
        scores = totals[:, None] + voices.scores(phrase, orders, tracking)
        # Orders that differ only in their silent tracks would crowd the beam, so the best stands for all.
        placed = np.where(phrase.seconds[orders] > 0, orders, -1) * voices.seconds.any()
        for alike in np.unique((placed[:, None] == placed).all(-1), axis=0):
            winners = np.where(alike, scores, -np.inf).argmax(1)
            scores[alike & (np.arange(len(orders)) != winners[:, None])] = -np.inf
        best = np.argsort(-scores, axis=None, kind="stable")[: min(BEAM, np.isfinite(scores).sum())]
        parents, choices = np.unravel_index(best, scores.shape)
        voices = voices.after(phrase, parents, orders[choices], tracking.memory)
        totals, paths = scores.ravel()[best], np.column_stack([paths[parents], choices])
    return orders[paths[0]]
