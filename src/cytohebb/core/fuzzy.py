"""UMAP's weights (McInnes et al. 2018), which scanpy expects in ``obsp["connectivities"]``."""

import numpy as np

from .algebra import one_unless_zero
from .graph import Floats, Graph, Union, weigh
from .parallel import Workers, kernel
from .simd import LANES, bits, exp_minus, load, splat, store, where

_NEWTON_STEPS = 10
_SETTLED = 1.001  # Newton's error is about the square of its last step


@kernel
def _memberships(start: int, stop: int, distances: Floats, out: Floats) -> None:
    """Solve Σⱼ exp(-β (dⱼ - rho)) = log2(k + 1) for each cell's β, rho being its least distance above zero.

    The sum is convex in β, so Newton's method climbs to the root from 0 without overshooting. A lane is a cell.
    """
    k = distances.shape[1]
    target = np.log2(k + 1)
    gaps, lanes = np.zeros((k, LANES), np.float32), np.ones(LANES, np.float32)
    for first in range(start, stop, LANES):
        n_lanes = min(LANES, stop - first)
        for lane in range(n_lanes):
            row = distances[first + lane]
            rho = mean = np.float32(0)
            for slot in range(k - 1, -1, -1):
                rho = row[slot] if row[slot] > 0 else rho
                mean += row[slot] / np.float32(k + 1)
            for slot in range(k):
                gaps[slot, lane] = (row[slot] - rho) / mean if row[slot] > rho else 0
        beta = splat(0.0)
        for _ in range(_NEWTON_STEPS):
            total, slope = splat(0.0), splat(1e-20)
            for slot in range(k):
                gap = load(gaps, slot * LANES)
                term = exp_minus(beta * gap)
                total, slope = total + term, slope + gap * term
            before, beta = beta, beta + (total - target) / slope
            beta = where(beta < 1000.0, beta, splat(1000.0))  # UMAP's floor on the bandwidth
            if not bits(before * _SETTLED < beta):
                break
        for slot in range(k):
            store(lanes, 0, exp_minus(beta * load(gaps, slot * LANES)))
            for lane in range(n_lanes):
                out[first + lane, slot] = lanes[lane]


@kernel
def _either(start: int, stop: int, union: Union, memberships: Floats, weights: Floats) -> None:
    indptr, indices, _, returned = union
    for cell in range(np.uint64(start), np.uint64(stop)):
        for slot in range(np.uint64(memberships.shape[1])):
            link, place = np.uint64(indptr[cell]) + slot, returned[cell, slot]
            forth = np.float64(memberships[cell, slot])
            back = np.float64(
                memberships[np.uint32(indices[link]), np.uint32(max(place, 0))] * one_unless_zero(place + 1)
            )
            weights[link] = forth + back - forth * back


def fuzzy_graph(distances: Floats, union: Union, workers: Workers) -> Graph:
    """Weigh each link by the chance that either cell counts the other as its neighbour."""
    memberships = np.empty_like(distances)
    workers.over(_memberships, len(distances), distances, memberships)
    graph = weigh(union, memberships, workers)
    workers.over(_either, len(distances), union, memberships, graph.weights)
    return graph
