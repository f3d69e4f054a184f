import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

from cytohebb.core.parallel import Workers
from cytohebb.core.tsne import gradient_function
from cytohebb.core.tsne.forces import in_whole_vectors
from cytohebb.core.tsne.placing import place


@pytest.mark.parametrize(
    ("n_points", "scale", "tolerance"),
    [(5, 1, 1e-5), (333, 20, 1e-5), (4001, 1e-4, 0.01), (4001, 0.03, 0.01), (4001, 1, 0.01), (4001, 20, 0.03)],
)
@pytest.mark.parametrize("total_affinity", [0, 1])
def test_gradient_is_that_of_the_definition(n_points, scale, tolerance, total_affinity):
    rng = np.random.default_rng(n_points)
    embedding = scale * (rng.normal(size=(8, 2))[rng.integers(8, size=n_points)] + rng.normal(0, 0.2, (n_points, 2)))
    links = rng.integers(n_points, size=(2, 20 * n_points))
    affinities = sparse.csr_matrix((rng.random(links.shape[1]), tuple(links)), shape=(n_points, n_points))
    affinities *= total_affinity / affinities.sum()

    w = 1 / (1 + cdist(embedding, embedding, "sqeuclidean"))
    forces = (affinities.toarray() - w / (w.sum() - n_points)) * w
    expected = forces.sum(axis=1, keepdims=True) * embedding - forces @ embedding
    with Workers(2) as workers:
        found = gradient_function(workers)(embedding, in_whole_vectors(affinities))
    assert np.linalg.norm(found - expected) < tolerance * np.linalg.norm(expected)


def test_a_placed_cell_lands_on_its_twin_and_never_between_islands():
    rng = np.random.default_rng(0)
    mapped = rng.random((203, 3), dtype=np.float32)
    embedding = mapped[:, 1:] + 100.0 * (mapped[:, :1] > 0.5)
    points = np.vstack([mapped[::-1], rng.random((2500, 3), dtype=np.float32)])
    with Workers(2) as workers:
        places = place(points, mapped, embedding, workers)
    np.testing.assert_allclose(places[:203], embedding[::-1], atol=1e-6)
    nearest = embedding[cdist(points, mapped).argmin(axis=1)]
    assert np.linalg.norm(places - nearest, axis=1).max() < 1
