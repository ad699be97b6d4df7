"""The fields of a task's form. Each is drawn by its macro in fields.html, and reads what comes back."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from sonoprism.errors import SonoprismError
from sonoprism.report.player import spoken_length
from sonoprism.web.uploads import Clip, Uploads

type Form = Mapping[str, str]  # as the browser sends it: text, and nothing for a box that isn't ticked


class FieldError(SonoprismError):
    """The page puts the cursor in `field`."""

    def __init__(self, field: str, message: str) -> None:
        super().__init__(message)
        self.field = field


@dataclass(frozen=True)
class Choice:
    """One of `options`, which map a value to its label. The first is the default."""

    kind: ClassVar = "choice"
    name: str
    label: str
    options: Mapping[str, str]
    hint: str = ""

    def read(self, form: Form) -> str:
        value = form.get(self.name, next(iter(self.options)))
        if value not in self.options:
            raise FieldError(self.name, f"{self.label}: choose one from the list.")
        return value


@dataclass(frozen=True)
class Toggle:
    kind: ClassVar = "toggle"
    name: str
    label: str

    def read(self, form: Form) -> bool:
        return bool(form.get(self.name))


@dataclass(frozen=True)
class Text:
    """A line to fill in. `parse` raises a SonoprismError for one that it can't use."""

    kind: ClassVar = "text"
    name: str
    label: str
    example: str
    parse: Callable[[str], Any]
    longest: int = 24
    optional: bool = False  # left empty, it gives None

    def read(self, form: Form) -> Any:
        if not (text := form.get(self.name, "").strip()):
            if self.optional:
                return None
            raise FieldError(self.name, f"Fill in {self.label}, as in {self.example}.")
        if len(text) > self.longest:
            raise FieldError(self.name, f"{self.label} takes at most {self.longest} characters.")
        try:
            return self.parse(text)
        except SonoprismError as error:
            raise FieldError(self.name, str(error)) from error


@dataclass(frozen=True)
class Recording:
    """A file that is dropped, chosen or recorded, and may be trimmed."""

    kind: ClassVar = "recording"
    name: str = "clip"
    label: str = "Audio or video"

    def read(self, form: Form, uploads: Uploads) -> Clip:
        if not form.get(self.name):
            raise FieldError(self.name, "Add a recording first.")
        upload = uploads.by_id.get(form[self.name])
        if not upload or not (file := upload.file):
            raise FieldError(self.name, "That upload is no longer on the server. Add it again.")
        start, end = self._time(form, "start") or 0.0, self._time(form, "end")
        if end is not None and end <= start:
            raise FieldError(f"{self.name}.end", "The end must come after the start.")
        if 0 < file.seconds <= start:
            length = spoken_length(file.seconds)
            raise FieldError(f"{self.name}.start", f"The recording ends before that start, at {length}.")
        streams = {str(number): "" for number in (file.stream, *range(1, len(file.streams) + 1))}
        stream = int(Choice(f"{self.name}.stream", "Sound stream", streams).read(form))
        return Clip(upload, start, end, None if stream == file.stream else stream)

    def _time(self, form: Form, part: str) -> float | None:
        if not (text := form.get(field := f"{self.name}.{part}", "").strip()):
            return None
        if not (
            time := re.fullmatch(r"(?:(?:(\d{1,2}):)?(\d{1,3}):)?(\d{1,5}(?:[.,]\d*)?|[.,]\d+) ?s?", text)
        ):
            raise FieldError(field, f"Can't read the {part} time. Give it as in 1:23.5, or in seconds.")
        return 3600 * int(time[1] or 0) + 60 * int(time[2] or 0) + float(time[3].replace(",", "."))


@dataclass(frozen=True)
class Recordings:
    """Up to `most` whole files. The page offers another box each time that one is filled."""

    kind: ClassVar = "recordings"
    name: str
    label: str
    most: int

    @property
    def boxes(self) -> list[Recording]:
        return [Recording(f"{self.name}{number}", self.label) for number in range(1, self.most + 1)]

    def read(self, form: Form, uploads: Uploads) -> list[Clip]:
        filled = [box for box in self.boxes if form.get(box.name)]
        return [box.read(form, uploads) for box in filled or self.boxes[:1]]  # an empty box refuses


type Field = Choice | Toggle | Text | Recording | Recordings


def read_form(fields: Iterable[Field], form: Form, uploads: Uploads) -> dict[str, Any]:
    return {
        field.name: field.read(form, uploads)
        if isinstance(field, Recording | Recordings)
        else field.read(form)
        for field in fields
    }
