import anndata
import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from scipy.cluster import hierarchy
from scipy.spatial.distance import cdist
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

import cytohebb as ch

METHODS = ["kmeans", "agglomerative", "spectral"]
pytestmark = pytest.mark.filterwarnings("ignore:Graph is not fully connected")


@pytest.fixture
def blobs():
    values, labels = make_blobs([120, 90, 60, 40], 5, random_state=0)
    return AnnData(values, obs={"gate": labels.astype(str)})


@pytest.mark.parametrize("method", METHODS)
def test_finds_blobs_and_names_them_by_size(blobs, method):
    result = getattr(ch.tl, method)(blobs, n_clusters=4, copy=True)
    assert result.obs[method].tolist() == blobs.obs["gate"].tolist()
    assert result.uns[method]["params"]["n_clusters"] == 4
    assert list(blobs.obs) == ["gate"]


@pytest.mark.parametrize("linkage", ["ward", "average", "complete", "single"])
def test_agglomerative_equals_scipy(linkage):
    adata = AnnData(np.random.default_rng(0).random((150, 3)))
    ch.tl.agglomerative(adata, n_clusters=6, linkage=linkage)
    expected = hierarchy.fcluster(hierarchy.linkage(adata.X, linkage), 6, "maxclust")
    assert adjusted_rand_score(expected, adata.obs["agglomerative"]) == 1


def test_spectral_follows_the_curves_and_kmeans_cannot():
    adata = ch.datasets.knots()
    ch.tl.spectral(adata, n_clusters=3)
    ch.tl.kmeans(adata, n_clusters=3)
    assert adjusted_rand_score(adata.obs["gate"], adata.obs["spectral"]) == 1
    assert adjusted_rand_score(adata.obs["gate"], adata.obs["kmeans"]) < 0.3


@pytest.mark.parametrize(("method", "most"), [("agglomerative", 20_000), ("spectral", 10_000)])
def test_too_many_cells_are_refused(method, most):
    with pytest.raises(ValueError, match=f"at most {most:,} cells.*subsample"):
        getattr(ch.tl, method)(AnnData(np.zeros((most + 1, 2))), n_clusters=2)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("n_clusters", [0, 2.5, 1000])
def test_bad_n_clusters(blobs, method, n_clusters):
    with pytest.raises(ValueError, match="n_clusters must be"):
        getattr(ch.tl, method)(blobs, n_clusters=n_clusters)
    assert not blobs.uns


def test_silhouette_is_that_of_the_definition_without_unassigned_cells(blobs):
    blobs.obs["side"] = np.where(blobs.X[:, 0] > 0, "right", "left")
    blobs.obs.loc[blobs.obs_names[:30], "side"] = "unassigned"
    ch.tl.silhouette(blobs, clusters=["side", "gate"])

    distances, sides = cdist(blobs.X[30:], blobs.X[30:]), blobs.obs["side"].to_numpy()[30:]
    same = sides[:, None] == sides
    own = (distances * same).sum(axis=1) / (same.sum(axis=1) - 1)
    other = (distances * ~same).sum(axis=1) / (~same).sum(axis=1)
    result = blobs.uns["silhouette"]
    assert result["scores"].at["side", "silhouette"] == pytest.approx(np.mean((other - own) / np.maximum(own, other)))
    assert result["scores"]["n_clusters"].tolist() == [2, 4]
    assert result["n_clusters"] == 4


@pytest.mark.parametrize("method", METHODS)
def test_silhouette_picks_the_number_of_blobs(blobs, method):
    ch.tl.silhouette(blobs, n_clusters=range(2, 7), method=method, subsample=200)
    assert blobs.uns["silhouette"]["n_clusters"] == 4
    assert blobs.obs["silhouette"].tolist() == blobs.obs["gate"].tolist()
    assert not blobs.obsp


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"clusters": "one"}, "at least 2"),
        ({"clusters": "gate", "n_clusters": [2]}, "either"),
        ({"n_clusters": 5}, "must list"),
        ({"n_clusters": [1, 2]}, "from 2"),
        ({"clusters": []}, "nothing to score"),
    ],
)
def test_silhouette_refuses(blobs, options, message):
    blobs.obs["one"] = "all"
    with pytest.raises(ValueError, match=message):
        ch.tl.silhouette(blobs, **options)
    assert not blobs.uns


@pytest.mark.parametrize("kind", ["h5ad", "zarr"])
def test_results_can_be_saved(blobs, tmp_path, kind):
    for method in METHODS:
        getattr(ch.tl, method)(blobs, n_clusters=3)
    ch.tl.tsne(blobs, n_iter=3)
    ch.tl.dbscan(blobs)
    ch.tl.silhouette(blobs, n_clusters=[2, 4])
    table = ch.tl.sweep(blobs, "gate", "agglomerative", {"n_clusters": [2, 4], "linkage": ["ward", "single"]})
    getattr(blobs, f"write_{kind}")(tmp_path / f"cells.{kind}")
    loaded = getattr(anndata, f"read_{kind}")(tmp_path / f"cells.{kind}")
    assert loaded.obs.to_dict("list") == blobs.obs.to_dict("list")
    pd.testing.assert_frame_equal(loaded.uns["sweep"]["table"], table, check_dtype=False, check_column_type=False)
    assert loaded.uns["silhouette"]["scores"].to_dict() == blobs.uns["silhouette"]["scores"].to_dict()
    assert loaded.uns["dbscan"]["params"]["eps"] == blobs.uns["dbscan"]["params"]["eps"]


def test_kmeans_on_many_cells_finds_the_blobs_whatever_the_threads():
    rng = np.random.default_rng(0)
    kinds = rng.integers(6, size=50_000)
    values = (rng.normal(size=(50_000, 6)) + 9 * np.eye(6)[kinds]).astype("f4")
    one, two = (ch.tl.kmeans(AnnData(values), n_clusters=6, n_jobs=n, copy=True).obs["kmeans"] for n in (1, 2))
    assert list(one) == list(two)
    assert len(set(zip(one, kinds, strict=True))) == 6
