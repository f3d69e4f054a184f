"""What a run found, in plain sentences."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._store.groups import value_per_group
from .._store.labels import UNASSIGNED
from .._utils.names import list_some
from ._results import Results
from ._telling import count_events

FDR = 0.05
_MOST_LISTED = 6
_NEARLY_ALL, _MUCH_REMOVED, _FEW_CELLS = 0.75, 0.5, 0.1
# A sample is unlike the rest if this share of its cells, and this multiple of the usual, would have to change cluster.
_LEAST_GAP, _TIMES_USUAL, _LEAST_SAMPLES = 0.2, 2.5, 4
# The choices that are told only when something is amiss: how to introduce each, and the section with the evidence
_CONCERNS = {
    "Viability": ("The run ", "cleaning"),
    "Misfits": ("", "cleaning"),
    "Unsteady": ("", "cleaning"),
    "Off scale": ("", "cleaning"),
    "Unreadable": ("The run ", "cleaning"),
}


class Finding(NamedTuple):
    """A sentence, the section with its evidence, and the clusters that it is about, by their place in the model."""

    text: str
    section: str
    clusters: tuple[int, ...] = ()
    leaves: tuple[int, ...] = ()  # of RHLC's tree, if it is about a part of a cluster
    markers: tuple[int, ...] = ()  # the two that show it


class Findings(NamedTuple):
    """What needs attention, the main populations, and what differs between the conditions."""

    attention: list[Finding]
    populations: list[Finding]
    differences: list[Finding]


def find(results: Results) -> Findings:
    """Put a run's results in words."""
    shares = results.counts.div(results.counts.sum(axis=1), axis="index").drop(columns=UNASSIGNED, errors="ignore")
    attention = [*_odd_samples(results, shares), *_concerns(results), *_odd_clusters(results, shares)]
    return Findings(attention, list(_main_populations(results, shares)), list(_differences(results)))


def abundance_in_words(test: Any) -> str:
    """Describe a row of the abundances."""
    if _is_trend(test):
        return f"{'rising' if test.log2_fold_change > 0 else 'falling'} with {test.condition} (FDR {test.fdr:.2g})"
    shares = _percent(test.fraction), _percent(test.fraction_reference)
    return f"{shares[0]} of the cells in {test.condition}, against {shares[1]} in {test.reference} (FDR {test.fdr:.2g})"


def state_in_words(test: Any) -> str:
    """Describe a row of the states."""
    if _is_trend(test):
        return f"{test.marker} {'rises' if test.effect > 0 else 'falls'} with {test.condition} (FDR {test.fdr:.2g})"
    if test.statistic == "median":
        own, other = f"has a median of {test.value:.2f}", f"{test.value_reference:.2f}"
    else:
        own, other = f"is positive in {_percent(test.value)} of the cells", _percent(test.value_reference)
    return f"{test.marker} {own} in {test.condition}, against {other} in {test.reference} (FDR {test.fdr:.2g})"


def _is_trend(test: Any) -> bool:
    return bool(test.reference == "trend")


def _percent(share: float) -> str:
    return f"{100 * share:.2g}%" if 0 < share < 0.1 else f"{share:.0%}"


def _places(results: Results, populations: Iterable[str]) -> tuple[int, ...]:
    numbers, members = list(results.model.fitted.clusters), results.model.populations
    return tuple(numbers.index(number) for name in populations for number in members.get(name, ()))


def _title(results: Results, population: str) -> str:
    """Call a population by its name, or a cluster by its number and what it seems to be."""
    cluster = results.model.fitted.clusters.get(population)
    if cluster is None or cluster.name:
        return population
    hint = f"probably {cluster.cell_type}" if cluster.cell_type else cluster.description
    return f"cluster {population} ({hint})" if hint else f"cluster {population}"


def _sentence(text: str) -> str:
    return f"{'C' + text[1:] if text.startswith('cluster ') else text}{'' if text.endswith('.') else '.'}"


def _odd_samples(results: Results, shares: pd.DataFrame) -> Iterator[Finding]:
    sizes = results.counts.sum(axis=1)
    if len(small := sizes[sizes < _FEW_CELLS * sizes.median()]):
        listed = list_some([f"{name} ({size:,})" for name, size in small.items()])
        yield Finding(f"Far fewer cells than the usual {sizes.median():,.0f} are left in {listed}.", "cleaning")
    if len(shares) < _LEAST_SAMPLES:
        return
    # By its nearest, so that a condition that changes everything makes none of its samples odd.
    values = shares.to_numpy()
    gaps = pd.Series([np.partition(np.abs(values - own).sum(axis=1), 1)[1] / 2 for own in values], shares.index)
    is_odd = (gaps > max(_LEAST_GAP, _TIMES_USUAL * gaps.median())) & ~gaps.index.isin(small.index)
    if (condition := results.record.design.condition) is not None:
        is_odd &= value_per_group(results.tally, "sample", condition).duplicated(keep=False)
    for name, gap in gaps[is_odd].nlargest(_MOST_LISTED).items():
        most = str((shares.loc[str(name)] - shares.median()).abs().idxmax())
        yield Finding(
            f"Sample {name} is unlike the rest: {gap:.0%} of its cells would have to change population to match any "
            f"other, against {gaps.median():.0%} as a rule. It differs most in {_title(results, most)}.",
            "explore",
            _places(results, [most]),
        )


def _concerns(results: Results) -> Iterator[Finding]:
    choices, (n_events, flagged) = results.record.choices, count_events(results.tally)
    if "Spillover" in choices:
        markers = tuple(map(results.model.fitted.recipe.markers.types_first.index, results.record.doubtful_pair))
        yield Finding(f"The compensation is doubtful: {choices['Spillover']}.", "explore", markers=markers)
    for subject, (opening, section) in _CONCERNS.items():
        if subject in choices:
            yield Finding(_sentence(opening + choices[subject]), section)
    if flagged.sum() > _MUCH_REMOVED * n_events:
        yield Finding(f"The cleaning {choices['Cleaning']}. Check its cuts.", "cleaning")
    if batches := choices.get("Batches"):
        is_corrected = "batches" in results.cells.uns
        text = f"Batches: {batches}" + (". Check that their markers agree afterwards" if is_corrected else "")
        yield Finding(_sentence(text), "batches")
    if (fit := results.tables.get("fit")) is not None and not fit["fits"].all():
        yield Finding(_sentence(f"The earlier run's fit is {choices['Fit']}"), "fit")
    if "Comparison" in choices and results.record.design.condition is None:
        yield Finding(_sentence(f"No conditions were compared:{choices['Comparison'].partition(':')[2]}"), "methods")


def _odd_clusters(results: Results, shares: pd.DataFrame) -> Iterator[Finding]:
    sizes = results.tables["clusters"]["n_cells"].drop(UNASSIGNED, errors="ignore")
    if sizes.max() > _NEARLY_ALL * sizes.sum():
        yield Finding(
            f"Cluster {sizes.idxmax()} holds {sizes.max() / sizes.sum():.0%} of the cells. If you expect several "
            "populations in it, cut the tree finer, and check the panel's type markers.",
            "explore",
            (list(results.model.fitted.clusters).index(str(sizes.idxmax())),),
        )
    for by, (_, table) in results.dominated.items():
        if table is not None and len(table):
            listed = list_some([f"{name} ({source})" for name, source in table["source"].items()])
            yield Finding(f"These populations come almost wholly from one {by}: {listed}.", "batches")


def _main_populations(results: Results, shares: pd.DataFrame) -> Iterator[Finding]:
    """Join the unnamed clusters that seem to be of one type."""
    clusters, groups = results.model.fitted.clusters, dict[str, list[str]]()
    for name in shares.columns:
        seems = clusters[name].cell_type if name in clusters and not clusters[name].name else ""
        groups.setdefault(f"Probably {seems}" if seems else _title(results, name), []).append(name)
    table = pd.DataFrame({title: shares[names].sum(axis=1) for title, names in groups.items()})
    for title, mean in table.mean().nlargest(_MOST_LISTED).items():
        own, places = table[title], _places(results, groups[str(title)])
        spread = f" on average, from {_percent(own.min())} to {_percent(own.max())}" if len(own) > 1 else ""
        parts = f", in {len(places)} clusters" if len(places) > 1 else ""
        yield Finding(_sentence(f"{title}: {_percent(mean)} of the cells{spread}{parts}"), "explore", places)


def _differences(results: Results) -> Iterator[Finding]:
    if "differential_abundance" not in results.tables:
        return
    abundance, state, tree = (results.tables.get(f"differential_{name}") for name in ("abundance", "state", "tree"))
    assert abundance is not None and state is not None
    changed, shifted = (table[table["fdr"] < FDR].sort_values("fdr", kind="stable") for table in (abundance, state))
    shifted = shifted.drop_duplicates(["cluster", "marker"])
    others = None if tree is None else tree[(tree["fdr"] < FDR) & (tree["level"] != "cluster")].sort_values("fdr")
    yield Finding(
        f"At a false discovery rate (FDR) of {FDR:.0%}, abundance differs in {changed['cluster'].nunique()} of "
        f"{abundance['cluster'].nunique()} populations, and markers in {shifted['cluster'].nunique()}. The tests "
        f"compare {abundance.attrs['model']}",
        "differences",
    )
    for test in changed.drop_duplicates("cluster").head(_MOST_LISTED // 2).itertuples():
        text = f"{_title(results, str(test.cluster))} is {abundance_in_words(test)}"
        yield Finding(_sentence(text), "explore", _places(results, [str(test.cluster)]))
    for test in () if others is None else others.drop_duplicates("cluster").head(_MOST_LISTED // 3).itertuples():
        name, description = str(test.cluster), f" ({test.description!s})" if test.description else ""
        what = f"A part of cluster {name.rstrip('ab')}" if test.level == "part" else f"The lineage of {name}"
        text, leaves = f"{what}{description} is {abundance_in_words(test)}.", tuple(map(int, str(test.leaves).split()))
        yield Finding(text, "explore", _places(results, name.split(" + ")), leaves)
    for test in shifted.drop_duplicates("marker").head(_MOST_LISTED // 2 + 1).itertuples():
        n_more = (shifted["marker"] == test.marker).sum() - 1
        more = f" It also changes in {n_more} other population{'s' * int(n_more > 1)}." if n_more else ""
        text = f"In {_title(results, str(test.cluster))}, {state_in_words(test)}.{more}"
        yield Finding(text, "explore", _places(results, [str(test.cluster)]))
