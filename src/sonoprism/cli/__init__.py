"""The `sonoprism` command. Each verb is a thin module that imports torch only when it runs."""

import sys
from typing import Annotated

import typer

from sonoprism.cli import codec, models
from sonoprism.cli.debleed import debleed
from sonoprism.cli.enhance import enhance
from sonoprism.cli.evaluate import evaluate
from sonoprism.cli.export import export
from sonoprism.cli.separate import separate
from sonoprism.cli.serve import serve
from sonoprism.cli.train import train
from sonoprism.cli.transcribe import transcribe
from sonoprism.errors import SonoprismError

app = typer.Typer(
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["--help", "-h"]},
)


def print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"sonoprism {version('sonoprism')}")
        raise typer.Exit


@app.callback()
def root(
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=print_version, is_eager=True)
    ] = False,
) -> None:
    """Separate overlapping voices, and audit and edit neural audio codecs.

    Example: sonoprism separate interview.mp3 -o tracks
    """


app.command()(separate)
app.command()(enhance)
app.command()(debleed)
app.command()(transcribe)
app.command()(serve)
app.command()(evaluate)
app.command()(train)
app.command()(export)
app.add_typer(models.app, name="models")
app.add_typer(codec.app, name="codec")


def main() -> None:
    try:
        app(prog_name="sonoprism")
    except (SonoprismError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(1)
