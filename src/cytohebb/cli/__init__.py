"""The ``cytohebb`` command."""

import atexit
import gc
import os
import sys
from typing import Annotated

import typer

import cytohebb as ch

from ._demo import demo
from ._info import info
from ._run import apply, name, run

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)

for command in (run, name, apply, info, demo):
    app.command()(command)


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"cytohebb {ch.__version__}")
        raise typer.Exit


@app.callback()
def main(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Cell populations from mass and flow cytometry."""
    os.environ["MPLBACKEND"] = "agg"  # no window is wanted, and there may be no display
    # The collector would walk through all the libraries' objects again and again, which takes a fifth of a small run.
    gc.freeze()
    atexit.register(gc.freeze)
    # Redirected output on Windows has no Greek letters, and markers do.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
