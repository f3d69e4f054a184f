"""The paper's read-out: one distance scale, Hebbian learning against homeostasis, and the components of strong links.

One link is enough to join two clusters, so this learning has to find a valley even where noise happens to bridge it.
Its neurons therefore feel far: two bodies of cells that drift apart in phase strain every link between them.

With ⟨·⟩ᵢ for a mean over a cell's links by their initial weights w⁰ = exp(-d² / scale²), each of n epochs measures

    a link's lag         g = m / (d² / scale² + SHORTEST_SQUARED_LENGTH), from its mismatch m
    a cell's lag         log Gᵢ = ⟨log g⟩ᵢ
    its unevenness       Uᵢ = clip(⟨g⟩ᵢ / Gᵢ, LEAST_UNEVENNESS, MOST_UNEVENNESS) / LEAST_UNEVENNESS
    its set point        log θᵢ = log Gᵢ + UNEVENNESS_POWER · log Uᵢ, then averaged by ⟨·⟩ SET_POINT_HOPS times

and then, with s = CELL_SHARE,

    w ← w · min(MOST_GROWTH, √(θᵢ θⱼ) / (g^(1 - s) · √(Gᵢ Gⱼ)^s))^(1 / n)

The set point follows the lags around a cell, so a link grows only by being more in step than others: that is the
homeostasis. It rises where a cell's lags are uneven. They are in a thin shape, which has all its lag along its length
and would otherwise break wherever chance narrows it.
"""

import numpy as np
from scipy import sparse

from ..graph import Floats, Graph, Ints, Union, weigh
from ..knn import Neighbors
from ..parallel import Workers, kernel
from .constants import (
    CELL_SHARE,
    LEAST_UNEVENNESS,
    LONG_RANGE,
    MOST_GROWTH,
    MOST_UNEVENNESS,
    SCALE_IN_RADII,
    SET_POINT_HOPS,
    SHORTEST_SQUARED_LENGTH,
    SMALLEST_COMPONENT,
    STRONG_LINK,
    UNEVENNESS_POWER,
)
from .learning import WEAKEST, cell_radii, initial_weights, mismatches_of
from .neurons import watch, wire


@kernel
def _log_lags(start: int, stop: int, initial: Graph, mismatches: Floats, cell_lags: Floats, set_points: Floats) -> None:
    """Turn the mismatches into log lags, in place, and fill in the logs of each cell's lag and own set point."""
    for cell in range(start, stop):
        lags = log_lags = strength = 0.0
        for link in range(np.uint64(initial.indptr[cell]), np.uint64(initial.indptr[cell + 1])):
            weight = initial.weights[link]
            lag = mismatches[link] / (np.float32(SHORTEST_SQUARED_LENGTH) - np.log(weight))
            mismatches[link] = np.log(lag)
            lags += np.float64(weight) * lag
            log_lags += weight * mismatches[link]
            strength += weight
        cell_lags[cell] = log_lags / strength
        unevenness = min(max(lags / strength * np.exp(-cell_lags[cell]), LEAST_UNEVENNESS), MOST_UNEVENNESS)
        set_points[cell] = cell_lags[cell] + UNEVENNESS_POWER * np.log(unevenness / LEAST_UNEVENNESS)


@kernel
def _neighbor_means(start: int, stop: int, graph: Graph, values: Floats) -> Floats:
    means = np.empty(stop - start, np.float32)
    for cell in range(start, stop):
        weighted = strength = np.float32(0)
        for link in range(np.uint64(graph.indptr[cell]), np.uint64(graph.indptr[cell + 1])):
            weighted += graph.weights[link] * values[np.uint32(graph.indices[link])]
            strength += graph.weights[link]
        means[cell - start] = weighted / strength
    return means


@kernel
def _adapt(start: int, stop: int, graph: Graph, log_lags: Floats, allowances: Floats, rate: float) -> None:
    for cell in range(start, stop):
        for link in range(np.uint64(graph.indptr[cell]), np.uint64(graph.indptr[cell + 1])):
            allowance = (allowances[cell] + allowances[np.uint32(graph.indices[link])]) / 2
            growth = min(allowance - (1 - CELL_SHARE) * log_lags[link], np.log(MOST_GROWTH))
            graph.weights[link] = max(graph.weights[link] * np.exp(np.float32(rate * growth)), WEAKEST)


def learn_at_long_range(initial: Graph, n_epochs: int, seed: int, workers: Workers) -> Graph:
    """Return the weights after learning, which stay symmetric. More epochs learn as much, in smaller steps."""
    n_cells = initial.n_nodes
    graph = initial._replace(weights=initial.weights.copy())
    cell_lags, set_points = np.empty((2, n_cells), np.float32)
    for epoch in workers.track(range(n_epochs), "Learning"):
        lags, _ = mismatches_of(initial, watch(wire(graph, workers), LONG_RANGE, (seed, epoch), workers), workers)
        workers.over(_log_lags, n_cells, initial, lags, cell_lags, set_points)
        for _hop in range(SET_POINT_HOPS):
            set_points = np.concatenate(workers.over(_neighbor_means, n_cells, initial, set_points))
        workers.over(_adapt, n_cells, graph, lags, set_points - CELL_SHARE * cell_lags, 1 / n_epochs)
    return graph


def by_components(neighbors: Neighbors, union: Union, n_epochs: int, seed: int, workers: Workers) -> tuple[Graph, Ints]:
    """Return the learned weights, and the strongly linked groups, with -1 for cells in none."""
    from scipy.sparse.csgraph import connected_components

    radii = cell_radii(neighbors.distances)
    radii[:] = SCALE_IN_RADII * np.median(radii)
    initial = initial_weights(weigh(union, neighbors.distances, workers), radii, workers)
    learned = learn_at_long_range(initial, n_epochs, seed, workers)
    identical = initial.weights == 1
    strong = sparse.csr_matrix(
        ((learned.weights >= STRONG_LINK) | identical, learned.indices, learned.indptr), copy=True
    )
    strong.eliminate_zeros()
    groups = connected_components(strong, directed=False)[1]
    groups[np.bincount(groups)[groups] < SMALLEST_COMPONENT] = -1
    return learned, groups
