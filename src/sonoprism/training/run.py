"""A run's folder: the state that resumes it, its best weights, and its logs."""

import hashlib
import logging
import os
import pickle
import time
from dataclasses import asdict, dataclass, field
from io import BytesIO
from itertools import count
from pathlib import Path
from typing import Any

import torch
import yaml

from sonoprism.checkpoint.native import Network, load_checkpoint, save_checkpoint
from sonoprism.errors import RecipeError
from sonoprism.outputs.manifest import file_digest
from sonoprism.publishing import replacing
from sonoprism.training import logs
from sonoprism.training.origins import Origins, changed_origins
from sonoprism.training.recipe import Recipe
from sonoprism.versions import TRAINING_RUN

# These may change when a run resumes: they set its length or its speed, not what it learns from.
FREE_SETTINGS = {"steps", "epochs", "minutes"}
FREE_SETTINGS |= {"precision", "engine", "compile", "checkpoint_activations", "workers"}
RECIPE, TABLE, PLOT = "recipe.yaml", "history.csv", "loss.png"

logger = logging.getLogger(__name__)


@dataclass
class Progress:
    step: int = 0
    seconds: float = 0
    losses: list[float] = field(default_factory=list)  # of the steps since the last validation
    history: logs.History = field(default_factory=list)

    @property
    def valid_losses(self) -> list[float]:
        return [row["valid_loss"] for row in self.history]


class Run:
    def __init__(self, folder: Path, recipe: Recipe, origins: Origins) -> None:
        self.folder, self.recipe, self.origins = folder, recipe, origins
        self.model_path, self.state_path = folder / "model.safetensors", folder / "state.pt"
        # The digests of what the run has put under each name. A file with other contents is the user's.
        self._written: dict[str, list[str]] = {}

    def load_state(self) -> tuple[Progress, dict[str, Any] | None]:
        """Where the run stopped, and its learner's state; None for a run that has taken no step."""
        if not os.path.lexists(self.state_path):
            for path in self.model_path, *self.folder.glob("best/step-*.safetensors"):
                if os.path.lexists(path):
                    raise RecipeError(f"{path} is there, but no state.pt to resume. Choose another folder.")
            return Progress(), None
        state = self._read_state()
        progress = Progress(**state["progress"])
        self._written = state.get("written") or self._presumed_written(state["recipe"], progress)
        if not progress.step:
            return Progress(), None
        if "origins" not in state:
            logger.warning(
                "notice: the run in %s has no record of its data, which is taken to be the same", self.folder
            )
        self._refuse_changes(Recipe.model_validate(state["recipe"]), state.get("origins", {}))
        self.origins = {**self.origins, **state.get("origins", {})}
        return progress, state["learner"]

    def _read_state(self) -> dict[str, Any]:
        try:
            state = torch.load(self.state_path, map_location="cpu", weights_only=True)
        except RuntimeError, pickle.UnpicklingError, EOFError, OSError, LookupError, ValueError:
            state = None
        if not isinstance(state, dict):
            raise RecipeError(f"{self.state_path} is damaged, or is not a Sonoprism run.")
        TRAINING_RUN.check(state, self.state_path, RecipeError)
        if not state.keys() >= {"recipe", "progress", "learner"}:
            raise RecipeError(f"{self.state_path} is not a Sonoprism run.")
        return state

    def _presumed_written(self, recipe: dict[str, Any], progress: Progress) -> dict[str, list[str]]:
        """For a state with no digests. Its recipe and table can be made again, and its plot can't."""
        written = {RECIPE: [_digest(_as_yaml(recipe))]}
        if progress.history:
            written[TABLE] = [_digest(logs.as_table(progress.history))]
            written[PLOT] = [_digest_of(self.folder / PLOT)]
        return written

    def _refuse_changes(self, saved: Recipe, origins: Origins) -> None:
        options = changed_origins(origins, self.origins)
        derived = {"epoch_steps", "model", "loss"} if options else set()  # may follow from those alone
        free = FREE_SETTINGS | derived
        settings = [key for key, value in self.recipe if key not in free and value != getattr(saved, key)]
        if options or settings:
            remedies = ["give what it began with"] * bool(options)
            alone = ", with no --init or --grow" * ("model" in settings)
            remedies += [f"give {self._place(RECIPE)} as the recipe{alone}"] * bool(settings)
            raise RecipeError(
                f"{self.folder} holds a run with another {', '.join(options + settings)}. "
                f"To resume it, {' and '.join(remedies)}. To train it differently, start in a new folder"
                + (f" with --init {self.model_path}." if self.model_path.exists() else ".")
            )

    def save(self, progress: Progress, learner: dict[str, Any]) -> None:
        """The state goes first, with digests of the old logs and the new, so a stop anywhere is safe."""
        recipe = self.recipe.model_dump(mode="json")
        contents = {RECIPE: _as_yaml(recipe)}
        if progress.history:
            contents |= {TABLE: logs.as_table(progress.history), PLOT: logs.as_plot(progress.history)}
        files = {}
        for name, data in contents.items():
            path = self._place(name)
            if path.name not in {name, *self._written}:
                logger.warning("notice: %s is yours and is kept. The run's is %s", self.folder / name, path)
            self._written[path.name] = [_digest_of(path), _digest(data)]
            files[path] = data
        state = TRAINING_RUN.stamp() | {"recipe": recipe, "progress": asdict(progress), "learner": learner}
        archive = BytesIO()  # given a file, torch reports a full disk as "unexpected pos"
        torch.save(state | {"origins": dict(self.origins), "written": self._written}, archive)
        _write(self.state_path, archive.getbuffer())
        for path, data in files.items():
            _write(path, data)
        validated = {self._path_at(int(row["step"])) for row in progress.history}
        for path in validated - set(self._best_paths(progress)):
            path.unlink(missing_ok=True)

    def _place(self, name: str) -> Path:
        """`name`, or where the user has a file of that name, the first free one of NAME-2, NAME-3, ..."""
        path = first = self.folder / name
        numbers = count(2)
        while os.path.lexists(path) and _digest_of(path) not in filter(
            None, self._written.get(path.name, [])
        ):
            path = first.with_stem(f"{first.stem}-{next(numbers)}")
        return path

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

    def log_validation(self, progress: Progress) -> None:
        name = f"events.out.tfevents.{int(time.time())}.{progress.step:09}"  # they are read in order of name
        _write(self.folder / "tensorboard" / name, logs.as_events(progress.history[-1]))


def _as_yaml(recipe: dict[str, Any]) -> bytes:
    return yaml.safe_dump(recipe, sort_keys=False, line_break=os.linesep).encode()


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _digest_of(path: Path) -> str:
    """Empty unless it is a plain file."""
    return file_digest(path) if path.is_file() and not path.is_symlink() else ""


def _write(path: Path, data: bytes | memoryview) -> None:
    with replacing(path) as partial:
        partial.write_bytes(data)
