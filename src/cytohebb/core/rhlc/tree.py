"""Growing the tree: lineages above the default clusters, and below them the slighter valleys, then plain divisions."""

import heapq
from dataclasses import dataclass
from functools import partial
from itertools import count
from operator import call

import numpy as np

from ..graph import Floats, Ints
from ..parallel import Workers
from . import constants
from .cloud import divide, some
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
    children: tuple[_Node, ...] = ()  # the low side, then the high one

    def split(self, low: Ints, high: Ints, resolution: float, boundary: Boundary) -> tuple[_Node, ...]:
        self.children = _Node(low, resolution), _Node(high, resolution)
        self.rows, self.resolution, self.boundary = some(self.rows, _SAMPLE), resolution, boundary
        return self.children


def _join(nodes: list[_Node], summary: Summary, resolutions: list[float]) -> list[_Node]:
    """Join the clusters into lineages, and return those. The last is the root, and has the lowest resolution."""
    nodes, sizes, joined = list(nodes), [len(node.rows) for node in nodes], []
    for step, (a, b) in enumerate(join_lineages(summary)):
        size = sizes[a] + sizes[b]
        rows = np.concatenate([some(nodes[side].rows, _SAMPLE * sizes[side] // size + 1) for side in (a, b)])
        nodes[a], sizes[a] = _Node(rows, resolutions[-1 - step], -1 - step, None, (nodes[a], nodes[b])), size
        joined.append(nodes[a])
    return joined


def _describe(lineages: list[tuple[_Node, list[Ints]]], values: Floats, scale: float) -> None:
    """Find the boundary within each lineage, from some rows of its two sides."""
    for node, sides in lineages:
        low, high = (values.take(rows, axis=0) for rows in sides)
        direction, threshold, agreement = node.boundary = fit_boundary(high, low, scale)
        if direction[np.abs(direction).argmax()] < 0:
            node.boundary, node.children = Boundary(-direction, -threshold, agreement), node.children[::-1]


def _cut_slighter_valleys(nodes: list[_Node], cells: Cells, values: Floats, workers: Workers) -> list[_Node]:
    """Go on cutting up to the highest resolution, and return the leaves."""
    leaves = []

    def cut(node: _Node) -> tuple[_Node, ...]:
        if not (found := best_cut(cells, node.rows, MAX_RESOLUTION, thorough=False)):
            leaves.append(node)
            return ()
        high, low = (values.take(some(rows, _SAMPLE), axis=0) for rows in (found.high, found.low))
        resolution = max(node.resolution, found.resolution, _JUST_ABOVE_DEFAULT)
        return node.split(found.low, found.high, resolution, place_boundary(high, low, found.direction[None]))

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
        gain, marker, threshold = best_division(values, some(node.rows, _SAMPLE), weights, cells.thresholds)
        if gain:
            priority = gain * len(node.rows) ** constants.SIZE_POWER
            heapq.heappush(waiting, (-priority, next(ties), marker, threshold, node))

    for leaf in leaves:
        consider(leaf)
    axes = np.eye(values.shape[1])
    for step in range(max(constants.N_LEAVES - len(leaves), len(leaves))):
        if not waiting:
            break
        *_, marker, threshold, node = heapq.heappop(waiting)
        low, high = divide(values, node.rows, axes[marker], threshold)
        if len(low) and len(high):
            node.order = step
            for child in node.split(low, high, np.inf, Boundary(axes[marker].astype(np.float32), threshold, 1.0)):
                consider(child)


def grow_tree(cells: Cells, values: Floats, clusters: list[Cluster], workers: Workers) -> tuple[Ints, Hierarchy]:
    """Return each cell's leaf, and the tree. ``values`` are the cells' points before their ties were spread."""
    nodes = [_Node(rows) for rows, _ in clusters]
    summary = summarise(cells.points, [rows for rows, _ in clusters], workers)
    joined = _join(nodes, summary, sorted(resolution for _, resolution in clusters))
    root, lineages = (
        (joined or nodes)[-1],
        [(node, [some(side.rows, _SAMPLE) for side in node.children]) for node in joined],
    )
    valley_leaves = _cut_slighter_valleys(nodes, cells, values, workers)
    jobs = partial(_divide, valley_leaves, cells, values, summary), partial(_describe, lineages, values, cells.scale)
    workers.map(call, jobs)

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
