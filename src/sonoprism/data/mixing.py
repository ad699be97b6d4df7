"""Mixing on the fly. Every random choice comes from the generator that is passed in."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.random import Generator
from scipy import fft

from sonoprism.audio.stream import fit_length
from sonoprism.data import effects, synthesis
from sonoprism.data.activity import STEPS, draw_activity, hand_over
from sonoprism.data.manifest import Item, Manifest
from sonoprism.data.reading import read_at_rate
from sonoprism.data.settings import Mixing

MIXTURE_RMS = 0.05
NOISE_SPEEDS = (0.6, 1.6)
NOISE_EQUALIZER_DB = 9
RECORDED_NOISE_SHARE = 0.7
RECORDED_ROOM_SHARE = 0.3
FAINT_FACTOR = 4
HALVING_DB = 5  # a voice this much noisier than `clean_db` is drawn half as often


class Pool:
    """Recordings to cut random stretches from. Only the stretch is read, so a pool may exceed memory."""

    def __init__(self, clips: Sequence[tuple[Path, Item]], rate: int) -> None:
        self.clips, self.rate = clips, rate
        self.seconds = np.cumsum([item.samples / item.sample_rate for _, item in clips])

    def cut(self, rng: Generator, samples: int, spliced: bool = False) -> np.ndarray:
        """Short recordings are joined until there is enough. If `spliced`, there are at least two."""
        if spliced:
            first = round(samples * rng.uniform(0.2, 0.8))
            return np.concatenate([self.cut(rng, first), self.cut(rng, samples - first)])
        pieces, missing = [], samples
        while missing > 0:
            path, item = self.clips[np.searchsorted(self.seconds, rng.uniform(0, self.seconds[-1]))]
            wanted = max(missing, self.rate // 10) * item.sample_rate // self.rate + 1
            start = int(rng.integers(max(item.samples - wanted, 0) + 1))
            pieces.append(read_at_rate(path, item, self.rate, start, wanted))
            missing -= max(len(pieces[-1]), 1)
        return fit_length(np.concatenate(pieces), samples)

    def pause_depth(self) -> float:
        """How many dB the quietest moments lie below the speech, which noise and reverberation both lower."""
        frame = self.rate // 25
        power = np.square(self.cut(np.random.default_rng(0), 300 * frame)).reshape(-1, frame).mean(1) + 1e-12
        return float(10 * np.log10(power.mean() / np.percentile(power, 8)))


@dataclass(frozen=True)
class Scene:
    """What all the sounds of one example share."""

    band: np.ndarray | float
    reverberant: bool


class Mixer:
    def __init__(
        self,
        speech: Manifest,
        mixing: Mixing,
        rate: int,
        samples: int,
        noises: Sequence[Item] = (),
        rooms: Sequence[Item] = (),
    ) -> None:
        self.mixing, self.rate, self.samples, self.rooms = mixing, rate, samples, rooms
        self.size = fft.next_fast_len(samples, real=True)
        self.hertz = fft.rfftfreq(self.size, 1 / rate)
        by_speaker: dict[str | Path, list[tuple[Path, Item]]] = defaultdict(list)
        for item in speech.items:
            for source in item.sources:  # a source with no speaker's name counts as a speaker of its own
                by_speaker[item.speaker or source].append((source, item))
        self.speakers = [Pool(clips, rate) for clips in by_speaker.values()]
        # The root keeps talkative speakers from crowding out the rest.
        weights = np.sqrt([pool.seconds[-1] for pool in self.speakers])
        if mixing.clean_db:
            depths = np.array([pool.pause_depth() for pool in self.speakers])
            weights *= 0.5 ** ((mixing.clean_db - depths).clip(0) / HALVING_DB)
        self.speaker_chances = weights / weights.sum()
        self.noises = [Pool([(item.sources[0], item)], rate) for item in noises]

    def draw_speakers(self, rng: Generator, count: int) -> np.ndarray:
        return rng.choice(len(self.speakers), count, replace=False, p=self.speaker_chances)

    def mix(self, rng: Generator, tracks: int, overlapped: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """A mixture, (samples,), and its targets, (tracks, samples). If `overlapped`, all talk throughout."""
        scene = self.draw_scene(rng)
        speech, targets = np.zeros(self.samples, np.float32), np.zeros((tracks, self.samples), np.float32)
        if not overlapped and rng.random() < self.mixing.speechless:
            return self._noise(rng, scene) * MIXTURE_RMS, targets
        activity = draw_activity(rng, self.mixing, tracks) | overlapped
        # A lone talker goes on in another recording, since a change of tone must not start a new track.
        spliced = tracks > 1 and not activity[1:].any()
        can_hand_over = self.mixing.handover and not overlapped and activity[1:].any()
        if can_hand_over and len(self.speakers) > tracks and rng.random() < self.mixing.handover:
            activity = hand_over(rng, activity)
        gap_db = self.mixing.level_db * (FAINT_FACTOR if rng.random() < self.mixing.faint else 1)
        for talker, speaker in enumerate(self.draw_speakers(rng, len(activity))):
            if activity[talker].any():
                speed = rng.uniform(*self.mixing.speed)
                heard, target = self.voice(rng, scene, speaker, speed, activity[talker], spliced)
                gain = 10 ** (rng.uniform(-1, 1) * gap_db / 20) if talker else 1.0
                speech += gain * heard
                targets[talker % tracks] += gain * target
        mixture = self.degrade(rng, scene, speech)
        scale = MIXTURE_RMS / effects.rms(mixture)
        return mixture * scale, targets * scale

    def draw_scene(self, rng: Generator) -> Scene:
        narrow = rng.random() < self.mixing.telephone
        return Scene(
            effects.telephone_band(rng, self.hertz) if narrow else 1.0, rng.random() < self.mixing.room
        )

    def voice(
        self,
        rng: Generator,
        scene: Scene,
        speaker: int,
        speed: float,
        active: np.ndarray | None = None,
        spliced: bool = False,
    ) -> tuple[np.ndarray, np.ndarray]:
        """One talker as the microphone hears them, at unit level while they talk, and the target for that."""
        audio = self.speakers[speaker].cut(rng, self._length_at(speed), spliced)
        level = effects.rms(audio)
        if rng.random() < self.mixing.laughs:
            laugh = synthesis.laugh(rng, audio, self.rate)
            start = rng.integers(len(audio) - len(laugh) + 1)
            audio[start : start + len(laugh)] = laugh * (level * rng.uniform(0.4, 2.5) / effects.rms(laugh))
        if active is not None and not active.all():
            audio *= np.interp(np.linspace(0, STEPS - 1, len(audio)), np.arange(STEPS), active)
        spectrum = self._colour(rng, scene, audio, self.mixing.equalizer_db)
        heard = self._waveform(spectrum * self._room(rng) if scene.reverberant else spectrum)
        target = self._waveform(spectrum) if scene.reverberant and self.mixing.dry_targets else heard
        scale = effects.rms(audio) / level / effects.rms(heard)
        return heard * scale, target * scale

    def degrade(self, rng: Generator, scene: Scene, speech: np.ndarray) -> np.ndarray:
        """Add noise and the error of a codec."""
        if rng.random() < self.mixing.noise:
            noise = sum(
                self._noise(rng, scene) * 10 ** (-i * rng.random()) for i in range(rng.integers(1, 3))
            )
            gain = 10 ** (-rng.uniform(*self.mixing.snr_db) / 20) * effects.rms(speech)
            speech = speech + noise * (gain / effects.rms(np.asarray(noise)))
        if rng.random() < self.mixing.coding:
            error = effects.code(rng, speech) - speech
            speech = speech + self._waveform(fft.rfft(error, self.size) * scene.band)
        return speech

    def _noise(self, rng: Generator, scene: Scene) -> np.ndarray:
        if rng.random() < self.mixing.babble:
            length = self._length_at(rng.uniform(*self.mixing.speed))
            crowd = [self.speakers[i].cut(rng, length) for i in rng.integers(len(self.speakers), size=8)]
            audio = np.sum([talker / effects.rms(talker) for talker in crowd], axis=0)
        elif self.noises and rng.random() < RECORDED_NOISE_SHARE:
            length = self._length_at(float(np.exp(rng.uniform(*np.log(NOISE_SPEEDS)))))
            audio = self.noises[rng.integers(len(self.noises))].cut(rng, length)[:: rng.choice([1, 1, 1, -1])]
        else:
            audio = synthesis.NOISES[rng.integers(len(synthesis.NOISES))](rng, self.size, self.rate)
            slope = (1 + self.hertz / 100) ** -rng.uniform(0, 1.3)  # from white to beyond brown
            scene = Scene(scene.band * slope.astype(np.float32), scene.reverberant)
        spectrum = self._colour(rng, scene, audio, NOISE_EQUALIZER_DB)
        noise = self._waveform(spectrum * self._room(rng) if scene.reverberant else spectrum)
        return noise / effects.rms(noise)

    def _room(self, rng: Generator) -> np.ndarray:
        """The spectrum of a direct path with reflections after it."""
        if self.rooms and rng.random() < RECORDED_ROOM_SHARE:
            item = self.rooms[int(rng.integers(len(self.rooms)))]
            response = read_at_rate(item.sources[0], item, self.rate, 0, item.sample_rate)
            tail = response[np.abs(response).argmax() :]
            tail[: self.rate // 500] = 0
        else:
            tail = synthesis.room_tail(rng, self.rate)
        reflections = fft.rfft(tail.astype(np.float32), self.size) * effects.equalizer(rng, self.hertz, 4)
        gain = 10 ** (-rng.uniform(*self.mixing.direct_db) / 20) / effects.rms(np.abs(reflections))
        return 1 + gain * reflections

    def _length_at(self, speed: float) -> int:
        return fft.next_fast_len(round(self.size * speed), real=True)

    def _colour(self, rng: Generator, scene: Scene, audio: np.ndarray, spread_db: float) -> np.ndarray:
        """Cutting or padding the spectrum to the example's size is what changes the speed."""
        spectrum = fit_length(fft.rfft(audio.astype(np.float32, copy=False)), len(self.hertz))
        polarity = 1 if rng.random() < 0.5 else -1
        return spectrum * (effects.equalizer(rng, self.hertz, spread_db) * scene.band * polarity)

    def _waveform(self, spectrum: np.ndarray) -> np.ndarray:
        return fft.irfft(spectrum, self.size)[: self.samples]
