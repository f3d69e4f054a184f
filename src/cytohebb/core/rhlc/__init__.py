"""Rulkov Hebbian learning clustering, one file for each stage."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..graph import Floats, Graph, Ints, Union, directed, rename, unite, weigh
from ..grouping import inverse
from ..knn import Neighbors, in_safe_units, nearest_neighbors
from ..knn.queries import near_rows
from ..parallel import Workers, one_library_thread
from .borders import measure_borders
from .clusters import Cluster, cut_up, find_clusters
from .cuts import Cells
from .hierarchy import Hierarchy
from .islands import find_assemblies, find_islands
from .learning import cell_radii, initial_weights, learn
from .survey import Frame, in_frame, prepare
from .ties import untie
from .tree import grow_tree


class Terrain(NamedTuple):
    """What the read-out needs once the graph has done its work. All is in the order of the values."""

    cells: Cells
    frame: Frame
    parts: list[Cluster]  # from the straight cuts
    islands: Ints


def explore(
    values: Floats,
    neighbors: Neighbors,
    get_union: Callable[[], Union],
    n_epochs: int,
    seed: int,
    workers: Workers,
    sketch: Ints | None = None,
) -> tuple[Graph, Terrain]:
    """Learn with each cell's own scale, and find the islands and the straight cuts. Return the weights too.

    If the graph is that of a ``sketch`` of the rows, each cell takes the island and radius of its nearest there.
    """
    points, frame = in_frame(values)

    def nodes_of_rows(order: Ints) -> Ints:
        return inverse(order) if sketch is None else near_rows(points, points[sketch[order]], seed, workers)

    (order, indices, distances), distance_unit = neighbors, np.float32(frame.unit)
    nodes = nodes_of_rows(order)
    searched_again = untie(points, cell_radii(distances)[nodes] / distance_unit, frame.scale, workers)
    if searched_again:
        order, indices, distances = nearest_neighbors(
            points if sketch is None else points[sketch], indices.shape[1], exact=False, seed=seed, workers=workers
        )
        nodes, distance_unit = nodes_of_rows(order), np.float32(1)
    radii = cell_radii(distances)
    initial = initial_weights(directed(indices, distances), radii, workers)
    learned = learn(initial, n_epochs, seed, workers)

    def cut() -> tuple[Cells, list[Cluster]]:
        with one_library_thread():
            cells = prepare(points, frame, radii[nodes] / distance_unit, workers)
            return cells, cut_up(cells, [np.arange(len(points), dtype=np.int32)], workers)

    with workers.beside(cut, len(points)) as cuts:
        assemblies, groups = find_assemblies(learned, workers)
        union = unite(indices, workers) if searched_again else get_union()
        learned = weigh(union, learned.weights.reshape(indices.shape), workers)
        initial = weigh(union, initial.weights.reshape(indices.shape), workers)
        borders = measure_borders(initial, learned, radii, assemblies, groups, workers)
        del initial
        islands = find_islands(borders, groups, workers)[nodes]
        del borders
        cells, parts = cuts()
    if searched_again:
        [learned] = rename([learned], inverse(neighbors.order)[order], workers)
    return learned, Terrain(cells, frame, parts, islands)


def read_out(values: Floats, terrain: Terrain, workers: Workers) -> tuple[Ints, Hierarchy]:
    """Settle the clusters, and return each cell's leaf and the tree."""
    cells, frame, parts, islands = terrain
    with one_library_thread():
        clusters = find_clusters(cells, parts, islands, workers)
        leaves, tree = grow_tree(cells, in_safe_units(values)[0], clusters, workers)
    return leaves, tree._replace(thresholds=tree.thresholds * frame.unit + tree.directions @ frame.centre)
