import tracemalloc

import numpy as np
import pytest
from anndata import AnnData
from sklearn.cluster import DBSCAN
from sklearn.metrics import normalized_mutual_info_score

import cytohebb as ch


def test_by_hand():
    adata = AnnData(np.array([[0.0], [1], [2], [3], [10], [20], [20], [20]]))
    ch.tl.dbscan(adata, eps=1, min_samples=3)
    assert adata.obs["dbscan"].tolist() == ["0", "0", "0", "0", "unassigned", "1", "1", "1"]
    assert adata.obs["dbscan_core"].tolist() == [False, True, True, False, False, True, True, True]


@pytest.mark.parametrize("seed", range(40))
def test_equals_scikit_learn_border_points_included(seed):
    rng = np.random.default_rng(seed)
    values = rng.normal(0, 3, (rng.integers(1, 3000 if seed % 5 else 20), rng.integers(1, 6)))
    eps, min_samples = rng.uniform(0.05, 0.6) * values.shape[1], int(rng.integers(1, 12))
    if seed % 2:  # duplicates, and many pairs at exactly eps
        values, eps = values.round().astype(np.float32), np.ceil(eps)
    expected = DBSCAN(eps, min_samples=min_samples, algorithm="kd_tree").fit(values)
    obs = ch.tl.dbscan(AnnData(values), eps=eps, min_samples=min_samples, copy=True).obs
    np.testing.assert_array_equal(np.flatnonzero(obs["dbscan_core"]), expected.core_sample_indices_)
    np.testing.assert_array_equal(obs["dbscan"] == "unassigned", expected.labels_ < 0)
    pairs = set(zip(obs["dbscan"], expected.labels_, strict=True))
    assert len(pairs) == obs["dbscan"].nunique() == len(set(expected.labels_))


@pytest.mark.parametrize("min_samples", range(1, 9))
def test_the_chosen_eps_parts_the_published_knots(data_dir, min_samples):
    knots = np.load(data_dir / "shapes" / "knots.npz")
    adata = ch.tl.dbscan(AnnData(knots["X"]), min_samples=min_samples, copy=True)
    assert 17_000 < adata.uns["dbscan"]["params"]["eps"] < 26_000
    assert normalized_mutual_info_score(knots["labels"], adata.obs["dbscan"]) == pytest.approx(1)


@pytest.mark.parametrize("seed", range(3))
def test_the_chosen_eps_parts_simulated_knots_on_a_map(seed):
    adata = ch.datasets.knots(random_state=seed)
    ch.tl.tsne(adata, perplexity=20)
    ch.tl.dbscan(adata, use_rep="X_tsne")
    assert normalized_mutual_info_score(adata.obs["gate"], adata.obs["dbscan"]) == pytest.approx(1)


def test_the_chosen_eps_looks_past_duplicates():
    places = np.array([0, 0.1, 0.2, 0.3, 5, 5.1, 5.2])
    adata = ch.tl.dbscan(AnnData(np.repeat(places, 50)[:, None]), copy=True)
    assert adata.uns["dbscan"]["params"]["eps"] == pytest.approx(0.1, rel=1e-3)
    assert adata.obs["dbscan"].tolist() == ["0"] * 200 + ["1"] * 150


def test_a_generous_eps_takes_linear_memory():
    adata = AnnData(np.random.default_rng(0).random((100_000, 2)))
    ch.tl.dbscan(adata[:50].copy(), eps=1)
    tracemalloc.start()
    ch.tl.dbscan(adata, eps=0.5)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 400 * adata.n_obs
    assert (adata.obs["dbscan"] == "0").all()


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"eps": 0}, ValueError, "eps"),
        ({"min_samples": 0}, ValueError, "min_samples"),
        ({"min_samples": 5000}, ValueError, "Give eps"),
        ({}, ValueError, "same values"),
        ({"use_rep": "X_tsne"}, KeyError, "X_tsne"),
    ],
)
def test_bad_arguments(options, error, message):
    adata = AnnData(np.ones((20, 2)))
    with pytest.raises(error, match=message):
        ch.tl.dbscan(adata, **options)
    assert adata.obs.columns.empty
