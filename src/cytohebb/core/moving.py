"""Local moving, the step that Louvain and Leiden spend their time on, in threads and yet repeatable.

A node joins the neighbouring group c with the greatest  w(node, c) - penalty · mass(node) · mass(c).
The nodes are cut into fixed runs. Each run moves its own nodes, and sees the others as they were before the pass.
"""

import numpy as np
from numpy.typing import NDArray

from .graph import Graph, Ints
from .grouping import renumber
from .parallel import Workers, kernel

Masses = NDArray[np.float64]
_RUN = 4096


@kernel
def _move(
    start: int,
    stop: int,
    graph: Graph,
    masses: Masses,
    penalty: float,
    fences: Ints,
    before: Ints,
    totals: Masses,
    sweeps: int,
) -> Ints:
    """Return the new groups of one run of nodes. Links between nodes of different ``fences`` do not count.

    With no ``before``, each node starts alone, and groups are numbered within the run.
    """
    n_nodes = stop - start
    alone = len(before) == 0
    groups = np.arange(n_nodes).astype(np.int32) if alone else before[start:stop].copy()
    totals = masses[start:stop].copy() if alone else totals.copy()
    ignored = len(totals)
    pull = np.zeros(ignored + 1, np.float32)
    touched = np.empty(ignored + 2, np.uint32)
    waiting = np.ones(n_nodes + 1, np.bool_)
    for _ in range(sweeps):
        for own in range(n_nodes):
            if not waiting[own]:
                continue
            waiting[own] = False
            node, n_touched = start + own, 0
            for link in range(graph.indptr[node], graph.indptr[node + 1]):
                other, weight = np.uint32(graph.indices[np.uint64(link)]), graph.weights[np.uint64(link)]
                local = np.uint64(other - start)
                group = np.uint32(groups[local] if local < np.uint64(n_nodes) else ignored if alone else before[other])
                group = group if (fences[other] == fences[node]) & (other != node) else np.uint32(ignored)
                touched[np.uint64(n_touched)] = group
                n_touched += (pull[group] == 0) & (weight > 0)
                pull[group] += weight
            best = current = groups[own]
            cost = penalty * masses[node]
            totals[current] -= masses[node]
            best_gain = pull[current] - cost * totals[current]
            for place in range(n_touched):
                group = touched[place]
                if group != ignored:
                    gain = pull[group] - cost * totals[group]
                    best = np.int32(group) if gain > best_gain else best
                    best_gain = max(gain, best_gain)
                pull[group] = 0
            totals[best] += masses[node]
            if best != current:
                groups[own] = best
                for link in range(graph.indptr[node], graph.indptr[node + 1]):
                    waiting[min(np.uint64(graph.indices[link] - start), np.uint64(n_nodes))] = True
    return groups + np.int32(start) if alone else groups


def gather(
    graph: Graph, masses: Masses, penalty: float, fences: Ints, sweeps: int, workers: Workers
) -> tuple[Ints, int]:
    """Grow small groups from single nodes, never across a fence. Return the groups and their number."""
    arguments = (graph, masses, penalty, fences, np.empty(0, np.int32), np.empty(0), sweeps)
    return renumber(np.concatenate(workers.over(_move, graph.n_nodes, *arguments, step=_RUN)))


def polish(graph: Graph, masses: Masses, penalty: float, groups: Ints, sweeps: int, workers: Workers) -> Ints:
    """Move single nodes between existing groups."""
    arguments = (graph, masses, penalty, np.zeros_like(groups), groups, np.bincount(groups, masses), sweeps)
    return np.concatenate(workers.over(_move, graph.n_nodes, *arguments, step=_RUN))
