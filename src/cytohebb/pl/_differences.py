"""Tables of differences between conditions, as volcanoes, heat maps and trees."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .._store.groups import read_groups
from .._utils.arguments import check_positive, require_cells
from . import _style as style

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_RISE, _FALL, _N_NAMED = "#D55E00", "#0072B2", 8
_MEASURES = {
    "abundance": "log2 fold change",
    "median": "Difference in median",
    "positive": "log2 odds ratio of positives",
}


def read_tests(adata: AnnData, table: pd.DataFrame, fdr: float) -> pd.DataFrame:
    """Give a table of either test the same columns, with ``is_hit`` and a ``label``."""
    require_cells(adata)
    check_positive("fdr", fdr)
    if not isinstance(table, pd.DataFrame) or not {"cluster", "condition", "fdr"} <= set(table.columns) or table.empty:
        raise ValueError("table must hold rows from ch.get.differential_abundance or ch.get.differential_state.")
    tests = table.rename(columns={"log2_fold_change": "effect", "p_value": "p"}).astype({"cluster": str})
    tests["label"] = tests["cluster"].map(style.shorten) + (" " + tests["marker"] if "marker" in tests else "")
    return tests.assign(statistic=tests.get("statistic", "abundance"), is_hit=tests["fdr"] < fdr)


def _title(rows: pd.DataFrame) -> str:
    condition, reference = (style.shorten(rows[name].iloc[0]) for name in ("condition", "reference"))
    return f"Trend with {condition}" if reference == "trend" else f"{condition} against {reference}"


def _parts(tests: pd.DataFrame, *keys: str) -> list[pd.DataFrame]:
    if len(parts := [rows for _, rows in tests.groupby([tests[key].astype(str) for key in keys])]) > 24:
        raise ValueError(f"The table needs {len(parts)} panels, and a plot can show 24. Choose some conditions.")
    return parts


def volcano(adata: AnnData, table: pd.DataFrame, *, fdr: float = 0.05, ax: Axes | None = None) -> Figure:
    """Draw each test's effect against its p value, with a panel for each comparison and statistic.

    Parameters
    ----------
    adata
        The cells or the tally that were tested.
    table
        From :func:`cytohebb.get.differential_abundance` or :func:`cytohebb.get.differential_state`.
    fdr
        Tests below this rate are coloured, and the clearest are named.
    ax
        The axes whose place the panels take. By default they fill a new figure.

    Returns
    -------
    matplotlib.figure.Figure
        The figure.

    Examples
    --------
    >>> import cytohebb as ch
    >>> table = ch.get.differential_state(adata, "rhlc", "condition")  # doctest: +SKIP
    >>> figure = ch.pl.volcano(adata, table)  # doctest: +SKIP
    """
    parts = _parts(read_tests(adata, table, fdr), "condition", "statistic")
    panels = style.new_panels(ax, len(parts), 2, 4.6, 3.8)
    for panel, rows in zip(panels, parts, strict=True):
        heights = -np.log10(rows["p"].clip(lower=1e-300))
        colors = np.where(rows["is_hit"], np.where(rows["effect"] > 0, _RISE, _FALL), "0.7")
        panel.scatter(rows["effect"], heights, c=colors, s=14, linewidth=0)
        reach, top = 1.6 * (rows["effect"].abs().max() or 1), 1.08 * np.fmax(heights.max(), 2)
        panel.set(xlim=(-np.nan_to_num(reach, nan=1), np.nan_to_num(reach, nan=1)), ylim=(0, top))
        panel.axvline(0, color="0.85", linewidth=0.6, zorder=0)
        lowest = {1: np.inf, -1: np.inf}
        for row in rows[rows["is_hit"]].nsmallest(_N_NAMED, "p").index:
            # Each name goes below the one before it on its side, so that none overlap.
            side, point = 1 if rows["effect"][row] > 0 else -1, (rows["effect"][row], heights[row])
            lowest[side] = min(point[1], lowest[side] - 0.055 * top)
            panel.annotate(
                rows["label"][row],
                point,
                ((side * rows["effect"]).max() * side + 0.05 * side * reach, lowest[side]),
                ha="left" if side > 0 else "right",
                va="center",
                arrowprops={
                    "arrowstyle": "-",
                    "linewidth": 0.4,
                    "color": "0.5",
                    "shrinkA": 0,
                    "relpos": (side < 0, 0.5),
                },
                **style.TEXT,
            )
        panel.set_title(_title(rows), **style.TEXT)
        panel.set_xlabel(_MEASURES[rows["statistic"].iloc[0]], **style.TEXT)
        panel.set_ylabel("-log10 p", **style.TEXT)
    return panels[0].figure.figure


def effects(adata: AnnData, table: pd.DataFrame, *, fdr: float = 0.05, ax: Axes | None = None) -> Figure:
    """Draw the effects as heat maps: clusters by conditions for abundance, and clusters by markers for state.

    Parameters
    ----------
    adata, table, ax
        As in :func:`volcano`.
    fdr
        Tests below this rate get a dot. Those that could not be made are grey.

    Returns
    -------
    matplotlib.figure.Figure
        The figure.

    Examples
    --------
    >>> import cytohebb as ch
    >>> figure = ch.pl.effects(adata, ch.get.differential_state(adata, "rhlc", "condition"))  # doctest: +SKIP
    """
    import matplotlib.pyplot as plt

    tests = read_tests(adata, table, fdr)
    tests = tests[tests["fdr"].notna()] if "level" in tests else tests
    across, key = "marker" if "marker" in tests else "condition", table.attrs.get("clusters", "")
    known = read_groups(adata, key)[1] if key in adata.obs else []
    clusters = [name for name in dict.fromkeys([*known, *tests["cluster"]]) if name in set(tests["cluster"])]
    if len(clusters) > style.MAX_GROUPS:
        raise ValueError(
            f"The table has {len(clusters)} clusters, and a plot can show {style.MAX_GROUPS}. Choose some."
        )
    columns = list(
        dict.fromkeys([*adata.var_names.intersection(list(tests[across].astype(str))), *tests[across].astype(str)])
    )
    parts = _parts(tests, "condition", "statistic") if across == "marker" else [tests]
    if ax is None:
        size = (
            0.19 * len(columns) + 1.5 + style.text_inches(clusters),
            0.16 * len(clusters) + 1.1 + style.text_inches(columns),
        )
        n_rows, n_columns = -(-len(parts) // 2), min(len(parts), 2)
        figure = plt.figure(figsize=(max(size[0], 3.2) * n_columns, size[1] * n_rows), layout="constrained")
        panels = list(figure.subplots(n_rows, n_columns, squeeze=False).flat)
    else:
        panels = style.new_panels(ax, len(parts), 2, 1, 1)
    for panel, rows in zip(panels, parts, strict=True):
        grid: Any = rows.astype({across: str}).pivot(index="cluster", columns=across, values=["effect", "is_hit"])
        sizes, hits = (
            grid[name].reindex(index=clusters, columns=columns).astype(float) for name in ("effect", "is_hit")
        )
        reach = float(np.nan_to_num(rows["effect"].abs().quantile(0.98))) or 1
        palette = plt.get_cmap("RdBu_r").with_extremes(bad="0.85")
        image = panel.imshow(sizes, cmap=palette, vmin=-1.15 * reach, vmax=1.15 * reach, aspect="auto")
        marked = np.argwhere(hits.to_numpy() == 1)
        panel.scatter(marked[:, 1], marked[:, 0], s=10, color="black", edgecolor="white", linewidth=0.4)
        style.name_ticks(panel.xaxis, columns, rotation=90)
        style.name_ticks(panel.yaxis, clusters)
        against = f"Against {style.shorten(rows['reference'].iloc[0])}"
        panel.set_title(_title(rows) if across == "marker" or len(columns) == 1 else against, **style.TEXT)
        bar = panel.figure.colorbar(image, ax=panel, shrink=min(1, 12 / len(clusters)), aspect=15)
        bar.set_label(_MEASURES[rows["statistic"].iloc[0]], **style.TEXT)
        bar.ax.tick_params(labelsize=style.FONT_SIZE - 1)
    return panels[0].figure.figure


def tree_effects(adata: AnnData, table: pd.DataFrame, *, fdr: float = 0.05, ax: Axes | None = None) -> Axes:
    """Draw the effects along the tree: red branches rise, blue ones fall, and a ring marks where a change is reported.

    Parameters
    ----------
    adata
        The cells or the tally that were tested.
    table
        From a test with ``tree=True``. The comparison, marker and statistic of its first row are drawn.
    fdr
        Changes below this rate are reported. Parts of clusters are drawn only down to those.
    ax
        Where to draw. By default, in a new figure with a row for each cluster.

    Returns
    -------
    matplotlib.axes.Axes
        The axes.

    Examples
    --------
    >>> import cytohebb as ch
    >>> table = ch.get.differential_abundance(adata, "rhlc", "condition", tree=True)  # doctest: +SKIP
    >>> ax = ch.pl.tree_effects(adata, table)  # doctest: +SKIP
    """
    from matplotlib import colormaps
    from matplotlib.cm import ScalarMappable
    from matplotlib.colors import Normalize

    tests = read_tests(adata, table, fdr)
    keys = [key for key in ("condition", "marker", "statistic") if key in tests]
    rows = tests[(tests[keys] == tests[keys].iloc[0]).all(axis=1)].set_index("cluster")
    if "parent" not in rows or not (rows["parent"] == "").any():
        raise ValueError("table must hold every node of a test with tree=True.")
    below = {parent: sorted(names) for parent, names in rows.groupby("parent").groups.items()}
    tips: list[str] = []
    branches: list[tuple[str, float, float]] = []

    def has_hit(name: Any) -> bool:
        return any(rows["is_hit"][child] or has_hit(child) for child in below.get(name, ()))

    def place(name: Any) -> tuple[float, float]:
        if rows["level"][name] != "lineage" and not has_hit(name):
            tips.append(name)
            point = 0.0, len(tips) - 1.0
        else:
            ends = [place(child) for child in below[name]]
            point = min(x for x, _ in ends) - 1, float(np.mean([y for _, y in ends]))
            lines.extend(
                (child, [end[0], point[0], point[0]], [end[1], end[1], point[1]])
                for child, end in zip(below[name], ends, strict=True)
            )
        branches.append((name, *point))
        return point

    lines: list[tuple[Any, list[float], list[float]]] = []
    place(below[""][0])
    notes = rows.get("description", pd.Series("", rows.index)).where(rows["level"] == "part", "")
    labels = [f"{name} ({notes[name]})" if notes[name] else name for name in tips]
    ax = style.new_axes(ax, 5.5 + style.text_inches(labels), 1.3 + 0.15 * len(tips))
    reach = max(float(rows["effect"][tips].abs().quantile(0.9)), 0.5)
    colors = ScalarMappable(Normalize(-reach, reach), colormaps["coolwarm"].with_extremes(bad="0.9"))
    for name, xs, ys in lines:
        ax.plot(xs, ys, color=colors.to_rgba(rows["effect"][name]), linewidth=2)
    for name, x, y in (branch for branch in branches if rows["is_hit"][branch[0]]):
        ax.scatter(x, y, s=45, color=colors.to_rgba(rows["effect"][name]), edgecolor="black", zorder=3, clip_on=False)
    style.name_ticks(ax.yaxis, labels)
    ax.yaxis.tick_right()
    ax.set(xticks=[], ylim=(len(tips) - 0.5, -0.5))
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    ax.set_title(_title(rows) + (f": {rows['marker'].iloc[0]}" if "marker" in rows else ""), **style.TEXT)
    bar = ax.figure.colorbar(colors, ax=ax, location="left", shrink=min(1, 12 / len(tips)), aspect=15)
    bar.set_label(_MEASURES[rows["statistic"].iloc[0]], **style.TEXT)
    bar.ax.tick_params(labelsize=style.FONT_SIZE - 1)
    return ax
