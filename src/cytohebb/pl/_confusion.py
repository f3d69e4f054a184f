"""How the cells of each gate are spread over the clusters."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

import numpy as np
from anndata import AnnData

from .._store.groups import cross_counts
from .._store.labels import UNASSIGNED
from .._utils.arguments import check_choice
from ._style import FONT_SIZE, TEXT, cells_to_show, group_colors, name_ticks, new_axes, refuse_too_many, text_inches

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_CELL_INCHES = 0.21
_LEAST_PRINTED = 5


def confusion(
    adata: AnnData,
    truth: str,
    clusters: str,
    *,
    normalize: Literal["gate", "cluster"] = "gate",
    ax: Axes | None = None,
) -> Axes:
    """Draw the overlap of gates and clusters, with each cluster beside the others of its main gate.

    Parameters
    ----------
    adata
        The cells.
    truth
        The column of ``obs`` with the gates. Cells without one have the row "no gate".
    clusters
        The column of ``obs`` with the clusters.
    normalize
        With "gate", each row adds up to 100% and shows how a gate is split. With "cluster", each column does, and shows
        what a cluster mixes.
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
    >>> ax = ch.pl.confusion(adata, truth="gate", clusters="rhlc")
    """
    check_choice("normalize", normalize, ("gate", "cluster"))
    refuse_too_many(adata, truth, clusters)
    adata = cells_to_show(adata, clusters)
    counts = cross_counts(adata, truth, clusters)
    counts = counts.loc[sorted(counts.index, key=lambda gate: (gate == UNASSIGNED, -counts.loc[gate].sum()))]
    gated = counts.to_numpy() * (counts.index != UNASSIGNED)[:, None]
    main_gate = np.where(gated.any(axis=0), gated.argmax(axis=0), len(counts))
    counts = counts.iloc[:, np.lexsort((-gated.max(axis=0), main_gate))]
    percent = 100 * counts.to_numpy() / counts.to_numpy().sum(axis=1 if normalize == "gate" else 0, keepdims=True)

    n_gates, n_clusters = counts.shape
    width = _CELL_INCHES * max(n_clusters, 6) + text_inches(counts.index) + 1.6
    ax = new_axes(ax, width, _CELL_INCHES * max(n_gates, 6) + text_inches(counts.columns) + 0.7)
    image = ax.imshow(percent, aspect="auto", cmap="Blues", vmin=0, vmax=100, interpolation="nearest")
    for row, column in np.argwhere(percent >= _LEAST_PRINTED):
        share = percent[row, column]
        color = "white" if share > 55 else "black"
        ax.text(column, row, f"{share:.0f}", ha="center", va="center", fontsize=6, color=color, in_layout=False)
    gate_colors, cluster_colors = group_colors(adata, truth), group_colors(adata, clusters)
    ax.barh(range(n_gates), 0.4, height=1, left=-1, color=[gate_colors[name] for name in counts.index])
    ax.bar(range(n_clusters), 0.4, width=1, bottom=n_gates - 0.4, color=[cluster_colors[n] for n in counts.columns])
    name_ticks(ax.yaxis, ["no gate" if name == UNASSIGNED else name for name in counts.index])
    name_ticks(ax.xaxis, counts.columns, rotation=90 if text_inches(counts.columns) > _CELL_INCHES * 0.9 else 0)
    ax.set(xlim=(-1, n_clusters - 0.5), ylim=(n_gates, -0.5))
    ax.set_xlabel(clusters, **TEXT)
    ax.set_ylabel(truth, **TEXT)
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    bar = ax.figure.colorbar(image, ax=ax, shrink=min(1, 10 / n_gates), aspect=14, pad=0.02, anchor=(0, 1))
    bar.set_label(f"% of the {normalize}", fontsize=FONT_SIZE)
    bar.ax.tick_params(labelsize=FONT_SIZE)
    return ax
