"""Scores over a clusterer's parameters."""

from __future__ import annotations

from itertools import count
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd
from anndata import AnnData

from .._store.groups import tally_checksum
from .._store.versions import read_entry
from .._utils.arguments import check_choice
from ._style import FONT_SIZE, LITERAL, TEXT, new_axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SCORES = {
    "unweighted_f": "Unweighted F",
    "weighted_f": "Weighted F",
    "matched_f": "Matched F",
    "nmi": "NMI",
    "ari": "ARI",
}
_MOST_WRITTEN = 12  # rows or columns of a heat map whose cells have room for a number


def sweep(
    adata: AnnData | pd.DataFrame,
    *,
    key: str = "sweep",
    score: str | None = None,
    kind: Literal["lines", "heatmap"] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the scores of :func:`cytohebb.tl.sweep`: lines over one parameter, or a heat map over two.

    A dashed line marks the F of all cells in one cluster.

    Parameters
    ----------
    adata
        An object on which the sweep has run, or its table. Join tables with :func:`pandas.concat` to compare methods.
    key
        The ``key_added`` of the sweep. It is refused once the cells or their gates have changed.
    score
        "unweighted_f", "weighted_f", "matched_f", "nmi" or "ari". By default, lines show the first two, or the first
        alone if there are several series, and a heat map shows NMI.
    kind
        By default, a heat map if the table holds one method over two numeric parameters. Lines run over the first
        parameter, with one for each method and value of the second.
    ax
        Where to draw. By default, in a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes.

    Examples
    --------
    >>> import cytohebb as ch
    >>> table = ch.tl.sweep(ch.datasets.rings(2_000), "gate", "phenograph", {"k": [10, 20, 40]})
    >>> ax = ch.pl.sweep(table)
    """
    table = _stored_table(adata, key) if isinstance(adata, AnnData) else adata
    if not isinstance(table, pd.DataFrame) or not {"method", *_SCORES} <= set(table):
        raise KeyError("There is no sweep to draw. Run ch.tl.sweep, and give its table or the object it ran on.")
    # Joined tables may have a parameter in any column, so parameters are what is left over.
    results = {"method", "n_clusters_found", "n_unassigned", *_SCORES, *(f"baseline_{name}" for name in _SCORES)}
    parameters = [name for name in table.columns if name not in results]
    if not parameters or table[parameters[0]].isna().any():
        raise ValueError("The tables do not share their first parameter. Draw them one by one.")
    one_grid = len(parameters) == 2 and table["method"].nunique() == 1 and not table.duplicated(parameters).any()
    if kind is None:
        kind = "heatmap" if one_grid and table[parameters].select_dtypes("number").shape[1] == 2 else "lines"
    check_choice("kind", kind, ("lines", "heatmap"))
    if kind == "heatmap" and not one_grid:
        raise ValueError('kind="heatmap" needs one sweep over two parameters. Use kind="lines".')
    if score is not None:
        check_choice("score", score, _SCORES)

    ax = new_axes(ax, 6, 3.8)
    if kind == "heatmap":
        _draw_heatmap(ax, table, parameters, score or "nmi")
    else:
        _draw_lines(ax, table, parameters, score)
    return ax


def _stored_table(adata: AnnData, key: str) -> pd.DataFrame | None:
    entry = read_entry(adata, key)
    if "table" in entry and entry["checksum"] != tally_checksum(adata, entry["params"]["truth"]):
        raise ValueError(
            f"The sweep in uns[{key!r}] scored other cells or gates than adata has now. Run ch.tl.sweep again, or "
            f"draw the old scores with ch.pl.sweep(adata.uns[{key!r}]['table'])."
        )
    return entry.get("table")


def _draw_lines(ax: Axes, table: pd.DataFrame, parameters: list[str], score: str | None) -> None:
    across, *others = parameters
    series = table.groupby(["method", *others], sort=False, dropna=False, observed=True)
    scores = [score] if score else ["unweighted_f", "weighted_f"] if len(series) == 1 else ["unweighted_f"]
    is_numeric = table[across].dtype.kind in "iuf"
    colors = (f"C{number}" for number in count())
    for name in scores:
        for (method, *values), runs in series:
            parts = [f"{other}={_text(value)}" for other, value in zip(others, values, strict=True) if pd.notna(value)]
            label = _SCORES[name] if len(scores) > 1 else ", ".join([str(method), *parts])
            runs = runs.sort_values(across)
            places = runs[across] if is_numeric else runs[across].astype(str)
            (line,) = ax.plot(places, runs[name], "o-", markersize=3.5, color=next(colors), label=label)
        if f"baseline_{name}" in table:
            color = line.get_color() if len(scores) > 1 else "0.4"
            ax.axhline(table[f"baseline_{name}"].iloc[0], color=color, linestyle="--", linewidth=1)
    if f"baseline_{scores[0]}" in table:
        ax.plot([], [], "--", color="0.4", linewidth=1, label="All in one cluster")

    if is_numeric and 0 < 10 * table[across].min() < table[across].max():
        ax.set_xscale("log")
        ax.minorticks_off()
        ticks = np.unique(table[across])
        ticks = ticks[:: -(-len(ticks) // _MOST_WRITTEN)]
        ax.set_xticks(ticks, [_text(tick) for tick in ticks])
    ax.set_xlabel(across, **TEXT)
    ax.set_ylabel("F-measure" if len(scores) > 1 else _SCORES[scores[0]], **TEXT)
    ax.set_ylim(min(table[scores].to_numpy().min(), 0) - 0.03, 1.03)
    ax.spines[["top", "right"]].set_visible(False)
    if len(scores) > 1:
        ax.set_title(table["method"].iloc[0], **LITERAL)
    for text in ax.legend(frameon=False, fontsize=FONT_SIZE, loc="best").get_texts():
        text.set(**LITERAL)


def _draw_heatmap(ax: Axes, table: pd.DataFrame, parameters: list[str], score: str) -> None:
    grid = table.pivot(index=parameters[1], columns=parameters[0], values=score)
    image = ax.imshow(grid, origin="lower", aspect="auto", interpolation="nearest", cmap="viridis", vmin=0, vmax=1)
    bar = ax.figure.colorbar(image, ax=ax)
    bar.set_label(_SCORES[score], **TEXT)
    bar.ax.tick_params(labelsize=FONT_SIZE)
    for axis, values in ((ax.xaxis, grid.columns), (ax.yaxis, grid.index)):
        step = -(-len(values) // _MOST_WRITTEN)
        axis.set_ticks(range(0, len(values), step), [_text(value) for value in values[::step]], **LITERAL)
        axis.set_label_text(str(values.name), **TEXT)
    ax.set_title(table["method"].iloc[0], **LITERAL)
    if max(grid.shape) <= _MOST_WRITTEN:
        for (row, column), value in np.ndenumerate(grid.to_numpy()):
            color = "black" if value > 0.6 else "white"
            ax.text(column, row, f"{value:.2f}", ha="center", va="center", fontsize="x-small", color=color)


def _text(value: Any) -> str:
    """Write a number with three digits, and never with an exponent."""
    if isinstance(value, float | np.floating):
        return np.format_float_positional(value, precision=3, fractional=False, trim="-")
    return str(value)
