"""The networks that the speed benchmarks run. Speed does not depend on the weights."""

import torch

from sonoprism.checkpoint import load_network
from sonoprism.checkpoint.catalogue import DEFAULT_ENHANCER, DEFAULT_SEPARATOR, OFFICIAL, bundled_path
from sonoprism.model.config import ModelConfig
from sonoprism.model.network import TFLocoformer
from sonoprism.training.recipe_files import load_recipe

SHAPES = [*OFFICIAL, "explainer", DEFAULT_SEPARATOR, DEFAULT_ENHANCER]


def network_for(shape, blocks=None):
    """A bundled model, or a network of that shape with seeded weights. `blocks` keeps only the first few."""
    if bundled_path(shape).exists():
        network = load_network(shape)
    else:
        torch.manual_seed(0)
        config = (
            ModelConfig(**OFFICIAL[shape].settings) if shape in OFFICIAL else load_recipe(shape, []).model
        )
        network = TFLocoformer(config)
    network.blocks = network.blocks[:blocks]
    return network.eval().requires_grad_(False)


def noise(network, seconds, batch=1):
    samples = round(seconds * network.config.sample_rate)
    return 0.1 * torch.randn(batch, samples, generator=torch.Generator().manual_seed(1))


def agreement(expected, actual):
    """In dB."""
    expected, actual = (torch.as_tensor(x).cpu().double() for x in (expected, actual))
    return 20 * torch.log10(expected.norm() / (expected - actual).norm()).item()
