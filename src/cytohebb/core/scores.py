"""Agreement between a clustering and the true groups ("gates").

Labels are numbers from 0. A negative gate marks an ungated cell, which is not counted. A negative cluster marks an
unassigned cell, which counts towards the size of its gate and is together with no other cell.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class Overlap(NamedTuple):
    """All that the scores need to know about two labellings."""

    shared: NDArray[np.int64]  # gates x clusters: the cells in both
    gate_sizes: NDArray[np.int64]  # unassigned cells included


class GateScores(NamedTuple):
    """Each gate's match with the cluster that gives it the highest F."""

    best_cluster: NDArray[np.intp]  # -1 when none of the gate's cells is in a cluster
    precision: NDArray[np.float64]
    recall: NDArray[np.float64]
    f: NDArray[np.float64]


class Summary(NamedTuple):
    """Scores of a whole clustering, each 1 for perfect agreement."""

    unweighted_f: float
    weighted_f: float
    matched_f: float
    nmi: float
    ari: float


def count_overlap(
    gates: NDArray[np.int64], clusters: NDArray[np.int64], weights: NDArray[np.float64] | None = None
) -> Overlap:
    """Count or weigh the cells of each gate in each cluster. Every gate number up to the highest must occur."""
    # One empty cluster stands in when no cell is assigned, so that every gate has a maximum to take
    n_clusters = int(clusters.max(initial=0)) + 1
    # The first row and column take the cells with no gate or no cluster.
    shape = int(gates.max()) + 2, n_clusters + 1
    sums = np.bincount((gates + 1) * shape[1] + clusters + 1, weights, shape[0] * shape[1])
    counts = np.rint(sums).astype(np.int64).reshape(shape)[1:]
    return Overlap(counts[:, 1:], counts.sum(axis=1))


def in_one_cluster(gate_sizes: NDArray[np.int64]) -> Overlap:
    """Return the overlap that results from putting all cells in one cluster."""
    return Overlap(gate_sizes[:, None], gate_sizes)


def score_gates(overlap: Overlap) -> GateScores:
    """Find each gate's best cluster; of equally good ones, the first."""
    f = _pairwise_f(overlap)
    best = f.argmax(axis=1)
    found = overlap.shared[np.arange(len(best)), best]
    cluster_sizes = overlap.shared.sum(axis=0)
    return GateScores(
        best_cluster=np.where(found > 0, best, -1),
        precision=found / np.maximum(cluster_sizes[best], 1),
        recall=found / overlap.gate_sizes,
        f=f.max(axis=1),
    )


def summarize(overlap: Overlap) -> Summary:
    """Score a clustering as a whole."""
    from scipy.optimize import linear_sum_assignment

    f = _pairwise_f(overlap)
    best_f = f.max(axis=1)
    return Summary(
        unweighted_f=float(best_f.mean()),
        weighted_f=float(np.average(best_f, weights=overlap.gate_sizes)),
        matched_f=float(f[linear_sum_assignment(f, maximize=True)].sum() / len(f)),
        nmi=_normalized_mutual_information(overlap),
        ari=_adjusted_rand_index(overlap),
    )


def _pairwise_f(overlap: Overlap) -> NDArray[np.float64]:
    """F_ij = 2 |i and j| / (|i| + |j|), which is the harmonic mean of precision and recall."""
    return 2 * overlap.shared / (overlap.gate_sizes[:, None] + overlap.shared.sum(axis=0))


def _normalized_mutual_information(overlap: Overlap) -> float:
    """NMI = 2 (H(gates) + H(clusters) - H(both)) / (H(gates) + H(clusters))."""
    n_cells = overlap.gate_sizes.sum()
    n_unassigned = int(n_cells - overlap.shared.sum())

    def entropy(sizes: NDArray[np.int64], n_alone: int) -> float:
        sizes = sizes[sizes > 0]
        return float(sizes @ np.log(n_cells / sizes) + n_alone * np.log(n_cells)) / n_cells

    separate = entropy(overlap.gate_sizes, 0) + entropy(overlap.shared.sum(axis=0), n_unassigned)
    if separate == 0:  # one gate, and one cluster that holds all of it
        return 1.0
    joint = entropy(overlap.shared, n_unassigned)
    return float(np.clip(2 * (separate - joint) / separate, 0, 1))


def _adjusted_rand_index(overlap: Overlap) -> float:
    """ARI = (pairs together in both - chance) / (mean of the pairs together in each - chance)."""

    def pairs(sizes: NDArray[np.int64]) -> int:
        # A Python integer, because the products below pass 2^63 at about 100,000 cells
        return int((sizes * (sizes - 1) // 2).sum())

    in_both, in_gates, in_clusters = pairs(overlap.shared), pairs(overlap.gate_sizes), pairs(overlap.shared.sum(axis=0))
    if in_both == in_gates == in_clusters:  # the same partition, also where chance would give it too
        return 1.0
    in_all = pairs(overlap.gate_sizes.sum(keepdims=True))
    chance = in_gates * in_clusters
    return 2 * (in_both * in_all - chance) / ((in_gates + in_clusters) * in_all - 2 * chance)
