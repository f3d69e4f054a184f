from itertools import permutations

import numpy as np
import pytest
from sklearn import metrics

from cytohebb.core import scores


def random_labels(seed):
    """Gates and clusters that agree in part, with ungated and unassigned cells."""
    rng = np.random.default_rng(seed)
    n_gates, n_clusters, n_cells = rng.integers(1, 5), rng.integers(1, 6), rng.integers(5, 80)
    gates = np.concatenate([np.arange(n_gates), rng.integers(-1, n_gates, n_cells)])
    clusters = np.where(rng.random(len(gates)) < rng.random(), gates, rng.integers(-1, n_clusters, len(gates)))
    return gates, clusters


def test_hand_calculation():
    gates = np.array([0, 0, 0, 0, 1, 1, 2, -1, -1])
    clusters = np.array([0, 0, 0, -1, 0, 0, 1, 1, 2])
    overlap = scores.count_overlap(gates, clusters)

    per_gate = scores.score_gates(overlap)
    assert per_gate.best_cluster.tolist() == [0, 0, 1]
    assert per_gate.precision == pytest.approx([3 / 5, 2 / 5, 1])
    assert per_gate.recall == pytest.approx([3 / 4, 1, 1])
    assert per_gate.f == pytest.approx([2 / 3, 4 / 7, 1])

    summary = scores.summarize(overlap)
    assert summary.unweighted_f == pytest.approx((2 / 3 + 4 / 7 + 1) / 3)
    assert summary.weighted_f == pytest.approx((4 * 2 / 3 + 2 * 4 / 7 + 1) / 7)
    assert summary.matched_f == pytest.approx((2 / 3 + 0 + 1) / 3)


@pytest.mark.parametrize("seed", range(25))
def test_agrees_with_scikit_learn_and_exhaustive_matching(seed):
    gates, clusters = random_labels(seed)
    summary = scores.summarize(scores.count_overlap(gates, clusters))

    gates, clusters = gates[gates >= 0], clusters[gates >= 0]
    n_gates = int(gates.max()) + 1
    f = np.array([[metrics.f1_score(gates == i, clusters == j) for j in range(5)] for i in range(n_gates)])
    assert summary.unweighted_f == pytest.approx(f.max(axis=1).mean())
    assert summary.weighted_f == pytest.approx(f.max(axis=1)[gates].mean())
    assert summary.matched_f == pytest.approx(max(f[range(n_gates), p].mean() for p in permutations(range(5), n_gates)))

    each_unassigned_alone = np.where(clusters < 0, 10 + np.arange(len(clusters)), clusters)
    assert summary.nmi == pytest.approx(metrics.normalized_mutual_info_score(gates, each_unassigned_alone))
    assert summary.ari == pytest.approx(metrics.adjusted_rand_score(gates, each_unassigned_alone))


@pytest.mark.parametrize("labels", [[0], [0, 0, 0], [0, 1, 2], [0, 0, 1, 1, 1]])
def test_perfect_agreement_scores_one(labels):
    gates = np.array(labels)
    assert scores.summarize(scores.count_overlap(gates, gates.max() - gates)) == pytest.approx([1] * 5)


def test_one_cluster_baseline():
    summary = scores.summarize(scores.in_one_cluster(np.array([3, 1])))
    assert summary == pytest.approx([(6 / 7 + 2 / 5) / 2, (3 * 6 / 7 + 2 / 5) / 4, 3 / 7, 0, 0])


def test_no_cell_assigned():
    per_gate = scores.score_gates(scores.count_overlap(np.array([0, 0, 1]), np.full(3, -1)))
    assert per_gate.best_cluster.tolist() == [-1, -1]
    assert per_gate.precision.tolist() == per_gate.recall.tolist() == per_gate.f.tolist() == [0, 0]


def test_pair_counts_of_a_cohort_do_not_overflow():
    shared = np.array([[3, 1], [1, 3]]) * 10**8
    # Of all pairs, 20/64 are together in both, 1/2 in each and so 1/4 by chance
    assert scores.summarize(scores.Overlap(shared, shared.sum(axis=1))).ari == pytest.approx(0.25)
