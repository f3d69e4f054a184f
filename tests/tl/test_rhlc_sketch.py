import anndata
import numpy as np
import pytest
from anndata import AnnData
from sklearn.metrics import adjusted_rand_score

import cytohebb as ch


@pytest.fixture(scope="module")
def marrow():
    ch.pp.arcsinh(adata := ch.datasets.marrow_simulated(20_000), cofactor=5)
    return adata


def test_a_sketch_gives_the_clusters_of_all_cells_and_stores_no_graph(marrow, tmp_path):
    full = ch.tl.rhlc(marrow, copy=True)
    quick = ch.tl.rhlc(marrow, sketch=3000, copy=True)
    assert adjusted_rand_score(full.obs["rhlc"], quick.obs["rhlc"]) > 0.99
    assert not quick.obsp
    assert "neighbors" not in quick.uns
    quick.write_h5ad(tmp_path / "quick.h5ad")
    ch.tl.recut(again := anndata.read_h5ad(tmp_path / "quick.h5ad"), n_clusters=5)
    assert (again.uns["rhlc"]["params"]["sketch"], again.obs["rhlc"].nunique()) == (3000, 5)

    ch.tl.rhlc(full, sketch=True)  # which has room for all these cells
    assert list(full.obs["rhlc"]) == list(ch.tl.rhlc(marrow, copy=True).obs["rhlc"])
    assert set(full.obsp) == {"distances", "connectivities"}  # the earlier weights would be stale


def test_threads_do_not_matter(marrow):
    one, three = (ch.tl.rhlc(marrow, sketch=2000, n_jobs=n, copy=True).obs["rhlc_leaf"] for n in (1, 3))
    assert list(one) == list(three)


def test_a_population_that_the_sketch_misses_is_found():
    values = np.random.default_rng(0).normal(size=(200_000, 8)).astype("f4")
    values[:100_000, 0] += 6
    values[:20, 1] += 9  # 0.01%
    labels = ch.tl.rhlc(AnnData(values), sketch=1000, copy=True).obs["rhlc"]
    assert np.flatnonzero(labels == labels.iloc[0]).tolist() == list(range(20))
    assert labels.nunique() == 3


@pytest.mark.parametrize("n_sketched", [6000, 30_000])
def test_curved_shapes_take_their_islands_from_the_sketch(n_sketched):
    rng = np.random.default_rng(0)
    radii, angles = np.repeat([1, 2.1], [15_000, 30_000]), rng.uniform(0, 2 * np.pi, 45_000)
    values = rng.normal(np.c_[radii * np.cos(angles), radii * np.sin(angles), np.zeros((45_000, 2))], 0.12)
    labels = ch.tl.rhlc(AnnData(values), sketch=n_sketched, copy=True).obs["rhlc"]
    assert adjusted_rand_score(radii > 1, labels) > 0.99


def test_a_sketch_within_some_clusters(marrow):
    adata = ch.tl.rhlc(marrow, copy=True)
    ch.tl.recut(adata, n_clusters=3)
    ch.tl.rhlc(adata, restrict_to=("rhlc", ["0"]), key_added="all")
    ch.tl.rhlc(adata, restrict_to=("rhlc", ["0"]), key_added="few", sketch=2000)
    assert adata.obs["few"].nunique() > 3
    assert adjusted_rand_score(adata.obs["all"], adata.obs["few"]) > 0.98
    assert "few_connectivities" not in adata.obsp


@pytest.mark.parametrize(
    "options", [{"sketch": 10}, {"sketch": 0.1}, {"sketch": "yes"}, {"sketch": True, "readout": "components"}]
)
def test_bad_sketches_are_refused(marrow, options):
    with pytest.raises(ValueError, match="sketch"):
        ch.tl.rhlc(marrow, **options)
    assert "rhlc" not in marrow.obs
