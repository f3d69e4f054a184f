import anndata
import matplotlib.pyplot as plt
import numpy as np
import openTSNE
import pytest
import scanpy as sc
from anndata import AnnData
from sklearn.datasets import make_blobs
from sklearn.neighbors import KNeighborsClassifier, kneighbors_graph

import cytohebb as ch


def kept(values, embedding):
    return kneighbors_graph(values, 10).multiply(kneighbors_graph(embedding, 10)).sum() / (10 * len(values))


def purity(embedding, labels):
    return KNeighborsClassifier(5).fit(embedding[::2], labels[::2]).score(embedding[1::2], labels[1::2])


@pytest.fixture
def blobs():
    values, labels = make_blobs(500, 6, centers=4, random_state=0)
    return AnnData(values.astype(np.float32), obs={"gate": labels.astype(str)})


def test_keeps_neighbours_as_well_as_opentsne(blobs):
    ch.tl.tsne(blobs)
    reference = openTSNE.TSNE(random_state=0).fit(blobs.X)
    assert kept(blobs.X, blobs.obsm["X_tsne"]) > kept(blobs.X, reference) - 0.02


def test_scanpy_draws_it_and_it_can_be_saved(blobs, tmp_path):
    result = ch.tl.tsne(blobs, perplexity=10, n_iter=30, copy=True)
    assert not blobs.obsm
    assert not result.obsp
    result.write_h5ad(tmp_path / "map.h5ad")
    result = anndata.read_h5ad(tmp_path / "map.h5ad")
    assert result.uns["tsne"]["params"]["perplexity"] == 10
    ax = sc.pl.tsne(result, show=False)
    np.testing.assert_array_equal(ax.collections[0].get_offsets(), result.obsm["X_tsne"])
    plt.close("all")


@pytest.mark.parametrize(("n_cells", "subsample"), [(1500, None), (9000, None), (5000, 500)])
def test_the_seed_decides_the_map_and_the_threads_do_not(n_cells, subsample):
    adata = ch.datasets.shapes(n_cells, n_dims=8)
    for key, n_jobs, seed in [("one", 1, 0), ("three", 3, 0), ("other", 1, 1)]:
        ch.tl.tsne(adata, perplexity=8, n_iter=45, subsample=subsample, n_jobs=n_jobs, random_state=seed, key_added=key)
    np.testing.assert_array_equal(adata.obsm["one"], adata.obsm["three"])
    assert not np.allclose(adata.obsm["one"], adata.obsm["other"])


@pytest.mark.parametrize("options", [{"subsample": 150}, {"init": "random"}])
def test_populations_stay_apart(blobs, options):
    ch.tl.tsne(blobs, perplexity=15, **options)
    assert purity(blobs.obsm["X_tsne"], blobs.obs["gate"].to_numpy()) > 0.99


@pytest.mark.parametrize("unit", [1e-12, 1e12])
def test_units_do_not_matter(blobs, unit):
    maps = [ch.tl.tsne(AnnData(blobs.X * scale), n_iter=300, copy=True).obsm["X_tsne"] for scale in (1, unit)]
    assert kept(blobs.X, maps[1]) == pytest.approx(kept(blobs.X, maps[0]), abs=0.03)


def test_equal_rows_share_a_place_and_others_do_not():
    adata = ch.datasets.bit_patterns(1500, n_dims=5)  # more copies of a row than it has neighbours
    ch.tl.tsne(adata, n_iter=300)
    assert len(np.unique(adata.obsm["X_tsne"], axis=0)) == 12
    assert len(np.unique(np.hstack([adata.X, adata.obsm["X_tsne"]]), axis=0)) == 12


def test_a_pile_of_zeros_does_not_spoil_the_rest(blobs):
    adata = AnnData(np.vstack([blobs.X, np.zeros((1000, 6), np.float32)]))
    ch.tl.tsne(adata)
    assert purity(adata.obsm["X_tsne"][:500], blobs.obs["gate"].to_numpy()) > 0.99


@pytest.mark.parametrize("values", [np.ones((40, 3)), np.arange(40.0)[:, None]], ids=["constant", "one marker"])
@pytest.mark.parametrize("subsample", [None, 4])
def test_equal_cells_share_a_place_and_a_line_keeps_its_order(values, subsample):
    places = ch.tl.tsne(AnnData(values), perplexity=1, subsample=subsample, copy=True).obsm["X_tsne"]
    steps = np.linalg.norm(np.diff(places, axis=0), axis=1)
    assert np.median(steps) < 0.1 * np.ptp(places) if np.ptp(values) else not steps.any()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"perplexity": 200}, "smaller perplexity"),
        ({"subsample": 50}, "50 are to be embedded"),
        ({"perplexity": 0.5}, "from 1 to 666"),
        ({"n_iter": 0}, "n_iter"),
        ({"init": "umap"}, "init"),
    ],
)
def test_bad_arguments(blobs, options, message):
    with pytest.raises(ValueError, match=message):
        ch.tl.tsne(blobs, **options)
    assert not blobs.obsm
