"""The Enhance tab."""

from functools import partial

from sonoprism.report.lanes import result_lanes
from sonoprism.separation.enhancer import Enhancer
from sonoprism.web.form import Choice, Field, Recording
from sonoprism.web.task import Result, Run, Task
from sonoprism.web.tasks.sound import FORMAT, draw, open_clip, playable, progress_of
from sonoprism.web.uploads import Clip

ATTENUATIONS = {"full": None, "strong": 24, "gentle": 12}  # the most that noise is turned down by, in dB
STRENGTH = Choice(
    "strength", "Strength", {name: name.title() for name in ATTENUATIONS}, "Gentler keeps some of the room."
)


def enhance_task(enhancer: Enhancer) -> Task:
    hint = "The clean recording will appear here, to compare and download."
    fields: list[Field] = [Recording(), STRENGTH, FORMAT]
    return Task("enhance", "Enhance", "Remove the noise", hint, fields, partial(_enhance, enhancer))


def _enhance(enhancer: Enhancer, run: Run, clip: Clip, strength: str, format: str) -> Result:
    source = open_clip(run, clip)
    outputs = enhancer.enhance_file(
        clip.upload.path,
        run.folder,
        **clip.selection,
        stem=f"{clip.stem}_{strength}",
        format=format,
        max_attenuation=ATTENUATIONS[strength],
        progress=progress_of(run, "Removing noise"),
    )
    lanes = result_lanes(outputs.description, source, run.folder)
    return Result(
        title=clip.upload.name,
        settings=", ".join([*clip.words, f"{strength} strength", FORMAT.options[format]]),
        downloads=[("Enhanced", outputs.tracks[0])],
        notices=outputs.notices,
        shown={"view": playable(run, lanes, draw(run, lanes, source.seconds), source.seconds)},
    )
