"""The Remove bleed tab."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from sonoprism.audio import Audio
from sonoprism.audio.channels import downmix
from sonoprism.audio.recording import Recording, open_recording
from sonoprism.debleed.calls import MOST_MICROPHONES, debleed_files
from sonoprism.errors import SonoprismError
from sonoprism.report.lanes import COLOURS, ORIGINAL, Lane
from sonoprism.web.form import Recordings
from sonoprism.web.task import Result, Run, Task
from sonoprism.web.tasks.sound import FORMAT, draw, playable, progress_of
from sonoprism.web.uploads import Clip


def _debleed(run: Run, microphone: list[Clip], format: str) -> Result:
    first = microphone[0]
    if any(clip.start or clip.end or clip.stream != first.stream for clip in microphone):
        raise SonoprismError("Bleed is removed from whole files, and from the same sound stream of each.")
    results = debleed_files(
        [clip.upload.path for clip in microphone],
        run.folder,
        stream=first.stream,
        format=format,
        progress=progress_of(run, "Removing bleed"),
    )
    names = {clip.upload.path: clip.upload.name for clip in microphone}
    lanes: list[Lane] = []
    for path, name in names.items():
        before, after = open_recording(path, stream=first.stream), results[path].tracks[0]
        for channel in range(1, before.channels + 1):
            label = Path(name).stem + f", channel {channel}" * (before.channels > 1)
            lanes += _lanes(label, COLOURS[len(lanes) // 2], before, after, channel)
    seconds = max(outputs.description["seconds"] for outputs in results.values())
    return Result(
        title=", ".join(names.values()),
        settings=", ".join([f"{len(lanes) // 2} microphones", *first.words, FORMAT.options[format]]),
        downloads=[(name, results[path].tracks[0]) for path, name in names.items()],
        archive=f"{first.stem}_debled_{format}.zip" if len(names) > 1 else None,
        notices=[f"{name}: {notice}" for path, name in names.items() for notice in results[path].notices],
        shown={"view": playable(run, lanes, draw(run, lanes, seconds), seconds)},
    )


def _lanes(label: str, colour: str, before: Recording, after: Path, channel: int) -> list[Lane]:
    """One microphone, as it was and as it is."""

    def blocks(recording: Recording) -> Iterator[Audio]:
        return (downmix(block, channel) for block in recording.blocks())

    track = open_recording(after)
    return [
        Lane(f"{label} before", ORIGINAL, partial(blocks, before), before.rate, 1),
        Lane(label, colour, partial(blocks, track), track.rate, 1, after if track.channels == 1 else None),
    ]


DEBLEED = Task(
    "debleed",
    "Remove bleed",
    "Remove the bleed",
    "Add the microphones of one recording: a file each, or one file with a channel each.",
    [Recordings("microphone", "A microphone", MOST_MICROPHONES), FORMAT],
    _debleed,
)
