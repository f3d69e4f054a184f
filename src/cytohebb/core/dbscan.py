"""DBSCAN (Ester et al. 1996) on a k-d tree, without ever listing a neighbourhood.

A point is a core point if at least ``min_samples`` points, itself included, lie within ``eps``. Counting stops at that
number. Clusters then grow from the core points, and each point that they reach leaves the tree, so that no later
search meets it. Memory is linear for any ``eps``, and a larger one makes both steps shorter.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .parallel import Workers, inline, kernel

_LEAF_SIZE = 16
_MOST_PENDING = 128  # a search holds one node for each level of the tree


class _Tree(NamedTuple):
    """Node ``i`` has the children ``2i + 1`` and ``2i + 2``, and holds ``points[starts[i]:stops[i]]``."""

    points: NDArray[np.float64]
    starts: NDArray[np.int64]
    stops: NDArray[np.int64]
    lows: NDArray[np.float64]
    highs: NDArray[np.float64]


@inline
def _square_to_box(tree: _Tree, point: int, node: int) -> float:
    square = 0.0
    for axis in range(tree.points.shape[1]):
        value = tree.points[point, axis]
        gap = max(tree.lows[node, axis] - value, value - tree.highs[node, axis], 0.0)
        square += gap * gap
    return square


@inline
def _square_between(points: NDArray[np.float64], point: int, other: int) -> float:
    square = 0.0
    for axis in range(points.shape[1]):
        gap = points[np.uint64(point), axis] - points[np.uint64(other), axis]
        square += gap * gap
    return square


@kernel
def _find_cores(start: int, stop: int, tree: _Tree, square_eps: float, min_samples: int) -> NDArray[np.bool_]:
    is_core = np.empty(stop - start, np.bool_)
    pending = np.empty(_MOST_PENDING, np.int64)
    for point in range(start, stop):
        pending[0], n_pending, count = 0, 1, 0
        while n_pending and count < min_samples:
            n_pending -= 1
            node = pending[n_pending]
            if _square_to_box(tree, point, node) > square_eps:
                continue
            left = 2 * node + 1
            if left < len(tree.starts):
                # The point's own side goes on top, where the count fills soonest.
                is_right = point >= tree.stops[left]
                pending[n_pending], pending[n_pending + 1] = left + 1 - is_right, left + is_right
                n_pending += 2
            else:
                for other in range(tree.starts[node], tree.stops[node]):
                    count += _square_between(tree.points, point, other) <= square_eps
        is_core[point - start] = count >= min_samples
    return is_core


@kernel
def _grow(tree: _Tree, square_eps: float, is_core: NDArray[np.bool_], seeds: NDArray[np.int64]) -> NDArray[np.int32]:
    clusters = np.full(len(is_core), -1, np.int32)
    n_unreached = tree.stops - tree.starts
    frontier, pending = np.empty(len(is_core) + 1, np.int64), np.empty(_MOST_PENDING, np.int64)
    cluster = 0
    for seed in seeds:
        if clusters[seed] >= 0:
            continue
        frontier[0], n_frontier = seed, 1  # its own search finds and labels it
        while n_frontier:
            n_frontier -= 1
            point = frontier[n_frontier]
            pending[0], n_pending = 0, 1
            while n_pending:
                n_pending -= 1
                node = pending[n_pending]
                if not n_unreached[node] or _square_to_box(tree, point, node) > square_eps:
                    continue
                if 2 * node + 1 < len(tree.starts):
                    pending[n_pending], pending[n_pending + 1] = 2 * node + 1, 2 * node + 2
                    n_pending += 2
                    continue
                n_reached = 0
                for other in range(tree.starts[node], tree.stops[node]):
                    if clusters[other] < 0 and _square_between(tree.points, point, other) <= square_eps:
                        clusters[other], frontier[n_frontier] = cluster, other
                        n_frontier += is_core[other] and other != point
                        n_reached += 1
                while n_reached and node >= 0:
                    n_unreached[node] -= n_reached
                    node = (node - 1) // 2
        cluster += 1
    return clusters


def dbscan(
    values: NDArray[np.floating], eps: float, min_samples: int, workers: Workers
) -> tuple[NDArray[np.int32], NDArray[np.bool_]]:
    """Return each row's cluster, or -1 for noise, and whether it is a core point.

    Clusters are numbered by their first core point, and a border point joins the first that reaches it.
    """
    from sklearn.neighbors import KDTree

    points, order, nodes, (lows, highs) = KDTree(values, leaf_size=_LEAF_SIZE).get_arrays()
    tree = _Tree(points[order], nodes["idx_start"].astype(np.int64), nodes["idx_end"].astype(np.int64), lows, highs)
    places = np.argsort(order)
    counted = workers.over(_find_cores, len(order), tree, eps * eps, min_samples, step=2048, description="Core points")
    is_core = np.concatenate(counted)
    clusters = _grow(tree, eps * eps, is_core, places[is_core[places]])
    return clusters[places], is_core[places]
