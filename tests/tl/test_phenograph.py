import igraph
import numpy as np
import pytest
from anndata import AnnData
from scipy import sparse
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

import cytohebb as ch


@pytest.fixture(scope="module")
def marrow():
    adata = ch.datasets.marrow_simulated(n_cells=9000)
    ch.pp.arcsinh(adata)
    ch.pp.neighbors(adata)
    return adata


@pytest.mark.parametrize("prune", [False, True])
def test_weights_equal_the_phenograph_packages(prune):
    import phenograph

    values = np.random.default_rng(0).normal(size=(400, 6)).astype("f4")
    lower = phenograph.cluster(values, "leiden", k=15, prune=prune, n_jobs=1, n_iterations=1)[1]
    weights = ch.tl.phenograph(AnnData(values), k=15, prune=prune, copy=True).obsp["phenograph_connectivities"]
    np.testing.assert_allclose(weights.toarray(), (lower + lower.T).toarray(), rtol=1e-6)
    assert weights.nnz == 2 * sparse.csr_matrix(lower).count_nonzero()


@pytest.mark.parametrize("algorithm", ["leiden", "louvain"])
def test_modularity_is_igraphs_and_matches_the_plain_library_run(marrow, algorithm):
    fast = ch.tl.phenograph(marrow, algorithm=algorithm, min_cluster_size=0, copy=True)
    plain = ch.tl.phenograph(marrow, algorithm=algorithm, coarsen=False, copy=True)
    links = sparse.triu(fast.obsp["phenograph_connectivities"]).tocoo()
    graph = igraph.Graph(fast.n_obs, np.column_stack([links.row, links.col]).tolist())
    quality = fast.uns["phenograph"]["modularity"]
    assert quality == pytest.approx(
        graph.modularity(fast.obs["phenograph"].cat.codes.tolist(), links.data.tolist()), abs=1e-5
    )
    assert quality >= plain.uns["phenograph"]["modularity"] - 0.005


@pytest.mark.parametrize("algorithm", ["leiden", "louvain"])
def test_resolution_and_seed(marrow, algorithm):
    def labels(**options):
        return ch.tl.phenograph(marrow, algorithm=algorithm, copy=True, **options).obs["phenograph"]

    assert labels(resolution=0.2).nunique() < labels().nunique() < labels(resolution=5).nunique()
    assert labels(n_jobs=1).equals(labels(n_jobs=3))


def test_labels_fall_by_size_and_small_clusters_are_unassigned():
    values, truth = make_blobs([10, 25, 30], 8, center_box=(-50, 50), random_state=0)
    labels = ch.tl.phenograph(AnnData(values), k=9, resolution=0.1, copy=True).obs["phenograph"]
    assert list(labels.cat.categories) == ["0", "1", "unassigned"]
    assert list(labels) == list(np.array(["unassigned", "1", "0"])[truth])


def test_a_graph_without_links_leaves_every_cell_unassigned():
    adata = AnnData(np.array([[0.0], [1], [10], [11]]))
    ch.tl.phenograph(adata, k=1)
    assert list(adata.obs["phenograph"]) == ["unassigned"] * 4


def test_blobs():
    values, truth = make_blobs(1500, 10, centers=6, random_state=0)
    assert adjusted_rand_score(truth, ch.tl.phenograph(AnnData(values), copy=True).obs["phenograph"]) == 1
