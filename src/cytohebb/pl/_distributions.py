"""Marker distributions, for spotting batch effects."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from anndata import AnnData

from .._panel.channels import select_channels
from .._store.groups import cell_weights, channel_values, read_samples
from .._store.scales import find_scale
from . import _style as style

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_N_BINS = 64


def distributions(
    adata: AnnData,
    by: str,
    *,
    markers: str | Sequence[str] | None = None,
    layer: str | None = None,
    ax: Axes | None = None,
) -> Figure:
    """Draw each marker's distribution in each batch or sample. A peak that moves between batches is a batch effect.

    The height is the square root of the density, which keeps small peaks visible beside the negative one.

    Parameters
    ----------
    adata
        The cells, transformed.
    by
        The column of ``obs`` with the batches or samples.
    markers
        The channels. By default all markers.
    layer
        Take the values from this layer and not from ``X``.
    ax
        The axes whose place the panels take. By default they fill a new figure.

    Returns
    -------
    matplotlib.figure.Figure
        The figure.

    Examples
    --------
    >>> import cytohebb as ch
    >>> adata = ch.datasets.marrow_simulated(2_000)
    >>> ch.pp.arcsinh(adata, cofactor=5)
    >>> adata.obs["batch"] = ["first", "second"] * 1_000
    >>> figure = ch.pl.distributions(adata, "batch", markers=["CD3", "CD19"])
    """
    from scipy.ndimage import gaussian_filter1d

    style.refuse_too_many(adata, by)
    adata = style.cells_to_show(adata, by)
    codes, names = read_samples(adata, by)
    columns = select_channels(adata, markers)
    channel_values(adata, columns[0], layer)  # an unknown layer must not leave an empty figure behind
    weights, colors = cell_weights(adata), style.group_colors(adata, by)
    # The legend starts a row of its own and takes as many as it needs.
    n_columns = 6
    legend_rows = -(-len(names) // max(int(10 / style.legend_inches(names, len(names))), 1))
    first_spare = -(-len(columns) // n_columns) * n_columns
    panels = style.new_panels(ax, first_spare + n_columns * -(-(legend_rows + 1) // 8), n_columns, 1.8, 1.3)
    for panel, column in zip(panels, columns, strict=False):
        values = channel_values(adata, column, layer)
        low, high = style.shown_range(values)
        shown = (low <= values) & (values < high)
        bins = np.minimum((values[shown] - low) / (high - low) * _N_BINS, _N_BINS - 1).astype(np.int64)
        counts = np.bincount(codes[shown] * _N_BINS + bins, weights[shown], len(names) * _N_BINS).reshape(
            len(names), -1
        )
        shares = gaussian_filter1d(counts / np.maximum(counts.sum(axis=1, keepdims=True), 1), 0.8, axis=1)
        panel.set_prop_cycle(color=[colors[name] for name in names])
        panel.plot(low + (np.arange(_N_BINS) + 0.5) / _N_BINS * (high - low), np.sqrt(shares.T), linewidth=0.9)
        panel.set(yticks=[], xlim=(low, high), ylim=(0, None))
        panel.spines["left"].set_visible(False)
        panel.set_title(style.shorten(adata.var_names[column]), y=1, pad=2, **style.TEXT)
        style.original_units(panel.xaxis, find_scale(adata, column, layer), (low, high), n_labels=5)
    for spare in panels[len(columns) :]:
        spare.set_axis_off()
    style.color_legend(panels[first_spare], {name: colors[name] for name in names}, by, rows=legend_rows, x=0)
    return panels[0].figure.figure
