"""`sonoprism train`"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sonoprism.errors import RecipeError, require_extra

if TYPE_CHECKING:
    from sonoprism.training.loop import Watcher
    from sonoprism.training.run import Progress


def train(
    recipe: Annotated[
        str, typer.Argument(help="A YAML file, or a name such as separator, finetune or paper-m.")
    ],
    train: Annotated[
        Path, typer.Option(help="Training data: a corpus, a CSV, or a folder for each speaker.")
    ],
    valid: Annotated[Path, typer.Option(help="Validation data, in any of the same layouts.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The run's folder. A run in it resumes.")],
    init: Annotated[str | None, typer.Option(help="Fine-tune this model, in place of the recipe's.")] = None,
    grow: Annotated[
        str | None, typer.Option(help="Start the recipe's model from the weights of this one that fit it.")
    ] = None,
    noise: Annotated[Path | None, typer.Option(help="A folder of noises to mix in.")] = None,
    rooms: Annotated[Path | None, typer.Option(help="A folder of room impulse responses.")] = None,
    overrides: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change any value of the recipe.")
    ] = None,
    steps: Annotated[int | None, typer.Option(help="End the run after this many steps.")] = None,
    minutes: Annotated[float | None, typer.Option(help="Fit the run and its schedule to this time.")] = None,
    device: Annotated[str, typer.Option(help="auto, cpu, cuda or mps.")] = "auto",
    threads: Annotated[int | None, typer.Option(min=1, help="CPU threads.")] = None,
) -> None:
    """Train or fine-tune a model. The best weights are kept in RUN/model.safetensors.

    Example: sonoprism train finetune --init separator --train voices/train --valid voices/valid -o run
    """
    require_extra("train", "soundfile", "matplotlib", "tensorboard")
    from sonoprism.checkpoint import load_any
    from sonoprism.devices import resolve_device, using_threads
    from sonoprism.training import loop
    from sonoprism.training.acceleration import keep_freed_memory
    from sonoprism.training.recipe_files import load_recipe
    from sonoprism.training.task import Corpus, prepare_task

    if init and grow:
        raise RecipeError("--init keeps a model's own shape, and --grow gives it the recipe's. Choose one.")
    limits = [
        f"{key}={value}" for key, value in [("steps", steps), ("minutes", minutes)] if value is not None
    ]
    settings = load_recipe(recipe, [*(overrides or []), *limits])
    target = resolve_device(device)
    network, donor = (load_any(name) if name else None for name in (init, grow))
    task = prepare_task(settings, Corpus(train, valid, noise, rooms), network, donor)
    if Path(recipe).is_file() and Path(recipe).resolve().parent == output.resolve():
        # A run's own recipe holds its model, so the weights that it began from needn't be named again.
        named = {
            key: value for key, value in task.origins.items() if value or key not in {"--init", "--grow"}
        }
        task = replace(task, origins=named)
    keep_freed_memory()
    try:
        with using_threads(threads), progress_display() as watch:
            model = loop.train(task, output, target, watch)
    except KeyboardInterrupt:
        print(f"Stopped. The same command resumes the run in {output}.", file=sys.stderr)
        raise typer.Exit(130) from None
    print(model)


@contextmanager
def progress_display() -> Iterator[Watcher]:
    """A bar on a terminal, and a line for each validation everywhere."""
    from rich import progress
    from rich.console import Console

    console = Console(stderr=True, highlight=False, soft_wrap=True)
    with progress.Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        line = bar.add_task("starting", total=1)

        def watch(state: Progress, done: float) -> None:
            if state.history and state.history[-1]["step"] == state.step:
                console.print("  ".join(f"{k} {round(v, 3):g}" for k, v in state.history[-1].items()))
            elif recent := state.losses[-50:]:
                text = f"step {state.step}  loss {sum(recent) / len(recent):.2f}"
                bar.update(line, completed=done, description=text)

        yield watch
