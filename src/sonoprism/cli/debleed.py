"""`sonoprism debleed`"""

from pathlib import Path
from typing import Annotated

import typer

from sonoprism.cli import batch

Microphones = Annotated[
    list[Path],
    typer.Argument(
        help="The microphones of one recording: a file each, the channels of one file, or a folder.",
        metavar="INPUT...",
        readable=False,
    ),
]
Guess = Annotated[
    bool, typer.Option(help="While a talker's own microphone isn't recording, remove them by their voice.")
]


def debleed(
    inputs: Microphones,
    output: batch.Folder,
    guess: Guess = True,
    format: batch.Format = "wav",
    loudness: batch.Loudness = None,
    residual: batch.Residual = False,
    overwrite: batch.Overwrite = False,
    stream: batch.Stream = None,
    input_rate: batch.InputRate = None,
) -> None:
    """Give each microphone of a recording back with only its own talker.

    Example: sonoprism debleed host.wav guest.wav -o clean
    """
    from sonoprism.debleed import debleed_files

    with batch.progress_bar("Removing bleed") as progress:
        results = debleed_files(
            inputs,
            output,
            sample_rate=input_rate,
            stream=stream,
            guess=guess,
            format=format,
            loudness=loudness,
            residual=residual,
            overwrite=overwrite,
            progress=progress,
        )
    for path, outputs in results.items():
        batch.report(path, outputs)
