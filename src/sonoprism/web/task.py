"""What a tab is made of. To add one, write a `Task` in `tasks/`, and list it in `tasks/__init__.py`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import quote

from sonoprism.web.form import Field, Form
from sonoprism.web.worker import Progress


@dataclass(frozen=True)
class Run:
    """One go at a job: its first, or a change to its result."""

    progress: Progress
    folder: Path  # empty, for this run's files. It is removed if the run fails, or a later one succeeds

    @property
    def scratch(self) -> Path:
        """For what later runs of the job need too."""
        return self.folder.parent

    def url(self, path: Path) -> str:
        """Of a file in `folder` or `scratch`."""
        return f"/files/{quote(path.relative_to(self.scratch.parent).as_posix())}"


@dataclass(frozen=True)
class Result:
    title: str
    settings: str  # in a few words, to tell it from others of the same title
    downloads: Sequence[tuple[str, Path]]  # each label, and a file with the name that it is saved under
    archive: str | None = None  # the name of a ZIP file of them all
    notices: Sequence[str] = ()
    template: str = "result.html"  # or one that extends it
    shown: Mapping[str, Any] = field(default_factory=dict)  # what else the template needs
    revise: Callable[[Run, Form], Result] | None = None  # is given what the result's forms hold


@dataclass(frozen=True)
class Task:
    name: str  # in addresses
    tab: str
    button: str
    hint: str  # stands where the result will
    fields: Sequence[Field]
    # Each takes a `Run`, and the fields' values as keywords.
    run: Callable[..., Result]
    prepare: Callable[..., None] | None = None  # needs no core, as a download, so it holds up no other job
