"""The tree over a run's clusters, and the colours that follow it."""

from typing import NamedTuple, Self

import numpy as np
from anndata import AnnData
from numpy.typing import NDArray

from .._store.hierarchy import read_hierarchy, sides_in_words
from ..pl._palette import N_FAMILIES, related_colors
from ._model import Model


class Branching(NamedTuple):
    """Leaf ``i`` breaks away from ``parents[i]``, as in RHLC's hierarchy. The first leaves stand for the clusters."""

    parents: list[int]
    clusters: list[int]  # of each leaf, by its place in the model
    sides: list[tuple[str, str]]  # what stays and what breaks away
    leaves: NDArray[np.integer]  # of each cell, and one past the last for those in no cluster

    @classmethod
    def of(cls, cells: AnnData, model: Model) -> Self:
        """Take RHLC's tree where it clustered these cells, and else join the model's clusters by their markers."""
        key, n_clusters = model.fitted.method, len(model.fitted.clusters)
        codes = cells.obs[key].cat.set_categories(list(model.fitted.clusters)).cat.codes.to_numpy(np.int64)
        if "hierarchy" in cells.uns[key]:
            leaves, tree, _ = read_hierarchy(cells, key)
            clusters = np.empty(len(tree.parents), np.int64)
            clusters[leaves] = codes
            sides = [sides_in_words(tree, leaf, model.markers) for leaf in range(len(clusters))]
            return cls(tree.parents.tolist(), clusters.tolist(), sides, leaves)
        from scipy.cluster.hierarchy import ward

        values, own, _ = model.cells
        means = np.array([values[own == cluster].mean(axis=0) for cluster in range(n_clusters)])
        joins = ward(means)[:, :2].astype(int).tolist() if n_clusters > 1 else []
        parents, leaf_of = [0], {2 * n_clusters - 2: 0}
        for node, (staying, breaking) in reversed(list(enumerate(joins, n_clusters))):
            leaf_of[staying], leaf_of[breaking] = leaf_of[node], len(parents)
            parents.append(leaf_of[node])
        order = np.array([*(leaf_of[cluster] for cluster in range(n_clusters)), n_clusters])
        return cls(parents, np.argsort(order[:-1]).tolist(), [("", "")] * n_clusters, order[codes])


def with_colors(model: Model, cells: AnnData) -> Model:
    """Return the model with a colour for each cluster, which it then has in later files too."""
    clusters = model.fitted.clusters
    if all(cluster.color for cluster in clusters.values()):
        return model
    tree, lineages = Branching.of(cells, model), dict[int, int]()
    for leaf, cluster in enumerate(tree.clusters[: len(clusters)]):
        lineages[cluster] = leaf if leaf < N_FAMILIES else lineages[tree.clusters[tree.parents[leaf]]]
    colors = related_colors([lineages[cluster] for cluster in range(len(clusters))])
    colored = zip(clusters.items(), colors, strict=True)
    return model.with_changes(clusters={n: each.model_copy(update={"color": color}) for (n, each), color in colored})
