"""Which values and which graph a tool uses."""

import numpy as np
import pytest
import scanpy as sc
from anndata import AnnData

import cytohebb as ch

pytestmark = pytest.mark.filterwarnings("ignore:.*(names are not unique|not fully connected)")

TOOLS = {
    "rhlc": ch.tl.rhlc,
    "phenograph": ch.tl.phenograph,
    "spectral": lambda a, **rest: ch.tl.spectral(a, n_clusters=3, **rest),
    "kmeans": lambda a, **rest: ch.tl.kmeans(a, n_clusters=3, n_init=1, **rest),
    "agglomerative": lambda a, **rest: ch.tl.agglomerative(a, n_clusters=3, **rest),
    "dbscan": ch.tl.dbscan,
    "tsne": lambda a, **rest: ch.tl.tsne(a, n_iter=3, **rest),
    "silhouette": lambda a, **rest: ch.tl.silhouette(a, clusters="gate", **rest),
    "separation": lambda a, **rest: ch.tl.separation(a, "gate", **rest),
    "sweep": lambda a, **rest: ch.tl.sweep(a, "gate", "dbscan", {"eps": [1, 2]}, **rest),
}


@pytest.fixture
def adata(three_populations):
    return three_populations


def test_an_automatic_graph_does_not_take_a_users_key(adata):
    adata.uns["neighbors"] = "the lab next door"
    ch.tl.rhlc(adata)
    assert adata.uns["neighbors"] == "the lab next door"


@pytest.mark.parametrize("name", TOOLS)
def test_tools_follow_the_markers_of_the_graph(adata, name):
    adata.layers["other"] = adata.X * 2
    ch.pp.neighbors(adata, markers=["CD19", "CD3"], layer="other")
    TOOLS[name](adata)
    assert (adata.uns[name]["params"]["markers"], adata.uns[name]["params"]["layer"]) == (["CD19", "CD3"], "other")
    TOOLS[name](adata, markers=["CD4", "CD3"])
    assert adata.uns[name]["params"]["markers"] == ["CD4", "CD3"]


def test_the_k_distance_plot_follows_the_graph_as_dbscan_does(adata):
    ch.pp.neighbors(adata, markers=["CD19", "CD3"])
    ch.tl.dbscan(adata)
    assert ch.pl.kdistance(adata).lines[1].get_ydata()[0] == adata.uns["dbscan"]["params"]["eps"]


def test_tsne_does_not_map_its_own_map(adata):
    ch.tl.tsne(adata, n_iter=3)
    ch.pp.neighbors(adata, use_rep="X_tsne")
    ch.tl.tsne(adata, n_iter=3)
    assert adata.uns["tsne"]["params"]["markers"] == list(adata.var_names)


def test_a_clustering_is_judged_and_shown_on_its_own_values(adata):
    adata.layers["other"] = adata.X * 2
    ch.tl.kmeans(adata, n_clusters=3, markers=["CD19", "CD3"], layer="other")
    ch.pp.neighbors(adata)
    ch.tl.silhouette(adata, clusters="kmeans")
    ch.tl.separation(adata, "kmeans")
    ch.tl.annotate(adata, "kmeans")
    for key in ("silhouette", "separation", "population"):
        assert (adata.uns[key]["params"]["markers"], adata.uns[key]["params"]["layer"]) == (["CD19", "CD3"], "other")
    expected = adata.to_df("other")[["CD19", "CD3"]].groupby(adata.obs["kmeans"], observed=True).median()
    np.testing.assert_allclose(ch.pl.heatmap(adata, "kmeans", dendrogram=False).images[0].get_array(), expected)


def test_clusters_of_repeated_channel_names_can_be_shown(adata):
    adata.var_names = ["CD3", "CD3", "CD19", "CD45"]
    ch.tl.rhlc(adata)
    ch.tl.annotate(adata, "rhlc")
    assert ch.pl.heatmap(adata, "rhlc").images[0].get_array().shape == (3, 4)


@pytest.mark.parametrize("change", ["values", "channels"])
def test_scanpys_graph_is_not_used_after_others_changed_the_data(adata, change, logged_warnings):
    sc.pp.neighbors(adata, n_neighbors=31)
    if change == "values":
        adata.X = np.random.default_rng(0).permutation(adata.X)
    else:
        adata = adata[:, 2:].copy()
    fresh = ch.tl.phenograph(AnnData(adata.X), copy=True)
    ch.tl.phenograph(adata)
    assert list(adata.obs["phenograph"]) == list(fresh.obs["phenograph"])
    assert "not those of the present values" in logged_warnings[-1]


@pytest.mark.parametrize("name", TOOLS)
@pytest.mark.parametrize("earlier", [{"markers": ["CD4", "CD45"], "k": 100}, {"random_state": 5}, {}])
def test_an_earlier_tool_changes_nothing_and_an_edit_of_the_markers_counts(adata, name, earlier):
    fresh = adata.copy()
    ch.tl.rhlc(adata, key_added="try", **earlier)
    for each in (adata, fresh):
        each.var["is_marker"] = [True, True, True, bool(earlier)]
        TOOLS[name](each)
    assert adata.uns[name]["params"] == fresh.uns[name]["params"]
    assert len(adata.uns[name]["params"]["markers"]) == 3 + bool(earlier)
    assert list(adata.obs.get(name, ())) == list(fresh.obs.get(name, ()))


@pytest.mark.parametrize("build", [ch.pp.neighbors, ch.tl.rhlc])
def test_scanpy_goes_back_to_our_markers_and_no_other_channel(adata, build, monkeypatch):
    wide = AnnData(np.c_[adata.X, np.full((200, 60), np.nan, "f4")])
    wide.var["is_marker"] = np.arange(64) < 4
    build(wide)
    seen = []
    monkeypatch.setattr("umap.umap_.simplicial_set_embedding", lambda data, **_: (seen.append(data) or data[:, :2], {}))
    sc.tl.umap(wide)
    np.testing.assert_array_equal(seen, [adata.X])
    assert "X_pca" not in wide.obsm
    assert "use_rep" not in ch.tl.phenograph(wide, copy=True).uns["phenograph"]["params"]


def test_a_clustering_of_a_representation_is_transferred_and_judged_in_it(adata):
    adata.obsm["X_corrected"], adata.X = adata.X, np.random.default_rng(0).normal(size=adata.shape)
    reference, query = adata[::2].copy(), adata[1::2].copy()
    ch.tl.rhlc(reference, use_rep="X_corrected", k=10)
    ch.tl.transfer(query, reference, "rhlc", max_remoteness=None)
    assert list(query.obs["rhlc"]) == list(query.obs["gate"])
    ch.tl.silhouette(reference, clusters="rhlc")
    assert reference.uns["silhouette"]["scores"]["silhouette"].item() > 0.7
    del query.obsm["X_corrected"]
    with pytest.raises(KeyError, match=r"X_corrected.*markers="):
        ch.tl.transfer(query, reference, "rhlc")


def test_clusters_of_a_map_are_transferred_by_the_markers_behind_it(adata):
    reference, query = adata[::2].copy(), adata[1::2].copy()
    ch.tl.tsne(reference, perplexity=10, markers=["CD3", "CD19"])
    ch.tl.kmeans(reference, n_clusters=3, use_rep="X_tsne")
    query.obsm["X_tsne"] = -reference.obsm["X_tsne"]
    ch.tl.transfer(query, reference, "kmeans", max_remoteness=None)
    assert list(query.obs["kmeans"]) == list(query.obs["gate"])
    assert query.uns["kmeans"]["params"]["markers"] == ["CD3", "CD19"]


def test_stored_matrices_share_no_memory_and_leave_the_users_graph_whole():
    ch.tl.rhlc(adata := ch.datasets.rings(2000))
    arrays = [getattr(matrix, part) for matrix in adata.obsp.values() for part in ("data", "indices", "indptr")]
    assert not any(np.shares_memory(a, b) for place, a in enumerate(arrays) for b in arrays[:place])
    ch.pp.neighbors(own := ch.datasets.rings(2000))
    for tool in (ch.tl.rhlc, ch.tl.phenograph):
        tool(own)
    for name, matrix in adata.obsp.items():
        assert (matrix != own.obsp[name]).nnz == 0
