"""The kernels against plain numpy versions of their equations."""

import numpy as np
import pytest
from scipy.stats import norm

from cytohebb.core.graph import unite, weigh
from cytohebb.core.knn import nearest_neighbors
from cytohebb.core.parallel import Workers
from cytohebb.core.rhlc import borders, learning, neurons, valleys


@pytest.fixture(scope="module")
def workers():
    with Workers(2) as pool:
        yield pool


def dense(graph):
    matrix = np.zeros((graph.n_nodes, graph.n_nodes))
    matrix[graph.rows(), graph.indices] = graph.weights
    return matrix


@pytest.fixture(scope="module")
def network(workers):
    points = np.random.default_rng(0).normal(size=(120, 3)).astype("f4")
    order, indices, distances = nearest_neighbors(points, 9, exact=True, seed=0, workers=workers)
    radii = distances[:, -1].copy()
    initial = learning.initial_weights(weigh(unite(indices, workers), distances, workers), radii, workers)
    return points[order], radii, initial


def started(n_cells, seed, workers):
    state = neurons.new_neurons(n_cells)
    neurons.restart(state, seed, workers)
    return state


def plain_steps(weights, x, y, trace, n_steps):
    for _ in range(n_steps):
        current = 0.8 * (weights @ x / weights.sum(axis=1, keepdims=True) - x)
        drive = y + current
        y = y + 0.05 * (0.35 - x - 1 + current)
        x = np.where(x <= 0, 3 / (1 - np.minimum(x, 0)) + drive, np.where(x < 3 + drive, 3 + drive, -1))
        trace = trace + 0.15 * (x - trace)
    return x, y, trace


def test_initial_weights(network):
    points, radii, initial = network
    expected = np.exp(-np.square(points[:, None] - points).sum(axis=2) / np.outer(radii, radii))
    np.testing.assert_allclose(initial.weights, expected[initial.rows(), initial.indices], rtol=1e-4)


def test_each_step_follows_the_rulkov_map(network, workers):
    initial = network[2]
    state, history = started(120, (0,), workers), []
    for _ in range(70):
        expected = plain_steps(dense(initial), *(field.astype("f8") for field in state[:3]), 1)
        state = neurons.run(initial, state, 1, workers)
        np.testing.assert_allclose(state[:3], expected, atol=1e-5)
        history.append(state.x.copy())
    spiking = np.array(history) > 0
    n_spikes = (spiking[1:] & ~spiking[:-1]).sum(axis=0)
    assert 2 <= np.median(n_spikes) <= 4  # one about every 22 steps


@pytest.mark.parametrize("local", [True, False])
def test_learning_follows_the_hebbian_rule(network, workers, local):
    initial = network[2]
    first = weights = dense(initial)
    for epoch in range(2):
        state, mismatch = [field.astype("f8") for field in started(120, (5, epoch), workers)[:3]], 0
        for n_steps in (22, 4, 4):
            state = plain_steps(weights, *state, n_steps)
            mismatch += np.square(state[2][:, None] - state[2]).sum(axis=2)
        theta = (first * mismatch).sum(axis=1) / first.sum(axis=1)
        scale = np.sqrt(np.outer(theta, theta)) if local else theta.mean()
        weights = np.minimum(1, weights * 2 ** np.clip(1.5 * (1 - mismatch / scale), -3, 1))
    learned = dense(learning.learn(initial, 2, 5, workers, local=local))
    # A spike that rounding moves by a step changes a few links, so the bulk is compared.
    errors = np.abs(learned - weights)[first > 0]
    assert np.median(errors) < 1e-3
    assert np.quantile(errors, 0.95) < 0.05
    assert np.median(np.abs(learned - first)[first > 0]) > 0.1
    np.testing.assert_array_equal(learned, learned.T)


def test_border_sums_survive_merging(network, workers):
    _, radii, initial = network
    assemblies, names = np.arange(120, dtype="i4") // 20, np.array([0, 0, 1, 1, 1, 2], "i4")
    merged = borders.measure_borders(initial, initial, radii, assemblies, assemblies, workers).merged(names, 3, workers)
    weights, member = dense(initial), np.eye(3)[names[assemblies]]
    contact = weights * np.add.outer(1 / weights.sum(axis=1), 1 / weights.sum(axis=1)) / 2
    places = merged.graph.rows(), merged.graph.indices
    seams = weights * (assemblies[:, None] != assemblies)
    for column, links in [(borders.CONTACT, contact), (borders.INITIAL, weights), (borders.SEAM_LEARNED, seams)]:
        np.testing.assert_allclose(merged.sums[:, column], (member.T @ links @ member)[places], rtol=1e-4)


def ratio_of(density):
    places = (np.arange(valleys.N_BINS + 2) - valleys.N_BINS / 2 - 0.5) / valleys.BINS_PER_SD
    ratios, cuts = valleys.deepest_valleys(1e12 * density(places)[None], np.zeros(1), 8)
    return ratios[0], cuts[0]


def test_valley_between_equal_peaks_is_its_height_over_theirs():
    ratio, cut = ratio_of(lambda x: norm.pdf(x, -2) + norm.pdf(x, 2))
    blurred = np.hypot(1, 1 / valleys.BINS_PER_SD)
    assert ratio == pytest.approx(2 * np.exp(-2 / blurred**2), rel=0.02)
    assert abs(cut) < 0.1


@pytest.mark.parametrize("density", [norm.pdf, lambda x: 1 / (1 + x**2), lambda x: (x > 0) * np.exp(-np.abs(x))])
def test_one_population_has_no_valley(density):
    assert ratio_of(density)[0] > 0.97
