"""The marker levels of all clusters."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from anndata import AnnData

from .._graph.matrix import clustered_on
from .._panel.channels import select_channels
from .._store.groups import group_medians, group_sizes, is_sizeable, read_groups
from .._store.thresholds import THRESHOLD, read_thresholds
from ._style import FONT_SIZE, TEXT, cells_to_show, group_colors, name_ticks, new_axes, refuse_too_many, text_inches

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_CELL_INCHES = 0.19
# The widths of the side panels, in cells
_TREE, _BARS = 4.0, 5.0


def heatmap(
    adata: AnnData,
    clusters: str,
    *,
    markers: str | Sequence[str] | None = None,
    layer: str | None = None,
    scale: bool = False,
    dendrogram: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Draw each cluster's median markers, with its size and a dendrogram.

    A dot marks a median above the marker's threshold. Tiny clusters do not set the range of the colours.
    For a sketch, medians and sizes estimate the cells that it was drawn from.

    Parameters
    ----------
    adata
        The cells, transformed.
    clusters
        The column of ``obs`` with the clusters, populations or gates.
    markers
        The channels. By default those that the clustering used, or else all markers.
    layer
        Take the values from this layer and not from ``X``. By default the one that the clustering used.
    scale
        Stretch each marker from its lowest to its highest cluster. This brings out dim markers, and also noise.
    dendrogram
        Order the clusters by average linkage of their unscaled medians, and draw the tree.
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
    >>> ch.pp.arcsinh(adata, cofactor=5)
    >>> ch.tl.rhlc(adata)
    >>> ax = ch.pl.heatmap(adata, "rhlc")
    """
    refuse_too_many(adata, clusters)
    adata = cells_to_show(adata, clusters)
    markers, layer = clustered_on(adata, clusters, markers, layer)
    codes, labels = read_groups(adata, clusters)
    columns = select_channels(adata, markers)
    levels = group_medians(adata, codes, pd.Index(labels), columns, layer)
    names, sizes = levels.columns, pd.Series(group_sizes(adata, codes), index=levels.index)
    n_rows, n_columns = levels.shape
    width = _CELL_INCHES * (n_columns + _TREE + _BARS + 1) + text_inches(levels.index) + 1.7
    ax = new_axes(ax, width, _CELL_INCHES * max(n_rows, 6) + text_inches(names) + 0.5)

    left = -1.7
    if dendrogram and n_rows > 1:
        levels = levels.iloc[_draw_tree(ax, levels, right=left)]
        left -= _TREE
    positives = np.argwhere(levels.to_numpy() > read_thresholds(adata, columns, layer)[THRESHOLD].to_numpy())
    is_large = is_sizeable(sizes[levels.index].to_numpy())
    if scale:
        levels = (
            (levels - levels[is_large].min()) / (levels[is_large].max() - levels[is_large].min()).replace(0, 1)
        ).clip(0, 1)
    limits = np.nan_to_num([levels[is_large].min(axis=None), levels[is_large].max(axis=None)])
    image = ax.imshow(levels, aspect="auto", cmap="viridis", interpolation="nearest", clim=limits)
    ax.scatter(positives[:, 1], positives[:, 0], s=3, color="white", linewidth=0)

    colors, rows, sizes = group_colors(adata, clusters), np.arange(n_rows), sizes[levels.index]
    row_colors = [colors[name] for name in levels.index]
    ax.barh(rows, 0.8, height=1, left=-1.5, color=row_colors)
    ax.barh(rows, _BARS * sizes / sizes.max(), height=0.8, left=n_columns - 0.3, color=row_colors)
    for row, (size, percent) in enumerate(zip(sizes, 100 * sizes / sizes.sum(), strict=True)):
        label = f"{size:,} ({percent:.{1 if percent >= 0.1 else 2}f}%)"
        ax.text(n_columns + _BARS + 4.7, row, label, ha="right", va="center", fontsize=FONT_SIZE - 1)
    ax.text(n_columns + _BARS + 4.7, -0.8, "Cells", ha="right", fontsize=FONT_SIZE)
    name_ticks(ax.xaxis, names, rotation=90)
    name_ticks(ax.yaxis, levels.index)
    ax.set(xlim=(left - 0.1, n_columns + _BARS + 4.9), ylim=(n_rows - 0.5, -0.5))
    ax.set_ylabel(clusters, **TEXT)
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    bar = ax.figure.colorbar(image, ax=ax, shrink=min(1, 10 / n_rows), aspect=14, pad=0.02, anchor=(0, 1))
    bar.set_label("Median, scaled" if scale else "Median", fontsize=FONT_SIZE)
    bar.ax.tick_params(labelsize=FONT_SIZE)
    return ax


def _draw_tree(ax: Axes, levels: pd.DataFrame, right: float) -> list[int]:
    """Draw the dendrogram with its leaves at ``right``, and return their order."""
    from matplotlib.collections import LineCollection
    from scipy.cluster import hierarchy

    links = hierarchy.linkage(np.nan_to_num(levels), "average", optimal_ordering=True)
    tree = hierarchy.dendrogram(links, no_plot=True)
    # scipy puts the leaves at 5, 15, 25, ...
    heights, rows = np.array(tree["dcoord"]), (np.array(tree["icoord"]) - 5) / 10
    lines = np.stack([right - _TREE * heights / (heights.max() or 1), rows], axis=-1)
    ax.add_collection(LineCollection(list(lines), color="0.3", linewidth=0.7))
    return list(tree["leaves"])
