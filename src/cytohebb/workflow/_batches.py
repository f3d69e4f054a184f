"""Fitting the batch correction of a run, and finding batches that the sheet does not name."""

import zlib
from collections.abc import Callable
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData

from .. import get
from .._store.files import file_records
from .._store.groups import names_of
from .._utils.compute import computing
from .._utils.layers import obs_of
from ..pp._batch_fitting import Drawn, are_confounded, draw, find_anchors, fit_correction
from ..pp._batches import in_words, require_batches
from ._design import Design
from ._settings import StudySettings
from ._steps import Batches, Recipe

_NEW = "new files"
_LEAST_GAP, _TIMES_WITHIN = 0.15, 2.0
_ACQUISITION = {"instrument": ("cyt", "cytsn"), "acquisition date": ("date",)}


class Earlier(NamedTuple):
    """A model's steps, and its cells with a value for each of their measured markers."""

    recipe: Recipe
    cells: Drawn | None


def keep_cells(cells: AnnData, recipe: Recipe, design: Design, seed: int) -> Drawn:
    """Return the cells that later batches are fitted onto."""
    columns = cells.var_names.get_indexer(pd.Index(recipe.markers.measured)).tolist()
    return draw(cells, columns, None, design.protected, find_anchors(cells, design.anchors), seed)


def fit_batches(
    cells: AnnData,
    recipe: Recipe,
    design: Design,
    settings: StudySettings,
    earlier: Earlier | None,
    tell: Callable[[str], None],
) -> Batches:
    """Fit the batches of a run among themselves, or onto the cells that an earlier one kept."""
    column, markers, onto = design.batch, recipe.markers.measured, None
    before = earlier.recipe.batches if earlier else Batches()
    if column is None and not before.curves:
        return Batches()
    if not settings.correct_batches:
        tell("not corrected, as asked")
        return Batches()
    if column is not None:
        require_batches(cells, column)
    obs = obs_of(cells)
    names = pd.Series(_NEW if column is None else names_of(obs[column]), obs.index)
    files: Any = obs["file"].groupby(names, observed=True).unique() if "file" in obs else {}
    marks = {str(batch): [zlib.crc32(str(file).encode()) for file in own] for batch, own in files.items()}
    if earlier is not None:
        if (onto := earlier.cells) is None:
            tell("not corrected, since the model has no cells to fit onto. Repeat its run")
            return Batches()
        onto = Drawn(onto.values[:, [earlier.recipe.markers.measured.index(name) for name in markers]], onto.table)
    elif len(marks) < 2:
        return Batches()

    # Numbers of batches start again, so it takes a file of the same name too for a batch to be one of the run's.
    known = {
        batch: {marker: curves[marker] for marker in markers}
        for batch, curves in before.curves.items()
        if set(marks.get(batch, ())) & set(before.files[batch])
    }
    columns = cells.var_names.get_indexer(pd.Index(markers)).tolist()
    drawn = draw(cells, columns, column, design.protected, find_anchors(cells, design.anchors), settings.seed)
    drawn = Drawn(drawn.values, drawn.table.assign(batch=_NEW)) if column is None else drawn
    if onto is None and design.anchors is None and are_confounded(drawn.table):
        tell(f"not corrected: no two batches share a {design.condition}, so nothing tells the one from the other")
        return Batches()
    with computing(settings.threads) as workers:
        types = np.array([markers.index(name) for name in recipe.markers.clustered])
        new = drawn.where(~drawn.table["batch"].isin(known))
        correction = fit_correction(new, markers, types, onto, settings.seed, workers)
    fitted = Batches.of(column, correction, marks, known)
    how = (
        [f"by the anchors in {design.anchors}"]
        if design.anchors
        else [f"within each {key}" for key in design.protected]
    )
    where = "onto the earlier run" if earlier else "with each other"
    notes = f". Not in full: {in_words(correction.notes)}" if correction.notes else ""
    tell(", ".join([f"{len(fitted.curves)} of {len(marks)} aligned {where}", *how]) + notes)
    return fitted


def hidden_batches(cells: AnnData, tally: AnnData, key: str) -> str | None:
    """Say so if the samples' clusters differ far more between instruments or dates than within them."""
    shares, records = get.frequencies(tally, key, sheet=False), file_records(cells)
    files = obs_of(cells).groupby("sample", observed=True)["file"].first().rename(index=str).reindex(shares.index)
    some = np.random.default_rng(0).permutation(len(shares))[:200]
    pairs = np.array(list(combinations(some, 2)), dtype=np.intp).reshape(-1, 2)
    gaps = np.abs(np.diff(shares.to_numpy()[pairs], axis=1)).sum(axis=(1, 2)) / 2
    for subject, keywords in _ACQUISITION.items():
        labels = [str([records.get(file, {}).get("keywords", {}).get(word) for word in keywords]) for file in files]
        is_same = np.equal(*pd.factorize(np.array(labels))[0][pairs].T)
        if is_same.any() and not is_same.all():
            between, within = gaps[~is_same].mean(), gaps[is_same].mean()
            if between > max(_TIMES_WITHIN * within, within + _LEAST_GAP):
                return (
                    f"the clusters follow the {subject}: {between:.0%} of two samples' cells differ in cluster across "
                    f"it, and {within:.0%} within it. If that is no biology, add a column 'batch' to the sheet"
                )
    return None
