"""DBSCAN (Ester et al. 1996) on a k-d tree, without ever listing a neighbourhood.

A point is a core point if at least ``min_samples`` points, itself included, lie within ``eps``. Counting stops at that
number. Core points then merge in rounds, as in Borůvka's method: each looks for one of another group within ``eps``,
and skips the nodes that hold only its own. Last, the other points look for a cluster. Memory is linear for any ``eps``.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from .graph import Ints
from .grouping import renumber
from .parallel import Workers, inline, kernel

_LEAF_SIZE = 16
_NONE, _MIXED = np.int32(-1), np.int32(-2)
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


@inline
def _push_children(tree: _Tree, point: int, node: int, pending: NDArray[np.int64], n_pending: int) -> None:
    """Put the point's own side on top, where a search ends soonest."""
    left = 2 * node + 1
    is_right = point >= tree.stops[left]
    pending[n_pending], pending[n_pending + 1] = left + 1 - is_right, left + is_right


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
            if 2 * node + 1 < len(tree.starts):
                _push_children(tree, point, node, pending, n_pending)
                n_pending += 2
            else:
                for other in range(tree.starts[node], tree.stops[node]):
                    count += _square_between(tree.points, point, other) <= square_eps
        is_core[point - start] = count >= min_samples
    return is_core


@kernel
def _groups_of_nodes(tree: _Tree, groups: Ints) -> Ints:
    """Return the one group that each node holds, or that it holds none or several."""
    of_nodes = np.full(len(tree.starts), _NONE, np.int32)
    for node in range(len(of_nodes) - 1, -1, -1):
        is_leaf = 2 * node + 1 >= len(of_nodes)
        for group in groups[tree.starts[node] : tree.stops[node]] if is_leaf else of_nodes[2 * node + 1 : 2 * node + 3]:
            if group != _NONE:
                of_nodes[node] = group if of_nodes[node] in (_NONE, group) else _MIXED
    return of_nodes


@kernel
def _other_groups(
    start: int, stop: int, points: NDArray[np.intp], tree: _Tree, square_eps: float, groups: Ints, of_nodes: Ints
) -> Ints:
    """Return a group within ``eps`` of each point: any other for a core point, and the first for the rest."""
    found, pending = np.empty(stop - start, np.int32), np.empty(_MOST_PENDING, np.int64)
    for place in range(start, stop):
        point, best = points[place], _NONE
        own, pending[0], n_pending = groups[point], 0, 1
        while n_pending and _NONE in (own, best):
            n_pending -= 1
            node = pending[n_pending]
            if of_nodes[node] in (_NONE, own, best) or _square_to_box(tree, point, node) > square_eps:
                continue
            if 2 * node + 1 < len(tree.starts):
                _push_children(tree, point, node, pending, n_pending)
                n_pending += 2
                continue
            for other in range(tree.starts[node], tree.stops[node]):
                # Unsigned, _NONE comes after every group.
                is_better = groups[other] != own and np.uint32(groups[other]) < np.uint32(best)
                if is_better and _square_between(tree.points, point, other) <= square_eps:
                    best = groups[other]
        found[place - start] = best
    return found


def dbscan(
    values: NDArray[np.floating], eps: float, min_samples: int, workers: Workers
) -> tuple[Ints, NDArray[np.bool_]]:
    """Return each row's cluster, or -1 for noise, and whether it is a core point.

    Clusters are numbered by their first core point, and a border point joins the first that reaches it.
    """
    from scipy.sparse.csgraph import connected_components
    from sklearn.neighbors import KDTree

    points, order, nodes, (lows, highs) = KDTree(values, leaf_size=_LEAF_SIZE).get_arrays()
    tree = _Tree(points[order], nodes["idx_start"].astype(np.int64), nodes["idx_end"].astype(np.int64), lows, highs)
    counted = workers.over(_find_cores, len(order), tree, eps * eps, min_samples, step=2048, description="Core points")
    is_core = np.concatenate(counted)
    groups = np.where(is_core, order, _NONE).astype(np.int32)

    def look_around(points: NDArray[np.intp]) -> Ints:
        arguments = (points, tree, eps * eps, groups, _groups_of_nodes(tree, groups))
        return np.concatenate([groups[:0], *workers.over(_other_groups, len(points), *arguments, step=2048)])

    seeking = np.flatnonzero(is_core)
    while len(seeking):
        found = look_around(seeking)
        # A point that sees no other group now never will.
        seeking, found = seeking[found != _NONE], found[found != _NONE]
        links = sparse.coo_matrix((np.ones(len(found), bool), (groups[seeking], found)), (len(groups), len(groups)))
        # Components are numbered by their first member, so groups stay in the order of their first rows.
        groups[is_core] = connected_components(links, directed=False)[1][groups[is_core]]
    groups[~is_core] = look_around(np.flatnonzero(~is_core))
    places = np.argsort(order)
    return renumber(np.r_[0, groups + 1])[0][1:][places] - 1, is_core[places]
