"""RHLC's tree of clusters."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from anndata import AnnData

from .._store.groups import group_sizes
from .._store.hierarchy import read_hierarchy
from .._store.labels import read_labels
from .._utils.docs import with_shared_text
from ..core.rhlc.hierarchy import MAX_RESOLUTION, Hierarchy
from ._style import TEXT, group_colors, name_ticks, new_axes, refuse_too_many, text_inches

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_BEYOND_VALLEYS = 3.5


@with_shared_text
def hierarchy(adata: AnnData, *, key: str = "rhlc", ax: Axes | None = None) -> Axes:
    """Draw how RHLC's clusters part as the resolution rises.

    The dashed line is the present cut, and each tick beyond it is a slighter valley that :func:`cytohebb.tl.recut` can
    take. Divisions that have no valley are drawn, on grey, if the cut takes any.

    Parameters
    ----------
    {tree}
    ax
        Where to draw. By default, in a new figure with a row for each cluster.

    Returns
    -------
    matplotlib.axes.Axes
        The axes.

    Examples
    --------
    >>> import cytohebb as ch
    >>> adata = ch.datasets.shapes()
    >>> ch.tl.rhlc(adata)
    >>> ax = ch.pl.hierarchy(adata)
    """
    leaves, tree, entry = read_hierarchy(adata, key)
    refuse_too_many(adata, key)
    codes, names = read_labels(adata, key)
    inside = leaves >= 0
    n_branches = int(entry["n_branches"])
    branch_of_leaf = tree.clusters_of_leaves(n_branches)
    sizes = group_sizes(adata, np.where(inside, branch_of_leaf[leaves] + 1, 0))[1:]
    leaves, codes = leaves[inside], codes[inside]
    # The names are read from obs, where the user may have changed them.
    code_of_branch = np.full(n_branches, -1)
    code_of_branch[branch_of_leaf[leaves]] = codes
    if (code_of_branch[branch_of_leaf[leaves]] != codes).any():
        raise ValueError(f"obs[{key!r}] no longer follows its hierarchy. Read a clustering from it with ch.tl.recut.")
    shown = [branch for branch in _depth_first(tree, n_branches) if branch < len(sizes) and sizes[branch]]
    row_names = [[*names, "unassigned"][code_of_branch[branch]] for branch in shown]
    labels = [f"{name} ({sizes[branch]:,})" for name, branch in zip(row_names, shown, strict=True)]
    ax = new_axes(ax, 4.5 + text_inches(labels), 1 + 0.15 * len(shown))

    valleys, reach = np.isfinite(tree.resolutions), MAX_RESOLUTION
    if not valleys[n_branches - 1]:
        # Divisions without a valley have no resolution, and are drawn in their order beyond the last one.
        reach = _BEYOND_VALLEYS
        places = np.linspace(MAX_RESOLUTION, reach, n_branches - valleys.sum() + 3)[1:-2]
        tree = tree._replace(resolutions=np.r_[tree.resolutions[valleys], places, tree.resolutions[n_branches:]])
        ax.axvspan(MAX_RESOLUTION, reach, color="0.93", zorder=0)
        ax.text(reach, 0, "no valley ", ha="right", va="top", transform=ax.get_xaxis_transform(), **TEXT)
    cut = float(entry["params"].get("resolution", tree.resolutions[n_branches - 1]))
    colors, later = group_colors(adata, key), (np.arange(len(tree.parents)) >= n_branches) & valleys
    for row, (branch, name) in enumerate(zip(shown, row_names, strict=True)):
        ax.plot([cut, reach], [row, row], color=colors[name], linewidth=2.5, solid_capstyle="butt")
        ticks = tree.resolutions[later & (branch_of_leaf == branch)]
        ax.plot(ticks, np.full(len(ticks), row), "|", color="black", markersize=5)
    _draw_tree(ax, tree, n_branches, {branch: (cut, float(row)) for row, branch in enumerate(shown)})
    ax.axvline(cut, color="grey", linestyle="--", linewidth=0.8)
    ax.set_xscale("function", functions=(lambda x: np.sign(x) * np.sqrt(np.abs(x)), lambda x: x * np.abs(x)))
    ax.set(xlim=(-0.001, reach), ylim=(len(shown) - 0.3, -0.7))
    ax.set_xticks(ticks := [0, 0.1, 0.25, 0.5, 1, 1.5, 2], [f"{tick:g}" for tick in ticks])
    ax.set_xlabel("Resolution", **TEXT)
    ax.set_title(f"{key}: clusters (cells)", loc="right", **TEXT)
    name_ticks(ax.yaxis, labels)
    ax.yaxis.tick_right()
    ax.tick_params(axis="y", length=0, labelsize=TEXT["fontsize"])
    ax.spines[["left", "top", "right"]].set_visible(False)
    return ax


def _depth_first(tree: Hierarchy, n_branches: int) -> list[int]:
    order = [0]
    for branch in range(1, n_branches):
        order.insert(order.index(tree.parents[branch]) + 1, branch)
    return order


def _draw_tree(ax: Axes, tree: Hierarchy, n_branches: int, tips: dict[int, tuple[float, float]]) -> None:
    """Join the tips from the last split back to the first. A branch that lost its cells to subsetting has no tip."""
    for branch in range(n_branches - 1, 0, -1):
        parent, x = int(tree.parents[branch]), tree.resolutions[branch]
        if branch in tips and parent in tips:
            (x_a, y_a), (x_b, y_b) = tips[parent], tips[branch]
            ax.plot([x_a, x, x, x_b], [y_a, y_a, y_b, y_b], color="0.25", linewidth=0.8)
            tips[parent] = (x, (y_a + y_b) / 2)
        elif branch in tips:
            tips[parent] = tips[branch]
