"""The Separate tab. Its result keeps the `Conversation`, so that its people can be changed in little time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from sonoprism.errors import SonoprismError
from sonoprism.outputs import Outputs
from sonoprism.report.lanes import Lane, result_lanes
from sonoprism.report.listening import facts
from sonoprism.separation.conversation import Conversation
from sonoprism.separation.separator import Separator
from sonoprism.speakers import MOST_SPEAKERS
from sonoprism.web.form import Choice, Field, Form, Recording, Toggle
from sonoprism.web.task import Result, Run, Task
from sonoprism.web.tasks.sound import FORMAT, draw, playable, progress_of
from sonoprism.web.uploads import Clip

COUNTS = {"": "Count them for me"} | {str(count): str(count) for count in range(1, MOST_SPEAKERS + 1)}
SPEAKERS = Choice("speakers", "People", COUNTS)


def separate_task(separator: Separator) -> Task:
    hint = "Each person will appear here on a track of their own, to play, name and download."
    fields: list[Field] = [Recording(), SPEAKERS, FORMAT, Toggle("gate", "Mute each track between its turns")]
    return Task("separate", "Separate", "Separate the voices", hint, fields, partial(_separate, separator))


@dataclass(frozen=True)
class Draft:
    """A conversation as the visitor has it so far."""

    conversation: Conversation
    clip: Clip
    format: str
    gate: bool
    grouping: tuple[str, ...]  # what the visitor has said of who is who, for the downloads' names
    before: Draft | None = None
    extend: Callable[[Run, Conversation, str, Result], Result] | None = None  # is also given the files' stem

    def save(self, run: Run, drawn: Sequence[np.ndarray] = ()) -> Result:
        """`drawn` are the spectrograms of the first lanes, as far as an earlier draft had the same sound."""
        conversation, muted = self.conversation, ["muted"] * self.gate
        stem = "_".join([self.clip.stem, *self.grouping, *muted])
        outputs = conversation.save(
            run.folder,
            stem=stem,
            format=self.format,
            gate=self.gate,
            progress=progress_of(run, "Writing the tracks"),
        )
        seconds = conversation.source.seconds
        lanes = result_lanes(outputs.description, conversation.source, run.folder)
        lanes = lanes[: 1 + max(conversation.people, 1)]  # spare tracks are silent
        powers = [*drawn, *draw(run, lanes[len(drawn) :], seconds)]
        result = Result(
            title=self.clip.upload.name,
            settings=", ".join([*self.clip.words, *muted, FORMAT.options[self.format]]),
            downloads=_downloads(lanes[1:], outputs),
            archive=f"{stem}_tracks_{self.format}.zip",
            notices=outputs.notices,
            template="conversation.html",
            shown={
                "view": playable(run, lanes, powers, seconds),
                "facts": " · ".join(map(" ".join, facts(lanes, seconds))),
                "people": lanes[1 : 1 + conversation.people],
                "names": conversation.names,
                "counts": COUNTS,
                "undoable": self.before is not None,
            },
            revise=partial(self._revise, powers),
        )
        return self.extend(run, conversation, stem, result) if self.extend else result

    def _revise(self, powers: Sequence[np.ndarray], run: Run, form: Form) -> Result:
        if (change := CHANGES.get(form.get("change", ""))) is None:
            raise SonoprismError("The server has no such change. Reload the page.")
        run.progress.report("Changing")
        return change(self, form).save(run, powers if change is _rename else powers[:1])

    def followed_by(self, conversation: Conversation, grouping: tuple[str, ...]) -> Draft:
        return replace(self, conversation=conversation, grouping=grouping, before=self)


def _separate(separator: Separator, run: Run, clip: Clip, speakers: str, format: str, gate: bool) -> Result:
    return first_draft(separator, run, clip, speakers, format, gate).save(run)


def first_draft(separator: Separator, run: Run, clip: Clip, speakers: str, format: str, gate: bool) -> Draft:
    conversation = separator.listen(
        clip.upload.path,
        **clip.selection,
        speakers=speakers or None,
        scratch=run.scratch,
        progress=progress_of(run, "Separating"),
    )
    return Draft(conversation, clip, format, gate, _grouping(speakers))


def _grouping(speakers: str) -> tuple[str, ...]:
    return (f"{speakers}-{'person' if speakers == '1' else 'people'}",) if speakers else ()


def _named(draft: Draft, form: Form) -> Conversation:
    """With the names that the form has, whichever button was pressed."""
    conversation = draft.conversation
    fields = {track: f"name{track}" for track in range(conversation.people)}
    typed = {track: form[field].strip() or None for track, field in fields.items() if field in form}
    changed = {track: name for track, name in typed.items() if name != conversation.names[track]}
    for track in changed:  # first, so that two people can swap their names
        if conversation.names[track]:
            conversation = conversation.renamed(track, None)
    for track, name in changed.items():
        conversation = conversation.renamed(track, name)
    return conversation


def _rename(draft: Draft, form: Form) -> Draft:
    return draft.followed_by(_named(draft, form), draft.grouping)


def _merge(draft: Draft, form: Form) -> Draft:
    tracks = {str(track): track for track in range(draft.conversation.people)}
    keep, other = (tracks.get(form.get(field, "")) for field in ("keep", "other"))
    if keep is None or other is None:
        raise SonoprismError("Choose two voices from the lists.")
    merge = f"merged{min(keep, other) + 1}+{max(keep, other) + 1}"
    return draft.followed_by(_named(draft, form).merged(keep, other), (*draft.grouping, merge))


def _count(draft: Draft, form: Form) -> Draft:
    speakers = SPEAKERS.read(form)
    conversation = _named(draft, form).with_speakers(speakers or None)
    return draft.followed_by(conversation, _grouping(speakers))


def _undo(draft: Draft, form: Form) -> Draft:
    if not draft.before:
        raise SonoprismError("There is nothing to undo.")
    return draft.before


CHANGES: dict[str, Callable[[Draft, Form], Draft]] = {
    "rename": _rename,
    "merge": _merge,
    "count": _count,
    "undo": _undo,
}


def _downloads(lanes: Sequence[Lane], outputs: Outputs) -> list[tuple[str, Path]]:
    others = {".rttm": "Who spoke when", ".txt": "Audacity labels", ".json": "Details"}
    tracks = [(lane.label, track) for lane, track in zip(lanes, outputs.tracks, strict=False)]
    return tracks + [(others[file.suffix], file) for file in outputs.files if file.suffix in others]
