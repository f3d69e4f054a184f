"""The options whose text is more than a value."""

import os
from pathlib import Path
from typing import Annotated

import typer

from ..io._text import decode
from ..workflow import Settings

Markers = Annotated[list[str] | None, typer.Option(help=Settings.model_fields["markers"].description)]


def read_renames(pairs: list[str]) -> dict[str, str]:
    """Return what all uses of --rename ask for."""
    if bad := [pair for pair in pairs if not all(pair.partition("="))]:
        raise ValueError(f"--rename takes OLD=NEW, as in CD-3=CD3, not {bad[0]!r}.")
    return dict(pair.split("=", 1) for pair in pairs)


def read_cuts(pairs: list[str]) -> dict[str, float | bool]:
    """Return what all uses of --cuts ask for."""
    cuts: dict[str, float | bool] = {}
    for pair in pairs:
        name, _, value = (part.strip().lower() for part in pair.partition("="))
        try:
            cuts[name] = False if value in ("off", "false") else float(value)
        except ValueError:
            raise ValueError(f"--cuts takes NAME=THRESHOLD or NAME=off, as in dead=off, not {pair!r}.") from None
    return cuts


def read_markers(values: list[str] | None) -> list[str] | None:
    """Return the names that all uses of --markers give."""
    return [name for value in values for name in _names_in(value)] if values else None


def _names_in(value: str) -> list[str]:
    """Return the names in one value of --markers."""
    # Path.is_file raises on a list that is too long to be a file name
    is_file = os.path.isfile(value)  # noqa: PTH113
    names = decode(Path(value).read_bytes()).splitlines() if is_file else value.split(",")
    names = [name.strip() for name in names if name.strip()]
    if not names:
        raise ValueError(f"--markers: {value!r} names no marker. Name some, or leave the option out to use them all.")
    return names
