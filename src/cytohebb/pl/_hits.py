"""The samples behind each difference."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pandas as pd
from anndata import AnnData

from .._panel.channels import find_channel
from .._store.groups import cell_weights, cross_counts, read_samples, value_per_group, without_discarded
from .._utils.arguments import check_whole
from ..get._state import LEAST_CELLS, read_states
from . import _style as style
from ._differences import read_tests

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_UNITS = {"abundance": "% of cells", "median": "Median", "positive": "% positive"}


def hits(adata: AnnData, table: pd.DataFrame, *, n: int = 12, ax: Axes | None = None) -> Figure:
    """Draw the first rows of a table of tests, with a dot for each sample and lines that join those of one donor.

    Parameters
    ----------
    adata
        The cells or the tally that were tested.
    table
        From :func:`cytohebb.get.differential_abundance` or :func:`cytohebb.get.differential_state`, or some of its
        rows. Its ``attrs`` say which columns of ``obs`` were compared.
    n
        The most rows to draw, up to 60.
    ax
        The axes whose place the panels take. By default they fill a new figure.

    Returns
    -------
    matplotlib.figure.Figure
        The figure.

    Examples
    --------
    >>> import cytohebb as ch
    >>> table = ch.get.differential_state(adata, "rhlc", "condition", paired="donor")  # doctest: +SKIP
    >>> figure = ch.pl.hits(adata, table[table["fdr"] < 0.05])  # doctest: +SKIP
    """
    tests, asked = read_tests(adata, table, 1), table.attrs
    if "clusters" not in asked:
        raise ValueError("table has lost its attrs, as it does in a file. Pass the table that the test returned.")
    tests = tests.drop_duplicates(["label", "statistic"]).head(check_whole("n", n, 1, 60))
    adata = without_discarded(adata, asked["clusters"])
    counts = cross_counts(adata, asked["by"], asked["clusters"], of_samples=True)
    conditions = value_per_group(adata, asked["by"], asked["condition"])
    levels = list(pd.Categorical(conditions).remove_unused_categories().categories)
    levels.sort(key=lambda level: level != tests["reference"].iloc[0])
    is_measure = tests["reference"].iloc[0] == "trend" and len(levels) > 6
    places = conditions.astype(object).map(float if is_measure else dict(zip(levels, range(len(levels)), strict=True)))
    donors = value_per_group(adata, asked["by"], asked["paired"]) if asked["paired"] else None
    panels = style.new_panels(ax, len(tests), 6, 1.9, 2.2)
    for panel, test in zip(panels, cast("Any", tests.itertuples()), strict=True):
        points = pd.DataFrame({"x": places.astype(float), "y": _values(adata, counts, test), "donor": donors}).dropna(
            subset=["x", "y"]
        )
        for _, own in points.groupby("donor", observed=True):
            panel.plot(own.groupby("x")["y"].mean(), color="0.7", linewidth=0.7, zorder=1)
        jitter = 0 if donors is not None or is_measure else np.linspace(-0.15, 0.15, len(points))
        colors = np.where(points["x"] == points["x"].min(), "0.35", "#D55E00" if test.effect > 0 else "#0072B2")
        panel.scatter(points["x"] + jitter, points["y"], c=colors, s=14, linewidth=0, zorder=2)
        if not is_measure:
            panel.set_xticks(range(len(levels)), [str(level)[:12] for level in levels], **style.LITERAL)
            panel.set_xlim(-0.5, len(levels) - 0.5)
            panel.tick_params(axis="x", labelrotation=30 * (len(levels) > 2))
        panel.locator_params(axis="y", nbins=4)
        title = f"{str(test.label)[:26]}\n{_UNITS[str(test.statistic)]}, FDR {test.fdr:.1g}"
        panel.set_title(title, fontsize=style.FONT_SIZE - 1, pad=1, **style.LITERAL)
    return panels[0].figure.figure


def _values(adata: AnnData, counts: pd.DataFrame, test: Any) -> pd.Series:
    """Return what was tested, for each sample."""
    key, by = str(counts.columns.name), str(counts.index.name)
    if getattr(test, "level", "") == "part":
        inside = adata.obs[f"{key}_leaf"].isin(list(map(int, test.leaves.split())))
        return 100 * np.bincount(read_samples(adata, by)[0], inside * cell_weights(adata)) / counts.sum(axis=1)
    is_lineage = getattr(test, "level", "") == "lineage"
    members = np.array(
        [f" + {name} + " in f" + {test.cluster} + " if is_lineage else name == test.cluster for name in counts]
    )
    if test.statistic == "abundance":
        return 100 * counts.loc[:, members].sum(axis=1) / counts.sum(axis=1)
    states = read_states(adata, key, counts, np.array([find_channel(adata, test.marker)]), np.array([test.threshold]))
    sizes, medians, positives, _ = (each[members, 0].sum(axis=0) for each in states)
    sums = medians if test.statistic == "median" else 100 * positives
    return pd.Series(sums / np.where(sizes >= LEAST_CELLS, sizes, np.nan), counts.index)
