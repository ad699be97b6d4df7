"""Deciding which voice each track of each phrase holds, by a beam search.

A route gives the output that each of the network's tracks goes to. It reorders them, or joins them all.
"""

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
    reorder: float = 1.5  # the cost of departing from the network's order, in running speech
    pause: float = 0.5  # seconds of pause over which that cost fades
    memory: float = 120.0  # seconds of speech over which a track forgets
    split: float = 0.6  # the kinship above which two tracks of a phrase are one voice; 1 never rejoins
    leak: float = 0.55  # the likeness to a phrase's loudest track above which another is taken for its leak
    join: float = 0.3  # the cost of finding that one voice has passed from track to track within a phrase
    at_once: float = 1.0  # what each second in which two tracks both speak adds to that cost


@dataclass(frozen=True)
class Evidence:
    prints: np.ndarray  # (tracks, size): a unit vector for each track of a phrase
    seconds: np.ndarray  # (tracks,): how much speech each is based on
    pause: float  # seconds since the speech before
    at_once: float = 0.0  # seconds in which several tracks speak


@dataclass(frozen=True)
class Voices:
    """What each output track has held so far, under each of several hypotheses."""

    sums: np.ndarray  # (hypotheses, tracks, size): voiceprints, weighted by their seconds
    seconds: np.ndarray  # (hypotheses, tracks)
    route: np.ndarray  # (hypotheses, tracks): that of the last phrase

    @classmethod
    def unknown(cls, tracks: int) -> "Voices":
        return cls(np.zeros((1, tracks, 1)), np.zeros((1, tracks)), np.arange(tracks)[None])

    def after(self, phrase: Evidence, parents: np.ndarray, routes: np.ndarray, memory: float) -> "Voices":
        """Each of the hypotheses `parents`, continued by sending the phrase along one of `routes`."""
        heard = as_gains(routes) * phrase.seconds
        added = heard.sum(-1)
        kept = np.exp(-added / memory)
        sums = self.sums[parents] * kept[..., None] + heard @ phrase.prints
        return Voices(sums, self.seconds[parents] * kept + added, routes)

    def scores(self, phrase: Evidence, routes: np.ndarray, tracking: Tracking) -> np.ndarray:
        """(hypotheses, routes): how well the phrase fits along each route."""
        known, heard = self.seconds[..., None], as_gains(routes) * phrase.seconds
        # The mean voiceprint is not rescaled, so its likeness does not grow with the speech behind it.
        likeness = (self.sums[:, :, None] * phrase.prints).sum(-1) / known.clip(1e-9)
        match = np.tanh((likeness - tracking.same_voice) / tracking.doubt) * known / (known + 1)
        fit = np.einsum("hot,rot->hr", match, heard)
        opening = ((known + heard.sum(-1).T).clip(max=1) - known.clip(max=1)).sum(1)
        changed, joins = (routes != self.route[:, None]).any(-1), _joins(routes)
        # A new voice needs little proof if the network, having heard both, kept it apart from the last.
        vouched = ~changed & (phrase.pause < HEARD_ACROSS)
        opening = opening * tracking.new_voice * np.where(vouched, VOUCHED_COST, 1)
        # Around a join, the network's order says nothing.
        ordered = ~joins & ~_joins(self.route)[:, None]
        reorder = changed * (ordered * tracking.reorder * np.exp(-phrase.pause / tracking.pause) + 1e-6)
        join = tracking.join + tracking.at_once * phrase.at_once if (phrase.seconds > 0).sum() > 1 else np.inf
        return fit - opening - reorder - np.where(joins, join, 0)


def as_gains(routes: np.ndarray) -> np.ndarray:
    """(..., tracks) -> (..., outputs, tracks): 1 where a track goes to an output."""
    return (routes[..., None, :] == np.arange(routes.shape[-1])[:, None]).astype(np.float32)


def _joins(routes: np.ndarray) -> np.ndarray:
    return (routes[:, 1:] == routes[:, :1]).any(1)


def best_routes(voices: Voices, phrases: Sequence[Evidence], tracking: Tracking) -> np.ndarray:
    """(phrases, tracks): the output that each track of each phrase should go to."""
    tracks = voices.route.shape[1]
    routes = np.array([*permutations(range(tracks)), *([output] * tracks for output in range(tracks))])
    totals, paths = np.zeros(1), np.zeros((1, 0), int)
    for phrase in phrases:
        scores = totals[:, None] + voices.scores(phrase, routes, tracking)
        # Routes that differ only in their silent tracks would crowd the beam, so the best stands for all.
        placed = np.where(phrase.seconds > 0, routes, -1) if voices.seconds.any() else _joins(routes)[:, None]
        for alike in np.unique((placed[:, None] == placed).all(-1), axis=0):
            winners = np.where(alike, scores, -np.inf).argmax(1)
            scores[alike & (np.arange(len(routes)) != winners[:, None])] = -np.inf
        best = np.argsort(-scores, axis=None, kind="stable")[: min(BEAM, np.isfinite(scores).sum())]
        parents, choices = np.unravel_index(best, scores.shape)
        voices = voices.after(phrase, parents, routes[choices], tracking.memory)
        totals, paths = scores.ravel()[best], np.column_stack([paths[parents], choices])
    return routes[paths[0]]
