"""Coupled Rulkov neurons (Rulkov 2002), one for each cell.

With the input  c = coupling · Σⱼ ŵᵢⱼ (xⱼ - xᵢ)  over its synapses, whose ŵ sum to 1, and  u = y + c:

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
from numpy.typing import NDArray

from ..graph import Floats, Graph
from ..parallel import Workers, kernel
from ..simd import LANES, aligned_zeros, load, splat, store, where
from .constants import ALPHA, SIGMA, Dynamics

# Above this y a lone neuron has no resting state.
_FIRING_Y = 1 - 2 * ALPHA**0.5
# A place in the state counts pairs of numbers, which a processor scales to an address for free.
_ROW = LANES // 2


class Neurons(NamedTuple):
    """Each field is cells x replicas."""

    x: Floats
    y: Floats
    trace: Floats
    next_x: Floats


@kernel
def _place(draws: NDArray[np.uint16], least: float, most: float, out: Floats) -> None:
    for place in range(len(out)):
        out[place] = np.float32(least) + np.float32((most - least) / 2**16) * np.float32(draws[place])


def start_neurons(n_cells: int, dynamics: Dynamics, seed: tuple[int, ...], workers: Workers) -> Neurons:
    """Put all neurons between two spikes, each at its own distance from the next one."""
    neurons = Neurons(*(aligned_zeros(n_cells, LANES) for _ in Neurons._fields))

    def draw(start: int, stop: int) -> None:
        xs, ys = np.random.SFC64([*seed, start]).random_raw((2, (stop - start) * LANES // 4)).view(np.uint16)
        _place(xs, *dynamics.x_start, neurons.x[start:stop].ravel())
        _place(ys, *np.add(dynamics.y_start, _FIRING_Y), neurons.y[start:stop].ravel())
        neurons.trace[start:stop] = neurons.x[start:stop]

    workers.over(draw, n_cells)
    return neurons


@kernel
def _thin(start: int, stop: int, graph: Graph, first: int, stride: int, thinned: Graph) -> None:
    for cell in range(start, stop):
        own, link, strength = thinned.indptr[cell], graph.indptr[cell] + first, np.float32(0)
        for place in range(own, thinned.indptr[cell + 1]):
            thinned.indices[place], thinned.weights[place] = graph.indices[link] * _ROW, graph.weights[link]
            link, strength = link + stride, strength + graph.weights[link]
        for place in range(np.uint64(own), np.uint64(thinned.indptr[cell + 1])):
            thinned.weights[place] /= strength


def wire(graph: Graph, workers: Workers, first: int = 0, stride: int = 1) -> Graph:
    """Return every so many links of each cell, with weights that sum to 1, and each neighbour's place in the state."""
    indptr = np.concatenate([[0], np.cumsum(-((first - np.diff(graph.indptr)) // stride))])
    synapses = Graph(indptr, np.empty(indptr[-1], np.int32), np.empty(indptr[-1], np.float32))
    workers.over(_thin, graph.n_nodes, graph, first, stride, synapses)
    return synapses


@kernel
def _step(start: int, stop: int, synapses: Graph, neurons: Neurons, next_traces: Floats, dynamics: Dynamics) -> None:
    indptr, places, weights = synapses
    xs, ys, traces, next_xs = neurons
    for cell in range(start, stop):
        here = cell * LANES
        x, y, trace = load(xs, here), load(ys, here), load(traces, here)
        # Two sums, so that each multiply-add need not wait for the one before
        first, last, one = np.uint64(indptr[cell]), np.uint64(indptr[cell + 1] - 1), np.uint64(1)
        even = load(xs, np.uint32(places[last]) * 2) * (weights[last] * np.float32((last - first + one) & one))
        odd = splat(0.0)
        for link in range(first, last, np.uint64(2)):
            even = even + load(xs, np.uint32(places[link]) * 2) * weights[link]
            odd = odd + load(xs, np.uint32(places[link + one]) * 2) * weights[link + one]
        current = (even + odd - x) * dynamics.coupling
        drive = y + current
        peak = drive + ALPHA
        next_x = where(x <= 0.0, ALPHA / (1.0 - x) + drive, where(x < peak, peak, splat(-1.0)))
        store(next_xs, here, next_x)
        store(ys, here, y + (current * dynamics.slow_gain - x + (SIGMA - 1)) * dynamics.mu)
        store(next_traces, here, trace + (next_x - trace) * dynamics.trace_rate)


def run(
    synapses: Graph, neurons: Neurons, trace: Floats, dynamics: Dynamics, n_steps: int, workers: Workers
) -> Neurons:
    """Advance the network. The arrays are reused, except that the trace goes on in the one given."""
    step = synapses.n_nodes // workers.n_threads + 1024  # a step is short, so hand it out in few pieces
    for _ in range(n_steps):
        workers.over(_step, synapses.n_nodes, synapses, neurons, trace, dynamics, step=step)
        neurons = Neurons(neurons.next_x, neurons.y, trace, neurons.x)
    return neurons


def watch(synapses: Graph, dynamics: Dynamics, seed: tuple[int, ...], workers: Workers) -> tuple[Floats, ...]:
    """Run from a random start, and return the traces at each moment."""
    neurons, traces = start_neurons(synapses.n_nodes, dynamics, seed, workers), list[Floats]()
    for n_steps in dynamics.steps_to_moments:
        traces.append(aligned_zeros(synapses.n_nodes, LANES) if traces else neurons.trace)
        neurons = run(synapses, neurons, traces[-1], dynamics, n_steps, workers)
    return tuple(traces)
