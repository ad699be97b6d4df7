"""Recipes: YAML files that hold every setting of a training run."""

from collections.abc import Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal

import yaml
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, ValidationError

from sonoprism.checkpoint.native import NetworkConfig
from sonoprism.data.settings import Chance, Mixing, Settings
from sonoprism.errors import RecipeError
from sonoprism.model.config import ModelConfig, VoiceprintConfig

RECIPES = Path(__file__).parents[1] / "recipes"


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


def recipe_names() -> list[str]:
    return sorted(path.stem for path in RECIPES.glob("*.yaml"))


def load_recipe(name: str | Path, overrides: Sequence[str] = ()) -> Recipe:
    """Read a packaged recipe or a file, then apply overrides such as `optimizer.rate=3e-4`."""
    values = _read(str(name), Path())
    for override in overrides:
        key, equals, text = override.partition("=")
        if not equals:
            raise RecipeError(f"An override is written KEY=VALUE, not {override!r}.")
        change = _parse(text, override)
        for part in reversed(key.strip().split(".")):
            change = {part: change}
        values = _merge(values, change)
    if isinstance(values.get("model"), dict):
        values["model"].setdefault("kind", "locoformer")
    try:
        return Recipe.model_validate(values)
    except ValidationError as error:
        raise RecipeError(f"Recipe {name}: " + "; ".join(map(_explain, error.errors()))) from None


def _read(name: str, folder: Path, seen: tuple[Path, ...] = ()) -> dict[str, Any]:
    path = RECIPES / f"{name}.yaml" if name in recipe_names() else folder / name
    if not path.is_file():
        raise RecipeError(f"No recipe {name!r}. Give a YAML file or one of: {', '.join(recipe_names())}.")
    if path.resolve() in seen:
        raise RecipeError(f"Recipe {name} extends itself.")
    values = _parse(path.read_bytes(), str(path))
    if not isinstance(values, dict):
        raise RecipeError(f"Recipe {name} must hold lines of `key: value`.")
    if base := values.pop("extends", None):
        return _merge(_read(str(base), path.parent, (*seen, path.resolve())), values)
    return values


def _parse(text: str | bytes, origin: str) -> Any:
    try:
        return yaml.safe_load(text)
    except yaml.YAMLError as error:
        raise RecipeError(f"{origin} is not valid YAML: {' '.join(str(error).split())}") from None


def _merge(base: Any, change: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(change, dict)):
        return change
    return base | {key: _merge(base.get(key), value) for key, value in change.items()}


def _explain(problem: Any) -> str:
    key = ".".join(str(part) for part in problem["loc"] if part not in ("locoformer", "voiceprint"))
    if problem["type"] != "extra_forbidden":
        return f"{key}: {problem['msg'].removeprefix('Value error, ')}"
    sections: dict[str, Any] = {"": Recipe, "mixing.": Mixing, "optimizer.": Optimizer, "schedule.": Schedule}
    sections["model."] = VoiceprintConfig if "voiceprint" in problem["loc"] else ModelConfig
    known = [prefix + field for prefix, section in sections.items() for field in section.model_fields]
    close = [name for name in known if name.endswith(f".{key}")] or get_close_matches(
        key, [*known, "extends"], 1
    )
    return f"unknown key {key!r}" + (f" (did you mean {close[0]!r}?)" if close else "")
