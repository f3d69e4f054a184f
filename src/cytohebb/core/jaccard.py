"""PhenoGraph's weights (Levine et al. 2015)."""

import numpy as np

from .graph import Floats, Graph, Ints, Slots, Union, weigh
from .parallel import Workers, kernel


@kernel
def _jaccard(start: int, stop: int, neighbors: Ints, returned: Slots, prune: bool, out: Floats) -> None:
    """J = s / (2k - s) for s shared neighbours; then (J + Jᵀ) / 2, or J ∘ Jᵀ when pruning."""
    k = neighbors.shape[1]
    is_neighbor = np.zeros(len(neighbors), np.uint8)
    for cell in range(start, stop):
        for slot in range(k):
            is_neighbor[neighbors[cell, slot]] = 1
        for slot in range(k):
            other = np.uint64(neighbors[cell, slot])
            shared = 0
            for candidate in range(k):
                shared += is_neighbor[np.uint32(neighbors[other, candidate])]
            forth = shared / (2 * k - shared)
            back = forth * (returned[cell, slot] >= 0)
            out[cell, slot] = forth * back if prune else (forth + back) / 2
        for slot in range(k):
            is_neighbor[neighbors[cell, slot]] = 0


def jaccard_graph(neighbors: Ints, union: Union, *, prune: bool, workers: Workers) -> Graph:
    """Weigh each link by the overlap of the two neighbourhoods."""
    per_neighbor = np.empty(neighbors.shape, np.float32)
    step = max(4096, len(neighbors) // 256)
    workers.over(_jaccard, len(neighbors), neighbors, union.returned, prune, per_neighbor, step=step)
    return weigh(union, per_neighbor, workers)
