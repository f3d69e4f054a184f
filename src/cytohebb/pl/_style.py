"""What the plots share: colours, text and axes in original units."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from itertools import cycle, islice
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .._store.groups import read_samples, without_discarded
from .._store.labels import UNASSIGNED, is_storable
from .._store.scales import Scale

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis

# Users' names are drawn as they are, whatever "$" or "_" they hold
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}
FONT_SIZE = 8
TEXT: dict[str, Any] = {"fontsize": FONT_SIZE, **LITERAL}
MAX_GROUPS = 300
GREY = "#d3d3d3"


def palette_names(adata: AnnData, key: str) -> list[str]:
    """Return the groups in the order of their colours in ``uns``."""
    column = adata.obs[key]
    is_categorical = isinstance(column.dtype, pd.CategoricalDtype)
    return [str(name) for name in column.cat.categories] if is_categorical else read_samples(adata, key)[1]


def group_colors(adata: AnnData, key: str) -> dict[str, str]:
    """Return each group's colour from scanpy's ``uns[f"{key}_colors"]``, which is set first if need be."""
    from matplotlib.colors import to_hex

    names = palette_names(adata, key)
    colors = list(adata.uns.get(f"{key}_colors", ()))
    if len(colors) < len(names):
        palette = _scanpy_palette(len(names))
        colors = [GREY if name == UNASSIGNED else to_hex(color) for name, color in zip(names, palette, strict=True)]
        if not adata.is_view and is_storable(key):
            adata.uns[f"{key}_colors"] = colors
    return {UNASSIGNED: GREY} | {name: to_hex(color) for name, color in zip(names, colors, strict=False)}


def _scanpy_palette(n_colors: int) -> list[str]:
    from matplotlib import rcParams

    palette = rcParams["axes.prop_cycle"].by_key().get("color", [])
    if len(palette) < n_colors:
        from scanpy.plotting import palettes

        palette = (
            palettes.default_20 if n_colors <= 20 else palettes.default_28 if n_colors <= 28 else palettes.default_102
        )
    return list(islice(cycle(palette), n_colors))


def refuse_too_many(adata: AnnData, *keys: str) -> None:
    """Refuse a column whose groups could not be told apart in a plot."""
    for key in keys:
        if (n_groups := len(read_samples(adata, key)[1])) > MAX_GROUPS:
            raise ValueError(
                f"obs[{key!r}] has {n_groups:,} values, and a plot can show {MAX_GROUPS}. Merge some, or plot a subset."
            )


def cells_to_show(adata: AnnData, key: str) -> AnnData:
    """Return the cells that were not discarded from ``obs[key]``, in the colours that all cells have."""
    if (kept := without_discarded(adata, key)) is not adata:
        group_colors(adata, key)
        kept = without_discarded(adata, key)  # a view takes its palette when it is made
    return kept


def shorten(name: object) -> str:
    """Cut a name that would crowd out the plot in its middle, since names tend to differ at their ends."""
    text = " ".join(str(name).split())
    return text if len(text) <= 45 else f"{text[:22]}…{text[-22:]}"


def text_inches(names: Sequence[object] | pd.Index) -> float:
    """Estimate the width of the longest name."""
    return 0.07 * max(len(shorten(name)) for name in names)


def new_axes(ax: Axes | None, width: float, height: float) -> Axes:
    """Return the user's axes, or those of a new figure of this size in inches."""
    import matplotlib.pyplot as plt

    ax = plt.subplots(figsize=(width, height), layout="constrained")[1] if ax is None else ax
    ax.grid(visible=False)
    ax.tick_params(labelsize=FONT_SIZE)
    return ax


def new_panels(ax: Axes | None, n_panels: int, n_columns: int, width: float, height: float) -> list[Axes]:
    """Return small axes of this size in a new figure, or in the place of the user's axes."""
    import matplotlib.pyplot as plt

    n_columns = min(n_columns, n_panels)
    n_rows = -(-n_panels // n_columns)
    if ax is None:
        figure = plt.figure(figsize=(width * n_columns, height * n_rows))
        # Fixed margins: a layout engine takes longer over dozens of panels than all the drawing does.
        margins = {"left": 0.55 / (width * n_columns), "bottom": 0.45 / (height * n_rows), "right": 0.985}
        grid = figure.add_gridspec(
            n_rows, n_columns, wspace=0.22, hspace=0.6, top=1 - 0.3 / (height * n_rows), **margins
        )
        panels = [figure.add_subplot(grid[number]) for number in range(n_panels)]
    else:
        ax.set_axis_off()
        places = [(n % n_columns / n_columns, 1 - (n // n_columns + 1) / n_rows) for n in range(n_panels)]
        panels = [ax.inset_axes((*place, 0.82 / n_columns, 0.65 / n_rows)) for place in places]
    for panel in panels:
        panel.grid(visible=False)
        panel.spines[["top", "right"]].set_visible(False)
        panel.tick_params(labelsize=FONT_SIZE - 1)
    return panels


def name_ticks(axis: Axis, names: Sequence[object] | pd.Index, **text: Any) -> None:
    """Put a name at 0, 1, 2, ..."""
    axis.set_ticks(np.arange(len(names)), [shorten(name) for name in names], **TEXT, **text)


def color_legend(ax: Axes, colors: dict[str, str], title: str, *, rows: int = 24, x: float = 1.01) -> None:
    """Put a legend of colours at the top of the axes, by default to their right."""
    from matplotlib.patches import Patch

    legend = ax.legend(
        [Patch(color=color) for color in colors.values()],
        [" "] * len(colors),  # filled in below, as some matplotlib versions drop a label that starts with "_"
        loc="upper left",
        bbox_to_anchor=(x, 1),
        ncols=-(-len(colors) // rows),
        frameon=False,
        fontsize=FONT_SIZE,
        handlelength=1,
        labelspacing=0.25,
        borderaxespad=0,
        alignment="left",
        title=textwrap.fill(title, 30),
    )
    legend.get_title().set(fontweight="bold", **TEXT)
    for text, name in zip(legend.get_texts(), colors, strict=True):
        text.set(text=shorten(name), **LITERAL)


def legend_inches(names: Sequence[str], rows: int = 24) -> float:
    """Estimate the width of such a legend."""
    return max((text_inches(names) + 0.45) * -(-len(names) // rows), 1)


def shown_range(values: np.ndarray) -> tuple[float, float]:
    """Return limits that a few wild events cannot stretch."""
    finite = values[np.isfinite(values)]
    if not len(finite):
        return 0, 1
    low, high = map(float, np.quantile(finite, [0.0001, 0.9999]))
    margin = 0.02 * (high - low) or 0.5
    return low - margin, high + margin


def ticks_in_units(
    scale: Scale | None, limits: tuple[float, float], n_labels: int
) -> tuple[np.ndarray, list[str], np.ndarray]:
    """Return the places and labels of 0 and the powers of ten of an axis's original units, and the places between."""
    from matplotlib.ticker import MaxNLocator

    forward, inverse = scale or (np.asarray, np.asarray)

    def within(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        places = forward(values)
        shown = (limits[0] <= places) & (places <= limits[1])
        return values[shown], places[shown]

    gap = (limits[1] - limits[0]) / (n_labels + 1)
    powers = 10.0 ** np.arange(-3, 10)
    powers = powers[forward(powers) - forward(np.zeros(1))[0] > gap]
    values, places = within(np.concatenate([-powers[::-1], [0], powers]))
    if scale is None or len(values) < 2:  # less than a decade
        if scale is None:
            values = np.asarray(MaxNLocator(n_labels // 2).tick_values(*limits))
        else:  # round numbers near evenly spaced places
            even = inverse(np.linspace(*limits, 2 * max(n_labels // 2, 2) + 1))
            units = 10 ** np.floor(np.log10(np.diff(even[::2])))
            values = np.unique(np.round(even[1::2] / units) * units) + 0.0
        values, places = within(values)
        labels = [f"{value / 1000:g}k" if abs(value) >= 10_000 else f"{value:g}" for value in values]
        return places, labels, np.empty(0)
    steps = np.outer(powers, [0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9]).ravel()
    return places, [_power_of_ten(value) for value in values], within(np.concatenate([-steps, steps]))[1]


def original_units(axis: Axis, scale: Scale | None, limits: tuple[float, float], *, n_labels: int = 9) -> None:
    """Tick a transformed axis in its original units."""
    if scale is not None:
        places, labels, between = ticks_in_units(scale, limits, n_labels)
        axis.set_ticks(places, labels)
        if n_labels > 5:
            axis.set_ticks(between, minor=True)


def _power_of_ten(value: float) -> str:
    if abs(value) <= 100:
        return f"{value:g}"
    exponent = str(round(np.log10(abs(value)))).translate(str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹"))
    return f"{'-' if value < 0 else ''}10{exponent}"
