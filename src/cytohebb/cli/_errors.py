"""How the commands fail."""

from collections.abc import Iterator
from contextlib import contextmanager

import typer

# The package's messages name its arguments
_AS_OPTIONS = {
    "rename={'old': 'new'}": "--rename OLD=NEW",
    "channels='common'": "--common-channels",
    "with matrix=": "with --spillover",
    "ch.pp.sketch, then ch.tl.transfer": "--sketch",
    "with markers=": "with --markers",
}


@contextmanager
def errors_as_messages() -> Iterator[None]:
    """Show the errors by which the package refuses its input as one message, without a traceback."""
    try:
        yield
    except (ImportError, KeyError, MemoryError, OSError, ValueError) as error:
        # str() of a KeyError would put the message in quotes
        message = str(error.args[0] if isinstance(error, KeyError) else error) or type(error).__name__
        for argument, option in _AS_OPTIONS.items():
            message = message.replace(argument, option)
        typer.echo(f"Error: {message}", err=True)
        raise typer.Exit(1) from error
