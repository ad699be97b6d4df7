"""Stand-ins for trained networks, so that the pipeline is tested apart from any model.

A "voice" is a warbling chord in a band of its own, which a filter separates perfectly.
"""

import numpy as np
import torch
from torch import nn

from sonoprism import Separator
from sonoprism.model.config import ModelConfig, VoiceprintConfig
from sonoprism.separation.detector import STEP

RATE = 8000
EDGES = (0, 1000, 2000, 4001)  # Hz: the band of each voice


def voice(index, seconds, rate=RATE):
    time = np.arange(round(seconds * rate)) / rate
    chord = sum(np.sin(2 * np.pi * (EDGES[index] + hz) * time + hz) for hz in (311, 477, 655))
    fades = np.minimum(time, time[::-1]).clip(max=0.02) / 0.02
    return (0.05 * chord * fades * (1 + 0.5 * np.sin(2 * np.pi * (2.3 + index) * time))).astype(np.float32)


def conversation(speakers, turn=3.0, pause=5.0, rate=RATE):
    """(voices, samples): a turn for each entry of `speakers`, with a pause after each."""
    step = round((turn + pause) * rate)
    voices = np.zeros((max(*speakers, 1) + 1, step * len(speakers)), np.float32)
    for number, speaker in enumerate(speakers):
        speech = voice(speaker, turn, rate)
        voices[speaker, number * step : number * step + len(speech)] = speech
    return voices


def snr(estimate, reference):
    error = np.sum((np.float64(estimate) - reference) ** 2)
    return 10 * np.log10(np.sum(np.float64(reference) ** 2) / max(error, 1e-300))


def split_bands(audio, count):
    hz = torch.fft.rfftfreq(audio.shape[-1], 1 / RATE)
    edges = (*EDGES[:count], EDGES[-1])
    masks = torch.stack([(edges[i] <= hz) & (hz < edges[i + 1]) for i in range(count)])
    return torch.fft.irfft(torch.fft.rfft(audio)[:, None] * masks, audio.shape[-1])


class OracleNetwork(nn.Module):
    """Separates perfectly, then gives each chunk's tracks a random order, gain and sign."""

    def __init__(self, tracks=2, bands=None):
        super().__init__()
        self.config = ModelConfig(sample_rate=RATE, tracks=tracks)
        self.bands, self.batches = bands or tracks, []

    def forward(self, mixture):
        self.batches.append(len(mixture))
        rows = []
        for tracks in split_bands(mixture, self.bands)[:, : self.config.tracks]:
            random = np.random.default_rng(int(tracks.abs().argmax()))  # chunks run in any order
            gains = random.choice([-1, 1], len(tracks)) * 10 ** random.uniform(-1, 1, len(tracks))
            rows.append(tracks[random.permutation(len(tracks))] * torch.tensor(gains).float()[:, None])
        return torch.stack(rows)


class OracleVoiceprint(nn.Module):
    config = VoiceprintConfig(sample_rate=RATE, size=3)

    def forward(self, speech):
        return nn.functional.normalize(split_bands(speech, 3).square().sum(-1), dim=1)


def any_sound(blocks):
    """A detector to which chords are speech."""
    streams = np.concatenate(list(blocks), axis=1)
    return np.ones((len(streams), -(-streams.shape[1] // STEP)))


def oracle_separator(tracks=2, **options):
    separator = Separator(OracleNetwork(tracks), engine="plain", device="cpu", **options)
    separator.voiceprint = OracleVoiceprint()
    separator.detector = any_sound
    return separator
