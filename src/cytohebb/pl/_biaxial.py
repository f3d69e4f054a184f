"""Two channels against each other, as in gating software."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from anndata import AnnData
from numpy.typing import NDArray
from scipy import sparse

from .._panel.channels import find_channel
from .._store.groups import cell_weights, channel_values, read_groups
from .._store.labels import UNASSIGNED
from .._store.scales import find_scale
from .._store.thresholds import THRESHOLD, read_thresholds
from .._utils.arguments import require_cells
from . import _style as style

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_PIXELS = 220
_AS_PIXELS: dict[str, Any] = {"aspect": "auto", "interpolation": "nearest"}
_CONTOUR_SHARES = (0.9, 0.5)


def biaxial(
    adata: AnnData,
    x: str,
    y: str,
    *,
    color: str | None = None,
    groups: Any | Sequence[Any] | None = None,
    thresholds: bool = False,
    layer: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the density of cells over two channels, with ticks in the channels' original units.

    Every cell is counted, in a sketch with its weight. The outermost 0.01% on each side are drawn on the edge.

    Parameters
    ----------
    adata
        The cells.
    x, y
        The channels, named as people say them.
    color
        A column of ``obs`` with clusters or gates. Each spot takes the colour of the group that has most cells there,
        and is stronger where they are denser.
    groups
        Colour only these groups, over the other cells in grey, with contours around 50% and 90% of each.
    thresholds
        Draw where the two markers turn positive.
    layer
        Take the values from this layer and not from ``X``.
    ax
        Where to draw. By default, in a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes. Their coordinates are the values of ``X`` or of the layer.

    Examples
    --------
    >>> import cytohebb as ch
    >>> adata = ch.datasets.marrow_simulated(2_000)
    >>> ch.pp.arcsinh(adata, cofactor=5)
    >>> ch.tl.rhlc(adata)
    >>> ax = ch.pl.biaxial(adata, "CD4", "CD8", color="rhlc", groups=[0, 1])
    """
    require_cells(adata)
    adata = style.cells_to_show(adata, color) if color else adata
    columns = [find_channel(adata, name) for name in (x, y)]
    values = [channel_values(adata, column, layer) for column in columns]
    finite = np.isfinite(values[0]) & np.isfinite(values[1])
    if not finite.any():
        raise ValueError(f"No cell has finite values of both {x} and {y}. Check the filter, or choose other channels.")
    if color is None and groups is not None:
        raise ValueError("groups picks among the values of a column of obs. Name that column with color=.")
    codes, names, shown = _groups_to_show(adata, color, groups) if color else (np.empty(0, dtype=np.int64), [], [])

    limits = [style.shown_range(each) for each in values]
    pixels, weights = pixels_of([each[finite] for each in values], limits), cell_weights(adata)[finite]
    ax = style.new_axes(ax, 4.6 + (style.legend_inches(shown) if shown else 0), 4.4)
    placed = draw_density(ax, pixels, weights, limits, in_grey=color is not None)
    if color is not None:
        counts = sparse.csr_matrix((weights, (codes[finite], pixels)), shape=(len(names), _PIXELS**2))
        counts = counts[[names.index(name) for name in shown]].toarray().reshape(-1, _PIXELS, _PIXELS)
        palette = style.group_colors(adata, color)
        colors = {name: palette[name] for name in shown}
        _paint(ax, counts, colors, placed)
        if groups is not None:
            for group_counts, group_color in zip(counts, colors.values(), strict=True):
                _outline(ax, group_counts, group_color, placed)
        style.color_legend(ax, colors, color)
    if thresholds:
        for line, place in zip(
            (ax.axvline, ax.axhline), read_thresholds(adata, np.array(columns), layer)[THRESHOLD], strict=True
        ):
            line(place, color="0.1", linewidth=0.7, linestyle="--")
    for axis, column, span in zip((ax.xaxis, ax.yaxis), columns, limits, strict=True):
        style.original_units(axis, find_scale(adata, column, layer), span)
        axis.set_label_text(str(adata.var_names[column]), fontsize=style.FONT_SIZE + 1, **style.LITERAL)
    return ax


def pixels_of(values: Sequence[np.ndarray], limits: list[tuple[float, float]]) -> NDArray[np.int64]:
    """Return each cell's pixel, from its two finite values."""
    across, up = (
        np.clip((each - low) / (high - low) * _PIXELS, 0, _PIXELS - 1).astype(np.int64)
        for each, (low, high) in zip(values, limits, strict=True)
    )
    return up * _PIXELS + across


def draw_density(
    ax: Axes, pixels: np.ndarray, weights: np.ndarray, limits: list[tuple[float, float]], *, in_grey: bool = False
) -> dict[str, Any]:
    """Draw the cells, and return the arguments that put another image in the same place."""
    placed: dict[str, Any] = {"extent": (*limits[0], *limits[1]), "origin": "lower"}
    density = _shade(np.bincount(pixels, weights, _PIXELS**2).reshape(_PIXELS, _PIXELS))
    colors, low, high = ("Greys", -0.4, 1.9) if in_grey else ("turbo", -0.05, 1.05)
    ax.imshow(density, cmap=colors, vmin=low, vmax=high, **placed, **_AS_PIXELS)
    return placed


def _groups_to_show(adata: AnnData, color: str, groups: Any) -> tuple[NDArray[np.int64], list[str], list[str]]:
    style.refuse_too_many(adata, color)
    codes, names = read_groups(adata, color)
    if groups is None:
        return codes, names, [name for name in names if name != UNASSIGNED] or names
    shown = list(dict.fromkeys(map(str, [groups] if np.isscalar(groups) else groups)))
    if not shown or set(shown) - set(names):
        raise KeyError(f"groups={groups!r} must name groups of obs[{color!r}]. Choose among {names}.")
    return codes, names, shown


def _shade(counts: np.ndarray) -> np.ndarray:
    """Return the logarithm of the smoothed density from 0 to 1, and NaN where there is no cell."""
    from scipy.ndimage import gaussian_filter

    level = np.log1p(gaussian_filter(counts.astype(float), 1.5))
    # The zeros of mass cytometry pile up in a few pixels, which would take the whole colour scale.
    top = np.quantile(level[counts > 0], 0.99) if counts.any() else 1
    return np.where(counts > 0, np.minimum(level / top, 1), np.nan)


def _paint(ax: Axes, counts: np.ndarray, colors: dict[str, str], placed: dict[str, Any]) -> None:
    """Give each pixel the colour of the densest group that has a cell in it, and number the groups' patches."""
    from matplotlib.colors import to_rgba_array
    from scipy.ndimage import gaussian_filter

    density = gaussian_filter(counts, (0, 2.5, 2.5))
    image = to_rgba_array(list(colors.values()))[(density * (counts > 0)).argmax(axis=0)]
    image[..., 3] = np.nan_to_num(0.55 + 0.45 * _shade(counts.sum(axis=0)))
    ax.imshow(image, **placed, **_AS_PIXELS)

    # Dozens of colours cannot be matched to a legend by eye. Longer names would hide the cells.
    if max(map(len, colors)) > 3:
        return
    leader, taken = density.argmax(axis=0), np.zeros((_PIXELS, _PIXELS), dtype=bool)
    box = {"boxstyle": "round,pad=0.12", "facecolor": "white", "alpha": 0.75, "linewidth": 0}
    for number, name in enumerate(colors):
        own = density[number] * (leader == number) * ~taken
        if own.max() > 0.1 * density[number].max():
            up, across = divmod(int(own.argmax()), _PIXELS)
            taken[max(up - 8, 0) : up + 8, max(across - 11, 0) : across + 11] = True
            place = (across + 0.5) / _PIXELS, (up + 0.5) / _PIXELS
            ax.text(*place, name, transform=ax.transAxes, ha="center", va="center", bbox=box, **style.TEXT)


def _outline(ax: Axes, counts: np.ndarray, color: str, placed: dict[str, Any]) -> None:
    from matplotlib.colors import to_rgb
    from scipy.ndimage import gaussian_filter

    if not counts.any():
        return
    density = gaussian_filter(counts, 4)
    levels = np.quantile(density, 1 - np.array(_CONTOUR_SHARES), weights=counts, method="inverted_cdf")
    darker = tuple(0.6 * part for part in to_rgb(color))
    ax.contour(density, np.unique(levels), colors=[darker], linewidths=0.8, **placed)
