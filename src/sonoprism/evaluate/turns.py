"""Scoring who spoke when, from a model or from RTTM files, over a set of recordings."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sonoprism.errors import AudioError, DataError, SonoprismError
from sonoprism.evaluate.annotations import Annotation, Named, load_annotations, pair_by_name
from sonoprism.evaluate.diarization import Errors, count_speakers, diarization_error
from sonoprism.evaluate.estimators import speakers_told
from sonoprism.evaluate.results import TURN_COLUMNS, remarks, tally_counts, write_rows
from sonoprism.outputs.labels import Label
from sonoprism.speakers import Speakers
from sonoprism.versions import SCORES

if TYPE_CHECKING:
    from sonoprism.separation.separator import Separator

OVERRUN_SECONDS = 1  # turns that run further past a recording's end may be of another cut of it

# From a reference to the turns found in its recording, and any notes on them.
type Diarizer = Callable[[Annotation], tuple[Sequence[Label], Sequence[str]]]


@dataclass(frozen=True)
class RecordingScore:
    id: str
    errors: Errors | None = None
    speakers: int = 0  # in the reference
    found: int = 0
    notes: tuple[str, ...] = ()
    failure: str | None = None  # why it could not be scored


@dataclass(frozen=True)
class TurnEvaluation:
    collar: float
    items: tuple[RecordingScore, ...]

    @property
    def scored(self) -> int:
        return sum(item.errors is not None for item in self.items)

    @property
    def failures(self) -> list[RecordingScore]:
        return [item for item in self.items if item.failure]

    @property
    def total(self) -> Errors:
        """Each recording counts by its speech."""
        return sum((item.errors for item in self.items if item.errors), Errors())

    @property
    def counts(self) -> dict[str, int]:
        return tally_counts((item.found, item.speakers) for item in self.items if item.errors)

    def as_dict(self) -> dict[str, Any]:
        def figures(errors: Errors) -> dict[str, Any]:
            return errors.rates() | {"seconds": asdict(errors)}

        recordings = [
            {"id": item.id, "speakers": item.speakers, "found": item.found} | figures(item.errors)
            for item in self.items
            if item.errors
        ]
        return SCORES.stamp() | {
            "items": len(self.items),
            "scored": self.scored,
            "collar": self.collar,
            "diarization": figures(self.total),
            "counts": self.counts,
            "recordings": recordings,
            **remarks(self.items),
        }

    def write_csv(self, path: Path) -> None:
        """A row for each recording, scored or not."""

        def cells(item: RecordingScore) -> list[float | None]:
            if not item.errors:
                return [None] * len(TURN_COLUMNS)
            return [item.speakers, item.found, item.errors.speech, *item.errors.rates().values()]

        write_rows(path, TURN_COLUMNS, [(item, cells(item)) for item in self.items])


def evaluate_turns(
    references: Sequence[Annotation],
    diarizer: Diarizer,
    collar: float = 0.0,
    progress: Callable[[int, int], None] | None = None,
) -> TurnEvaluation:
    """Score every recording. One that can't be scored stays in the result, with the cause."""
    if not 0 <= collar < math.inf:
        raise SonoprismError(f"The collar must be 0 seconds or more, not {collar}")
    scores = []
    for done, reference in enumerate(references, 1):
        try:
            scores.append(_score(reference, diarizer, collar))
        except (AudioError, DataError) as error:
            scores.append(RecordingScore(reference.id, failure=str(error)))
        if progress:
            progress(done, len(references))
    return TurnEvaluation(collar, tuple(sorted(scores, key=lambda score: score.id)))


def _score(reference: Annotation, diarizer: Diarizer, collar: float) -> RecordingScore:
    true = _turns(reference)
    found, notes = diarizer(reference)
    errors = diarization_error(true, found, collar)
    if not errors.speech:
        notes = [*notes, "the reference has no speech to score, so only its false alarms count, in the total"]
    return RecordingScore(reference.id, errors, count_speakers(true), count_speakers(found), tuple(notes))


def _turns(annotation: Annotation) -> Sequence[Label]:
    if annotation.problem:
        raise DataError(annotation.problem)
    return annotation.turns


def from_rttm(path: Path, references: Sequence[Annotation]) -> Diarizer:
    """The turns that any system has written, in one file or in a folder."""
    if not (partners := pair_by_name(references, load_annotations(path))):
        raise DataError(f"{path} has no turns of any of the recordings, such as {references[0].id}")

    def diarize(reference: Annotation) -> tuple[Sequence[Label], Sequence[str]]:
        if reference.id in partners:
            return _turns(_only(partners[reference.id])), []
        if path.is_dir():
            raise DataError(f"{path} has no turns of it")
        # One RTTM for a whole set can't name a recording in which nothing was found.
        return [], [f"{path} has no turns of it, so all of its speech is missed"]

    return diarize


def from_separator(
    separator: Separator,
    recordings: Sequence[Named],
    references: Sequence[Annotation],
    speakers: Speakers = None,
    stream: int | None = None,
) -> Diarizer:
    """The turns that `separate` finds in `recordings`, which come from `list_recordings`."""
    if not (partners := pair_by_name(references, recordings)):
        raise DataError(
            f"No recording is named as a reference is, such as {references[0].id}.wav. "
            "Say where they are with --recordings, or give turns to score with --estimates"
        )

    def diarize(reference: Annotation) -> tuple[Sequence[Label], Sequence[str]]:
        if reference.id not in partners:
            raise DataError(f"there is no recording for {reference.path}")
        recording = _only(partners[reference.id]).path
        told = speakers_told(speakers, count_speakers(reference.turns))
        heard = separator.listen(recording, speakers=told, stream=stream)
        turns = [Label(str(turn.track), turn.start, turn.end) for turn in heard.turns]
        notes, seconds = list(heard.notices), heard.source.seconds
        if (end := max((turn.end for turn in reference.turns), default=0)) > seconds + OVERRUN_SECONDS:
            notes.append(f"its turns run to {end:.1f} s, but {recording} ends at {seconds:.1f} s")
        return turns, notes

    return diarize


def _only[T: Named](partners: Sequence[T]) -> T:
    if len(partners) > 1:
        raise DataError(f"both {partners[0].path} and {partners[1].path} have its name. Keep one")
    return partners[0]
