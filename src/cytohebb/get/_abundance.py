"""Comparing the abundance of clusters between conditions."""

from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .._store.groups import cross_counts, value_per_group, without_discarded
from .._store.labels import UNASSIGNED
from .._utils import log

# Added to every fraction before its logarithm, as this many cells of a typical sample of the shallower condition.
# The same fraction for all samples keeps an absent cluster from differing between deep and shallow ones.
_PSEUDO_CELLS = 2


def differential_abundance(
    adata: AnnData,
    clusters: str,
    condition: str,
    *,
    reference: Any = None,
    paired: str | None = None,
    by: str = "sample",
) -> pd.DataFrame:
    """Test which clusters differ in abundance between conditions, with samples as the replicates.

    Each condition is compared with the reference by a t-test on the logarithm of each sample's fraction: Welch's, or
    the paired one. The variance is never taken to be less than that of counting cells. Fractions are relative, so a
    large rise in one cluster lowers all others.

    Parameters
    ----------
    adata
        The cells.
    clusters
        The column of ``obs`` with the clusters, populations or gates.
    condition
        The column of ``obs`` with each sample's condition. Samples without one are left out.
    reference
        The condition to compare the others with. By default the first: for a sample sheet, that of the first file.
    paired
        The column of ``obs`` that pairs the samples, such as the donor. Its values are then the replicates: several
        samples of one donor and condition are pooled, and a donor who lacks either condition is left out.
    by
        The column of ``obs`` with the independent samples.

    Returns
    -------
    A row for each condition and cluster, by rising p value: ``cluster``, ``condition``, ``reference``, the numbers of
    replicates ``n`` and ``n_reference``, the mean fractions ``fraction`` and ``fraction_reference``,
    ``log2_fold_change`` with its 95% interval ``ci_low`` to ``ci_high``, ``p_value``, and ``fdr`` (Benjamini and
    Hochberg, over all rows).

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
    from scipy import stats

    adata = without_discarded(adata, clusters)
    counts = cross_counts(adata, by, clusters, of_samples=True)
    if UNASSIGNED in counts.index:
        raise ValueError(f"obs[{by!r}] is missing for some cells. Fill it in or drop them.")
    conditions = value_per_group(adata, by, condition)
    levels = list(pd.Categorical(conditions).remove_unused_categories().categories)
    if len(levels) < 2:
        raise ValueError(f"obs[{condition!r}] has only the conditions {levels}. A comparison needs two.")
    reference = (
        levels[0] if reference is None else {str(level): level for level in levels}.get(str(reference), reference)
    )
    if reference not in levels:
        raise KeyError(f"reference={reference!r} is not a condition in obs[{condition!r}]. Choose among {levels}.")
    if conditions.isna().any():
        log.warning(f"Left out the samples without a {condition}: {list(conditions.index[conditions.isna()])}.")
    units = counts.index.to_series() if paired is None else value_per_group(adata, by, paired)
    replicates = {level: counts[conditions == level].groupby(units, observed=True).sum() for level in levels}

    tables = []
    for level in (level for level in levels if level != reference):
        tested, baseline = replicates[level], replicates[reference]
        if paired is not None:
            tested, baseline = tested.align(baseline, join="inner", axis=0)
            if len(lone := units[conditions.isin([level, reference]) & ~units.isin(tested.index)]):
                log.warning(f"Left out the samples that have no pair in {level} and {reference}: {list(lone.index)}.")
        if min(len(tested), len(baseline)) < 2:
            raise ValueError(
                f"{level!r} has {len(tested)} and {reference!r} {len(baseline)} replicates"
                f"{f' paired by {paired!r}' if paired else ''}, and a test needs at least 2 of each. "
                "Cells are not replicates. Leave out the condition, or add samples."
            )
        names = pd.DataFrame({"cluster": counts.columns, "condition": level, "reference": reference})
        tables.append(names.join(_compare(tested.to_numpy(), baseline.to_numpy(), paired is not None)))
    table = pd.concat(tables).loc[lambda rows: rows["cluster"] != UNASSIGNED]
    table = table.assign(fdr=stats.false_discovery_control(table["p_value"]))
    return table.sort_values("p_value", kind="stable", ignore_index=True)


def _compare(tested: np.ndarray, baseline: np.ndarray, paired: bool) -> pd.DataFrame:
    """Test each column of two tables of counts, replicates x clusters."""
    from scipy import stats

    depths = [counts.sum(axis=1) for counts in (tested, baseline)]
    fractions = [counts / depth[:, None] for counts, depth in zip((tested, baseline), depths, strict=True)]
    offset = _PSEUDO_CELLS / min(np.median(depth) for depth in depths)
    logs = [np.log2(each + offset) for each in fractions]
    # The binomial variance of log2(fraction + offset) if both conditions are alike. It is kept above 0 for clusters
    # that hold none or all of the cells.
    common = np.vstack(fractions).mean(axis=0)
    per_cell = np.maximum(common * (1 - common) / ((common + offset) * np.log(2)) ** 2, 1e-12)
    floors = [per_cell * np.mean(1 / depth) for depth in depths]

    if paired:
        variance = np.maximum((logs[0] - logs[1]).var(axis=0, ddof=1), floors[0] + floors[1]) / len(tested)
        freedom = np.full(len(common), len(tested) - 1.0)
    else:
        a, b = (np.maximum(x.var(axis=0, ddof=1), floor) / len(x) for x, floor in zip(logs, floors, strict=True))
        variance = a + b
        freedom = variance**2 / (a**2 / (len(tested) - 1) + b**2 / (len(baseline) - 1))
    change = logs[0].mean(axis=0) - logs[1].mean(axis=0)
    margin = stats.t.isf(0.025, freedom) * np.sqrt(variance)
    return pd.DataFrame(
        {
            "n": len(tested),
            "n_reference": len(baseline),
            "fraction": fractions[0].mean(axis=0),
            "fraction_reference": fractions[1].mean(axis=0),
            "log2_fold_change": change,
            "ci_low": change - margin,
            "ci_high": change + margin,
            "p_value": 2 * stats.t.sf(np.abs(change) / np.sqrt(variance), freedom),
        }
    )
