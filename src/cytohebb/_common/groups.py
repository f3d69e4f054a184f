"""Cells grouped by columns of ``obs``, for tables and plots."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData
from natsort import natsorted
from numpy.typing import NDArray
from scipy import sparse

from .channels import select_channels
from .labels import UNASSIGNED, read_labels
from .layers import layer_values

SKETCH_WEIGHT = "sketch_weight"
_MAX_TABLE_ENTRIES = 50_000_000


def read_groups(adata: AnnData, key: str) -> tuple[NDArray[np.int64], list[str]]:
    """Return the number of every cell's group, in scanpy's order. Cells in no group make a last one, "unassigned"."""
    if not adata.n_obs:
        raise ValueError("adata has no cells. Check the files or the filter that produced it.")
    codes, names = read_labels(adata, key)
    if not isinstance(adata.obs[key].dtype, pd.CategoricalDtype) and adata.obs[key].dtype.kind not in "biuf":
        ordered = natsorted(names)
        codes, names = np.append(pd.Index(ordered).get_indexer(pd.Index(names)), -1)[codes], ordered
    if (codes < 0).any():
        return np.where(codes < 0, len(names), codes), [*names, UNASSIGNED]
    return codes, names


def cell_weights(adata: AnnData) -> NDArray[np.float64]:
    """Return the number of cells that each stands for, which is 1 outside a sketch."""
    if SKETCH_WEIGHT not in adata.obs:
        return np.ones(adata.n_obs)
    weights = adata.obs[SKETCH_WEIGHT].to_numpy(np.float64, na_value=1)
    if not (np.isfinite(weights) & (weights > 0)).all():
        raise ValueError(f"obs[{SKETCH_WEIGHT!r}] must hold numbers above 0. Sketch again, or drop the column.")
    return weights


def cross_counts(adata: AnnData, rows: str, columns: str, *, weighted: bool = False) -> pd.DataFrame:
    """Count the cells of each pair of groups, or if ``weighted`` those that a sketch stands for. Absent pairs get 0."""
    (row_codes, row_names), (column_codes, column_names) = read_groups(adata, rows), read_groups(adata, columns)
    size = len(row_names) * len(column_names)
    if size > _MAX_TABLE_ENTRIES:
        raise ValueError(
            f"obs[{rows!r}] has {len(row_names):,} values and obs[{columns!r}] {len(column_names):,}, too many for "
            "a table. Name columns of labels, such as samples or clusters."
        )
    weights = cell_weights(adata) if weighted and SKETCH_WEIGHT in adata.obs else None
    counts = np.bincount(row_codes * len(column_names) + column_codes, weights, size).reshape(len(row_names), -1)
    if weights is not None and adata.obs[SKETCH_WEIGHT].dtype.kind == "i":  # a cohort's tally
        counts = counts.astype(np.int64)
    return pd.DataFrame(counts, pd.Index(row_names, name=rows), pd.Index(column_names, name=columns))


def value_per_group(adata: AnnData, by: str, key: str) -> pd.Series:
    """Return the one value that a column of ``obs`` has in each group, such as each sample's condition."""
    codes, names = read_groups(adata, by)
    if key not in adata.obs:
        raise KeyError(f"{key!r} is not a column of adata.obs. Choose among {list(adata.obs.columns)}.")
    some_row = np.empty(len(names), dtype=np.intp)
    some_row[codes] = np.arange(adata.n_obs)
    values = pd.factorize(adata.obs[key])[0]
    if (differs := values != values[some_row][codes]).any():
        raise ValueError(
            f"obs[{key!r}] varies within the {by} {names[codes[differs.argmax()]]!r}. "
            f"Name a column with one value for each {by}, such as one from the sample sheet."
        )
    return adata.obs[key].iloc[some_row].set_axis(pd.Index(names, name=by))


def clustered_markers(adata: AnnData, clusters: str, markers: str | Sequence[str] | None) -> NDArray[np.intp]:
    """Return the named channels; by default those that the clustering used, or else all markers."""
    entry = adata.uns.get(clusters)
    if markers is None and isinstance(entry, dict):
        markers = [name for name in entry.get("params", {}).get("markers", ()) if name in adata.var_names] or None
    return select_channels(adata, markers)


def channel_values(adata: AnnData, column: int, layer: str | None) -> NDArray[np.floating]:
    """Return one channel of ``X`` or of a layer, transformed or not."""
    matrix = layer_values(adata, layer)
    if matrix is None:
        raise ValueError("adata.X is empty. Name the values with layer=.")
    values = matrix[:, int(column)]
    values = np.asarray(values.toarray() if sparse.issparse(values) else values).ravel()
    return values.astype(np.result_type(values, np.float32), copy=False)
