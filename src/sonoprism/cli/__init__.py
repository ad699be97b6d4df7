"""The `sonoprism` command. Each verb is a thin module that imports torch only when it runs."""

import sys

import typer

from sonoprism.cli import codec, models
from sonoprism.cli.enhance import enhance
from sonoprism.cli.export import export
from sonoprism.cli.evaluate import evaluate
from sonoprism.cli.separate import separate
from sonoprism.cli.train import train
from sonoprism.errors import SonoprismError

app = typer.Typer(
    help="Separate overlapping voices, and audit and edit neural audio codecs.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)


@app.callback()
def root() -> None:
    pass


app.command()(separate)
app.command()(enhance)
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
