"""The tree of islands and cuts, and clusterings read from it."""

import heapq
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..graph import Floats, Ints
from ..grouping import group_by
from ..parallel import Workers
from .borders import CONTACT, Borders
from .cuts import SMALLEST_SIDE, best_cut

MAX_RESOLUTION = 2.0
_NO_CELLS = np.empty(0, np.int32)


class Hierarchy(NamedTuple):
    """Leaf ``i`` breaks away from leaf ``parents[i] < i`` at ``resolutions[i]``, which never falls with ``i``.

    So the first n leaves stand for the n clusters of the tree cut there. Islands are apart from resolution 0.
    """

    parents: Ints
    resolutions: NDArray[np.float64]

    def n_clusters_at(self, resolution: float) -> int:
        """Count the clusters at a resolution."""
        return int(np.searchsorted(self.resolutions, resolution, side="right"))

    def clusters_of_leaves(self, n_clusters: int) -> Ints:
        """Return the cluster of each leaf when the tree is cut into this many."""
        clusters = np.arange(len(self.parents), dtype=np.int32)
        for leaf in range(n_clusters, len(clusters)):
            clusters[leaf] = clusters[self.parents[leaf]]
        return clusters

    def cluster_counts(self, occupied: Ints) -> NDArray[np.int64]:
        """Count the clusters that hold any of these leaves, for a cut into 1, 2, 3, ..."""
        holds = np.isin(np.arange(len(self.parents)), occupied)
        divides = np.ones(len(holds), bool)
        for leaf in range(len(holds) - 1, 0, -1):
            divides[leaf] = holds[leaf] and holds[self.parents[leaf]]
            holds[self.parents[leaf]] |= holds[leaf]
        return np.cumsum(divides)


@dataclass
class _Node:
    cells: Ints  # emptied once the node is cut
    resolution: float = 0.0
    order: float = 0.0  # breaks ties of resolution
    children: list["_Node"] = field(default_factory=list)  # the larger first


def rein_in(points: Floats, cells: Ints) -> None:
    """Pull in the few wildest cells of an island, whose variance would otherwise blur every profile."""
    offsets = points[cells] - np.median(points[cells[:: len(cells) // 1000 + 1]], axis=0)
    lengths = np.sqrt(np.einsum("cm,cm->c", offsets, offsets))
    limit = 2 * np.partition(lengths, -SMALLEST_SIDE)[-SMALLEST_SIDE] if len(cells) > SMALLEST_SIDE else np.inf
    wild = lengths > limit
    points[cells[wild]] += offsets[wild] * (limit / lengths[wild, None] - 1)


def _join_islands(nodes: list[_Node], sizes: NDArray[np.int64], centres: Floats, borders: Borders) -> _Node:
    """Attach the smallest island to the one that it touches most, or else to the nearest, until one is left."""
    sizes, owners = sizes.astype(np.float64), np.arange(len(nodes))
    a, b, contact = borders.graph.rows(), borders.graph.indices, borders.sums[:, CONTACT]
    for step in range(len(nodes) - 1):
        small = int(sizes.argmin())
        size, sizes[small] = sizes[small], np.inf
        outward = (owners[a] == small) & (owners[b] != small)
        if outward.any():
            host = int(np.bincount(owners[b[outward]], contact[outward]).argmax())
        else:
            host = int(np.where(np.isinf(sizes), np.inf, np.square(centres - centres[small]).sum(axis=1)).argmin())
        owners[owners == small] = host
        sizes[host] += size
        nodes[host] = _Node(_NO_CELLS, 0.0, -1.0 - step, [nodes[host], nodes[small]])
    return nodes[owners[0]]


def build_hierarchy(
    points: Floats, radii: Floats, islands: Ints, borders: Borders, workers: Workers
) -> tuple[Ints, Hierarchy]:
    """Cut each island again and again. Return each cell's leaf, and the tree. ``points`` is used up."""
    by_island, starts = group_by(islands, int(islands.max()) + 1)
    members = np.split(by_island, starts[1:-1])
    workers.map(lambda cells: rein_in(points, cells), members)

    def cut(node: _Node) -> list[_Node]:
        cells = node.cells
        found = best_cut(points.take(cells, axis=0), radii[cells], MAX_RESOLUTION)
        if found:
            node.cells, node.order = _NO_CELLS, found.resolution
            node.resolution = max(node.resolution, found.resolution)
            sides = sorted((cells[found.side], cells[~found.side]), key=len, reverse=True)
            node.children = [_Node(side, node.resolution) for side in sides]
        return node.children

    nodes = [_Node(cells) for cells in members]
    with workers.single_threaded_blas():
        for _ in workers.track(workers.grow(cut, [nodes[i] for i in np.argsort(-np.diff(starts))]), "Cuts"):
            pass
    root = _join_islands(nodes, np.diff(starts), np.array([points[cells].mean(axis=0) for cells in members]), borders)

    leaves, parents, resolutions = np.empty(len(points), np.int32), [0], [0.0]
    waiting = [(root.resolution, root.order, 0, root)]
    while waiting:
        *_, leaf, node = heapq.heappop(waiting)
        if not node.children:
            leaves[node.cells] = leaf
            continue
        for number, child in zip((leaf, len(parents)), node.children, strict=True):
            heapq.heappush(waiting, (child.resolution, child.order, number, child))
        parents.append(leaf)
        resolutions.append(node.resolution)
    return leaves, Hierarchy(np.array(parents, np.int32), np.array(resolutions))
