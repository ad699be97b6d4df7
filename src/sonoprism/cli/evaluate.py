"""`sonoprism evaluate`"""

from __future__ import annotations

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sonoprism.cli import batch
from sonoprism.cli.batch import INPUT, MODEL, OUTPUT, option
from sonoprism.errors import ModelError, SonoprismError, require_extra

if TYPE_CHECKING:
    from sonoprism.evaluate.results import Evaluation

NAMED_ITEMS = 10

Data = Annotated[Path, typer.Argument(help="Mixtures with their sources: a folder, a CSV or a wav.scp.")]
Estimates = Annotated[Path | None, option(INPUT, "Score these files, in place of a model.", metavar="DIR")]
Metrics = Annotated[
    str | None,
    option(OUTPUT, "Some of si-sdr,sdr,stoi,pesq. All that are installed by default.", metavar="LIST"),
]
Json = Annotated[bool, option(OUTPUT, "Print one JSON object.", "--json")]
Csv = Annotated[Path | None, option(OUTPUT, "Write each item's scores.", metavar="FILE")]
Raw = Annotated[bool, option(MODEL, "Score one pass of the network, not the full pipeline.", "--raw")]


def evaluate(
    data: Data,
    estimates: Estimates = None,
    metrics: Metrics = None,
    as_json: Json = False,
    csv: Csv = None,
    overwrite: batch.Overwrite = False,
    model: batch.Model = None,
    raw: Raw = False,
    engine: batch.Engine = "fast",
    device: batch.Device = "auto",
    precision: batch.Precision = "float32",
    threads: batch.Threads = None,
) -> None:
    """Score a model, or tracks already written, against the true sources.

    Example: sonoprism evaluate examples/clip/clip.csv --model separator
    """
    if estimates and (model or raw):
        raise SonoprismError("Give --estimates, or a model with --model or --raw, but not both")
    require_extra("eval", "soundfile")
    from sonoprism import evaluate as scoring
    from sonoprism.checkpoint import DEFAULT_ENHANCER, DEFAULT_SEPARATOR, load_network
    from sonoprism.evaluate.estimators import from_folder, from_model
    from sonoprism.evaluate.scoring import choose_metrics

    chosen = choose_metrics(None if metrics is None else metrics.split(","))
    if csv:
        _prepare_output(csv, overwrite, data)
    scoring_set = scoring.load_scoring_set(data)
    if estimates:
        estimator = from_folder(estimates, scoring_set.manifest)
    else:
        sources = len(scoring_set.manifest.items[0].sources)
        model = model or (DEFAULT_ENHANCER if sources == 1 else DEFAULT_SEPARATOR)
        network = load_network(model)
        if (tracks := network.config.tracks) < sources:
            raise ModelError(
                f"{model} gives {tracks} track{'s' * (tracks > 1)}, but {data} has {sources} sources"
            )
        estimator = from_model(
            network, raw, engine=engine, device=device, precision=precision, threads=threads
        )
    workers = scoring.useful_workers(scoring_set, chosen, threads)
    with batch.progress_bar("scoring") as progress:
        result = scoring.evaluate(scoring_set, estimator, chosen, workers, progress)

    what = {"data": str(data), "model": model, "raw": raw, "estimates": estimates and str(estimates)}
    if as_json:
        print(json.dumps(result.as_dict() | what, indent=2))
    else:
        _print_table(result, f"{model or estimates}{', one pass' * raw}")
    _print_problems(result)
    if csv:
        result.write_csv(csv)
    if result.failures or not result.scored:
        raise typer.Exit(1)


def _prepare_output(csv: Path, overwrite: bool, data: Path) -> None:
    """Fail before the scoring, which may take hours."""
    if csv.exists():
        if csv.is_dir() or (data.exists() and csv.samefile(data)):
            raise SonoprismError(f"{csv} is a folder or the data's own list. Give --csv another name")
        if not overwrite:
            raise SonoprismError(f"{csv} already exists. Add --overwrite to replace it")
    csv.parent.mkdir(parents=True, exist_ok=True)


def _print_table(result: Evaluation, subject: str) -> None:
    from sonoprism.evaluate.results import VIEWS

    summary = result.summary()
    print(f"{subject}: {result.scored} of {len(result.items)} items scored\n")
    rows = [["", "Mixture", "Tracks", "Improvement"]]
    for metric in result.metrics:
        if metric in summary:
            label = metric.upper().replace("_", "-") + " (dB)" * metric.endswith("sdr")
            rows.append(
                [label, *(summary[metric + view].text(3 if metric == "stoi" else 2) for view in VIEWS)]
            )
    for label, *cells in rows:
        print(f"{label:<12}" + "".join(f"{cell:>17}" for cell in cells))
    if result.scored > 1:
        print("\nMeans over items, with 95% confidence intervals.")


def _print_problems(result: Evaluation) -> None:
    failures = [f"error: {item.id} is not scored: {item.failure}" for item in result.failures]
    notes = [f"note: {item.id}: {note}" for item in result.items for note in item.notes]
    for lines in failures, notes:
        if len(lines) > NAMED_ITEMS:
            lines = [
                *lines[:NAMED_ITEMS],
                f"and {len(lines) - NAMED_ITEMS} more; --csv and --json list them all",
            ]
        for line in lines:
            print(line, file=sys.stderr)
