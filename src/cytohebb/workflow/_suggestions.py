"""Suggesting a cell type for each cluster."""

import numpy as np
import pandas as pd
from anndata import AnnData

from .._panel.lineages import lineage_rows, species_of
from .._store.groups import cross_counts, read_groups
from .._store.labels import UNASSIGNED
from .._store.results import Target
from .._store.thresholds import POSITIVE, THRESHOLD, group_states, read_thresholds
from ..io._type_table import Rows
from ..tl._classify import column_of, follow_rows, usable_rows

# Of a cluster's cells: how many must be of a type, or have a marker that defines it, and how many may have another
_LEAST_SHARE, _MOST_POSITIVE = 0.6, 0.5


def suggest(cells: AnnData, key: str, rows: Rows | None, fixed: set[str]) -> tuple[dict[str, str], str]:
    """Return the type of each cluster that has a clear one, by a table or else by its lineage, and that in words."""

    def has(marker: str) -> bool:
        return column_of(cells, marker) is not None

    if rows:
        types, source = _by_cells(cells, key, rows, fixed), "the table"
    elif rows := lineage_rows(species_of(has), has):
        types, source = _by_markers(cells, key, rows), f"the {species_of(has)} lineages that the panel defines"
    else:
        return {}, "none, since the panel defines no lineage that we know. Give a table with --cell-types"
    types.pop(UNASSIGNED, None)
    return types, f"for {len(types)} of the clusters, from {source}. Check them in names.csv"


def _by_cells(cells: AnnData, key: str, rows: Rows, fixed: set[str]) -> dict[str, str]:
    column = "suggested_cell_type" if "cell_type" in cells.obs else "cell_type"  # a sheet may have such a column
    follow_rows(Target(cells, column, "classify", copy=False), rows, None, fixed)
    counts = cross_counts(cells, key, column)
    shares = counts.div(counts.sum(axis=1), axis="index").assign(**{UNASSIGNED: 0.0})
    return {str(name): str(row.idxmax()) for name, row in shares.iterrows() if row.max() >= _LEAST_SHARE}


def _by_markers(cells: AnnData, key: str, rows: Rows) -> dict[str, str]:
    """Judge whole clusters, which the noise of single cells in a lineage's many negative markers does not sway."""
    (signs, _), (codes, names) = usable_rows(cells, rows), read_groups(cells, key)
    columns = signs.columns.to_numpy(np.intp)
    shares = group_states(cells, codes, len(names), columns, read_thresholds(cells, columns)[THRESHOLD].to_numpy())[
        POSITIVE
    ]
    misses = (shares < _LEAST_SHARE) @ (signs == "+").to_numpy().T | (shares > _MOST_POSITIVE) @ (
        signs == "-"
    ).to_numpy().T
    fits = pd.DataFrame(~misses, names, signs.index)
    return {str(name): str(row.idxmax()) for name, row in fits.iterrows() if row.sum() == 1}
