"""`sonoprism evaluate`"""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sonoprism.cli import batch
from sonoprism.cli.batch import INPUT, MODEL, OUTPUT, option
from sonoprism.errors import ModelError, SonoprismError, require_extra

if TYPE_CHECKING:
    from sonoprism.evaluate.results import Evaluation
    from sonoprism.evaluate.turns import TurnEvaluation

Data = Annotated[
    Path,
    typer.Argument(
        help="Mixtures with their sources (a folder, a CSV or a wav.scp), or RTTM (a file or a folder)."
    ),
]
Estimates = Annotated[
    Path | None, option(INPUT, "Score these tracks or RTTM files, in place of a model.", metavar="PATH")
]
Recordings = Annotated[
    Path | None, option(INPUT, "The recordings of the RTTM files, if not among them.", metavar="PATH")
]
Metrics = Annotated[
    str | None,
    option(OUTPUT, "Some of si-sdr,sdr,stoi,pesq; or der. By default, all that apply.", metavar="LIST"),
]
Collar = Annotated[
    float | None,
    option(
        OUTPUT, "Leave out this much on each side of a true turn's ends. 0 by default.", metavar="SECONDS"
    ),
]
Json = Annotated[bool, option(OUTPUT, "Print one JSON object.", "--json")]
Csv = Annotated[Path | None, option(OUTPUT, "Write each item's scores.", metavar="FILE")]
Raw = Annotated[bool, option(MODEL, "Score one pass of the network, not the full pipeline.", "--raw")]
Speakers = Annotated[
    str | None,
    option(MODEL, "How many people; oracle gives the true number. Counted by default.", metavar="N|MIN-MAX"),
]


def evaluate(
    data: Data,
    estimates: Estimates = None,
    recordings: Recordings = None,
    stream: batch.Stream = None,
    metrics: Metrics = None,
    collar: Collar = None,
    as_json: Json = False,
    csv: Csv = None,
    overwrite: batch.Overwrite = False,
    model: batch.Model = None,
    raw: Raw = False,
    speakers: Speakers = None,
    engine: batch.Engine = "fast",
    device: batch.Device = "auto",
    precision: batch.Precision = "float32",
    threads: batch.Threads = None,
) -> None:
    """Score a model, or what one has written: tracks against true sources, or turns against RTTM.

    Example: sonoprism evaluate examples/clip/clip.csv --model separator
    """
    if estimates:
        running = {
            "model": model,
            "raw": raw,
            "speakers": speakers,
            "recordings": recordings,
            "stream": stream,
        }
        _refuse(running, "Give --estimates, or run a model with --{}, but not both")
    require_extra("eval", "soundfile")
    from sonoprism.checkpoint import DEFAULT_SEPARATOR
    from sonoprism.cli import score_tables
    from sonoprism.evaluate.annotations import holds_turns
    from sonoprism.evaluate.estimators import ORACLE
    from sonoprism.speakers import Count

    if speakers != ORACLE:
        Count.of(speakers)
    if csv:
        _check_output(csv, overwrite)
    settings = {"engine": engine, "device": device, "precision": precision, "threads": threads}
    result: Evaluation | TurnEvaluation
    if holds_turns(data) if metrics is None else metrics.strip().lower() == "der":
        _refuse({"raw": raw}, "--{} gives no turns, so it can't be scored against RTTM")
        model = None if estimates else model or DEFAULT_SEPARATOR
        result = _score_turns(data, estimates, recordings, stream, collar or 0.0, model, speakers, settings)
    else:
        for_turns = {"collar": collar is not None, "recordings": recordings, "stream": stream}
        _refuse(for_turns, "--{} is for diarization error. Give RTTM files, with --metrics der")
        _refuse({"speakers": raw and speakers}, "--raw does not count people, so it takes no --{}")
        result, model = _score_tracks(data, estimates, metrics, model, raw, speakers, settings)

    if as_json:
        what = {"data": str(data), "model": model, "raw": raw, "estimates": estimates and str(estimates)}
        print(json.dumps(result.as_dict() | what | {"speakers": speakers}, indent=2))
    else:
        score_tables.print_scores(result, f"{model or estimates}{', one pass' * raw}")
    score_tables.print_problems(result.items)
    if csv:
        result.write_csv(csv)
    if result.failures or not result.scored:
        raise typer.Exit(1)


def _score_tracks(
    data: Path,
    estimates: Path | None,
    metrics: str | None,
    model: str | None,
    raw: bool,
    speakers: str | None,
    settings: dict[str, Any],
) -> tuple[Evaluation, str | None]:
    """The scores, and the model that was run."""
    from sonoprism import evaluate as scoring
    from sonoprism.checkpoint import DEFAULT_ENHANCER, DEFAULT_SEPARATOR, load_network
    from sonoprism.evaluate.estimators import from_folder, from_model
    from sonoprism.evaluate.scoring import choose_metrics

    chosen = choose_metrics(None if metrics is None else metrics.split(","))
    scoring_set = scoring.load_scoring_set(data)
    if estimates:
        estimator = from_folder(estimates, scoring_set.manifest)
    else:
        sources = len(scoring_set.manifest.items[0].sources)
        model = model or (DEFAULT_ENHANCER if sources == 1 and not speakers else DEFAULT_SEPARATOR)
        network = load_network(model)
        # The pipeline gives a track to each person, however few its network parts at once.
        if (tracks := network.config.tracks) < sources and (raw or tracks == 1):
            raise ModelError(
                f"{model} gives {tracks} track{'s' * (tracks > 1)}, but {data} has {sources} sources"
            )
        _refuse({"speakers": tracks == 1 and speakers}, "An enhancer takes no --{}")
        estimator = from_model(network, raw, speakers=speakers, **settings)
    workers = scoring.useful_workers(scoring_set, chosen, settings["threads"])
    with batch.progress_bar("scoring") as progress:
        return scoring.evaluate(scoring_set, estimator, chosen, workers, progress), model


def _score_turns(
    data: Path,
    estimates: Path | None,
    recordings: Path | None,
    stream: int | None,
    collar: float,
    model: str | None,
    speakers: str | None,
    settings: dict[str, Any],
) -> TurnEvaluation:
    from sonoprism.evaluate.annotations import list_recordings, load_annotations
    from sonoprism.evaluate.turns import evaluate_turns, from_rttm, from_separator

    references = load_annotations(data, apart_from=estimates)
    if estimates:
        diarizer = from_rttm(estimates, references)
    else:
        from sonoprism import Separator

        place = recordings or (data if data.is_dir() else data.parent)
        found = list_recordings(place, deep=bool(recordings) or data.is_dir())
        diarizer = from_separator(Separator.load(model, **settings), found, references, speakers, stream)
    with batch.progress_bar("scoring") as progress:
        return evaluate_turns(references, diarizer, collar, progress)


def _refuse(options: dict[str, Any], message: str) -> None:
    for name, value in options.items():
        if value:
            raise SonoprismError(message.format(name))


def _check_output(csv: Path, overwrite: bool) -> None:
    """Fail before the scoring, which may take hours."""
    from sonoprism.evaluate.results import is_table_of_scores
    from sonoprism.publishing import locked

    if os.path.lexists(csv):
        if not csv.is_file() or (csv.stat().st_size and not is_table_of_scores(csv)):
            raise SonoprismError(f"{csv} already exists, and is no table of scores. Give --csv another name")
        if not overwrite:
            raise SonoprismError(f"{csv} already exists. Add --overwrite to replace it")
    with locked(csv.parent, csv.name):  # only a folder that can be written takes a lock
        pass
