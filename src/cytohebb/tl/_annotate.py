"""Naming, merging and describing clusters."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .._common.groups import clustered_markers, cross_counts, read_groups
from .._common.labels import UNASSIGNED, check_key_added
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
        Names for some or all clusters, as in ``{0: "T cells", 3: "T cells"}``. "unassigned" discards a cluster.
    gates
        The column of ``obs`` with manual gates. A cluster is named after the gate that has most of its cells, if at
        least a quarter of them are gated.
    markers
        The channels for the descriptions. By default those that the clustering used.
    layer
        Take the markers from this layer and not from ``X``.
    key_added
        Where to store the result.
    copy
        Return a changed copy instead of changing ``adata``.

    Returns
    -------
    The copy if ``copy=True``. Writes the names to ``obs[key_added]``. ``uns[key_added]["clusters"]`` is a table of each
    cluster's ``name``, ``n_cells`` and ``description``; with ``gates`` also of its best ``gate`` and the
    ``gate_share`` of its cells that are in it.

    Examples
    --------
    >>> ch.tl.annotate(adata, "rhlc", gates="gate", names={7: "Basophils"})  # doctest: +SKIP
    >>> adata.uns["population"]["clusters"]  # doctest: +SKIP
    """
    check_key_added(key_added)
    if key_added in (clusters, gates):
        raise ValueError(f"key_added={key_added!r} would replace the labels that the names come from. Choose another.")
    codes, labels = read_groups(adata, clusters)
    given = {str(cluster): name for cluster, name in dict({} if names is None else names).items()}
    if unknown := [cluster for cluster in given if cluster not in labels]:
        raise KeyError(f"names has {unknown}, which are no clusters of obs[{clusters!r}]. Choose among {labels}.")
    if bad := {cluster: name for cluster, name in given.items() if not isinstance(name, str) or not name.strip()}:
        raise ValueError(f"names must map each cluster to a name, as in {{0: 'T cells'}}, not {bad}.")

    used = list(adata.var_names[clustered_markers(adata, clusters, markers)])
    descriptions = describe_clusters(adata, clusters, used, layer)
    table = pd.DataFrame(
        {
            "name": [f"{label}: {text}" if text else label for label, text in zip(labels, descriptions, strict=True)],
            "n_cells": np.bincount(codes),
            "description": descriptions,
        },
        index=pd.Index(labels, name="cluster"),
    )
    if gates is not None:
        shares = cross_counts(adata, clusters, gates).div(table["n_cells"], axis="index")
        shares = shares.drop(columns=UNASSIGNED, errors="ignore")
        if shares.empty:
            raise ValueError(f"No cell has a label in adata.obs[{gates!r}]. Give as gates a column with gated cells.")
        table["gate_share"] = shares.max(axis=1)
        table["gate"] = shares.idxmax(axis=1).where(table["gate_share"] > 0, "")
        table["name"] = table["gate"].where(shares.sum(axis=1) >= _MIN_GATED_SHARE, table["name"])
    given = {UNASSIGNED: UNASSIGNED} | given
    table["name"] = [given.get(label, name) for label, name in zip(labels, table["name"], strict=True)]

    sizes = table.groupby("name", sort=False)["n_cells"].sum()
    categories = pd.Index(sorted(sizes.index, key=lambda name: (name == UNASSIGNED, -sizes[name])))
    adata = adata.to_memory(copy=True) if copy else adata
    adata.obs[key_added] = pd.Categorical.from_codes(categories.get_indexer(pd.Index(table["name"]))[codes], categories)
    params = {"clusters": clusters, "markers": used} | ({} if gates is None else {"gates": gates})
    adata.uns[key_added] = {"params": params, "clusters": table}
    adata.uns.pop(f"{key_added}_colors", None)
    return adata if copy else None
