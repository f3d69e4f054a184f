"""The tree that tests follow: RHLC's own, or one that joins any clusters by their markers."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from .._graph.matrix import clustered_on
from .._panel.channels import select_channels
from .._store.groups import cell_weights, group_means, read_groups, read_samples
from .._store.hierarchy import read_hierarchy, sides_in_words
from .._store.labels import UNASSIGNED
from ..core.linear_models import Doubles
from ..core.tree_tests import choose_nodes, focused_fdr

_MOST_DEPTH, _LEAST_PER_SAMPLE = 3, 5  # of the parts of a cluster
# Each node's claim on the chances to err. Parts are many. A lineage stands for its clusters, unless they are most.
_WEIGHT_OF_PARTS, _MOST_WEIGHT = 0.2, 6


class Tree(NamedTuple):
    """Nodes after their children. The first are the ``tips``: clusters, or parts with these ``counts`` by sample."""

    children: NDArray[np.intp]
    nodes: pd.DataFrame
    tips: list[str]
    counts: pd.DataFrame | None = None

    def sums(self, per_tip: Doubles) -> Doubles:
        """Add up the tips' rows for every node."""
        sums = np.concatenate([per_tip, np.zeros((len(self.children) - len(per_tip), *per_tip.shape[1:]))])
        for node in range(len(per_tip), len(sums)):
            sums[node] = sums[self.children[node]].sum(axis=0)
        return sums

    def members(self) -> Doubles:
        """Return nodes by clusters, with 1 where a node holds a cluster whole."""
        members = np.eye(len(self.children))[:, self.nodes["level"] == "cluster"]
        for node in np.flatnonzero(self.nodes["level"] == "lineage"):
            members[node] = members[self.children[node]].sum(axis=0)
        return members

    def choose(self, scores: Doubles, splits: Doubles) -> NDArray[np.bool_]:
        """Tell at which nodes to report."""
        levels = self.nodes["level"].to_numpy()
        handicap = -np.log(np.minimum(self.nodes["weight"].to_numpy(), 1)) / 3  # what a low weight costs in score
        scores = np.sign(scores) * np.maximum(np.abs(scores) - handicap, 0)
        return np.isin(np.arange(len(scores)), choose_nodes(self.children, scores, splits, levels == "cluster"))

    @staticmethod
    def fdr(table: pd.DataFrame, column: str) -> Doubles:
        """Return the rates for a table of all tests, with their ``weight`` and whether each ``is_chosen``."""
        weights = (table["weight"] * table[column].notna()).to_numpy()
        return focused_fdr(table[column].to_numpy(), weights / (weights.sum() or 1), table["is_chosen"].to_numpy())


class _Node(NamedTuple):
    pair: tuple[_Node, ...]
    leaves: list[int]
    sides: tuple[str, str] = ("", "")


def read_tree(adata: AnnData, clusters: str, by: str | None) -> Tree:
    """Return the tree over the clusters. With ``by``, RHLC's goes on into their parts, counted by sample."""
    codes, names = read_groups(adata, clusters)
    with suppress(KeyError, ValueError):  # the labels are not RHLC's, or no longer those of its tree
        return _rhlc_tree(adata, clusters, codes, names, by)
    from scipy.cluster.hierarchy import ward

    names = [name for name in names if name != UNASSIGNED]
    if adata.X is None or len(names) < 2:
        raise ValueError(f"A tree needs two clusters in obs[{clusters!r}], and their markers in adata.X.")
    markers, layer = clustered_on(adata, clusters, None, None)
    columns = select_channels(adata, markers, for_distances=True)
    means = group_means(adata, codes, int(codes.max()) + 1, columns, layer, lambda values: [values])[0][: len(names)]
    nodes = [_Node((), [number]) for number in range(len(names))]
    for a, b in ward(np.nan_to_num(means))[:, :2].astype(int):
        nodes.append(_Node((nodes[a], nodes[b]), nodes[a].leaves + nodes[b].leaves))
    return _flattened(nodes[-1], np.arange(len(names)), names, None)


def _rhlc_tree(adata: AnnData, key: str, codes: NDArray[np.int64], names: list[str], by: str | None) -> Tree:
    leaves, hierarchy, entry = read_hierarchy(adata, key)
    n_leaves, cluster_of = len(hierarchy.parents), np.full(len(hierarchy.parents), -1)
    cluster_of[leaves] = codes
    if (
        "restrict_key" in entry["params"]
        or (cluster_of[leaves] != codes).any()
        or UNASSIGNED in names
        or len(names) < 2
    ):
        raise ValueError
    markers = entry["params"].get("markers", ())
    nodes = {leaf: _Node((), [leaf]) for leaf in np.flatnonzero(cluster_of >= 0).tolist()}
    for leaf in range(n_leaves - 1, 0, -1):
        if (breaking := nodes.pop(leaf, None)) is None:
            continue
        parent, sides = int(hierarchy.parents[leaf]), sides_in_words(hierarchy, leaf, markers)
        staying = nodes.get(parent)
        nodes[parent] = (
            breaking if staying is None else _Node((staying, breaking), staying.leaves + breaking.leaves, sides)
        )
    counts = None
    if by is not None:
        samples, sample_names = read_samples(adata, by)
        sizes = np.bincount(samples * n_leaves + leaves, cell_weights(adata), len(sample_names) * n_leaves)
        counts = pd.DataFrame(sizes.reshape(-1, n_leaves))
    tree = _flattened(nodes[0], cluster_of, names, counts, has_leaves=True)
    if tree.nodes["cluster"].duplicated().any():  # clusters were merged across the tree
        raise ValueError
    return tree


def _flattened(
    root: _Node,
    cluster_of: NDArray[np.intp],
    names: list[str],
    counts: pd.DataFrame | None,
    *,
    has_leaves: bool = False,
) -> Tree:
    """Name the nodes, and stop where parts become too small. Part "3ab" is the second half of the first of 3."""
    sizes = np.zeros(len(cluster_of)) if counts is None else counts.mean().to_numpy()
    rows, leaves, pending = [], [], [(root, "", "", "")]
    while pending:
        node, parent, letters, description = pending.pop()
        members = [names[code] for code in np.unique(cluster_of[node.leaves])]
        name = " + ".join(members) + (f" {letters}" if letters and not members[0].isdigit() else letters)
        is_lineage = len(members) > 1
        is_divisible = len(letters) < _MOST_DEPTH and all(
            sizes[half.leaves].sum() >= _LEAST_PER_SAMPLE for half in node.pair
        )
        is_tip = not (node.pair and (is_lineage or is_divisible))
        level = "lineage" if is_lineage else "part" if letters else "cluster"
        rows.append((name, level, parent, description, " ".join(map(str, sorted(node.leaves))) * has_leaves, is_tip))
        leaves.append(node.leaves)
        for half, letter, side in () if is_tip else zip(node.pair, "ab", node.sides, strict=True):
            path = ", ".join(filter(None, [description * bool(letters), side]))
            pending.append((half, name, "" if is_lineage else letters + letter, path))
    table = pd.DataFrame(rows[::-1], columns=["cluster", "level", "parent", "description", "leaves", "is_tip"])
    table = table.sort_values("is_tip", ascending=False, kind="stable")
    tips, table = [leaves[::-1][row] for row in table.index[table["is_tip"]]], table.reset_index(drop=True)
    below, children = table.groupby("parent").indices, np.full((len(table), 2), -1)
    for row, name in enumerate(table["cluster"]):
        children[row] = below.get(name, np.array([-1, -1]))[:2]
    n_members = table["cluster"].str.count(r" \+ ") + 1
    table["weight"] = np.where(
        table["level"] == "part",
        _WEIGHT_OF_PARTS,
        np.where(n_members > len(names) / 2, 1, np.minimum(n_members, _MOST_WEIGHT)),
    )
    by_tip = None if counts is None else pd.concat([counts[own].sum(axis=1) for own in tips], axis=1)
    return Tree(children, table.drop(columns="is_tip"), list(table["cluster"][: len(tips)]), by_tip)
