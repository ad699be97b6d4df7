"""Numbered examples. Example n depends only on the seed and n, so resuming needs no sampler state,
and no two workers or ranks ever make the same one."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Protocol

import numpy as np

from sonoprism.data.manifest import Manifest
from sonoprism.data.mixing import Mixer
from sonoprism.data.reading import read_at_rate

Example = tuple[np.ndarray, ...]

VOICE_SPEEDS = (0.87, 1.0, 1.15)  # each makes a new speaker out of a real one
LEAK_DB = (-30, -10)  # another talker, as left behind by a separator
TRIAL_SPEAKERS, TRIAL_UTTERANCES = 12, 4  # 1,128 pairs for the price of 48 embeddings


class Examples(Protocol):
    def __getitem__(self, index: int) -> Example: ...


@dataclass(frozen=True)
class FreshMixtures:
    mixer: Mixer
    tracks: int
    seed: int
    # A new network that meets lone talkers at once learns to copy its input to one track, and stalls there.
    overlapped_examples: int = 0

    def __getitem__(self, index: int) -> Example:
        rng = np.random.default_rng([self.seed, index])
        return self.mixer.mix(rng, self.tracks, index < self.overlapped_examples * rng.uniform(1, 2))


@lru_cache(maxsize=2)
def _shuffled(seed: int, epoch: int, count: int) -> np.ndarray:
    return np.random.default_rng([seed, epoch, count]).permutation(count)


@dataclass(frozen=True)
class StoredMixtures:
    """A corpus's own mixtures: whole and in order, or as random cuts of `samples`, shuffled each epoch."""

    manifest: Manifest
    rate: int
    seed: int
    samples: int | None = None

    def __getitem__(self, index: int) -> Example:
        items = self.manifest.items
        start, wanted = 0, None
        if self.samples:
            item = items[_shuffled(self.seed, index // len(items), len(items))[index % len(items)]]
            wanted = -(-self.samples * item.sample_rate // self.rate)
            start = int(np.random.default_rng([self.seed, index]).integers(max(item.samples - wanted, 0) + 1))
        else:
            item = items[index]
        assert item.mixture
        audio = np.stack(
            [read_at_rate(p, item, self.rate, start, wanted) for p in (item.mixture, *item.sources)]
        )
        if self.samples:
            audio = np.pad(audio, ((0, 0), (0, max(self.samples - audio.shape[1], 0))))[:, : self.samples]
        return audio[0], audio[1:]


def _utterance(mixer: Mixer, rng: np.random.Generator, speaker: int, other: int, speed: float) -> np.ndarray:
    scene = mixer.draw_scene(rng)
    speech = mixer.voice(rng, scene, speaker, speed)[0]
    if rng.random() < 0.25:
        speech = speech + mixer.voice(rng, scene, other, 1)[0] * 10 ** (rng.uniform(*LEAK_DB) / 20)
    return mixer.degrade(rng, scene, speech)


@dataclass(frozen=True)
class LabelledVoices:
    """An utterance and the number of its voice."""

    mixer: Mixer
    seed: int

    @property
    def voices(self) -> int:
        return len(self.mixer.speakers) * len(VOICE_SPEEDS)

    def __getitem__(self, index: int) -> Example:
        rng = np.random.default_rng([self.seed, index])
        (speaker, other), variant = self.mixer.draw_speakers(rng, 2), rng.integers(len(VOICE_SPEEDS))
        speech = _utterance(self.mixer, rng, speaker, other, VOICE_SPEEDS[variant])
        return speech, np.asarray(speaker * len(VOICE_SPEEDS) + variant)


@dataclass(frozen=True)
class VoiceTrials:
    """A few utterances by each of a few speakers, and the number of each one's speaker."""

    mixer: Mixer
    seed: int

    def __getitem__(self, index: int) -> Example:
        rng = np.random.default_rng([self.seed, index])
        group = self.mixer.draw_speakers(rng, min(TRIAL_SPEAKERS, len(self.mixer.speakers)))
        pairs = np.stack([group, np.roll(group, 1)], axis=1).repeat(TRIAL_UTTERANCES, axis=0)
        return np.stack([_utterance(self.mixer, rng, own, other, 1) for own, other in pairs]), pairs[:, 0]


@dataclass(frozen=True)
class Batches:
    """One rank's share of each batch. The ranks together hold the same examples whatever their number."""

    examples: Examples
    size: int
    rank: int = 0
    ranks: int = 1

    def __getitem__(self, index: int) -> Example:
        numbers = range(index * self.size + self.rank, (index + 1) * self.size, self.ranks)
        return tuple(np.stack(column) for column in zip(*(self.examples[n] for n in numbers), strict=True))
