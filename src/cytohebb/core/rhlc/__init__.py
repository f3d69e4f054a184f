"""Rulkov Hebbian learning clustering, one file for each stage."""

from typing import NamedTuple

import numpy as np

from ..graph import Floats, Graph, Ints, Union, directed, rename, unite, weigh
from ..grouping import inverse
from ..knn import Neighbors, in_safe_units, nearest_neighbors
from ..parallel import Workers, one_library_thread
from .clusters import find_clusters
from .hierarchy import Hierarchy
from .islands import find_assemblies, find_islands
from .learning import cell_radii, initial_weights, learn
from .survey import in_frame, prepare
from .ties import untie
from .tree import grow_tree


class Result(NamedTuple):
    """The default read-out. The weights are in the graph's order of cells, and the leaves in that of the values."""

    weights: Graph
    leaves: Ints
    hierarchy: Hierarchy


def by_valleys(
    values: Floats, neighbors: Neighbors, union: Union, n_epochs: int, seed: int, workers: Workers
) -> Result:
    """Learn with each cell's own scale, find the islands and the straight cuts, and grow the tree."""
    points, frame = in_frame(values)
    (order, indices, distances), distance_unit = neighbors, np.float32(frame.unit)
    places = inverse(order)
    searched_again = untie(points, cell_radii(distances)[places] / distance_unit, frame.scale, workers)
    if searched_again:
        order, indices, distances = nearest_neighbors(
            points, distances.shape[1], exact=False, seed=seed, workers=workers
        )
        union, distance_unit = unite(indices, workers), np.float32(1)

    radii, by_row = cell_radii(distances), inverse(order)
    initial = initial_weights(directed(indices, distances), radii, workers)
    learned = learn(initial, n_epochs, seed, workers)
    assemblies, groups = find_assemblies(learned, workers)
    initial = weigh(union, initial.weights.reshape(indices.shape), workers)
    learned = weigh(union, learned.weights.reshape(indices.shape), workers)
    islands = find_islands(initial, learned, radii, assemblies, groups, workers)[by_row]
    del initial
    with one_library_thread():
        cells = prepare(points, frame, radii[by_row] / distance_unit, workers)
        leaves, tree = grow_tree(cells, in_safe_units(values)[0], find_clusters(cells, islands, workers), workers)
    tree = tree._replace(thresholds=tree.thresholds * frame.unit + tree.directions @ frame.centre)
    return Result(rename([learned], places[order], workers)[0] if searched_again else learned, leaves, tree)
