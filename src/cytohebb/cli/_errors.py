"""How the commands fail."""

from collections.abc import Iterator
from contextlib import contextmanager

import typer

from .._utils.errors import REFUSALS, message_of


@contextmanager
def errors_as_messages() -> Iterator[None]:
    """Show the errors by which the package refuses its input as one message, without a traceback."""
    try:
        yield
    except REFUSALS as error:
        typer.echo(f"Error: {message_of(error, for_command=True)}", err=True)
        raise typer.Exit(1) from error
