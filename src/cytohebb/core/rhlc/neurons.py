"""Coupled Rulkov neurons (Rulkov 2002), one for each cell.

With the input  c = coupling · Σⱼ ŵᵢⱼ (xⱼ - xᵢ),  rows of ŵ summing to 1, and  u = y + c:

    x' = ALPHA / (1 - x) + u    if x ≤ 0
         ALPHA + u              if 0 < x < ALPHA + u
         -1                     otherwise
    y' = y + mu (SIGMA - x - 1 + slow_gain · c)
    trace' = trace + trace_rate (x' - trace)

Sixteen replicas of the network run side by side from different starts. They fill one vector, so they cost little
more than one, and each step samples the synchrony of a link 16 times.
"""

from typing import NamedTuple

import numpy as np

from ..graph import Floats, Graph
from ..parallel import Workers, kernel
from ..simd import LANES, aligned_zeros, load, splat, store, where
from .constants import ALPHA, SIGMA, Dynamics

# Above this y a lone neuron has no resting state.
_FIRING_Y = 1 - 2 * ALPHA**0.5


class Neurons(NamedTuple):
    """Each field is cells x replicas."""

    x: Floats
    y: Floats
    trace: Floats
    next_x: Floats


def new_neurons(n_cells: int) -> Neurons:
    """Allocate the state."""
    return Neurons(*(aligned_zeros(n_cells, LANES) for _ in Neurons._fields))


def restart(neurons: Neurons, dynamics: Dynamics, seed: tuple[int, ...], workers: Workers) -> None:
    """Put all neurons between two spikes, each at its own distance from the next one."""
    (least_x, most_x), (least_y, most_y) = dynamics.x_start, dynamics.y_start

    def draw(start: int, stop: int) -> None:
        uniform = np.random.default_rng([*seed, start]).random((2, stop - start, LANES), dtype=np.float32)
        neurons.x[start:stop] = neurons.trace[start:stop] = (most_x - least_x) * uniform[0] + least_x
        neurons.y[start:stop] = (most_y - least_y) * uniform[1] + (least_y + _FIRING_Y)

    workers.over(draw, len(neurons.x))


@kernel
def _step(start: int, stop: int, graph: Graph, neurons: Neurons, dynamics: Dynamics) -> None:
    indptr, indices, weights = graph
    xs, ys, traces, next_xs = neurons
    for cell in range(start, stop):
        here = cell * LANES
        x, y, trace = load(xs, here), load(ys, here), load(traces, here)
        # Two sums, so that each multiply-add need not wait for the one before
        first, last, one = np.uint64(indptr[cell]), np.uint64(indptr[cell + 1] - 1), np.uint64(1)
        strength = weights[last] * np.float32((last - first + one) & one)
        even, odd = (load(xs, indices[last] * LANES) - x) * strength, splat(0.0)
        for link in range(first, last, np.uint64(2)):
            even = even + (load(xs, indices[link] * LANES) - x) * weights[link]
            odd = odd + (load(xs, indices[link + one] * LANES) - x) * weights[link + one]
            strength += weights[link] + weights[link + one]
        current = (even + odd) * (np.float32(dynamics.coupling) / strength)
        drive = y + current
        peak = drive + ALPHA
        next_x = where(x <= 0.0, ALPHA / (1.0 - x) + drive, where(x < peak, peak, splat(-1.0)))
        store(next_xs, here, next_x)
        store(ys, here, y + (current * dynamics.slow_gain - x + (SIGMA - 1)) * dynamics.mu)
        store(traces, here, trace + (next_x - trace) * dynamics.trace_rate)


def run(graph: Graph, neurons: Neurons, dynamics: Dynamics, n_steps: int, workers: Workers) -> Neurons:
    """Advance the network. The arrays are reused."""
    step = graph.n_nodes // (2 * workers.n_threads) + 1024  # a step is short, so hand it out in few pieces
    for _ in range(n_steps):
        workers.over(_step, graph.n_nodes, graph, neurons, dynamics, step=step)
        neurons = neurons._replace(x=neurons.next_x, next_x=neurons.x)
    return neurons
