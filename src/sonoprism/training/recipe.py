"""A recipe: every setting of a training run."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from sonoprism.checkpoint.native import NetworkConfig
from sonoprism.data.settings import Chance, Mixing, Settings


class Optimizer(Settings):
    rate: PositiveFloat = 1e-3  # AdamW
    muon_rate: PositiveFloat | None = None  # if set, Muon takes the matrices inside the blocks
    weight_decay: NonNegativeFloat = 0.01
    clip: PositiveFloat = 5


class Schedule(Settings):
    warmup: NonNegativeInt = 4000  # steps
    cooldown: Chance = 0  # the last share of the run, over which the rate falls to zero
    halve_after: PositiveInt | None = None  # the rate halves after more epochs than this without gain
    stop_after: PositiveInt | None = None  # epochs without gain


class Recipe(Settings):
    model: NetworkConfig | None = None  # `--init` supplies the model instead
    initialization: Literal["xavier", "zero_branches"] = "xavier"
    loss: Literal["snr", "si_snr", "multi_resolution"] | None = None  # by default, as the model keeps scale
    floor_db: float = -15  # of the snr loss
    spectral_weight: NonNegativeFloat = 0  # adds an error of compressed magnitudes to the snr loss
    grouping_weight: NonNegativeFloat = 0  # adds a loss that sorts the blocks' tokens by talker

    seconds: Annotated[float, Field(ge=0.05, le=120)] = 4
    batch: PositiveInt = 4  # examples for each pass, over all ranks together
    accumulate: PositiveInt = 1  # passes for each step
    mixing: Mixing = Mixing()
    overlap_steps: NonNegativeInt = 0  # only full overlap at first; the rest phases in over as many again
    seed: NonNegativeInt = 0

    optimizer: Optimizer = Optimizer()
    schedule: Schedule = Schedule()
    moving_average: Annotated[float, Field(ge=0, lt=1)] = 0  # the decay of the weights that are validated
    average_best: PositiveInt = 1  # the model is the mean of this many best epochs

    # The run ends at the first of these three limits.
    steps: PositiveInt | None = None
    epochs: PositiveInt | None = None
    minutes: PositiveFloat | None = None
    epoch_steps: PositiveInt | None = None  # steps between validations; by default, one pass over the data
    valid_items: PositiveInt = 200  # how many to mix when the validation data has no mixtures

    precision: Literal["auto", "float32", "bf16", "fp16"] = "float32"  # auto: bf16 where the hardware has it
    engine: Literal["fast", "plain"] = "fast"  # fast: on a CPU, the blocks run on fused float32 kernels
    compile: bool = False
    checkpoint_activations: bool = False
    workers: NonNegativeInt | None = None  # processes that load data; by default none on a CPU
