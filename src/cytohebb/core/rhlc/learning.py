"""Hebbian learning with homeostasis.

In each epoch the neurons run from a random start. The mismatch m of a link is the mean squared difference of its two
traces, over the replicas and a few late moments. Then

    w ← min(1, w · 2^clip(RATE · (1 - m / √(θᵢ θⱼ)), LEAST_DOUBLINGS, MOST_DOUBLINGS))

where θ is a cell's mean mismatch, weighted by the initial weights. Links that fire together grow. Since each link
competes with the others of its two cells, not all can grow: that is the homeostasis.
"""

import numpy as np

from ..graph import Floats, Graph
from ..parallel import Workers, kernel
from ..simd import LANES, load, total
from .constants import LEAST_DOUBLINGS, MOST_DOUBLINGS, MOST_SYNAPSES, RADIUS_RANK, RATE, SHORT_RANGE
from .neurons import watch, wire

# Keeps far links from vanishing, so that every cell has somewhere to go.
WEAKEST = 1e-12


def cell_radii(distances: Floats) -> Floats:
    """Return the size of each cell's neighbourhood."""
    radii = distances[:, min(RADIUS_RANK, distances.shape[1]) - 1]
    # A heap of identical cells has no radius. It counts as very dense.
    return np.maximum(radii, (radii.mean() or np.float32(1)) * np.float32(1e-3))


def initial_weights(distances: Graph, radii: Floats, workers: Workers) -> Graph:
    """Turn distances into w = exp(-d² / (rᵢ rⱼ))."""
    initial = distances._replace(weights=np.empty_like(distances.weights))

    def fill(start: int, stop: int) -> None:
        links = initial.weights[distances.indptr[start] : distances.indptr[stop]]
        _exponents(start, stop, distances, radii, initial.weights)
        np.exp(links, out=links)

    workers.over(fill, distances.n_nodes, step=2048)
    return initial


@kernel
def _exponents(start: int, stop: int, distances: Graph, radii: Floats, out: Floats) -> None:
    for cell in range(start, stop):
        for link in range(np.uint64(distances.indptr[cell]), np.uint64(distances.indptr[cell + 1])):
            out[link] = radii[np.uint32(distances.indices[link])]
        radius = radii[cell]
        for link in range(np.uint64(distances.indptr[cell]), np.uint64(distances.indptr[cell + 1])):
            distance = distances.weights[link]
            out[link] = max(-(distance / radius) * (distance / out[link]), np.float32(np.log(WEAKEST)))


@kernel
def _mismatch(
    start: int, stop: int, initial: Graph, traces: tuple[Floats, ...], mismatches: Floats, root_means: Floats
) -> None:
    early, middle, late = traces
    for cell in range(start, stop):
        weighted = strength = np.float32(0)
        own = load(early, cell * LANES), load(middle, cell * LANES), load(late, cell * LANES)
        for link in range(np.uint64(initial.indptr[cell]), np.uint64(initial.indptr[cell + 1])):
            other = initial.indices[link] * LANES
            a, b, c = load(early, other) - own[0], load(middle, other) - own[1], load(late, other) - own[2]
            mismatch = mismatches[link] = total(a * a + b * b + c * c) + np.float32(1e-19)
            weighted += initial.weights[link] * mismatch
            strength += initial.weights[link]
        root_means[cell] = np.sqrt(weighted / strength)


def mismatches_of(initial: Graph, traces: tuple[Floats, ...], workers: Workers) -> tuple[Floats, Floats]:
    """Return each link's mismatch, and the root of each cell's mean mismatch."""
    results = np.empty_like(initial.weights), np.empty(initial.n_nodes, np.float32)
    workers.over(_mismatch, initial.n_nodes, initial, traces, *results)
    return results


@kernel
def _growth_exponents(start: int, stop: int, graph: Graph, root_means: Floats, mismatches: Floats) -> None:
    for cell in range(start, stop):
        for link in range(np.uint64(graph.indptr[cell]), np.uint64(graph.indptr[cell + 1])):
            mismatches[link] /= root_means[cell] * root_means[np.uint32(graph.indices[link])]
    for link in range(np.uint64(graph.indptr[start]), np.uint64(graph.indptr[stop])):
        doublings = np.float32(RATE) * (np.float32(1) - mismatches[link])
        doublings = min(max(doublings, np.float32(LEAST_DOUBLINGS)), np.float32(MOST_DOUBLINGS))
        mismatches[link] = doublings * np.float32(np.log(2))


def _adapt(start: int, stop: int, graph: Graph, mismatches: Floats, root_means: Floats) -> None:
    """Replace the mismatches with the new weights."""
    _growth_exponents(start, stop, graph, root_means, mismatches)
    links = slice(graph.indptr[start], graph.indptr[stop])
    np.minimum(graph.weights[links] * np.exp(mismatches[links]), 1, out=mismatches[links])


def learn(initial: Graph, n_epochs: int, seed: int, workers: Workers) -> Graph:
    """Return the weights of the kNN lists after learning. Mutual neighbours still agree on theirs."""
    graph, stride = initial, -(-int(initial.indptr[1]) // MOST_SYNAPSES)
    for epoch in workers.track(range(n_epochs), "Learning"):
        traces = watch(wire(graph, workers, epoch % stride, stride), SHORT_RANGE, (seed, epoch), workers)
        weights, root_means = mismatches_of(initial, traces, workers)
        del traces
        workers.over(_adapt, graph.n_nodes, graph, weights, root_means, step=2048)
        graph = graph._replace(weights=weights)
    return graph
