import numpy as np
import pytest
from scipy.spatial import cKDTree

from cytohebb.core.graph import unite, weigh
from cytohebb.core.grouping import inverse
from cytohebb.core.knn import ALWAYS_EXACT, nearest_neighbors
from cytohebb.core.parallel import Workers


def search(values, k, *, exact=False, n_threads=2):
    with Workers(n_threads) as workers:
        order, indices, distances = nearest_neighbors(values, k, exact=exact, seed=0, workers=workers)
    return order[indices][inverse(order)], distances[inverse(order)]


def true_distances(values, rows, k):
    return cKDTree(values).query(values[rows], k + 1, workers=2)[0][:, 1:]


@pytest.mark.parametrize("seed", range(25))
def test_small_inputs_are_exact(seed):
    rng = np.random.default_rng(seed)
    n_cells, n_markers = rng.integers(2, 1500), rng.integers(1, 45)
    k = int(rng.integers(1, min(n_cells, 70)))
    values = rng.lognormal(size=(n_cells, n_markers)).astype(np.float32)
    values = values.round() if seed % 3 == 0 else values
    indices, distances = search(values, k)
    np.testing.assert_allclose(distances, true_distances(values, slice(None), k), rtol=1e-5)
    np.testing.assert_allclose(distances, np.linalg.norm(values[indices] - values[:, None], axis=2), rtol=1e-5)
    assert all(len({cell, *row}) == k + 1 for cell, row in enumerate(indices.tolist()))


@pytest.mark.parametrize(
    ("offset", "unit", "dtype"), [(1e5, 1, "f4"), (1e9, 1, "f8"), (0, 1e-25, "f4"), (0, 1e25, "f4")]
)
def test_distances_are_right_at_any_offset_and_unit(offset, unit, dtype):
    values = (offset + unit * np.random.default_rng(0).normal(size=(2000, 6))).astype(dtype)
    np.testing.assert_allclose(search(values, 10)[1], true_distances(values.astype("f8"), slice(None), 10), rtol=1e-5)


def test_one_wild_event_does_not_disturb_the_others():
    values = np.random.default_rng(0).normal(size=(2000, 6)).astype("f4")
    values[0] = 1e11
    np.testing.assert_allclose(search(values, 10)[1], true_distances(values.astype("f8"), slice(None), 10), rtol=1e-5)


@pytest.mark.parametrize("n_markers", [2, 12])
def test_large_search_finds_rare_populations_and_exact_means_exact(n_markers):
    rng = np.random.default_rng(1)
    values = rng.normal(size=(ALWAYS_EXACT + 10_000, n_markers)).astype("f4")
    values[:40, 0] += 7
    truth = true_distances(values, slice(1000), 30)
    found = search(values, 30)[1][:1000] <= truth[:, -1:] * (1 + 1e-5)
    assert found.mean() >= 0.98
    assert found[:40].mean() >= 0.95
    np.testing.assert_allclose(search(values, 30, exact=True)[1][:1000], truth, rtol=1e-5)


def test_heaps_of_identical_cells():
    values = np.repeat(np.array([[0, 0], [1, 1], [5, 1]], "f4"), [25_000, 2000, 10], axis=0)
    indices, distances = search(values, 30)
    assert not distances[:27_000].any()
    np.testing.assert_array_equal(distances[-1], [0] * 9 + [4] * 21)
    assert not (indices == np.arange(len(values))[:, None]).any()


@pytest.mark.parametrize("name", ["marrow", "pbmc"])
def test_recall_in_every_gate(data_dir, name):
    data = np.load(data_dir / "gated" / f"{name}.npz")
    values, labels = data["X"], data["labels"]
    found = search(values, 30)[1] <= search(values, 30, exact=True)[1][:, -1:] * (1 + 1e-6)
    assert found.mean() >= 0.98
    assert min(found[labels == gate].mean() for gate in np.unique(labels)) >= 0.95


@pytest.mark.parametrize("n_threads", [1, 3])
def test_union_is_the_symmetric_closure(n_threads):
    indices, distances = search(np.random.default_rng(0).normal(size=(300, 4)), 7)
    with Workers(n_threads) as workers:
        graph = weigh(unite(indices, workers), distances, workers)
    dense, expected = np.zeros((2, 300, 300), "f4")
    np.add.at(dense, (graph.rows(), graph.indices), graph.weights)
    np.put_along_axis(expected, indices, distances, axis=1)
    np.testing.assert_array_equal(dense, np.maximum(expected, expected.T))


@pytest.mark.parametrize("n_among", [500, 90_000])
def test_near_rows_are_mostly_the_nearest(n_among):
    from scipy.spatial import KDTree

    from cytohebb.core.knn.queries import near_rows

    among, points = np.split(np.random.default_rng(0).normal(size=(n_among + 20_000, 4)).astype("f4"), [n_among])
    with Workers(2) as workers:
        found = near_rows(points, among, 0, workers)
    distances, nearest = KDTree(among).query(points)
    assert (found == nearest).mean() > 0.7
    assert np.linalg.norm(points - among[found], axis=1).mean() < 1.1 * distances.mean()
