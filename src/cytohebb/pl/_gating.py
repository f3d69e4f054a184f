"""A population's chain of gates."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from anndata import AnnData

from .._panel.channels import antigen_names
from .._store.gating import chain_of, read_gating
from .._store.groups import cell_weights, is_clean
from .._store.scales import find_scale
from .._utils.layers import dense_block
from ..io._gating.shapes import in_polygon
from . import _style as style
from ._biaxial import draw_density, pixels_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def gating(adata: AnnData, population: Any, *, key: str = "gating", ax: Axes | None = None) -> Figure:
    """Draw a population's gates from left to right, each over the cells that reach it, in the instrument's units.

    Parameters
    ----------
    adata
        The cells, after :func:`cytohebb.tl.gating`.
    population
        Its name or number.
    key
        The ``key_added`` of the gating.
    ax
        The axes whose place the panels take. By default they fill a new figure.

    Returns
    -------
    matplotlib.figure.Figure
        The figure.

    Examples
    --------
    >>> import cytohebb as ch
    >>> adata = ch.datasets.marrow_simulated(5_000)
    >>> ch.pp.arcsinh(adata, cofactor=5)
    >>> ch.tl.gating(adata, "gate")
    >>> figure = ch.pl.gating(adata, "Naive CD8+ T")
    """
    gates, summary = read_gating(adata, key)
    if (name := str(population)) not in summary.index:
        raise KeyError(f"There are no gates for {population!r}. Choose among {list(summary.index)}.")
    scores: Any = summary.loc[name]
    chain, weights, antigens = chain_of(gates, int(scores["gate"])), cell_weights(adata), antigen_names(adata)
    rows = np.flatnonzero(is_clean(adata))
    panels = style.new_panels(ax, len(chain), 4, 3.1, 3.0)
    for number, (panel, gate) in enumerate(zip(panels, chain, strict=True)):
        values = dense_block(adata.X, None, gate.columns)
        limits = [style.shown_range(each) for each in values.T]  # of all cells, so that negatives keep their place
        shown = rows[np.isfinite(values).all(axis=1)[rows]]
        draw_density(panel, pixels_of(list(values[shown].T), limits), weights[shown], limits)
        panel.fill(*gate.corners.T, fill=False, edgecolor="black", linewidth=1.2)
        panel.set(xlim=limits[0], ylim=limits[1])
        for axis, column, span in zip((panel.xaxis, panel.yaxis), gate.columns, limits, strict=True):
            style.original_units(axis, find_scale(adata, column), span, n_labels=6)
            axis.set_label_text(antigens[column], fontsize=style.FONT_SIZE + 1, **style.LITERAL)
            axis.labelpad = 0
        inside = rows[in_polygon(list(values[rows].T.astype(float)), gate.corners)]
        title = (
            f"{weights[inside].sum() / max(weights[rows].sum(), 1e-12):.1%} of {'the last' if number else 'all cells'}"
        )
        if gate is chain[-1]:
            title = f"{style.shorten(name)[:18]}: purity {scores['purity']:.0%}, yield {scores['yield']:.0%}"
        panel.set_title(title, **style.TEXT)
        rows = inside
    return panels[0].figure.figure
