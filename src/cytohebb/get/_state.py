"""Comparing the markers within clusters between conditions."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from .._panel.channels import find_channel, select_channels, state_markers
from .._store.groups import (
    cell_weights,
    cross_counts,
    group_medians,
    is_tally,
    read_groups,
    read_samples,
    without_discarded,
)
from .._store.labels import UNASSIGNED
from .._store.ranges import require_ready
from .._store.thresholds import POSITIVE, SPREAD, THRESHOLD, group_states, read_thresholds
from .._utils.docs import with_shared_text
from ..core.linear_models import Doubles, fit_effects
from ._design import Comparison, Trend, read_design
from ._testing import compare_shares, false_discovery_rates, is_replicated, sides, summarise
from ._tree import read_tree

LEAST_CELLS = 5  # of a cluster in a replicate
_COLUMNS = ["marker", "statistic", "condition", "reference", "n", "n_reference", "value", "value_reference", "effect"]
_COLUMNS += ["ci_low", "ci_high", "p", "fdr", THRESHOLD]


class States(NamedTuple):
    """Clusters by markers by samples: the cells, and their sums of medians, of positives and of variances."""

    sizes: Doubles
    medians: Doubles
    positives: Doubles
    variances: Doubles


@with_shared_text
def differential_state(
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
    markers: str | Sequence[str] | None = None,
    thresholds: Mapping[str, float] | None = None,
) -> pd.DataFrame:
    """Test which markers differ between conditions within each cluster, by their median and by the share of positives.

    The second finds what moves only a tail of the cells, as cytokines do. Samples are the replicates, and count by
    their precision. One with under 5 cells of a cluster is left out of its tests. See :doc:`/differences`.

    Parameters
    ----------
    {design}
    tree
        Test the lineages of RHLC's tree too, and report each change at its own level.
    markers
        The markers to test. The default is the state markers, or all if there are none.
    thresholds
        Where some markers turn positive, on the scale of ``X``. The others have those of :func:`thresholds`.

    Returns
    -------
    A row for each condition, ``cluster``, ``marker`` and ``statistic``, by rising ``p``. ``value`` and
    ``value_reference`` are the means over ``n`` and ``n_reference`` replicates. ``effect``, with its 95% interval
    ``ci_low`` to ``ci_high``, is the difference in the "median" on the scale of ``X``, or the log2 odds ratio of being
    "positive", that is above ``threshold``. ``fdr`` is over all rows. ``attrs["model"]`` has the model in words.

    Examples
    --------
    >>> import cytohebb as ch
    >>> adata = ch.datasets.marrow_simulated(4_000)
    >>> ch.pp.arcsinh(adata, cofactor=5)
    >>> adata.obs["sample"] = list("abcdefgh") * 500
    >>> adata.obs["condition"] = ["control", "treated"] * 2_000
    >>> is_raised = (adata.obs["condition"] == "treated") & (adata.obs["gate"] == "Mature B")
    >>> adata.X[is_raised, adata.var_names.get_loc("CD38")] += 1
    >>> table = ch.get.differential_state(adata, "gate", "condition")
    >>> table.loc[0, ["cluster", "marker"]].tolist()
    ['Mature B', 'CD38']
    """
    adata = without_discarded(adata, clusters)
    counts = cross_counts(adata, by, clusters, of_samples=True)
    design = read_design(adata, counts.sum(axis=1), condition, reference, paired, covariates, trend)
    columns = tested_markers(adata) if markers is None else select_channels(adata, markers)
    limits = chosen_thresholds(adata, columns, thresholds)
    states, nodes = read_states(adata, clusters, counts, columns, limits), pd.DataFrame({"cluster": counts.columns})
    if tree:
        found = read_tree(adata, clusters, None)
        states, nodes = (
            States(*(found.sums(each[counts.columns.get_indexer(pd.Index(found.tips))]) for each in states)),
            found.nodes,
        )
    else:
        is_cluster = counts.columns != UNASSIGNED
        states, nodes = States(*(each[is_cluster] for each in states)), nodes[is_cluster]

    rows = nodes.merge(pd.DataFrame({"marker": adata.var_names[columns], THRESHOLD: limits}), how="cross")
    states, tables = States(*(each.reshape(len(rows), -1) for each in states)), []
    for each in design.comparisons:
        for statistic, table in (("median", _medians(states, each)), (POSITIVE, _positives(states, each))):
            tables.append(rows.join(table).assign(statistic=statistic, **each.names))
            if tree:
                scores = table["score"].to_numpy().reshape(len(nodes), -1)
                chosen = [found.choose(own, np.full(len(nodes), np.nan)) for own in scores.T]
                tables[-1]["is_chosen"] = np.transpose(chosen).ravel()
    table = pd.concat(tables, ignore_index=True)
    table["fdr"] = found.fdr(table, "p") if tree else false_discovery_rates(table["p"])
    table = table[["cluster", *["level", "parent"] * tree, *_COLUMNS]]
    table = table.sort_values(["fdr", "p"] if tree else "p", kind="stable", ignore_index=True)
    table.attrs = design.described(clusters, by, condition, paired)
    return table


def tested_markers(adata: AnnData) -> NDArray[np.intp]:
    """Return the state markers, or all."""
    states = state_markers(adata)
    return np.flatnonzero(states) if states.any() else select_channels(adata, None)


def chosen_thresholds(adata: AnnData, columns: NDArray[np.intp], given: Mapping[str, float] | None) -> Doubles:
    """Return the channels' thresholds, with those that the user gives in their place."""
    if is_tally(adata) and (POSITIVE not in adata.layers or given):
        raise ValueError(
            "A tally's positives were counted when its files were labelled. Label them again with this release, and "
            "put any thresholds of your own in the reference's var['threshold']."
        )
    require_ready(adata, columns, None)
    limits = pd.Series(read_thresholds(adata, columns)[THRESHOLD].to_numpy(float), columns)
    for name, value in dict({} if given is None else given).items():
        if not isinstance(value, int | float | np.number) or not np.isfinite(value):
            raise ValueError(f"thresholds must give a number for each marker, and {name!r} has {value!r}.")
        limits[find_channel(adata, name)] = value
    return limits[columns].to_numpy()


def read_states(
    adata: AnnData, clusters: str, counts: pd.DataFrame, columns: NDArray[np.intp], limits: Doubles
) -> States:
    """Sum up each cluster of each sample, from cells or from a tally's rows."""
    codes = read_groups(adata, clusters)[0] * len(counts) + read_samples(adata, str(counts.index.name))[0]
    if is_tally(adata):
        sizes, values = (
            cell_weights(adata),
            (adata.X, *map(adata.layers.get, (POSITIVE, SPREAD))),
        )
        medians, shares, spreads = (np.asarray(each, dtype=float)[:, columns] for each in values)
    else:
        medians = group_medians(adata, codes, pd.RangeIndex(counts.size), columns, None).to_numpy(float)
        shares, spreads = group_states(adata, codes, counts.size, columns, limits).values()
        codes, sizes = np.arange(counts.size), counts.to_numpy(float).T.ravel()
    weights, sums = sizes[:, None] * np.isfinite(medians), np.zeros((4, counts.size, len(columns)))
    terms: list[np.ndarray] = [np.ones(1), medians, shares, spreads**2]
    for total, each in zip(sums, terms, strict=True):
        np.add.at(total, codes, np.nan_to_num(weights * each))
    return States(*sums.reshape(4, counts.shape[1], len(counts), -1).transpose(0, 1, 3, 2))


def _medians(states: States, comparison: Comparison) -> pd.DataFrame:
    sizes, sums = states.sizes @ comparison.pooling.T, states.medians @ comparison.pooling.T
    medians, is_used = sums / np.maximum(sizes, 1e-12), sizes >= LEAST_CELLS
    described = sides(medians, is_used, comparison)
    # In units of the cells' spread, markers and clusters are alike enough to share a prior.
    spreads = np.sqrt(states.variances.sum(axis=1) / np.maximum(states.sizes.sum(axis=1), 1e-12))[:, None] + 1e-6
    is_used &= is_replicated(described, comparison)[:, None]
    variances = np.where(is_used, np.pi / 2 / np.maximum(sizes, 1), np.inf)
    table = summarise(fit_effects(medians / spreads, variances, comparison.contrast))
    table[["effect", "ci_low", "ci_high"]] *= spreads
    return table.assign(**described)


def _positives(states: States, comparison: Comparison) -> pd.DataFrame:
    is_used = (states.sizes @ comparison.pooling.T >= LEAST_CELLS) @ comparison.pooling
    table = compare_shares(np.round(states.positives * is_used, 2), states.sizes * is_used, comparison)
    table[["effect", "ci_low", "ci_high"]] /= np.log(2)
    return table
