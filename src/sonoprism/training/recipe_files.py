"""Reading a recipe from YAML: `extends`, overrides, and messages that name the key at fault."""

from collections.abc import Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from sonoprism.data.settings import Mixing
from sonoprism.errors import RecipeError
from sonoprism.model.config import ModelConfig, VoiceprintConfig
from sonoprism.strict_yaml import load_yaml
from sonoprism.training.recipe import Optimizer, Recipe, Schedule

RECIPES = Path(__file__).parents[1] / "recipes"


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
    values = _parse(path, str(path))
    if not isinstance(values, dict):
        raise RecipeError(f"Recipe {name} must hold lines of `key: value`.")
    if base := values.pop("extends", None):
        return _merge(_read(str(base), path.parent, (*seen, path.resolve())), values)
    return values


def _parse(source: str | Path, origin: str) -> Any:
    try:
        return load_yaml(source)
    except ValueError as error:
        raise RecipeError(f"{origin} is not valid YAML: {error}") from None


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
