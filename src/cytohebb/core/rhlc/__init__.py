"""Rulkov Hebbian learning clustering, one file for each stage."""

from typing import NamedTuple

import numpy as np

from ..graph import Floats, Graph, Ints, Union, rename, unite, weigh
from ..knn import Neighbors, in_safe_units, nearest_neighbors
from ..parallel import Workers
from .hierarchy import Hierarchy, build_hierarchy
from .islands import find_islands
from .learning import cell_radii, initial_weights, learn
from .ties import untie


class Valleys(NamedTuple):
    """The default read-out."""

    weights: Graph
    leaves: Ints
    hierarchy: Hierarchy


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
