"""Growing the tree: lineages above the default clusters, and below them the slighter valleys, then plain divisions."""

import heapq
from dataclasses import dataclass
from itertools import count

import numpy as np

from ..graph import Floats, Ints
from ..parallel import Workers
from . import constants
from .clusters import Cluster
from .cuts import Cells, best_cut
from .divisions import best_division
from .hierarchy import MAX_RESOLUTION, Hierarchy
from .lineages import Summary, join_lineages, summarise
from .planes import Boundary, fit_boundary, place_boundary

_SAMPLE = 1000
_JUST_ABOVE_DEFAULT = 1.01


@dataclass
class _Node:
    rows: Ints  # only a sample, once the node is split
    resolution: float = 0.0
    order: int = 0  # breaks ties of resolution
    boundary: Boundary | None = None
    children: tuple["_Node", ...] = ()  # the low side, then the high one

    def split(self, high: np.ndarray, resolution: float, boundary: Boundary) -> tuple["_Node", ...]:
        self.children = _Node(self.rows[~high], resolution), _Node(self.rows[high], resolution)
        self.rows, self.resolution, self.boundary = _some(self.rows), resolution, boundary
        return self.children


def _some(rows: Ints, n_rows: int = _SAMPLE) -> Ints:
    return rows[:: len(rows) // n_rows + 1].copy()


def _join(
    nodes: list[_Node], summary: Summary, resolutions: list[float], values: Floats, scale: float, workers: Workers
) -> _Node:
    """Join the clusters into lineages, and return the root. The last join takes the lowest of the resolutions."""
    nodes, sizes, joined = list(nodes), [len(node.rows) for node in nodes], []
    for step, (a, b) in enumerate(join_lineages(summary)):
        size = sizes[a] + sizes[b]
        rows = np.concatenate([_some(nodes[side].rows, _SAMPLE * sizes[side] // size + 1) for side in (a, b)])
        nodes[a], sizes[a] = _Node(rows, resolutions[-1 - step], -1 - step, None, (nodes[a], nodes[b])), size
        joined.append(nodes[a])

    def describe(node: _Node) -> None:
        low, high = (values[_some(child.rows)] for child in node.children)
        direction, threshold, agreement = node.boundary = fit_boundary(high, low, scale)
        if direction[np.abs(direction).argmax()] < 0:
            node.boundary, node.children = Boundary(-direction, -threshold, agreement), node.children[::-1]

    workers.map(describe, joined)
    return joined[-1] if joined else nodes[0]


def _cut_slighter_valleys(nodes: list[_Node], cells: Cells, values: Floats, workers: Workers) -> list[_Node]:
    """Go on cutting up to the highest resolution, and return the leaves."""
    leaves = []

    def cut(node: _Node) -> tuple[_Node, ...]:
        if not (found := best_cut(cells, node.rows, MAX_RESOLUTION, thorough=False)):
            leaves.append(node)
            return ()
        high, low = (values[_some(node.rows[side])] for side in (found.side, ~found.side))
        resolution = max(node.resolution, found.resolution, _JUST_ABOVE_DEFAULT)
        return node.split(found.side, resolution, place_boundary(high, low, found.direction[None]))

    for _ in workers.grow(cut, nodes):
        pass
    return sorted(leaves, key=lambda node: node.rows[0])


def _divide(leaves: list[_Node], cells: Cells, values: Floats, summary: Summary) -> None:
    """Divide the leaves where there is no valley, the most telling division first, until there are enough."""
    telling = np.sqrt(constants.LEAST_RELEVANCE + summary.between / summary.total)
    weights = telling / (summary.total + constants.LEAST_VARIANCE * cells.scale**2)
    waiting: list = []
    ties = count()

    def consider(node: _Node) -> None:
        if division := best_division(values, node.rows, weights, cells.thresholds):
            heapq.heappush(waiting, (-division.priority, next(ties), division, node))

    for leaf in leaves:
        consider(leaf)
    axes = np.eye(values.shape[1], dtype=np.float32)
    for step in range(max(constants.N_LEAVES - len(leaves), len(leaves))):
        if not waiting:
            break
        *_, (_, marker, threshold), node = heapq.heappop(waiting)
        high = values[node.rows, marker] > threshold
        if high.any() and not high.all():
            node.order = step
            for child in node.split(high, np.inf, Boundary(axes[marker], threshold, 1.0)):
                consider(child)


def grow_tree(cells: Cells, values: Floats, clusters: list[Cluster], workers: Workers) -> tuple[Ints, Hierarchy]:
    """Return each cell's leaf, and the tree. ``values`` are the cells' points before their ties were spread."""
    nodes, summary = [_Node(rows) for rows, _ in clusters], summarise(cells.points, [rows for rows, _ in clusters])
    root = _join(nodes, summary, sorted(resolution for _, resolution in clusters), values, cells.scale, workers)
    _divide(_cut_slighter_valleys(nodes, cells, values, workers), cells, values, summary)

    leaves = np.empty(len(values), np.int32)
    splits = [(0, 0.0, np.zeros(values.shape[1], np.float32), 0.0, 0.0)]
    waiting = [(root.resolution, root.order, 0, root)]
    while waiting:
        *_, leaf, node = heapq.heappop(waiting)
        if node.boundary is None:
            leaves[node.rows] = leaf
            continue
        for number, child in zip((leaf, len(splits)), node.children, strict=True):
            heapq.heappush(waiting, (child.resolution, child.order, number, child))
        splits.append((leaf, node.resolution, *node.boundary))
    parents, *others = map(np.array, zip(*splits, strict=True))
    return leaves, Hierarchy(parents.astype(np.int32), *others)
