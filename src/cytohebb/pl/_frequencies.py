"""The abundance of clusters in samples and conditions."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from anndata import AnnData

from .. import get
from .._store.groups import read_samples, value_per_group
from .._store.labels import UNASSIGNED
from . import _style as style

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def frequencies(
    adata: AnnData, clusters: str, *, condition: str | None = None, by: str = "sample", ax: Axes | None = None
) -> Axes:
    """Draw what each sample is made of, or each cluster's abundance by condition.

    Parameters
    ----------
    adata
        The cells.
    clusters
        The column of ``obs`` with the clusters, populations or gates.
    condition
        The column of ``obs`` with each sample's condition. Each cluster then has a row, with a dot for each sample and
        a line at each condition's median. Without it, each sample is a stacked bar.
    by
        The column of ``obs`` with the samples.
    ax
        Where to draw. By default, in a new figure that is sized to fit.

    Returns
    -------
    matplotlib.axes.Axes
        The axes.

    Examples
    --------
    >>> import cytohebb as ch
    >>> adata = ch.datasets.marrow_simulated(2_000)
    >>> adata.obs["sample"] = ["a", "b", "c", "d"] * 500
    >>> adata.obs["condition"] = ["before", "after"] * 1_000
    >>> ax = ch.pl.frequencies(adata, "gate", condition="condition")
    """
    style.refuse_too_many(adata, clusters, condition or by)
    percent = 100 * get.frequencies(adata, clusters, by=by, sheet=False)
    return _stacked(adata, percent, ax) if condition is None else _by_condition(adata, percent, condition, ax)


def _stacked(adata: AnnData, percent: pd.DataFrame, ax: Axes | None) -> Axes:
    from matplotlib.collections import PolyCollection

    clusters, names = str(percent.columns.name), list(percent.columns)
    rows = max(len(percent), 14)
    width = 5.5 + style.text_inches(percent.index) + style.legend_inches(names, rows)
    ax = style.new_axes(ax, width, 0.9 + max(0.2 * len(percent), 0.155 * min(len(names), rows)))
    colors = style.group_colors(adata, clusters)
    ends = percent.cumsum(axis=1)
    # One collection for each cluster: thousands of single bars take seconds to draw.
    heights = np.arange(len(percent))[:, None] + [-0.4, -0.4, 0.4, 0.4]
    for name in names:
        start, end = ends[name] - percent[name], ends[name]
        corners = np.stack([np.column_stack([start, end, end, start]), heights], axis=-1)
        ax.add_collection(PolyCollection(list(corners), facecolor=colors[name], linewidth=0, label=name))
    style.name_ticks(ax.yaxis, percent.index)
    ax.set(xlim=(0, 100), ylim=(len(percent) - 0.5, -0.5))
    ax.set_xlabel("% of cells", **style.TEXT)
    ax.spines[["top", "right"]].set_visible(False)
    style.color_legend(ax, {name: colors[name] for name in names}, clusters, rows=rows)
    return ax


def _by_condition(adata: AnnData, percent: pd.DataFrame, condition: str, ax: Axes | None) -> Axes:
    conditions = value_per_group(adata, str(percent.index.name), condition)
    conditions = conditions.astype(object).map(str, na_action="ignore").fillna(UNASSIGNED).replace("", UNASSIGNED)
    levels, n_rows = read_samples(adata, condition)[1], percent.shape[1]
    width = 5.5 + style.text_inches(percent.columns) + style.legend_inches(levels)
    ax = style.new_axes(ax, width, 0.9 + n_rows * min(0.11 * len(levels) + 0.04, 0.7))
    colors, lane = style.group_colors(adata, condition), 0.8 / len(levels)
    for number, level in enumerate(levels):
        shares = percent[conditions == level].to_numpy()
        middles = np.arange(n_rows) - 0.4 + lane * (number + 0.5)
        spread = lane * np.linspace(-0.3, 0.3, len(shares) + 2)[1:-1, None]
        ax.scatter(shares, middles + spread, s=11, color=colors[level], alpha=0.8, linewidth=0, clip_on=False)
        ax.vlines(np.median(shares, axis=0), middles - lane / 2, middles + lane / 2, color="0.1", linewidth=1)
    for row in range(0, n_rows, 2):
        ax.axhspan(row - 0.5, row + 0.5, color="0.95", linewidth=0, zorder=0)
    # Logarithmic, so that equal fold changes look equal, but with a place for 0
    values = percent.to_numpy()
    least = 10 ** np.floor(np.log10(min(values[values > 0].min(), 10)))
    ax.set_xscale("symlog", linthresh=least, linscale=0.4)
    ax.xaxis.set_major_formatter("{x:g}")
    ax.set(xlim=(least if values.all() else 0, 100), ylim=(n_rows - 0.5, -0.5), axisbelow=True)
    ax.grid(visible=True, axis="x", color="0.85", linewidth=0.5)
    style.name_ticks(ax.yaxis, percent.columns)
    ax.set_xlabel("% of the sample's cells", **style.TEXT)
    ax.set_ylabel(str(percent.columns.name), **style.TEXT)
    ax.spines[["top", "right"]].set_visible(False)
    style.color_legend(ax, {level: colors[level] for level in levels}, condition)
    return ax
