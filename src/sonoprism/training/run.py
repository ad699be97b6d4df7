"""A run's folder: the state that resumes it, its best weights, and its logs."""

import csv
import os
import pickle
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
import yaml

from sonoprism.checkpoint.native import Network, load_checkpoint, save_checkpoint
from sonoprism.errors import RecipeError
from sonoprism.training.recipe import Recipe

FORMAT_VERSION = 1
# These may change when a run resumes: they set its length or its speed, not what it learns from.
FREE_SETTINGS = {"steps", "epochs", "minutes"}
FREE_SETTINGS |= {"precision", "engine", "compile", "checkpoint_activations", "workers"}


@dataclass
class Progress:
    step: int = 0
    seconds: float = 0
    losses: list[float] = field(default_factory=list)  # of the steps since the last validation
    history: list[dict[str, float]] = field(default_factory=list)  # a row for each validation

    @property
    def valid_losses(self) -> list[float]:
        return [row["valid_loss"] for row in self.history]


class Run:
    def __init__(self, folder: Path, recipe: Recipe) -> None:
        self.folder, self.recipe = folder, recipe
        self.model_path, self.state_path = folder / "model.safetensors", folder / "state.pt"

    def load_state(self) -> tuple[Progress, dict[str, Any] | None]:
        """Where the run stopped, and its learner's state; None for a new run."""
        if not self.state_path.exists():
            if self.model_path.exists():
                raise RecipeError(
                    f"{self.folder} holds a model but no state.pt to resume. Choose another folder."
                )
            return Progress(), None
        try:
            state = torch.load(self.state_path, map_location="cpu", weights_only=True)
            version = state["format"]
        except (RuntimeError, pickle.UnpicklingError, EOFError, OSError, KeyError, TypeError):
            raise RecipeError(f"{self.state_path} is damaged, or is not a Sonoprism run.") from None
        if version > FORMAT_VERSION:
            raise RecipeError(f"{self.state_path} comes from a newer Sonoprism. Upgrade to resume it.")
        saved = Recipe.model_validate(state["recipe"])
        if changed := [
            key for key, value in self.recipe if key not in FREE_SETTINGS and value != getattr(saved, key)
        ]:
            raise RecipeError(
                f"{self.folder} holds a run with another {', '.join(changed)}. "
                f"To resume it, give {self.folder / 'recipe.yaml'} as the recipe. "
                f"To train it differently, start in a new folder with --init {self.model_path}."
            )
        return Progress(**state["progress"]), state["learner"]

    def save_state(self, progress: Progress, learner: dict[str, Any]) -> None:
        recipe = self.recipe.model_dump(mode="json")
        self.folder.mkdir(parents=True, exist_ok=True)
        partial = self.state_path.with_suffix(".partial")
        with partial.open("wb") as file:
            state = {
                "format": FORMAT_VERSION,
                "recipe": recipe,
                "progress": asdict(progress),
                "learner": learner,
            }
            torch.save(state, file)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(self.state_path)
        (self.folder / "recipe.yaml").write_text(yaml.safe_dump(recipe, sort_keys=False))
        for path in set(self.folder.glob("best/step-*.safetensors")) - set(self._best_paths(progress)):
            path.unlink()

    def _best_paths(self, progress: Progress) -> list[Path]:
        rows = sorted(progress.history, key=lambda row: row["valid_loss"])[: self.recipe.average_best]
        return [self._path_at(int(row["step"])) for row in rows]

    def _path_at(self, step: int) -> Path:
        return self.folder / "best" / f"step-{step}.safetensors"

    def keep_if_best(self, progress: Progress, network: Network) -> None:
        """After a validation: the run's model is the mean of its best epochs."""
        best, latest = self._best_paths(progress), self._path_at(progress.step)
        if latest not in best:
            return
        latest.parent.mkdir(exist_ok=True)
        save_checkpoint(network, latest)
        mean, *others = (load_checkpoint(path) for path in best)
        for name, tensor in mean.state_dict().items():
            if tensor.is_floating_point():
                tensor.add_(sum(other.state_dict()[name] for other in others)).div_(len(best))
        save_checkpoint(mean, self.model_path)

    def write_logs(self, history: list[dict[str, float]]) -> None:
        from matplotlib.figure import Figure
        from torch.utils.tensorboard import SummaryWriter

        with (self.folder / "history.csv").open("w", newline="") as file:
            table = csv.DictWriter(file, list({name: None for row in history for name in row}))
            table.writeheader()
            table.writerows(history)
        with SummaryWriter(str(self.folder / "tensorboard")) as board:
            for name, value in history[-1].items():
                board.add_scalar(name, value, int(history[-1]["step"]))
        figure = Figure(figsize=(7, 4), layout="tight")
        axes = figure.subplots()
        for name in "train_loss", "valid_loss":
            axes.plot([row["step"] for row in history], [row[name] for row in history], ".-", label=name)
        axes.set(xlabel="step", ylabel="loss")
        axes.legend()
        figure.savefig(self.folder / "loss.png")
