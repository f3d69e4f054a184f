"""The options that several commands share."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

import cytohebb as ch

METHODS: dict[str, Callable[..., object]] = {"rhlc": ch.tl.rhlc, "phenograph": ch.tl.phenograph}

Markers = Annotated[
    list[str] | None,
    typer.Option(
        help="The markers to cluster on: names with commas between them, or a text file with one name a line. "
        "Can be repeated. Default: every marker channel."
    ),
]


def read_markers(values: list[str] | None) -> list[str] | None:
    """Return the names that all uses of --markers give."""
    return [name for value in values for name in _names_in(value)] if values else None


def _names_in(value: str) -> list[str]:
    """Return the names in one value of --markers."""
    # Path.is_file raises on a list that is too long to be a file name
    if os.path.isfile(value):  # noqa: PTH113
        try:
            names = Path(value).read_text(encoding="utf-8-sig").splitlines()
        except UnicodeDecodeError as error:
            raise ValueError(f"--markers: {value} is not UTF-8 text. Save it as that, one name a line.") from error
    else:
        names = value.split(",")
    names = [name.strip() for name in names if name.strip()]
    if not names:
        raise ValueError(f"--markers: {value!r} names no marker. Name some, or leave the option out to use them all.")
    return names
