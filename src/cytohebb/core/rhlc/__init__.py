"""Rulkov Hebbian learning clustering, one file for each stage."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..graph import Floats, Graph, Ints, Union, rename, unite, weigh
from ..knn import Neighbors, in_safe_units, nearest_neighbors
from ..parallel import Workers
from .hierarchy import Hierarchy, build_hierarchy
from .islands import find_islands
from .learning import initial_weights, learn
from .ties import untie

# A cell's radius is the distance to this neighbour, whatever k is, so that a large k cannot blur a narrow gap.
RADIUS_RANK = 15
STRONG_LINK = 0.6
SMALLEST_COMPONENT = 10


class Valleys(NamedTuple):
    """The default read-out."""

    weights: Graph
    leaves: Ints
    hierarchy: Hierarchy


def cell_radii(distances: Floats) -> Floats:
    """Return the size of each cell's neighbourhood."""
    radii = distances[:, min(RADIUS_RANK, distances.shape[1]) - 1]
    # A heap of identical cells has no radius. It counts as very dense.
    return np.maximum(radii, (radii.mean() or np.float32(1)) * np.float32(1e-3))


def by_valleys(
    values: Floats, neighbors: Neighbors, union: Union, n_epochs: int, seed: int, workers: Workers
) -> Valleys:
    """Learn with each cell's own scale, merge assemblies into islands, and cut the islands at their valleys."""
    points, unit = in_safe_units(values.take(neighbors.order, axis=0))
    distances, order = neighbors.distances, None
    if untie(points, cell_radii(distances) / np.float32(unit), seed, workers):
        order, indices, distances = nearest_neighbors(
            points, distances.shape[1], exact=False, seed=seed, workers=workers
        )
        points, union, unit = points[order], unite(indices, workers), 1.0

    radii = cell_radii(distances)
    initial = initial_weights(weigh(union, distances, workers), radii, workers)
    learned, radii = learn(initial, n_epochs, seed, workers), radii / np.float32(unit)
    leaves, hierarchy = build_hierarchy(points, radii, *find_islands(initial, learned, radii, workers), workers)
    if order is not None:
        learned, leaves[order] = rename(learned, order, workers), leaves.copy()
    return Valleys(learned, leaves, hierarchy)


def by_components(neighbors: Neighbors, union: Union, n_epochs: int, seed: int, workers: Workers) -> tuple[Graph, Ints]:
    """Learn with one scale for all cells, as the paper does, and return the weights and the strongly linked groups."""
    from scipy.sparse.csgraph import connected_components

    radii = cell_radii(neighbors.distances)
    radii[:] = np.median(radii)
    initial = initial_weights(weigh(union, neighbors.distances, workers), radii, workers)
    learned = learn(initial, n_epochs, seed, workers, local=False)
    identical = initial.weights == 1
    strong = sparse.csr_matrix(
        ((learned.weights >= STRONG_LINK) | identical, learned.indices, learned.indptr), copy=True
    )
    strong.eliminate_zeros()
    groups = connected_components(strong, directed=False)[1]
    groups[np.bincount(groups)[groups] < SMALLEST_COMPONENT] = -1
    return learned, groups
