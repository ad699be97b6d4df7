"""`sonoprism codec`: geometry, design, audit and edit."""

import os

import typer

from sonoprism.cli.codec import audit, edit, geometry

app = typer.Typer(
    help="Audit a neural codec, or edit pitch inside its latent.\n\nExample: sonoprism codec geometry mimi",
    no_args_is_help=True,
)


@app.callback()
def use_huge_pages() -> None:
    # On Linux, a third of an encoder's time otherwise goes on page faults. Torch reads this when it starts.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")


app.command()(geometry.geometry)
app.command()(geometry.design)
app.command()(audit.audit)
app.command()(edit.edit)
