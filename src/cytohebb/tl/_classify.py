"""Cell types from a table of markers."""

from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .._panel.channels import find_antigen
from .._panel.lineages import LINEAGES, OTHER_NAMES, lineage_rows
from .._store.groups import cell_weights
from .._store.labels import UNASSIGNED
from .._store.ranges import require_ready
from .._store.results import Target
from .._store.thresholds import THRESHOLD, read_thresholds, representative_rows
from .._utils import log
from .._utils.layers import dense_block, layer_values
from .._utils.names import list_some
from ..core import classifier
from ..core.parallel import one_library_thread
from ..io._paths import PathLike
from ..io._type_table import Rows, read_type_table

_LEVELS = {"": classifier.ANY, "-": classifier.NEGATIVE, "mid": classifier.MIDDLE, "+": classifier.POSITIVE}
_FITTED_CELLS = 30_000


def classify(
    adata: AnnData,
    table: pd.DataFrame | PathLike,
    *,
    layer: str | None = None,
    key_added: str = "cell_type",
    copy: bool = False,
) -> AnnData | None:
    """Give each cell a type from a table of which markers each population has.

    The table says what a type is, and the cells say where its borders run, also where there is no valley. Groups of
    cells that fit no row stay "unassigned". See :doc:`/naming`.

    Parameters
    ----------
    adata
        The cells, transformed. A number in ``var["threshold"]`` fixes where that marker turns positive.
    table
        A row for each population, with its name and "+", "-", "mid" or nothing under each marker: a DataFrame, or a
        CSV, TSV or xlsx file. 1, -1 and 0, as for ACDC, work too. "human" and "mouse" are the main lineages of blood
        and marrow, as far as the panel defines them.
    layer
        Take the markers from this layer and not from ``X``.
    key_added
        Where to store the result.
    copy
        Return a changed copy instead of changing ``adata``.

    Returns
    -------
    The copy if ``copy=True``. Writes ``obs[key_added]``, and its probability under the model to
    ``obs[f"{key_added}_confidence"]``. Markers that the panel lacks are named, and rows that it cannot tell apart are
    joined, as "A or B".

    Examples
    --------
    >>> import cytohebb as ch
    >>> import pandas as pd
    >>> adata = ch.datasets.marrow_simulated(5_000)
    >>> ch.pp.arcsinh(adata, cofactor=5)
    >>> table = pd.DataFrame({"CD3": ["+", "-"], "CD19": ["-", "+"]}, ["T", "B"])
    >>> ch.tl.classify(adata, table)
    >>> list(adata.obs["cell_type"].cat.categories)
    ['T', 'B', 'unassigned']
    """
    target = Target(adata, key_added, "classify", copy)
    if isinstance(table, str) and table in LINEAGES:
        rows = lineage_rows(table, lambda marker: column_of(adata, marker) is not None)
        if not rows:
            raise ValueError(f"The panel defines none of the {table} lineages. Give a table of your own.")
    else:
        rows = read_type_table(table)
    given = adata.var_names[adata.var[THRESHOLD].notna()] if THRESHOLD in adata.var else ()
    return follow_rows(target, rows, layer, set(given))


def column_of(adata: AnnData, marker: str) -> int | None:
    """Find a marker under any of its usual names."""
    found = (find_antigen(adata, name) for name in (marker, *OTHER_NAMES.get(marker, ())))
    return next((column for column in found if column is not None), None)


def usable_rows(adata: AnnData, rows: Rows) -> tuple[pd.DataFrame, list[str]]:
    """Return populations by the columns of the markers that the panel has, and what was lost by that."""
    signs, notes = pd.DataFrame(rows).T.fillna(""), []
    columns = {marker: column_of(adata, marker) for marker in signs.columns}
    if lacking := [marker for marker, column in columns.items() if column is None]:
        notes.append(f"The panel lacks {', '.join(lacking)}.")
    signs = signs.drop(columns=lacking).rename(columns=columns)
    if signs.columns.has_duplicates:
        raise ValueError(
            f"The table names {adata.var_names[int(signs.columns[signs.columns.duplicated()][0])]} twice. Keep one."
        )
    # A row that has lost all its positive markers would take any cell that the others leave.
    had_positive = pd.Series({name: bool({"+", "mid"} & set(own.values())) for name, own in rows.items()})
    is_empty = ~signs.isin(["+", "mid"]).any(axis=1) & (had_positive | ~signs.isin(["-"]).any(axis=1))
    if is_empty.all():
        raise ValueError(f"No row of the table has its markers in the panel, which has {list(adata.var_names)}.")
    if is_empty.any():
        notes.append(f"No marker is left to define {list_some(list(signs.index[is_empty]))}.")
    signs = signs[~is_empty]
    patterns = signs.agg(" ".join, axis=1)
    joined = {pattern: " or ".join(names) for pattern, names in patterns.groupby(patterns, sort=False).groups.items()}
    signs = signs.set_axis(list(patterns.map(joined)))[~patterns.duplicated().to_numpy()]
    alike = [name for name in signs.index if name not in rows]
    for (a, first), (b, second) in combinations(signs.iterrows(), 2):
        if lacking and not ((first != second) & (first != "") & (second != "")).any():
            alike.append(f"{a} or {b}")
    if alike:
        notes.append(f"The panel cannot tell apart: {'; '.join(alike)}.")
    return signs, notes


def follow_rows(target: Target, rows: Rows, layer: str | None, fixed: set[str]) -> AnnData | None:
    """Classify by a table that was read. The ``fixed`` markers keep their thresholds."""
    adata = target.adata
    signs, notes = usable_rows(adata, rows)
    columns, matrix = signs.columns.to_numpy(np.intp), layer_values(adata, layer)
    require_ready(adata, columns, layer)
    some = dense_block(matrix, representative_rows(adata, _FITTED_CELLS), columns.tolist()).astype(float)
    if not len(some := some[np.isfinite(some).all(axis=1)]):
        raise ValueError(f"No cell has finite values of all of {list(adata.var_names[columns])}. Leave some out.")
    thresholds = read_thresholds(adata, columns, layer)[THRESHOLD].to_numpy(float)
    with one_library_thread():
        levels, is_fixed = signs.map(_LEVELS.__getitem__).to_numpy(int), adata.var_names[columns].isin(fixed)
        fitted = classifier.fit_classifier(some, levels, thresholds, is_fixed)
        types, confidence = fitted.predict(dense_block(matrix, None, columns.tolist()))
    for note in notes:
        log.warning(note)
    sizes = np.bincount(types + 1, cell_weights(adata), len(signs) + 1)[1:]
    labels = pd.Categorical.from_codes(types % (len(signs) + 1), pd.Index([*signs.index, UNASSIGNED]))
    order = [*signs.index[np.argsort(-sizes, kind="stable")], UNASSIGNED]
    fields = {
        "labels": labels.reorder_categories(order).remove_unused_categories(),
        "confidence": confidence,
        "colors": None,
    }
    params: dict[str, Any] = {"markers": list(adata.var_names[columns]), "layer": layer}
    words = [
        " ".join(filter(None, (sign and name + sign for name, sign in zip(params["markers"], row, strict=True))))
        for row in signs.to_numpy()
    ]
    used = pd.DataFrame({"signs": words}, signs.index)
    return target.write(params, fields, table=used, notes=" ".join(notes))
