"""The kernels against plain numpy versions of their equations."""

import numpy as np
import pytest
from scipy import stats

from cytohebb.core.graph import directed, unite, weigh
from cytohebb.core.knn import nearest_neighbors
from cytohebb.core.parallel import Workers
from cytohebb.core.rhlc import borders, components, learning, neurons, valleys
from cytohebb.core.rhlc.constants import LONG_RANGE, SHORT_RANGE, VALLEY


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


def started(dynamics, seed, workers):
    return neurons.start_neurons(120, dynamics, seed, workers)


def plain_steps(weights, dynamics, x, y, trace, n_steps):
    for _ in range(n_steps):
        current = dynamics.coupling * (weights @ x / weights.sum(axis=1, keepdims=True) - x)
        drive = y + current
        y = y + dynamics.mu * (0.35 - x - 1 + dynamics.slow_gain * current)
        x = np.where(x <= 0, 3 / (1 - np.minimum(x, 0)) + drive, np.where(x < 3 + drive, 3 + drive, -1))
        trace = trace + dynamics.trace_rate * (x - trace)
    return x, y, trace


def plain_mismatch(weights, dynamics, seed, workers):
    state, mismatch = [field.astype("f8") for field in started(dynamics, seed, workers)[:3]], 0
    for n_steps in dynamics.steps_to_moments:
        state = plain_steps(weights, dynamics, *state, n_steps)
        mismatch += np.square(state[2][:, None] - state[2]).sum(axis=2)
    return mismatch


def assert_learned(learned, expected, first):
    # A spike that rounding moves by a step changes a few links, so the bulk is compared.
    errors = np.abs(learned - expected)[first > 0]
    assert np.median(errors) < 1e-3
    assert np.quantile(errors, 0.95) < 0.05
    assert np.median(np.abs(learned - first)[first > 0]) > 0.1
    np.testing.assert_array_equal(learned * (first.T > 0), learned.T * (first > 0))


def test_initial_weights(network):
    points, radii, initial = network
    expected = np.exp(-np.square(points[:, None] - points).sum(axis=2) / np.outer(radii, radii))
    np.testing.assert_allclose(initial.weights, expected[initial.rows(), initial.indices], rtol=1e-4)


@pytest.mark.parametrize(("dynamics", "usual_spikes"), [(SHORT_RANGE, 3), (LONG_RANGE, 2)])
def test_each_step_follows_the_rulkov_map(network, workers, dynamics, usual_spikes):
    initial = network[2]
    state, history = started(dynamics, (0,), workers), []
    for _ in range(70):
        expected = plain_steps(dense(initial), dynamics, *(field.astype("f8") for field in state[:3]), 1)
        state = neurons.run(neurons.wire(initial, workers), state, state.trace, dynamics, 1, workers)
        np.testing.assert_allclose(state[:3], expected, atol=1e-5)
        history.append(state.x.copy())
    spiking = np.array(history) > 0
    n_spikes = (spiking[1:] & ~spiking[:-1]).sum(axis=0)
    assert np.median(n_spikes) == usual_spikes


@pytest.mark.parametrize(("k", "stride"), [(9, 1), (30, 2), (31, 3)])
def test_learning_follows_the_hebbian_rule(network, workers, k, stride):
    _, indices, distances = nearest_neighbors(network[0], k, exact=True, seed=0, workers=workers)
    initial = learning.initial_weights(directed(indices, distances), distances[:, -1].copy(), workers)
    first = weights = dense(initial)
    for epoch in range(2):
        heard = np.zeros_like(first)
        np.put_along_axis(heard, indices[:, epoch % stride :: stride], 1, axis=1)
        mismatch = plain_mismatch(weights * heard, SHORT_RANGE, (5, epoch), workers)
        theta = (first * mismatch).sum(axis=1) / first.sum(axis=1)
        weights = np.minimum(1, weights * 2 ** np.clip(1.5 * (1 - mismatch / np.sqrt(np.outer(theta, theta))), -3, 1))
    assert_learned(dense(learning.learn(initial, 2, 5, workers)), weights, first)


def test_long_range_learning_follows_its_rule(network, workers):
    initial = network[2]
    first = weights = dense(initial)
    linked, shares = first > 0, first / first.sum(axis=1, keepdims=True)
    squared_lengths = -np.log(np.where(linked, first, 1))
    for epoch in range(3):
        lag = np.where(linked, plain_mismatch(weights, LONG_RANGE, (5, epoch), workers) / (squared_lengths + 0.02), 1)
        cell_lag = np.prod(lag**shares, axis=1)
        unevenness = np.clip((shares * lag).sum(axis=1) / cell_lag, 1.25, 2) / 1.25
        theta = np.exp(np.linalg.matrix_power(shares, 20) @ np.log(cell_lag * unevenness**10))
        growth = np.sqrt(np.outer(theta, theta) / (lag * np.sqrt(np.outer(cell_lag, cell_lag))))
        weights = weights * np.minimum(2, growth) ** (1 / 3)
    assert_learned(dense(components.learn_at_long_range(initial, 3, 5, workers)), weights, first)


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


def valley_in(values, threshold=np.nan):
    return valleys.deepest_valley(np.asarray(values, "f4"), 0.0, 1.0, 1.0, float(threshold))


def evenly(distribution, n_cells=2_000_000):
    return distribution.ppf((np.arange(n_cells) + 0.5) / n_cells)


def test_valley_between_equal_peaks_is_its_height_over_theirs():
    ratio, place, dip = valley_in(np.r_[evenly(stats.norm(1)), evenly(stats.norm(5))])
    assert ratio == pytest.approx(2 * np.exp(-2), rel=0.04)
    assert dip == pytest.approx(ratio, rel=0.02)
    assert place == pytest.approx(3, abs=0.05)


@pytest.mark.parametrize("shape", [stats.norm(), stats.t(4), stats.expon(), stats.uniform(0, 4), stats.lognorm(0.5)])
def test_one_population_has_no_valley(shape):
    assert valley_in(evenly(shape, 200_000))[0] > 0.97


def test_a_known_threshold_finds_a_shoulder_but_makes_no_valley_in_one_population():
    shoulder = np.r_[evenly(stats.norm(), 20_000), evenly(stats.norm(3.2), 1_500)]
    ratio, place, _ = valley_in(shoulder, threshold=2.4)
    assert ratio < VALLEY < valley_in(shoulder)[0]
    assert place == pytest.approx(2.4, abs=0.3)
    assert valley_in(evenly(stats.norm(), 20_000), threshold=1)[0] == 1
