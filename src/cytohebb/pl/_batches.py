"""The effect of ``pp.correct_batches``."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .._panel.channels import antigen_names
from .._store.groups import is_clean, names_of
from .._store.scales import find_scale
from .._store.versions import read_entry
from .._utils.arguments import require_cells
from .._utils.layers import dense_block
from ..core.batches import Curves
from ..core.density import smooth
from . import _style as style

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_SHOWN_CELLS, _N_BINS = 100_000, 80


def batches(adata: AnnData, *, ax: Axes | None = None) -> Figure:
    """Draw the samples and each marker before and after :func:`cytohebb.pp.correct_batches`, coloured by batch.

    The first two panels place the samples by their markers' quantiles, so that similar ones lie together. In the
    others, each batch's distribution is drawn upwards as it was, and downwards as it is now.

    Parameters
    ----------
    adata
        The corrected cells.
    ax
        The axes whose place the panels take. By default they fill a new figure.

    Returns
    -------
    matplotlib.figure.Figure
        The figure.

    Examples
    --------
    >>> import cytohebb as ch
    >>> ch.pp.correct_batches(adata)  # doctest: +SKIP
    >>> figure = ch.pl.batches(adata)  # doctest: +SKIP
    """
    require_cells(adata)
    if "after" not in (entry := read_entry(adata, "batches")):
        raise KeyError("There is no correction to draw. Run ch.pp.correct_batches(adata) first.")
    key, fitted = entry["params"].get("batch"), list(entry["batches"])
    kept = [place for place, name in enumerate(entry["params"]["markers"]) if name in adata.var_names]
    columns = [list(adata.var_names).index(entry["params"]["markers"][place]) for place in kept]
    rows = np.flatnonzero(is_clean(adata))
    rows = np.sort(np.random.default_rng(0).permutation(rows)[:_SHOWN_CELLS])
    labels = np.asarray(names_of(adata.obs[key]))[rows] if key else np.repeat(fitted, len(rows))
    palette = style.group_colors(adata, key) if key else {}
    colors = {name: palette.get(name, palette.get(f"{name}.0", "#0072B2")) for name in pd.unique(labels)}
    after = np.nan_to_num(dense_block(adata.X, rows, columns), posinf=0, neginf=0)
    before = after.copy()
    for name, *arrays in zip(fitted, entry["before"], entry["after"], strict=True):
        for column, place in enumerate(kept):
            before[labels == name, column] = Curves(*arrays).restored(after[labels == name, column], place)

    samples = adata.obs["sample"].iloc[rows].to_numpy() if "sample" in adata.obs else labels
    panels = style.new_panels(ax, len(columns) + 3, 6, 1.9, 1.7)
    _draw_samples(panels[:2], (before, after), samples, labels, colors)
    panels[2].set_axis_off()
    style.color_legend(panels[2], colors, key or "batch", rows=8, x=0)
    names = antigen_names(adata)
    for panel, column, old, new in zip(panels[3:], columns, before.T, after.T, strict=True):
        limits = style.shown_range(np.concatenate([old, new]))
        for name, color in colors.items():
            for sign, values in ((1, old), (-1, new)):
                counts, edges = np.histogram(values[labels == name], _N_BINS, limits)
                heights = np.sqrt(smooth(counts, 1) / max(int(counts.sum()), 1))  # so that small peaks show
                panel.plot((edges[1:] + edges[:-1]) / 2, sign * heights, color=color, linewidth=0.7)
        panel.set_title(style.shorten(names[column]), **style.TEXT)
        top = max(map(abs, panel.get_ylim()))
        is_first = panel is panels[3] or panels.index(panel) % 6 == 0
        panel.set_yticks([top / 2, -top / 2] * is_first, ["before", "after"] * is_first, rotation=90, va="center")
        panel.set_ylim(-top, top)
        style.original_units(panel.xaxis, find_scale(adata, column), limits, n_labels=4)
    return panels[0].figure.figure


def _draw_samples(
    panels: list[Axes], values: tuple[np.ndarray, ...], samples: np.ndarray, labels: np.ndarray, colors: dict[str, str]
) -> None:
    members: Any = pd.Series(labels).groupby([labels, samples]).indices
    profiles = [
        np.array([np.quantile(each[rows], [0.1, 0.3, 0.5, 0.7, 0.9], axis=0).ravel() for rows in members.values()])
        for each in values
    ]
    centred = [each - each.mean(axis=0) for each in profiles]
    axes = np.linalg.svd(centred[0], full_matrices=False)[2][:2]
    places = [np.pad(each @ axes.T, ((0, 0), (0, 2 - len(axes)))) for each in centred]
    reach = 1.15 * np.abs(places).max() or 1
    for panel, points, title in zip(panels, places, ("Samples before", "Samples after"), strict=True):
        panel.scatter(
            points[:, 0], points[:, 1], c=[colors[batch] for batch, _ in members], s=14, linewidth=0, alpha=0.85
        )
        panel.set(xlim=(-reach, reach), ylim=(-reach, reach), xticks=[], yticks=[])
        panel.set_title(title, **style.TEXT)
