"""Taking the events to survey, or the cells to cluster, from one part. This is the same here and on a cluster."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal, NamedTuple, cast

from anndata import AnnData

from .. import pp
from .._panel.channels import select_channels
from .._utils.folders import CHECKPOINTS
from . import _checkpoints as checkpoints
from ._parts import Part, Prepare, usable

SURVEYED_EVENTS, _LEAST_SURVEYED = 100_000, 500
_SKETCH_CELLS = 500_000
# Round numbers, so that a file more or less seldom changes the others' sketches
_CELLS_PER_FILE = (500_000, 200_000, 100_000, 50_000, 20_000, 10_000, 5_000, 2_000, 1_000)


class Selection(NamedTuple):
    """Which cells to take: all, ``n`` random ones of each sample, or a sketch of ``n`` of each file."""

    how: Literal["all", "random", "sketch"]
    n: int | None
    markers: str | Sequence[str] | None
    seed: int


def sketch_size(n_files: int) -> int:
    """Return the default number of cells to take of each file."""
    return next((size for size in _CELLS_PER_FILE if size * n_files <= _SKETCH_CELLS), _CELLS_PER_FILE[-1])


def survey_size(n_files: int) -> int:
    """Return the number of events of each file that choices are made on."""
    return max(SURVEYED_EVENTS // n_files, _LEAST_SURVEYED)


def survey_part(part: Part, prepare: Prepare | None, n: int, seed: int) -> AnnData:
    """Return random events of each file. Where nothing needs the others, they are not read."""
    if prepare is None and part.can_skim:
        part = replace(part, plan=part.plan.skimming(n, seed))
    return cast("AnnData", pp.subsample(part.load(prepare), n=n, by="file", random_state=seed, copy=True))


def gather_part(part: Part, prepare: Prepare | None, selection: Selection, out: Path, n_jobs: int | None) -> AnnData:
    """Return the selected cells. A sketch is kept in ``out`` for a rerun."""
    events, (how, n, markers, seed) = part.load(prepare), selection
    if how == "sketch":
        checkpoint, fingerprint = (
            out / CHECKPOINTS / f"{part.exports[0]}.sketch.h5ad",
            part.fingerprint(events, selection),
        )
        if (done := checkpoints.recall(checkpoint, fingerprint)) is not None:
            return done
    keep = usable(events, select_channels(events, markers, for_distances=True))
    cells = events if how == "sketch" and keep.all() else events[keep].copy()
    del events
    if how == "random":
        pp.subsample(cells, n=n, random_state=seed)
    if how != "sketch":
        return cells
    pp.sketch(cells, n=n, by="file", markers=markers, random_state=seed, n_jobs=n_jobs)
    return checkpoints.remember(checkpoint, fingerprint, cells)
