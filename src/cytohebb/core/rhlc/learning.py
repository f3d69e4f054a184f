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
from ..simd import LANES, aligned_zeros, load, splat, total
from .constants import LEAST_DOUBLINGS, MOST_DOUBLINGS, RADIUS_RANK, RATE, SHORT_RANGE, Dynamics
from .neurons import new_neurons, restart, run

# Keeps far links from vanishing, so that every cell has somewhere to go.
WEAKEST = 1e-12
_N_MOMENTS = len(SHORT_RANGE.steps_to_moments)


def cell_radii(distances: Floats) -> Floats:
    """Return the size of each cell's neighbourhood."""
    radii = distances[:, min(RADIUS_RANK, distances.shape[1]) - 1]
    # A heap of identical cells has no radius. It counts as very dense.
    return np.maximum(radii, (radii.mean() or np.float32(1)) * np.float32(1e-3))


def initial_weights(distances: Graph, radii: Floats, workers: Workers) -> Graph:
    """Turn distances into w = exp(-d² / (rᵢ rⱼ)), in place."""

    def fill(start: int, stop: int) -> None:
        links = distances.weights[distances.indptr[start] : distances.indptr[stop]]
        _exponents(start, stop, distances, radii)
        np.exp(links, out=links)

    workers.over(fill, distances.n_nodes)
    return distances


@kernel
def _exponents(start: int, stop: int, distances: Graph, radii: Floats) -> None:
    for cell in range(start, stop):
        for link in range(np.uint64(distances.indptr[cell]), np.uint64(distances.indptr[cell + 1])):
            distance = distances.weights[link]
            scaled = (distance / radii[cell]) * (distance / radii[np.uint32(distances.indices[link])])
            distances.weights[link] = max(-scaled, np.float32(np.log(WEAKEST)))


@kernel
def _mismatch(start: int, stop: int, initial: Graph, traces: Floats, mismatches: Floats, root_means: Floats) -> None:
    width = traces.shape[1] * LANES
    for cell in range(start, stop):
        weighted = strength = np.float32(0)
        for link in range(np.uint64(initial.indptr[cell]), np.uint64(initial.indptr[cell + 1])):
            squares = splat(1e-20)
            for moment in range(_N_MOMENTS):
                gap = load(traces, cell * width + moment * LANES) - load(
                    traces, initial.indices[link] * width + moment * LANES
                )
                squares = squares + gap * gap
            mismatches[link] = total(squares)
            weighted += initial.weights[link] * mismatches[link]
            strength += initial.weights[link]
        root_means[cell] = np.sqrt(weighted / strength)


class Trials:
    """Runs of the neurons from random starts. All use the same arrays."""

    def __init__(self, initial: Graph, dynamics: Dynamics, workers: Workers) -> None:
        self._initial, self._dynamics, self._workers = initial, dynamics, workers
        self._neurons, self._traces = new_neurons(initial.n_nodes), aligned_zeros(initial.n_nodes, _N_MOMENTS, LANES)
        self._results = np.empty_like(initial.weights), np.empty(initial.n_nodes, np.float32)

    def mismatches(self, graph: Graph, seed: tuple[int, ...]) -> tuple[Floats, Floats]:
        """Run on these weights, and return each link's mismatch and the root of each cell's mean mismatch."""
        neurons = self._neurons
        restart(neurons, self._dynamics, seed, self._workers)
        for moment, n_steps in enumerate(self._dynamics.steps_to_moments):
            neurons = run(graph, neurons, self._dynamics, n_steps, self._workers)
            self._traces[:, moment] = neurons.trace
        self._workers.over(_mismatch, graph.n_nodes, self._initial, self._traces, *self._results)
        return self._results


@kernel
def _growth_exponents(start: int, stop: int, graph: Graph, root_means: Floats, mismatches: Floats) -> None:
    for cell in range(start, stop):
        for link in range(np.uint64(graph.indptr[cell]), np.uint64(graph.indptr[cell + 1])):
            relative = mismatches[link] / (root_means[cell] * root_means[np.uint32(graph.indices[link])])
            doublings = np.float32(RATE) * (np.float32(1) - relative)
            mismatches[link] = min(max(doublings, np.float32(LEAST_DOUBLINGS)), np.float32(MOST_DOUBLINGS))


def _adapt(start: int, stop: int, graph: Graph, mismatches: Floats, root_means: Floats) -> None:
    _growth_exponents(start, stop, graph, root_means, mismatches)
    links = slice(graph.indptr[start], graph.indptr[stop])
    np.minimum(graph.weights[links] * np.exp2(mismatches[links]), 1, out=graph.weights[links])


def learn(initial: Graph, n_epochs: int, seed: int, workers: Workers) -> Graph:
    """Return the weights after learning, which stay symmetric."""
    graph, trials = initial._replace(weights=initial.weights.copy()), Trials(initial, SHORT_RANGE, workers)
    for epoch in workers.track(range(n_epochs), "Learning"):
        workers.over(_adapt, graph.n_nodes, graph, *trials.mismatches(graph, (seed, epoch)))
    return graph
