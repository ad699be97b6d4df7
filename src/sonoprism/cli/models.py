"""`sonoprism models`"""

from typing import Annotated

import typer

app = typer.Typer()


@app.callback(invoke_without_command=True)
def models(context: typer.Context) -> None:
    """List the models that load by name.

    Example: sonoprism models
    """
    if context.invoked_subcommand:
        return
    from rich.console import Console
    from rich.table import Column, Table

    from sonoprism.checkpoint.catalogue import BUNDLED, OFFICIAL, bundled_path
    from sonoprism.checkpoint.downloading import cached_path

    table = Table(Column("Name", no_wrap=True), "For", Column("MB", justify="right"), "State", box=None)
    for name, purpose in BUNDLED.items():
        table.add_row(name, purpose, f"{bundled_path(name).stat().st_size / 1e6:.1f}", "bundled")
    for name, model in OFFICIAL.items():
        state = "downloaded" if cached_path(name).exists() else "not downloaded"
        table.add_row(name, model.purpose, f"{model.size_bytes / 1e6:.1f}", state)
    Console().print(table)
    print("\nThose that are not bundled are the official TF-Locoformer models. They download on first use.")


@app.command()
def get(name: Annotated[str, typer.Argument(help="An official name, or hf://OWNER/REPOSITORY.")]) -> None:
    """Download a model for use offline, and print where it is.

    Example: sonoprism models get libri2mix
    """
    from sonoprism.checkpoint.locating import locate

    print(locate(name))
