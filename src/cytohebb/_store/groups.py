"""Cells grouped by columns of ``obs``, for tables and plots."""

import zlib
from collections.abc import Callable, Collection

import numpy as np
import pandas as pd
from anndata import AnnData
from natsort import natsorted
from numpy.typing import NDArray
from scipy import sparse

from .._utils.arguments import obs_column
from .._utils.layers import dense_block, layer_values
from .labels import NO_LABEL, NO_VALUE, UNASSIGNED, read_labels
from .versions import read_entry

SKETCH_WEIGHT, TALLY = "sketch_weight", "cohort"
_MAX_TABLE_ENTRIES, _BLOCK_ROWS = 50_000_000, 16_384


def is_tally(adata: AnnData) -> bool:
    """Tell whether the rows are the labels of a cohort's files, each with its cells' number and medians."""
    return "files" in read_entry(adata, TALLY)


def require_single_cells(adata: AnnData) -> None:
    """Refuse a tally."""
    if is_tally(adata):
        raise ValueError(
            "This is a cohort's tally, whose rows are counts and medians, and not cells. It serves for frequencies and "
            "differential abundance. Use the sketch or the labelled FCS files here."
        )


def without_discarded(adata: AnnData, key: str) -> AnnData:
    """Return the cells that `tl.annotate` has not discarded from ``obs[key]``: the object itself, or a view."""
    obs_column(adata, key)
    if f"{key}_discarded" not in adata.obs:
        return adata
    return adata[~adata.obs[f"{key}_discarded"].to_numpy(bool, na_value=False)]


def read_groups(adata: AnnData, key: str, blank: Collection[str] = NO_LABEL) -> tuple[NDArray[np.int64], list[str]]:
    """Return the number of every cell's group, in scanpy's order. Cells in no group make a last one, "unassigned"."""
    codes, names = read_labels(adata, key, blank)
    if not isinstance(adata.obs[key].dtype, pd.CategoricalDtype) and adata.obs[key].dtype.kind not in "biuf":
        ordered = natsorted(names)
        codes, names = np.append(pd.Index(ordered).get_indexer(pd.Index(names)), -1)[codes], ordered
    if (codes < 0).any():
        return np.where(codes < 0, len(names), codes), [*names, UNASSIGNED]
    return codes, names


def read_samples(adata: AnnData, key: str) -> tuple[NDArray[np.int64], list[str]]:
    """Do as `read_groups` for samples, batches or conditions, among which -1 is a value like any other."""
    return read_groups(adata, key, NO_VALUE)


def names_of(column: pd.Series) -> pd.Categorical[str]:
    """Return a column's values as text."""
    codes, values = pd.factorize(column)
    return pd.Categorical.from_codes(codes, pd.Index([f"{v:g}" if isinstance(v, float) else str(v) for v in values]))


def is_clean(adata: AnnData) -> NDArray[np.bool_]:
    """Tell which events `pp.clean` has passed. Without a cleaning, all have."""
    return np.asarray(adata.obs["clean"], dtype=bool) if "clean" in adata.obs else np.ones(adata.n_obs, dtype=bool)


def cell_weights(adata: AnnData) -> NDArray[np.float64]:
    """Return the number of cells that each stands for, which is 1 outside a sketch."""
    if SKETCH_WEIGHT not in adata.obs:
        return np.ones(adata.n_obs)
    weights = adata.obs[SKETCH_WEIGHT].to_numpy(np.float64, na_value=1)
    if not (np.isfinite(weights) & (weights > 0)).all():
        raise ValueError(f"obs[{SKETCH_WEIGHT!r}] must hold numbers above 0. Sketch again, or drop the column.")
    return weights


def group_sizes(adata: AnnData, codes: NDArray[np.integer]) -> NDArray[np.int64]:
    """Count the cells of each group, or those that a sketch stands for."""
    return np.rint(np.bincount(codes, cell_weights(adata))).astype(np.int64)


def is_sizeable(sizes: NDArray[np.integer]) -> NDArray[np.bool_]:
    """Tell which groups may set a scale. A few stray cells are often extreme."""
    return (sizes >= max(30, 0.002 * sizes.sum())) | (sizes >= np.quantile(sizes, 0.75))


def tally_checksum(adata: AnnData, key: str) -> int:
    """Return a number that changes when a group gains or loses cells, and not when cells are reordered or saved."""
    codes, names = read_groups(adata, key)
    return zlib.crc32(repr(sorted(zip(names, np.bincount(codes).tolist(), strict=True))).encode())


def cross_counts(adata: AnnData, rows: str, columns: str, *, of_samples: bool = False) -> pd.DataFrame:
    """Count the cells of each pair of groups, or those that a sketch stands for. Absent pairs get 0."""
    row_codes, row_names = (read_samples if of_samples else read_groups)(adata, rows)
    column_codes, column_names = read_groups(adata, columns)
    size = len(row_names) * len(column_names)
    if size > _MAX_TABLE_ENTRIES:
        raise ValueError(
            f"obs[{rows!r}] has {len(row_names):,} values and obs[{columns!r}] {len(column_names):,}, too many for "
            "a table. Name columns of labels, such as samples or clusters."
        )
    weights = cell_weights(adata) if SKETCH_WEIGHT in adata.obs else None
    counts = np.bincount(row_codes * len(column_names) + column_codes, weights, size).reshape(len(row_names), -1)
    if is_tally(adata):
        counts = counts.astype(np.int64)
    return pd.DataFrame(counts, pd.Index(row_names, name=rows), pd.Index(column_names, name=columns))


def value_per_group(adata: AnnData, by: str, key: str) -> pd.Series:
    """Return the one value that a column of ``obs`` has in each group, such as each sample's condition."""
    (codes, names), column = read_samples(adata, by), obs_column(adata, key)
    some_row = np.empty(len(names), dtype=np.intp)
    some_row[codes] = np.arange(adata.n_obs)
    values = pd.factorize(column)[0]
    if (differs := values != values[some_row][codes]).any():
        raise ValueError(
            f"obs[{key!r}] varies within the {by} {names[codes[differs.argmax()]]!r}. "
            f"Name a column with one value for each {by}, such as one from the sample sheet."
        )
    return column.iloc[some_row].set_axis(pd.Index(names, name=by))


def group_medians(
    adata: AnnData, codes: NDArray[np.int64], index: pd.Index, columns: NDArray[np.intp], layer: str | None
) -> pd.DataFrame:
    """Tabulate the median of each channel in each group, in a sketch that of the cells which it stands for."""
    if is_tally(adata) and np.bincount(codes).max() == 1:  # these are the rows' own medians
        adata = AnnData(layer_values(adata, layer), var=pd.DataFrame(index=adata.var_names))
    groups = pd.Series(pd.Categorical.from_codes(codes, pd.RangeIndex(len(index))))
    weights, of_group, levels = cell_weights(adata), np.empty(len(index) + 1), []
    of_group[codes] = weights
    is_uneven = (weights != of_group[codes]).any()
    for column in columns:  # one at a time, since a copy of them all would double the memory
        values = pd.Series(channel_values(adata, column, layer))
        if is_uneven:
            values = _middle_values(values, groups, pd.Series(weights))
        levels.append(values.groupby(groups, observed=False).median())
    return pd.concat(levels, axis=1).set_axis(index).set_axis(adata.var_names[columns], axis="columns")


def group_means(
    adata: AnnData,
    codes: NDArray[np.integer],
    n_groups: int,
    columns: NDArray[np.intp],
    layer: str | None,
    terms: Callable[[NDArray[np.float64]], list[np.ndarray]],
) -> NDArray[np.float64]:
    """Average some functions of the finite values, as terms by groups by channels."""
    weights, sums = cell_weights(adata), np.zeros(())
    for first in range(0, adata.n_obs, _BLOCK_ROWS):
        rows = np.arange(first, min(first + _BLOCK_ROWS, adata.n_obs))
        values = dense_block(layer_values(adata, layer), rows, columns.tolist()).astype(np.float64)
        values[~(is_known := np.isfinite(values))] = 0
        members = sparse.csc_array((weights[rows], codes[rows], np.arange(len(rows) + 1)), (n_groups, len(rows)))
        sums = sums + np.array([members @ is_known, *(members @ (term * is_known) for term in terms(values))])
    sizes, *totals = sums
    return np.array(totals) / np.where(sizes > 0, sizes, np.nan)


def _middle_values(values: pd.Series, groups: pd.Series, weights: pd.Series) -> pd.Series:
    """Keep the one or two values of each group that have at most half of its weight on either side."""
    values = values.dropna().sort_values()
    weights = weights[values.index]
    grouped = weights.groupby(groups, observed=True)
    up_to, total = grouped.cumsum(), grouped.transform("sum")
    return values[(up_to - weights / 2 - total / 2).abs() <= weights / 2 + 1e-12 * total]


def channel_values(adata: AnnData, column: int, layer: str | None) -> NDArray[np.floating]:
    """Return one channel of ``X`` or of a layer, transformed or not."""
    require_single_cells(adata)
    matrix = layer_values(adata, layer)
    if matrix is None:
        raise ValueError("adata.X is empty. Name the values with layer=.")
    values = matrix[:, int(column)]
    values = np.asarray(values.toarray() if sparse.issparse(values) else values).ravel()
    return values.astype(np.result_type(values, np.float32), copy=False)
