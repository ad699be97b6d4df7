"""Swap a layer of a trained network for your own: how far in time does attention need to look?

python examples/change_a_layer.py
"""

from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F

from sonoprism import Separator
from sonoprism.audio import read_audio
from sonoprism.checkpoint import load_network
from sonoprism.metrics import match_tracks, si_sdr
from sonoprism.model.layers import SelfAttention

CLIP = Path(__file__).parent / "clip"


class LocalAttention(SelfAttention):
    """Each frame attends only to those within `reach` frames of it."""

    def __init__(self, config, reach):
        super().__init__(config.dim, config.attention_dim, config.heads, config.rotary)
        self.reach = reach

    def attend(self, query, key, value):  # each is (rows, heads, frames, head_size)
        frames = torch.arange(query.shape[2], device=query.device)
        return F.scaled_dot_product_attention(
            query, key, value, (frames[:, None] - frames).abs() <= self.reach
        )


def with_reach(seconds):
    network = load_network("separator")  # a plain nn.Module, which also trains and exports
    config = network.config
    for block in network.blocks:
        local = LocalAttention(config, reach=round(seconds * config.sample_rate / config.hop))
        local.load_state_dict(block.time.attention.layer.state_dict())
        block.time.attention.layer = local
    return network


def score(network):
    (mixture,), rate = read_audio(CLIP / "two_voices.flac")
    voices = np.concatenate([read_audio(CLIP / f"{voice}.flac")[0] for voice in ("reader", "digits")])
    # The fast engine leaves a block that holds a class of yours as you wrote it.
    tracks = Separator(network).separate(mixture, sample_rate=rate).sources
    return np.mean(list(map(si_sdr, tracks[match_tracks(tracks, voices)], voices, strict=True)))


print(f"{'as trained':<14} SI-SDR {score(load_network('separator')):5.2f} dB")
for seconds in (10, 0.5, 0.05):
    print(f"{f'within {seconds} s':<14} SI-SDR {score(with_reach(seconds)):5.2f} dB")
