"""Comparing the abundance of clusters between conditions."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .._store.groups import cross_counts, without_discarded
from .._store.labels import UNASSIGNED
from .._utils.docs import with_shared_text
from ._design import Design, Trend, read_design
from ._testing import as_fold_changes, compare_shares, compare_together, false_discovery_rates
from ._tree import Tree, read_tree

_COLUMNS = ["condition", "reference", "n", "n_reference", "fraction", "fraction_reference", "log2_fold_change"]
_COLUMNS += ["ci_low", "ci_high", "p_value", "fdr"]
_OF_PARENT = ["of_parent", "of_parent_reference", "p_of_parent"]


@with_shared_text
def differential_abundance(
    adata: AnnData,
    clusters: str,
    condition: str,
    *,
    reference: Any = None,
    paired: str | None = None,
    covariates: str | Sequence[str] | None = None,
    trend: Trend = None,
    tree: bool = False,
    by: str = "sample",
) -> pd.DataFrame:
    """Test which clusters differ in abundance between conditions, with samples as the replicates.

    A linear model of the log odds weights each sample by its precision, and moderates the variances across clusters.
    Fractions are relative, so a large rise in one cluster lowers all others. See :doc:`/differences`.

    Parameters
    ----------
    {design}
    tree
        Test every lineage, cluster and part of a cluster in RHLC's tree, and report each change at its own level. For
        other labels, the tree joins the clusters by their markers.

    Returns
    -------
    A row for each condition and cluster, by rising p value: ``cluster``, ``condition``, ``reference``, the numbers of
    replicates ``n`` and ``n_reference``, the mean fractions ``fraction`` and ``fraction_reference``,
    ``log2_fold_change`` with its 95% interval ``ci_low`` to ``ci_high``, ``p_value``, and ``fdr`` (Benjamini and
    Hochberg, over all rows). ``attrs["model"]`` has the model in words.

    With ``tree``, there is a row for each node, and only those that are reported have an ``fdr``. They also have their
    ``level``, ``parent``, ``description`` and RHLC's ``leaves``, and their share of the parent in ``of_parent``,
    ``of_parent_reference`` and ``p_of_parent``.

    Examples
    --------
    >>> import cytohebb as ch
    >>> adata = ch.datasets.marrow_simulated(2_000)
    >>> adata.obs["sample"] = ["a", "b", "c", "d"] * 500
    >>> adata.obs["condition"] = ["before", "after"] * 1_000
    >>> table = ch.get.differential_abundance(adata, "gate", "condition", reference="before")
    >>> int((table["fdr"] < 0.05).sum())  # these samples differ by chance alone
    0
    """
    adata = without_discarded(adata, clusters)
    counts = cross_counts(adata, by, clusters, of_samples=True)
    design = read_design(adata, counts.sum(axis=1), condition, reference, paired, covariates, trend)
    table = along_tree(counts, read_tree(adata, clusters, by), design) if tree else by_cluster(counts, design)
    table.attrs = design.described(clusters, by, condition, paired)
    return table


def by_cluster(counts: pd.DataFrame, design: Design) -> pd.DataFrame:
    """Test the columns of a table of samples by clusters."""
    clusters = counts.drop(columns=UNASSIGNED, errors="ignore")
    hits = clusters.to_numpy(float).T
    totals = np.broadcast_to(counts.sum(axis=1).to_numpy(float), hits.shape)
    tables = [
        as_fold_changes(compare_shares(hits, totals, each)).assign(cluster=clusters.columns, **each.names)
        for each in design.comparisons
    ]
    table = pd.concat(tables, ignore_index=True)
    table["fdr"] = false_discovery_rates(table["p_value"])
    return table[["cluster", *_COLUMNS]].sort_values("p_value", kind="stable", ignore_index=True)


def along_tree(counts: pd.DataFrame, tree: Tree, design: Design) -> pd.DataFrame:
    """Test each node as a share of all cells, and of its parent."""
    hits, tables = tree.sums((counts[tree.tips] if tree.counts is None else tree.counts).to_numpy(float).T), []
    totals, (splits,) = (
        np.broadcast_to(counts.sum(axis=1).to_numpy(float), hits.shape),
        np.nonzero(tree.children[:, 0] >= 0),
    )
    first, second = tree.children[splits].T
    is_cluster, is_lineage = (tree.nodes["level"].to_numpy() == level for level in ("cluster", "lineage"))
    members = tree.members()[is_lineage]
    for each in design.comparisons:
        table = as_fold_changes(compare_shares(hits, totals, each)).join(tree.nodes).assign(**each.names)
        together = compare_together(hits[is_cluster], totals[is_cluster], members, each).set_axis(
            table.index[is_lineage]
        )
        # A lineage has two chances, and pays for both.
        is_better = (together["p"] < table["p_value"][is_lineage]) & (
            together["score"] * table["score"][is_lineage] > 0
        )
        table.loc[together.index[is_better], ["p_value", "score"]] = together[["p", "score"]][is_better].to_numpy()
        table.loc[is_lineage, "p_value"] = np.minimum(2 * table["p_value"][is_lineage], 1)
        table.loc[len(table) - 1, ["p_value", "score"]] = np.nan  # the root is all the clusters
        balances, scores = compare_shares(hits[first], hits[splits], each), np.full(len(table), np.nan)
        shares = balances[["value", "value_reference"]].to_numpy()
        table[_OF_PARENT] = np.nan
        table.loc[first, _OF_PARENT] = np.column_stack([shares, balances["p"]])
        table.loc[second, _OF_PARENT] = np.column_stack([1 - shares, balances["p"]])
        scores[splits] = balances["score"]
        tables.append(table.assign(is_chosen=tree.choose(table["score"].to_numpy(), scores)))
    table = pd.concat(tables, ignore_index=True)
    table["fdr"] = tree.fdr(table, "p_value")
    columns = ["cluster", "level", "parent", "description", *_COLUMNS, *_OF_PARENT, "leaves"]
    return table[columns].sort_values(["fdr", "p_value"], kind="stable", ignore_index=True)
