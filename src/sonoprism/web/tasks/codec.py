"""The codec tabs. A visitor chooses from a list, as `load_codec` would also run a file or read a folder."""

from dataclasses import replace
from typing import Any

from sonoprism import codec as tools
from sonoprism.codec.adapters.downloading import cached_codec
from sonoprism.codec.geometry.pitch import parse_pitch
from sonoprism.codec.geometry.presets import PRESETS
from sonoprism.report.lanes import COLOURS, Lane
from sonoprism.web.downloading import download
from sonoprism.web.form import Choice, Recording, Text, Toggle
from sonoprism.web.task import Result, Run, Task
from sonoprism.web.tasks.sound import draw, open_clip, playable
from sonoprism.web.uploads import Clip

DOWNLOADS = "All but stft and log-mel are downloaded from Hugging Face the first time that you use them."
ENCODERS = {name: name for name in ("stft", *PRESETS)}
DECODERS = {name: name for name in ENCODERS if name not in ("wav2vec2", "log-mel")}


def _fetch(run: Run, codec: str, **others: Any) -> None:
    if PRESETS[codec].repository and not cached_codec(codec):
        download("sonoprism.codec.adapters.downloading:download_codec", codec, run.progress)


def _load(run: Run, codec: str) -> tools.Codec:
    run.progress.report("Loading the codec")
    return tools.load_codec(codec)


def _audit(run: Run, codec: str) -> Result:
    audit = tools.audit_codec(_load(run, codec), progress=lambda *n: run.progress.report("Auditing", *n))
    audit.save(run.folder)
    names = {
        "Report": "audit.html",
        "Figures": "audit.json",
        "Table": "figures.csv",
        "Gabor bank": "gabor.safetensors",
    }
    files = {
        label: (run.folder / name).rename(run.folder / f"{codec}_{name}") for label, name in names.items()
    }
    shown = {"report": run.url(files["Report"])}
    return Result(f"Audit of {codec}", "", list(files.items()), f"{codec}_audit.zip", shown=shown)


def _pitch(text: str) -> str:
    """As it was typed, for the file's name, once it is known to be a pitch."""
    parse_pitch(text)
    return "".join(text.split())


def _edit(run: Run, clip: Clip, codec: str, old: str | None, new: str, partial: bool) -> Result:
    source = open_clip(run, clip)
    rate = source.recording.rate
    edit = tools.edit_pitch(
        _load(run, codec),
        source.recording.blocks(),
        old,
        new,
        sample_rate=rate,
        harmonic=not partial,
        progress=lambda *n: run.progress.report("Editing", *n),
    )
    moved, old = "partial" if partial else "note", old or f"{edit.from_hz:.0f}"
    edit = replace(edit, layout=source.recording.layout)  # blocks don't carry it
    edit.save(edited := run.folder / f"{clip.stem}_{codec}_{moved}_{old}-to-{new}.wav")
    after = Lane.of_file("Edited", COLOURS[0], edited)
    lanes = [Lane.of_input("Original", source, stereo=after.channels == 2), after]
    view = playable(run, lanes, draw(run, lanes, source.seconds), source.seconds)
    return Result(
        title=clip.upload.name,
        settings=", ".join([*clip.words, codec, f"{moved} from {old} to {new}"]),
        downloads=[("Edited", edited)],
        notices=[*source.notices, *edit.notices],
        shown={"view": view, "summary": edit.summary()},
    )


AUDIT = Task(
    name="audit",
    tab="Audit a codec",
    button="Audit",
    hint="An audit measures which sounds a neural codec confuses or blurs.",
    fields=[Choice("codec", "Codec", ENCODERS, DOWNLOADS)],
    run=_audit,
    prepare=_fetch,
)
EDIT = Task(
    name="edit",
    tab="Edit a pitch",
    button="Edit",
    hint="An edit moves a note by changing the codec's latent. Leave From empty to move the strongest.",
    fields=[
        Recording(),
        Choice("codec", "Codec", DECODERS, DOWNLOADS),
        Text("old", "From", "A4 or 440", _pitch, optional=True),
        Text("new", "To", "C5 or 523", _pitch),
        Toggle("partial", "Move one partial, not the whole note"),
    ],
    run=_edit,
    prepare=_fetch,
)
