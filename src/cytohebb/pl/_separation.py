"""Valleys between populations: the map of all of them, or the profile of one."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .. import tl
from .._store.versions import read_entry
from ._style import FONT_SIZE, TEXT, color_legend, group_colors, new_axes, refuse_too_many, shorten

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LINES: dict[str, dict[str, Any]] = {
    "continuum": {"color": "#B2182B", "linewidth": 2.6},
    "valley": {"color": "#2166AC", "linewidth": 1.2},
    "separate": {"color": "0.8", "linewidth": 0.7},
    "unclear": {"color": "#E08214", "linewidth": 0.9, "linestyle": "--"},
}


def separation(
    adata: AnnData,
    groups: str,
    *,
    pair: tuple[str, str] | None = None,
    stored: str | None = None,
    ax: Axes | None = None,
    **options: Any,
) -> Axes:
    """Draw which populations are joined by a continuum, or the profile between two of them.

    The valleys are measured anew by :func:`cytohebb.tl.separation`. The map leaves its table in
    ``adata.uns["separation"]``, and a profile in ``adata.uns["separation_pair"]``.

    Parameters
    ----------
    adata
        Cells x channels, transformed, with the cells between the gates.
    groups
        A column of ``obs``: clusters or manual gates.
    pair
        Two of its names, to draw their profile and not the map.
    stored
        The ``key_added`` of an earlier measurement of these groups, to draw its map without measuring again.
    ax
        Where to draw. By default, in a new figure.
    **options
        For :func:`cytohebb.tl.separation`, such as ``markers``.

    Returns
    -------
    matplotlib.axes.Axes
        The axes.

    Examples
    --------
    >>> import cytohebb as ch
    >>> adata = ch.datasets.rings()
    >>> ax = ch.pl.separation(adata, "gate")
    """
    refuse_too_many(adata, groups)
    if stored is not None:
        entry = read_entry(adata, stored)
        if pair or options or "pairs" not in entry or entry["params"]["groups"] != groups:
            raise ValueError(
                f"stored={stored!r} must name a result of ch.tl.separation for {groups!r}, and come alone."
            )
        return _draw_map(ax, entry["pairs"], group_colors(adata, groups))
    key = "separation" if pair is None else "separation_pair"
    tl.separation(adata, groups, pairs=None if pair is None else [pair], key_added=key, **options)
    colors = group_colors(adata, groups)
    if pair is None:
        return _draw_map(ax, adata.uns[key]["pairs"], colors)
    return _draw_profile(new_axes(ax, 6.5, 3), adata.uns[key], colors, groups)


def _draw_map(ax: Axes | None, pairs: pd.DataFrame, colors: dict[str, str]) -> Axes:
    import igraph
    from matplotlib.lines import Line2D
    from matplotlib.patheffects import withStroke

    sizes = dict(zip([*pairs["a"], *pairs["b"]], [*pairs["n_a"], *pairs["n_b"]], strict=True))
    number = {name: place for place, name in enumerate(sizes)}
    ends = [(number[a], number[b]) for a, b in zip(pairs["a"], pairs["b"], strict=True)]
    layout = igraph.Graph(len(sizes), ends).layout_kamada_kawai(weights=(1 + pairs["depth"]).tolist())
    places = np.array(layout.coords)
    side = 3.5 + 0.75 * np.sqrt(len(sizes))
    ax = new_axes(ax, side + 1.2, side)
    for (a, b), verdict in zip(ends, pairs["verdict"], strict=True):
        ax.plot(*places[[a, b]].T, zorder=1 + _LINES[verdict]["linewidth"] / 10, **_LINES[verdict])
    areas = 30 + 350 * np.sqrt(np.array(list(sizes.values())) / max(sizes.values()))
    ax.scatter(places[:, 0], places[:, 1], s=areas, c=[colors[name] for name in sizes], edgecolors="white", zorder=2)
    halo = [withStroke(linewidth=2.5, foreground="white")]
    for name, place, area in zip(sizes, places, areas, strict=True):
        above: dict[str, Any] = {
            "xytext": (0, np.sqrt(area) / 2 + 1),
            "textcoords": "offset points",
            "ha": "center",
            "va": "bottom",
        }
        ax.annotate(shorten(name), place, path_effects=halo, **above, **TEXT)
    handles = [Line2D([], [], label=verdict, **style) for verdict, style in _LINES.items()]
    ax.legend(handles=handles, loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize=FONT_SIZE)
    ax.margins(0.1)
    ax.set_axis_off()
    return ax


def _draw_profile(ax: Axes, result: dict[str, Any], colors: dict[str, str], groups: str) -> Axes:
    row, edges, counts = result["pairs"].iloc[0], result["edges"][0], result["counts"][0]
    layers = {row["a"]: colors[row["a"]], row["b"]: colors[row["b"]]}
    if counts[2].any():
        layers["in no group"] = "0.75"
    tops = np.cumsum(counts, axis=0)
    for top, layer, color in zip(tops, counts, layers.values(), strict=False):
        ax.stairs(top, edges, baseline=top - layer, fill=True, color=color)
    limits = f"{row['depth_low']:.2f} to {row['depth_high']:.2f}"
    ax.set_title(f"{row['verdict'].capitalize()}: depth {row['depth']:.2f} ({limits})", loc="left", **TEXT)
    ax.set_xlabel("Distance from the curved border" if row["curved"] else "Position along the discriminant", **TEXT)
    ax.set_ylabel("Cells", **TEXT)
    ax.spines[["top", "right"]].set_visible(False)
    color_legend(ax, layers, groups)
    return ax
