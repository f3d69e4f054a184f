"""Hebbian learning with homeostasis.

In each epoch the neurons run from a random start. The mismatch m of a link is the mean squared difference of its two
traces, over the replicas and a few late moments. Then

    w ← min(1, w · 2^clip(RATE · (1 - m / √(θᵢ θⱼ)), -3, 1))

where θ is a cell's mean mismatch, weighted by the initial weights. Links that fire together grow. Since each link
competes with the others of its two cells, not all can grow: that is the homeostasis.
"""

import numpy as np

from ..graph import Floats, Graph
from ..parallel import Workers, kernel
from ..simd import LANES, aligned_zeros, load, splat, total
from .neurons import new_neurons, restart, run

RATE = 1.5
# The steps before each moment at which the traces are compared. Neighbours lock in about one period.
STEPS_TO_MOMENTS = (22, 4, 4)
# Keeps far links from vanishing, so that every cell has somewhere to go.
_WEAKEST = 1e-12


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
            distances.weights[link] = max(-scaled, np.float32(np.log(_WEAKEST)))


@kernel
def _mismatch(start: int, stop: int, initial: Graph, traces: Floats, mismatches: Floats, root_means: Floats) -> None:
    width = traces.shape[1] * LANES
    for cell in range(start, stop):
        weighted = strength = np.float32(0)
        for link in range(np.uint64(initial.indptr[cell]), np.uint64(initial.indptr[cell + 1])):
            squares = splat(1e-20)
            for moment in range(len(STEPS_TO_MOMENTS)):
                gap = load(traces, cell * width + moment * LANES) - load(
                    traces, initial.indices[link] * width + moment * LANES
                )
                squares = squares + gap * gap
            mismatches[link] = total(squares)
            weighted += initial.weights[link] * mismatches[link]
            strength += initial.weights[link]
        root_means[cell] = np.sqrt(weighted / strength)


@kernel
def _growth_exponents(start: int, stop: int, graph: Graph, root_means: Floats, mismatches: Floats) -> None:
    for cell in range(start, stop):
        for link in range(np.uint64(graph.indptr[cell]), np.uint64(graph.indptr[cell + 1])):
            relative = mismatches[link] / (root_means[cell] * root_means[np.uint32(graph.indices[link])])
            mismatches[link] = min(max(np.float32(RATE) * (np.float32(1) - relative), np.float32(-3)), np.float32(1))


def learn(initial: Graph, n_epochs: int, seed: int, workers: Workers, *, local: bool = True) -> Graph:
    """Return the weights after learning, which stay symmetric. Unless ``local``, all cells share the mean θ."""
    n_cells = initial.n_nodes
    graph = initial._replace(weights=initial.weights.copy())
    neurons, traces = new_neurons(n_cells), aligned_zeros(n_cells, len(STEPS_TO_MOMENTS), LANES)
    mismatches, root_means = np.empty_like(graph.weights), np.empty(n_cells, np.float32)

    def adapt(start: int, stop: int) -> None:
        _growth_exponents(start, stop, graph, root_means, mismatches)
        links = slice(graph.indptr[start], graph.indptr[stop])
        np.minimum(graph.weights[links] * np.exp2(mismatches[links]), 1, out=graph.weights[links])

    for epoch in workers.track(range(n_epochs), "Learning"):
        restart(neurons, (seed, epoch), workers)
        for moment, n_steps in enumerate(STEPS_TO_MOMENTS):
            neurons = run(graph, neurons, n_steps, workers)
            traces[:, moment] = neurons.trace
        workers.over(_mismatch, n_cells, initial, traces, mismatches, root_means)
        if not local:
            root_means[:] = np.sqrt(np.mean(root_means**2))
        workers.over(adapt, n_cells)
    return graph
