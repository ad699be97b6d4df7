"""What a network is trained for. An objective turns a batch into a loss, and scores a validation item."""

from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from sonoprism.model.network import TFLocoformer
from sonoprism.model.voiceprint import Voiceprint
from sonoprism.training import losses
from sonoprism.training.grouping import Grouping
from sonoprism.training.recipe import Recipe

MARGIN, SHARPNESS = 0.2, 30  # of the additive-margin softmax over voices


class Separation(nn.Module):
    def __init__(self, network: TFLocoformer, recipe: Recipe) -> None:
        super().__init__()
        self.network, self.recipe = network, recipe
        self.grouping = Grouping(network.config) if recipe.grouping_weight else None

    def forward(self, mixture: Tensor, references: Tensor) -> Tensor:
        network = self.network
        if self.grouping is None:
            return self.loss(network(mixture), references, mixture)
        spectrum, scale = network.analyse(mixture)
        stages = [network.encoder(spectrum)]
        for block in network.blocks:
            stages.append(block(stages[-1]))
        estimates = network.synthesise(network.head(stages[-1], spectrum).float(), scale, mixture.shape[-1])
        grouping = self.grouping(stages[1:], network.stft, references)
        return self.loss(estimates, references, mixture) + self.recipe.grouping_weight * grouping

    def loss(self, estimates: Tensor, references: Tensor, mixture: Tensor) -> Tensor:
        def keeping_scale(estimate: Tensor, reference: Tensor) -> Tensor:
            whole, floor = mixture[:, None, None], self.recipe.floor_db
            loss = losses.snr_loss(estimate, reference, whole, floor)
            if weight := self.recipe.spectral_weight:
                magnitudes = partial(losses.compressed_magnitudes, self.network.stft)
                spectra = magnitudes(estimate), magnitudes(reference), magnitudes(whole)
                loss = loss + weight * losses.snr_loss(*spectra, floor)
            return loss

        choices = {"si_snr": losses.si_snr_loss, "multi_resolution": losses.multi_resolution_loss}
        return losses.at_best_order(
            choices.get(str(self.recipe.loss), keeping_scale), estimates, references
        ).mean()

    def score(self, network: nn.Module, mixture: Tensor, references: Tensor) -> dict[str, float]:
        estimates = network(mixture)
        scores = {"loss": self.loss(estimates, references, mixture).item()}
        before = losses.si_snr_loss(mixture[:, None], references)
        # A silent or already clean reference has no improvement to measure.
        if (before.abs() < losses.SI_SNR_LIMIT_DB / 2).all():
            after = losses.at_best_order(losses.si_snr_loss, estimates, references)
            scores["si_snr_gain_db"] = (before - after).mean().item()
        return scores


class Identification(nn.Module):
    def __init__(self, network: Voiceprint, voices: int) -> None:
        super().__init__()
        self.network = network
        self.centres = nn.Parameter(0.1 * torch.randn(voices, network.config.size))

    def forward(self, speech: Tensor, voice: Tensor) -> Tensor:
        cosines = (self.network(speech) @ F.normalize(self.centres, dim=1).T).float()
        own = voice[:, None] == torch.arange(len(self.centres), device=voice.device)
        return F.cross_entropy(SHARPNESS * (cosines - MARGIN * own), voice)

    def score(self, network: nn.Module, speech: Tensor, voices: Tensor) -> dict[str, float]:
        """Over all pairs of one group of utterances, (1, utterances, samples)."""
        embeddings = network(speech[0])
        first, second = torch.triu_indices(len(embeddings), len(embeddings), 1, device=speech.device)
        cosines, same = (embeddings[first] * embeddings[second]).sum(1), voices[0, first] == voices[0, second]
        leads = cosines[same, None] - cosines[~same]
        error_rate = equal_error_rate(cosines, same)
        return {"loss": F.softplus(-10 * leads).mean().item(), "error_rate": error_rate}


def equal_error_rate(scores: Tensor, same: Tensor) -> float:
    """The error at the threshold that misses as large a share of same pairs as it admits of the others."""
    ranked = same[scores.argsort()]
    missed, admitted = ranked.cumsum(0) / ranked.sum(), 1 - (~ranked).cumsum(0) / (~ranked).sum()
    return ((missed + admitted) / 2)[(missed - admitted).abs().argmin()].item()


Objective = Separation | Identification
