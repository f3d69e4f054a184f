"""Communities of high modularity, by Leiden or Louvain."""

import random
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Literal

import numpy as np

from .graph import Graph, Ints, coarsen, strengths
from .grouping import renumber
from .moving import gather, polish
from .parallel import Workers

Algorithm = Literal["leiden", "louvain"]
_OVERSHOOT = 1.25
# A level goes to igraph if it has at most this many nodes. Each further level costs some modularity.
_TOP_NODES = (500, 500, 3000)
_STALLED = 0.9  # or if gathering leaves this share of its nodes
# Groups are gathered at no less than this multiple of the resolution, so that they stay inside the communities.
_FINER = 64
# Groups stop growing at about this many cells' weight.
_GROUP_SIZE = 200
_IGRAPHS_GENERATOR = threading.Lock()  # the whole process has one


def _to_igraph(graph: Graph) -> tuple[Any, list[float]]:
    import igraph

    rows = graph.rows()
    once = (rows <= graph.indices) & (graph.weights > 0)
    rows, columns = rows[once], graph.indices[once]
    weights = np.where(rows == columns, graph.weights[once] / 2, graph.weights[once])
    return igraph.Graph(graph.n_nodes, zip(rows.tolist(), columns.tolist(), strict=True)), weights.tolist()


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    import igraph

    with _IGRAPHS_GENERATOR:
        igraph.set_random_number_generator(random.Random(seed))
        try:
            yield
        finally:
            igraph.set_random_number_generator(random)


def _by_igraph(
    graph: Graph, algorithm: Algorithm, resolution: float, seed: int, start: Ints | None, workers: Workers
) -> Ints:
    network, weights = _to_igraph(graph)
    with _seeded(seed):
        if algorithm == "louvain":
            found = network.community_multilevel(weights, resolution=resolution)
        else:
            masses = strengths(graph, workers)
            found = network.community_leiden(
                "CPM",  # with these node weights it is modularity, and counts a node's link to itself
                weights,
                resolution=resolution / masses.sum(),
                node_weights=masses.tolist(),
                initial_membership=None if start is None else start.tolist(),
                n_iterations=2,
            )
    return np.array(found.membership, np.int32)


def plain_communities(graph: Graph, algorithm: Algorithm, resolution: float, seed: int, workers: Workers) -> Ints:
    """Give the whole graph to the library: leidenalg, run to convergence, or igraph's Louvain."""
    if algorithm == "louvain":
        return _by_igraph(graph, algorithm, resolution, seed, None, workers)
    import leidenalg

    network, weights = _to_igraph(graph)
    kind = leidenalg.RBConfigurationVertexPartition
    found = leidenalg.find_partition(
        network, kind, weights=weights, resolution_parameter=resolution, n_iterations=-1, seed=seed
    )
    return np.array(found.membership, np.int32)


def _improve(
    graph: Graph,
    labels: Ints | None,
    level: int,
    on_top: Callable[[Graph, Ints | None], Ints],
    penalty: float,
    workers: Workers,
) -> Ints:
    """Gather nodes into groups within their communities, relabel the groups, then move single nodes."""
    if graph.n_nodes <= _TOP_NODES[min(level, len(_TOP_NODES) - 1)]:
        return on_top(graph, labels)
    masses = strengths(graph, workers)
    group_penalty = max(_FINER * penalty, 1 / (_GROUP_SIZE * masses.mean()))
    fences = np.zeros(graph.n_nodes, np.int32) if labels is None else labels
    groups, n_groups = gather(graph, masses, group_penalty, fences, 2, workers)
    if level > len(_TOP_NODES) and n_groups > _STALLED * graph.n_nodes:
        return on_top(graph, labels)
    coarse_labels = np.empty(n_groups, np.int32)
    coarse_labels[groups] = fences
    coarse = coarsen(graph, groups, n_groups, workers)
    coarse_labels = _improve(coarse, None if labels is None else coarse_labels, level + 1, on_top, penalty, workers)
    return renumber(polish(graph, masses, penalty, coarse_labels[groups], 10, workers))[0]


def communities(graph: Graph, algorithm: Algorithm, resolution: float, seed: int, workers: Workers) -> Ints:
    """Let igraph cluster a few hundred groups of cells, and do the large levels below it in threads."""
    total = strengths(graph, workers).sum()
    if not total:
        return np.arange(graph.n_nodes, dtype=np.int32)

    def cycle(labels: Ints | None, resolution: float) -> Ints:
        def on_top(top: Graph, start: Ints | None) -> Ints:
            return _by_igraph(top, algorithm, resolution, seed, start, workers)

        return _improve(graph, labels, 0, on_top, resolution / total, workers)

    # A split looks worse on groups than it is on cells. So the first cycle splits too much, and the second merges back.
    return cycle(cycle(None, _OVERSHOOT * resolution), resolution)


def modularity(graph: Graph, labels: Ints, resolution: float, workers: Workers) -> float:
    """Return Σ over communities of (share of weight inside) - resolution · (share of strength)²."""
    coarse = coarsen(graph, labels, int(labels.max()) + 1, workers)
    masses = strengths(coarse, workers)
    inside = coarse.weights[coarse.indices == coarse.rows()]
    total = masses.sum() or 1.0
    return float(inside.sum(dtype=np.float64) / total - resolution * np.square(masses / total).sum())
