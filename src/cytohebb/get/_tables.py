"""The abundance and the marker levels of clusters."""

from collections.abc import Sequence
from contextlib import suppress

import pandas as pd
from anndata import AnnData

from .._panel.channels import select_channels
from .._store.groups import cross_counts, group_medians, read_groups, read_samples, value_per_group, without_discarded
from .._store.ranges import require_ready
from .._store.results import result_columns
from .._store.thresholds import read_thresholds
from .._utils.arguments import require_cells
from .._utils.names import make_unique


def frequencies(
    adata: AnnData, clusters: str, *, by: str = "sample", counts: bool = False, sheet: bool = True
) -> pd.DataFrame:
    """Tabulate how much of each sample each cluster is.

    Parameters
    ----------
    adata
        The cells.
    clusters
        The column of ``obs`` with the clusters, populations or gates.
    by
        The column of ``obs`` with the samples.
    counts
        Give numbers of cells, not fractions of the sample.
    sheet
        Begin with the columns of the sample sheet: those of ``obs`` that have one value in each sample.

    Returns
    -------
    A row for each sample and a column for each cluster, with 0 where a sample lacks a cluster. Cells in no cluster have
    the last column, "unassigned", so a sample's fractions add up to 1. Cells that were discarded by
    :func:`cytohebb.tl.annotate` do not count. For a sketch, the table estimates the cells that it was drawn from.

    Examples
    --------
    >>> import cytohebb as ch
    >>> adata = ch.datasets.marrow_simulated(2_000)
    >>> adata.obs["sample"] = ["a", "b", "c", "d"] * 500
    >>> table = ch.get.frequencies(adata, "gate", counts=True)
    >>> table.sum(axis=1).to_dict()
    {'a': 500, 'b': 500, 'c': 500, 'd': 500}
    """
    adata = without_discarded(adata, clusters)
    table = cross_counts(adata, by, clusters, of_samples=True)
    if not counts:
        table = table.div(table.sum(axis=1), axis="index")
    return _after_sheet(table, adata, by, clusters) if sheet else table


def _after_sheet(table: pd.DataFrame, adata: AnnData, by: str, clusters: str) -> pd.DataFrame:
    described = []
    for key in adata.obs.columns.difference([by, clusters, *result_columns(adata)], sort=False):
        with suppress(ValueError):  # it describes cells, not samples
            described.append(value_per_group(adata, by, key)[table.index.get_level_values(by)].set_axis(table.index))
    names = make_unique([*table.columns, *(str(column.name) for column in described)])[table.shape[1] :]
    return pd.concat([*(column.rename(name) for column, name in zip(described, names, strict=True)), table], axis=1)


def medians(
    adata: AnnData,
    clusters: str,
    *,
    by: str | None = None,
    markers: str | Sequence[str] | None = None,
    layer: str | None = None,
    sheet: bool = False,
) -> pd.DataFrame:
    """Tabulate the median of each marker in each cluster.

    Parameters
    ----------
    adata
        The cells.
    clusters
        The column of ``obs`` with the clusters, populations or gates.
    by
        A second column of ``obs``, usually "sample", to divide each cluster by.
    markers
        The channels. By default all markers, whether or not they were clustered on.
    layer
        Take the values from this layer and not from ``X``. "raw" gives them as they were read.
    sheet
        With ``by``, begin with the columns of the sample sheet and ``n_cells``.

    Returns
    -------
    A row for each cluster, or for each cluster and sample, and a column for each marker. The row of a cluster that a
    sample lacks is NaN. For a sketch, the table estimates the cells that it was drawn from.

    Examples
    --------
    >>> import cytohebb as ch
    >>> adata = ch.datasets.marrow_simulated(2_000)
    >>> ch.pp.arcsinh(adata, cofactor=5)
    >>> ch.get.medians(adata, "gate", markers=["CD20", "CD34"]).idxmax().loc["CD20"]
    'Mature B'
    """
    adata = without_discarded(adata, clusters)
    codes, names = read_groups(adata, clusters)
    index = pd.Index(names, name=clusters)
    if by is None:
        return group_medians(adata, codes, index, select_channels(adata, markers), layer)
    pairs = cross_counts(adata, by, clusters, of_samples=True)
    codes, index = (
        codes * len(pairs) + read_samples(adata, by)[0],
        pd.MultiIndex.from_product([pairs.columns, pairs.index]),
    )
    table = group_medians(adata, codes, index, select_channels(adata, markers), layer)
    if sheet:
        table.insert(0, "n_cells", pairs.to_numpy().T.ravel(), allow_duplicates=True)
    return _after_sheet(table, adata, by, clusters) if sheet else table


def thresholds(adata: AnnData, *, markers: str | Sequence[str] | None = None) -> pd.DataFrame:
    """Tabulate where each marker turns positive, for all samples alike.

    That is the first valley above its negative cells, or else well above their spread. To overrule it for every
    function, put a number in ``adata.var["threshold"]``, and NaN for the other channels.

    Parameters
    ----------
    adata
        The cells, transformed.
    markers
        The channels. The default is all markers.

    Returns
    -------
    A row for each marker, with the ``threshold`` on the scale of ``X``, and its ``basis``: "valley", "negatives",
    "all positive" or "given".

    Examples
    --------
    >>> import cytohebb as ch
    >>> adata = ch.datasets.marrow_simulated(5_000)
    >>> ch.pp.arcsinh(adata, cofactor=5)
    >>> ch.get.thresholds(adata).at["CD3", "basis"]
    'valley'
    """
    require_cells(adata)
    require_ready(adata, columns := select_channels(adata, markers), None)
    return read_thresholds(adata, columns)
