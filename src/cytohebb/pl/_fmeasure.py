"""The F-measure of each gate, for several clusterings side by side."""

from __future__ import annotations

import textwrap
from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from anndata import AnnData

from .. import tl
from ._style import FONT_SIZE, LITERAL

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D

# Okabe and Ito's colours are told apart by colour-blind readers, and the symbols in grey print
_COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_SYMBOLS = "osD^vP"
_HEADINGS = {"unweighted_f": "Unweighted F", "weighted_f": "Weighted F", "matched_f": "Matched F"}
_LABEL_CHARACTERS = 44


def fmeasure(adata: AnnData, truth: str, clusters: str | Sequence[str], *, ax: Axes | None = None) -> Axes:
    """Draw each gate's F-measure under one or several clusterings.

    Gates are listed by falling size. The legend is a table of the summary scores, with the baseline of all cells in
    one cluster. The scores are computed anew by :func:`cytohebb.tl.fmeasure` and left in ``adata.uns["fmeasure"]``.

    Parameters
    ----------
    adata
        The cells.
    truth
        The column of ``adata.obs`` that holds the gates.
    clusters
        The column, or columns, of ``adata.obs`` to score.
    ax
        Where to draw. By default, in a new figure that is sized to fit the gates and their names.

    Returns
    -------
    matplotlib.axes.Axes
        The axes. ``ax.figure.savefig(path)`` saves the figure.

    Examples
    --------
    >>> import cytohebb as ch
    >>> adata = ch.datasets.rings()
    >>> adata.obs["side"] = adata.X[:, 0] > 0
    >>> ax = ch.pl.fmeasure(adata, truth="gate", clusters="side")
    """
    import matplotlib.pyplot as plt

    tl.fmeasure(adata, truth, clusters)
    scores = adata.uns["fmeasure"]
    by_size = scores["gates"].sort_values("n_cells", ascending=False, kind="stable")
    tables = {key: by_size[by_size["clustering"] == key] for key in scores["summary"].index}

    own_figure = ax is None
    if ax is None:
        _, ax = plt.subplots(layout="constrained")
    _draw_rows(ax, next(iter(tables.values())))
    handles = _draw_scores(ax, tables)
    _draw_summary(ax, handles, scores["summary"], scores["baseline"])
    if own_figure:
        _fit_figure(ax, len(tables))
    return ax


def _draw_rows(ax: Axes, gates: pd.DataFrame) -> None:
    """Give each gate a row, with its name on the left and its size on the right."""
    rows = np.arange(len(gates))
    names = [textwrap.fill(name, _LABEL_CHARACTERS) for name in gates["gate"]]
    ax.set_yticks(rows, names, linespacing=1, **LITERAL)
    ax.set(xlim=(0, 1.02), ylim=(len(rows) - 0.5, -0.5), axisbelow=True)
    ax.set_xlabel("F-measure of the gate's best cluster", fontsize=FONT_SIZE)
    ax.tick_params(labelsize=FONT_SIZE, left=False)
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(visible=False, axis="y")
    ax.grid(visible=True, axis="x", color="0.85", linewidth=0.5)
    for row in rows[::2]:
        ax.axhspan(row - 0.5, row + 0.5, color="0.95", linewidth=0, zorder=0)

    sizes = ax.secondary_yaxis("right")
    sizes.set_ticks(rows, [f"{size:,}" for size in gates["n_cells"]])
    sizes.set_ylabel("Cells in the gate", fontsize=FONT_SIZE)
    sizes.tick_params(labelsize=FONT_SIZE, right=False)
    sizes.spines["right"].set_visible(False)


def _draw_scores(ax: Axes, tables: Mapping[str, pd.DataFrame]) -> list[Line2D]:
    """Draw each clustering at its own height within the rows, so that equal scores do not hide one another."""
    offsets = np.linspace(-0.5, 0.5, len(tables) + 2)[1:-1]
    handles = []
    for (key, table), offset, color, symbol in zip(tables.items(), offsets, cycle(_COLORS), cycle(_SYMBOLS)):
        heights = np.arange(len(table)) + offset
        ax.hlines(heights, 0, table["f"], color=color, linewidth=0.7, alpha=0.5)
        handles += ax.plot(table["f"], heights, symbol, color=color, markersize=3.5, clip_on=False, zorder=3, label=key)
    return handles


def _draw_summary(ax: Axes, handles: list[Line2D], summary: pd.DataFrame, baseline: Mapping[str, float]) -> None:
    """Put above the axes a legend whose columns make a table."""
    from matplotlib.lines import Line2D

    columns = [["Clustering", *summary.index, "All in one cluster"]]
    columns.append(["Clusters", *(f"{count:,}" for count in summary["n_clusters"]), "1"])
    for score, heading in _HEADINGS.items():
        columns.append([heading, *(f"{value:.3f}" for value in (*summary[score], baseline[score]))])
    entries = [entry for column in columns for entry in column]

    blank = Line2D([], [], linestyle="none")
    legend = ax.legend(
        [blank, *handles] + [blank] * (len(entries) - len(handles) - 1),
        [" "] * len(entries),  # filled in below, as some matplotlib versions drop a label that starts with "_"
        ncols=len(columns),
        loc="lower right",
        bbox_to_anchor=(1, 1),
        frameon=False,
        fontsize=FONT_SIZE,
        handlelength=0.8,
        handletextpad=0.4,
        columnspacing=0,
        labelspacing=0.3,
    )
    for number, (text, entry) in enumerate(zip(legend.get_texts(), entries, strict=True)):
        text.set(text=entry, fontweight="normal" if number % len(columns[0]) else "bold", **LITERAL)


def _fit_figure(ax: Axes, n_clusterings: int) -> None:
    """Size the figure, in inches, around the text that it holds."""
    figure, legend, names = ax.figure.figure, ax.get_legend(), ax.get_yticklabels()
    assert legend is not None
    name_sizes = np.array([name.get_window_extent().size for name in names]) / figure.dpi
    name_width, name_height = name_sizes.max(axis=0)
    legend_width, legend_height = np.divide(legend.get_window_extent().size, figure.dpi)
    row_height = max(name_height + 0.05, 0.045 * (n_clusterings + 1))
    figure.set_size_inches(
        max(name_width + 3.4, legend_width) + 1.1, max(len(names) * row_height, 1) + legend_height + 0.6
    )
