"""Symmetric weighted graphs: made from kNN lists, coarsened, and renumbered."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .grouping import group_by, inverse
from .parallel import Workers, kernel

Floats = NDArray[np.float32]
Ints = NDArray[np.int32]
Slots = NDArray[np.signedinteger]  # as narrow as k allows


class Graph(NamedTuple):
    """Compressed rows. Positions are 64-bit, since a large graph has more than 2³¹ links."""

    indptr: NDArray[np.int64]
    indices: Ints
    weights: Floats

    @property
    def n_nodes(self) -> int:
        """The number of rows."""
        return len(self.indptr) - 1

    def rows(self) -> Ints:
        """Return the node that each link starts from."""
        return np.repeat(np.arange(self.n_nodes, dtype=np.int32), np.diff(self.indptr))


class Union(NamedTuple):
    """The union of the kNN links. Row ``i`` lists its own k neighbours, then cells that only link to it."""

    indptr: NDArray[np.int64]
    indices: Ints
    slots: Slots  # the place of each link in the kNN list that it came from
    returned: Slots  # cells x k: the place of the cell in its neighbour's list, or -1


@kernel
def _find_returns(start: int, stop: int, neighbors: Ints, returned: Slots) -> None:
    k = neighbors.shape[1]
    for cell in range(start, stop):
        for slot in range(k):
            other = np.uint64(neighbors[cell, slot])
            place = np.int32(0)
            for candidate in range(k):
                place = np.int32(
                    place | (np.int32(candidate + 1) if neighbors[other, candidate] == np.int32(cell) else np.int32(0))
                )
            returned[cell, slot] = place - 1


@kernel
def _count_unreturned(start: int, stop: int, neighbors: Ints, returned: Slots) -> Ints:
    counts = np.zeros(len(neighbors), np.int32)
    for cell in range(start, stop):
        for slot in range(neighbors.shape[1]):
            counts[np.uint32(neighbors[cell, slot])] += returned[cell, slot] < 0
    return counts


@kernel
def _fill_union(start: int, stop: int, neighbors: Ints, next_free: NDArray[np.int64], union: Union) -> None:
    indptr, indices, slots, returned = union
    for cell in range(np.uint64(start), np.uint64(stop)):
        first = np.uint64(indptr[cell])
        for slot in range(np.uint64(neighbors.shape[1])):
            other, own = np.uint32(neighbors[cell, slot]), first + slot
            # A returned link is simply written to its own place twice, which beats an unpredictable branch.
            unreturned = returned[cell, slot] < 0
            place = np.uint64(next_free[other]) if unreturned else own
            next_free[other] += unreturned
            indices[place], slots[place] = cell, slot
            indices[own], slots[own] = other, slot


def unite(neighbors: Ints, workers: Workers) -> Union:
    """Link two cells when either has the other as a neighbour."""
    n_cells, k = neighbors.shape
    returned = np.empty(neighbors.shape, slot_type := np.min_scalar_type(-k))
    workers.over(_find_returns, n_cells, neighbors, returned)
    # Each share of the cells gets its own stretch of every row. Rows end up the same for any number of shares.
    step = -(-n_cells // min(workers.n_threads, 8))
    counts = np.array(workers.over(_count_unreturned, n_cells, neighbors, returned, step=step))
    indptr = np.concatenate([[0], np.cumsum(counts.sum(axis=0) + k)])
    union = Union(indptr, np.empty(indptr[-1], np.int32), np.empty(indptr[-1], slot_type), returned)
    next_free = indptr[:-1] + k + np.cumsum(counts, axis=0) - counts
    workers.over(
        lambda start, stop: _fill_union(start, stop, neighbors, next_free[start // step], union), n_cells, step=step
    )
    return union


@kernel
def _spread(start: int, stop: int, union: Union, per_neighbor: Floats, weights: Floats) -> None:
    (indptr, indices, slots, _), k = union, np.uint64(per_neighbor.shape[1])
    for cell in range(np.uint64(start), np.uint64(stop)):
        first = np.uint64(indptr[cell])
        for slot in range(k):
            weights[first + slot] = per_neighbor[cell, slot]
        for link in range(first + k, np.uint64(indptr[cell + np.uint64(1)])):
            weights[link] = per_neighbor[np.uint32(indices[link]), np.uint32(slots[link])]


def weigh(union: Union, per_neighbor: Floats, workers: Workers) -> Graph:
    """Give the union the weights in a cells x k table. The graph is symmetric if mutual neighbours agree."""
    weights = np.empty(len(union.indices), np.float32)
    workers.over(_spread, len(per_neighbor), union, per_neighbor, weights)
    return Graph(union.indptr, union.indices, weights)


@kernel
def _row_sums(start: int, stop: int, graph: Graph) -> NDArray[np.float64]:
    sums = np.zeros(stop - start)
    for node in range(start, stop):
        total = 0.0
        for link in range(np.uint64(graph.indptr[node]), np.uint64(graph.indptr[node + 1])):
            total += graph.weights[link]
        sums[node - start] = total
    return sums


def strengths(graph: Graph, workers: Workers) -> NDArray[np.float64]:
    """Return each node's total weight."""
    return np.concatenate(workers.over(_row_sums, graph.n_nodes, graph))


@kernel
def _coarse_rows(
    start: int, stop: int, graph: Graph, groups: Ints, members: Ints, starts: NDArray[np.int64]
) -> tuple[Ints, Ints, Floats]:
    capacity = 1
    for node in members[starts[start] : starts[stop]]:
        capacity += graph.indptr[node + 1] - graph.indptr[node]
    lengths, indices, weights = (
        np.empty(stop - start, np.int32),
        np.empty(capacity, np.int32),
        np.empty(capacity, np.float32),
    )
    sums = np.zeros(len(starts) - 1)
    filled = 0
    for group in range(start, stop):
        first = filled
        for node in members[starts[group] : starts[group + 1]]:
            for link in range(np.uint64(graph.indptr[node]), np.uint64(graph.indptr[node + 1])):
                other = np.uint32(groups[np.uint32(graph.indices[link])])
                indices[np.uint64(filled)] = other
                filled += (sums[other] == 0) & (graph.weights[link] > 0)
                sums[other] += graph.weights[link]
        for link in range(first, filled):
            weights[link], sums[indices[link]] = sums[indices[link]], 0
        lengths[group - start] = filled - first
    return lengths, indices[:filled].copy(), weights[:filled].copy()


def coarsen(graph: Graph, groups: Ints, n_groups: int, workers: Workers) -> Graph:
    """Make each group one node. Its inner links, counted from both ends, become its link to itself."""
    step = n_groups // min(32, len(graph.indices) // 50_000 + 1) + 1
    parts = workers.over(_coarse_rows, n_groups, graph, groups, *group_by(groups, n_groups), step=step)
    lengths, indices, weights = (np.concatenate(part) for part in zip(*parts, strict=True))
    return Graph(np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)]), indices, weights)


@kernel
def _move_rows(
    start: int, stop: int, indptr: NDArray[np.int64], links: Ints, firsts: NDArray[np.int64], names: Ints, out: Ints
) -> None:
    """Copy each row to its new first place. With names, the links are nodes, and get theirs."""
    for node in range(start, stop):
        source, target = np.uint64(indptr[node]), np.uint64(firsts[node])
        length = np.uint64(indptr[node + 1]) - source
        if len(names):
            for link in range(length):
                out[target + link] = names[np.uint32(links[source + link])]
        else:
            for link in range(length):
                out[target + link] = links[source + link]


def rename(graphs: Sequence[Graph], names: Ints, workers: Workers) -> list[Graph]:
    """Give node ``i`` the number ``names[i]`` in graphs that have the same links.

    They are used up: each new array takes the place of an old one, so that memory holds only one more.
    """
    (indptr, indices, _), lengths = graphs[0], np.zeros(len(names) + 1, np.int64)
    lengths[names + 1] = np.diff(indptr)
    new_indptr, spare = np.cumsum(lengths), np.empty_like(indices)
    firsts, moved = new_indptr[names], []
    for links in [*(graph.weights.view(np.int32) for graph in graphs), indices]:
        workers.over(_move_rows, len(names), indptr, links, firsts, names if links is indices else names[:0], spare)
        moved.append(spare)
        spare = links
    *weights, new_indices = moved
    if len(graphs) > 1:  # scipy sorts indices in place, so no two matrices may share them
        spare[:] = new_indices
    copies = [new_indices, spare, *(new_indices.copy() for _ in graphs[2:])]
    return [Graph(new_indptr, own, each.view(np.float32)) for own, each in zip(copies, weights, strict=False)]


def directed(indices: Ints, distances: Floats) -> Graph:
    """View kNN lists as a graph."""
    return Graph(np.arange(0, indices.size + 1, indices.shape[1], dtype=np.int64), indices.ravel(), distances.ravel())


def reorder_lists(indices: Ints, distances: Floats, order: Ints, workers: Workers) -> tuple[Ints, Floats]:
    """Renumber kNN lists so that cell ``i`` is the one that was ``order[i]``."""
    [renamed] = rename([directed(indices.copy(), distances.copy())], inverse(order), workers)
    return renamed.indices.reshape(indices.shape), renamed.weights.reshape(indices.shape)
