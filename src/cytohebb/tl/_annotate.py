"""Naming, merging and describing clusters."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
from anndata import AnnData

from .._graph.matrix import clustered_on
from .._panel.channels import select_channels
from .._store.groups import cross_counts, group_sizes, read_groups
from .._store.labels import UNASSIGNED
from .._store.results import Target
from ._describe import describe_clusters

# A few stray gated cells must not name a cluster of ungated ones
_MIN_GATED_SHARE = 0.25


def annotate(
    adata: AnnData,
    clusters: str,
    *,
    names: Mapping[Any, str] | pd.Series | None = None,
    gates: str | None = None,
    markers: str | Sequence[str] | None = None,
    layer: str | None = None,
    key_added: str = "population",
    copy: bool = False,
) -> AnnData | None:
    """Name clusters, merge those that get the same name, and describe each by its markers.

    A cluster takes its name from ``names``, or else from ``gates``. Any other is named by its number and its
    description, as in "3: CD3+ CD4+ CD45RA-".

    Parameters
    ----------
    adata
        The cells, transformed.
    clusters
        The column of ``obs`` with the clusters.
    names
        Names for some or all clusters, as in ``{0: "T cells", 3: "T cells"}``. "discard" or "unassigned" takes a
        cluster's cells out of the tables, tests and plots of ``key_added``, and so out of the frequencies' totals.
    gates
        The column of ``obs`` with manual gates. A cluster is named after the gate that has most of its cells, if at
        least a quarter of them are gated.
    markers
        The channels for the descriptions. By default those that the clustering used.
    layer
        Take the markers from this layer and not from ``X``. By default the one that the clustering used.
    key_added
        Where to store the result.
    copy
        Return a changed copy instead of changing ``adata``.

    Returns
    -------
    The copy if ``copy=True``. Writes the names to ``obs[key_added]``. ``uns[key_added]["clusters"]`` is a table of each
    cluster's ``name``, ``n_cells`` and ``description``; with ``gates`` also of its best ``gate`` and the
    ``gate_share`` of its cells that are in it. For a sketch, these estimate the cells that it was drawn from.
    Discarded cells are "unassigned", and True in ``obs[f"{key_added}_discarded"]``.

    Examples
    --------
    >>> import cytohebb as ch
    >>> adata = ch.datasets.marrow_simulated(2_000)
    >>> ch.pp.arcsinh(adata, cofactor=5)
    >>> ch.tl.rhlc(adata)
    >>> ch.tl.annotate(adata, "rhlc", gates="gate", names={0: "Helper T"})
    >>> adata.uns["population"]["clusters"].at["0", "name"]
    'Helper T'
    """
    target = Target(adata, key_added, "annotate", copy)
    if key_added in (clusters, gates):
        raise ValueError(f"key_added={key_added!r} would replace the labels that the names come from. Choose another.")
    labels = read_groups(adata, clusters)[1]
    given = {str(cluster): name for cluster, name in dict({} if names is None else names).items()}
    if unknown := [cluster for cluster in given if cluster not in labels]:
        raise KeyError(f"names has {unknown}, which are no clusters of obs[{clusters!r}]. Choose among {labels}.")
    if bad := {cluster: name for cluster, name in given.items() if not isinstance(name, str) or not name.strip()}:
        raise ValueError(f"names must map each cluster to a name, as in {{0: 'T cells'}}, not {bad}.")

    markers, layer = clustered_on(adata, clusters, markers, layer)
    table = cluster_table(adata, clusters, gates, markers, layer)
    given = {cluster: UNASSIGNED if is_discarding(name) else name for cluster, name in given.items()}
    table["name"] = [given.get(label, name) for label, name in zip(labels, table["name"], strict=True)]
    used = list(adata.var_names[select_channels(adata, markers)])
    discarded = [cluster for cluster, name in given.items() if name == UNASSIGNED]
    return write_names(
        target, table, discarded, {"clusters": clusters, "markers": used, "layer": layer, "gates": gates}
    )


def is_discarding(name: str) -> bool:
    """Tell whether a name is one of the words that discard a cluster."""
    return name.strip().casefold() in (UNASSIGNED, "discard", "discarded")


def cluster_table(
    adata: AnnData, clusters: str, gates: str | None, markers: str | Sequence[str] | None, layer: str | None
) -> pd.DataFrame:
    """Describe each cluster, and name it after its gate or its description."""
    codes, labels = read_groups(adata, clusters)
    descriptions = describe_clusters(
        adata, codes, select_channels(adata, markers), layer, len(set(labels) - {UNASSIGNED})
    )
    table = pd.DataFrame(
        {
            "name": [f"{label}: {text}" if text else label for label, text in zip(labels, descriptions, strict=True)],
            "n_cells": group_sizes(adata, codes),
            "description": descriptions,
        },
        index=pd.Index(labels, name="cluster"),
    )
    if gates is not None:
        counts = cross_counts(adata, clusters, gates)
        shares = counts.div(counts.sum(axis=1), axis="index").drop(columns=UNASSIGNED, errors="ignore")
        if shares.empty:
            raise ValueError(f"No cell has a label in adata.obs[{gates!r}]. Give as gates a column with gated cells.")
        table["gate_share"] = shares.max(axis=1)
        table["gate"] = shares.idxmax(axis=1).where(table["gate_share"] > 0, "")
        table["name"] = table["gate"].where(shares.sum(axis=1) >= _MIN_GATED_SHARE, table["name"])
    table.loc[table.index == UNASSIGNED, "name"] = UNASSIGNED
    return table


def write_names(target: Target, table: pd.DataFrame, discarded: list[str], params: dict[str, Any]) -> AnnData | None:
    """Give each cell the name that its cluster has in the table, and store both."""
    codes, labels = read_groups(target.adata, params["clusters"])
    sizes = table.groupby("name", sort=False)["n_cells"].sum()
    categories = pd.Index(sorted(sizes.index, key=lambda name: (name == UNASSIGNED, -sizes[name])))
    named = pd.Categorical.from_codes(categories.get_indexer(pd.Index(table["name"][labels]))[codes], categories)
    flags = pd.Index(labels).isin(discarded)[codes] if discarded else None
    return target.write(params, {"labels": named, "colors": None, "discarded": flags}, clusters=table)
