"""The k-distance curve, from which DBSCAN's radius is chosen."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from anndata import AnnData

from .._graph.finding import inherited_matrix
from .._graph.kdistance import suggest_eps
from .._utils.arguments import check_whole
from .._utils.compute import computing
from .._utils.docs import with_shared_text
from ._style import FONT_SIZE, TEXT, new_axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@with_shared_text
def kdistance(
    adata: AnnData,
    *,
    min_samples: int = 5,
    markers: str | Sequence[str] | None = None,
    layer: str | None = None,
    use_rep: str | None = None,
    n_jobs: int | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the sorted k-distances, and the ``eps`` that :func:`cytohebb.tl.dbscan` chooses with the same arguments.

    Cells to the right of the knee lie in sparse regions. A curve with no clear knee means that no one radius fits.

    Parameters
    ----------
    adata
        Cells x channels, transformed.
    min_samples
        As in DBSCAN. The curve is that of neighbour 2 x ``min_samples`` - 1, or 12 if that is more.
    {inherited}
    n_jobs
        Threads. By default as many as numba uses.
    ax
        Where to draw. By default, in a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes.

    Examples
    --------
    >>> import cytohebb as ch
    >>> ax = ch.pl.kdistance(ch.datasets.knots())
    """
    matrix = inherited_matrix(adata, markers, layer, use_rep)
    with computing(n_jobs) as workers:
        k, curve, eps = suggest_eps(matrix, check_whole("min_samples", min_samples, 1), workers)
    ax = new_axes(ax, 4.5, 3.2)
    ax.plot(np.arange(1, len(curve) + 1), curve, color="C0")
    ax.axhline(eps, color="C1", linestyle="--", linewidth=1, label=f"eps = {eps:.5g}")
    ax.set_xlabel("Cells, sorted by distance", **TEXT)
    ax.set_ylabel(f"Distance to neighbour {k}", **TEXT)
    ax.set_ylim(0, curve[-1] * 1.1)
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(frameon=False, loc="best", fontsize=FONT_SIZE)
    return ax
