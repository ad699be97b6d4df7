"""A loss on the tokens inside the network, after deep clustering (Hershey et al., 2016).

The separation loss rewards knowing two voices apart only once the network also gives each a track. This
one rewards it from the first step: tokens should be alike where the same talker is the louder.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from sonoprism.model.config import ModelConfig
from sonoprism.model.stft import STFT

EMBEDDING = 16


class Grouping(nn.Module):
    bands: Tensor

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.probes = nn.ModuleList(nn.Linear(config.dim, EMBEDDING) for _ in range(config.blocks))
        widths = torch.tensor(config.token_widths)
        bands = torch.eye(len(widths)).repeat_interleave(2 * widths, dim=0)  # (bins * 2, tokens)
        self.register_buffer("bands", F.pad(bands, (0, 0, 0, 2 * config.bins - len(bands))), persistent=False)

    def forward(self, stages: list[Tensor], stft: STFT, references: Tensor) -> Tensor:
        """Each block's (batch, frames, tokens, dim), and (batch, tracks, samples) -> the mean loss."""
        pairs = zip(self.probes, stages, strict=True)
        embeddings = torch.stack([probe(tokens).flatten(1, 2) for probe, tokens in pairs]).float()
        with torch.autocast(references.device.type, enabled=False):
            padded = F.pad(references, (0, (stages[0].shape[1] - 1) * stft.hop - references.shape[-1]))
            power = (stft(padded).square().flatten(-2) @ self.bands).flatten(2).mT  # (batch, points, tracks)
            total = power.sum(-1, keepdim=True) + 1e-12
            weights = F.normalize(total.sqrt(), p=1, dim=1)

            def centred(x: Tensor) -> Tensor:
                return (x - weights.mT @ x) * weights.sqrt()

            found, true = centred(F.normalize(embeddings, dim=-1)), centred(2**0.5 * power / total)
            # The distance between their two (points, points) tables of likeness, without building those.
            terms = [
                (a.mT @ b).square().sum((-2, -1)) for a, b in [(found, found), (found, true), (true, true)]
            ]
            return (terms[0] - 2 * terms[1] + terms[2]).mean()
