"""From a recipe and its data to the objective and the examples that the loop runs on."""

import math
from dataclasses import dataclass
from pathlib import Path

import torch

from sonoprism.checkpoint.native import Network, build_network
from sonoprism.data.examples import Examples, FreshMixtures, LabelledVoices, StoredMixtures, VoiceTrials
from sonoprism.data.layouts import load_manifest, load_sounds
from sonoprism.data.manifest import Manifest
from sonoprism.data.mixing import Mixer
from sonoprism.errors import DataError, RecipeError
from sonoprism.model.config import ModelConfig
from sonoprism.model.voiceprint import Voiceprint
from sonoprism.training.objectives import Identification, Objective, Separation
from sonoprism.training.origins import Origins, origin_of_data, origin_of_weights
from sonoprism.training.recipe import Recipe
from sonoprism.training.starting import inherit, initialize

VALID_SEED = 2**32  # fixed, so that runs with different seeds are scored on the same items


@dataclass(frozen=True)
class Corpus:
    train: Path
    valid: Path
    noise: Path | None = None
    rooms: Path | None = None


@dataclass(frozen=True)
class Task:
    recipe: Recipe  # with the model, the loss and the epoch's length filled in
    objective: Objective
    train: Examples
    valid: Examples
    valid_count: int
    origins: Origins


def prepare_task(
    recipe: Recipe, corpus: Corpus, network: Network | None = None, donor: Network | None = None
) -> Task:
    """`network` is the one to fine-tune. Without it, a new one is built from the recipe.

    The network takes over those weights of `donor` that fit it.
    """
    config = network.config if network else recipe.model
    if config is None:
        raise RecipeError("This recipe has no model of its own. Name the one to fine-tune with --init.")
    train, valid = load_manifest(corpus.train), load_manifest(corpus.valid)
    noises, rooms = (load_sounds(folder).items if folder else () for folder in (corpus.noise, corpus.rooms))
    origins = {
        "--train": origin_of_data(corpus.train, train.items),
        "--valid": origin_of_data(corpus.valid, valid.items),
        "--noise": origin_of_data(corpus.noise, noises) if corpus.noise else None,
        "--rooms": origin_of_data(corpus.rooms, rooms) if corpus.rooms else None,
        "--init": origin_of_weights(network) if network else None,
        "--grow": origin_of_weights(donor) if donor else None,
    }
    rate = config.sample_rate
    samples = round(recipe.seconds * rate)

    def mixer(manifest: Manifest, path: Path, talkers: int) -> Mixer:
        made = Mixer(manifest, recipe.mixing, rate, samples, noises, rooms)
        if len(made.speakers) < talkers:
            raise DataError(f"{path} has {len(made.speakers)} speaker(s), and this model needs {talkers}.")
        return made

    def mixtures(manifest: Manifest, path: Path, tracks: int, seed: int, cut: int | None) -> Examples:
        if not all(item.mixture for item in manifest.items) or (cut and recipe.mixing.remix):
            overlapped = recipe.overlap_steps * recipe.batch * recipe.accumulate if cut else 0
            return FreshMixtures(mixer(manifest, path, tracks), tracks, seed, overlapped)
        if counts := {len(item.sources) for item in manifest.items} - {tracks}:
            raise DataError(
                f"{path} has {min(counts)} source(s) a mixture, but the model has {tracks} track(s)."
            )
        return StoredMixtures(manifest, rate, seed, cut)

    if isinstance(config, ModelConfig):
        recipe = recipe.model_copy(
            update={"loss": recipe.loss or ("snr" if config.keeps_scale else "si_snr")}
        )
        config = config.model_copy(update={"keeps_scale": recipe.loss == "snr"})
    epoch_steps = recipe.epoch_steps or math.ceil(len(train.items) / (recipe.batch * recipe.accumulate))
    recipe = recipe.model_copy(update={"model": config, "epoch_steps": epoch_steps})

    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(recipe.seed)
        if network is None:
            network = build_network(config)
            initialize(network, recipe.initialization)
        if donor:
            inherit(network, donor)
        network.config = config
        if isinstance(network, Voiceprint):
            voices = LabelledVoices(mixer(train, corpus.train, 2), recipe.seed)
            trials = VoiceTrials(mixer(valid, corpus.valid, 2), VALID_SEED)
            identification = Identification(network, voices.voices)
            return Task(recipe, identification, voices, trials, recipe.valid_items, origins)
        objective = Separation(network, recipe)
    training = mixtures(train, corpus.train, network.config.tracks, recipe.seed, samples)
    validation = mixtures(valid, corpus.valid, network.config.tracks, VALID_SEED, None)
    count = len(valid.items) if isinstance(validation, StoredMixtures) else recipe.valid_items
    return Task(recipe, objective, training, validation, count, origins)
