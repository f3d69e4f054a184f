"""What ``cytohebb run`` was asked, and what it chose."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import typer

# Clustering this many at once takes about 6 GB.
MANY_EVENTS = 3_000_000


@dataclass(frozen=True)
class Settings:
    """The options of the command. ``reading`` holds the readers' arguments, and ``command`` repeats the run."""

    folder: Path
    samples: Path | None
    markers: list[str] | None
    method: str
    resolution: float
    gates: str | None
    cofactor: float | None
    cells_per_sample: int | None
    sketch: bool | None
    sketch_cells: int | None
    scheduler: str | None
    condition: str | None
    reference: str | None
    paired: str | None
    batch: str | None
    layout: str | None
    reading: dict[str, Any]
    spillover: Path | None
    compensate: bool
    transform: bool
    clean: bool
    keep_gate: str | None
    threads: int | None
    seed: int
    command: str


class Choices(dict[str, str]):
    """What was chosen, told as it happens."""

    def __setitem__(self, step: str, choice: str) -> None:
        typer.echo(f"{step + ':':<14}{choice}")
        super().__setitem__(step, choice)
