import numpy as np
import pytest
import scanpy as sc
from anndata import AnnData
from scipy import sparse
from sklearn.neighbors import kneighbors_graph

import cytohebb as ch
from cytohebb._graph import neighbors as graphs

TOOLS = [ch.pp.neighbors, ch.tl.rhlc, ch.tl.phenograph]


@pytest.fixture
def adata():
    rng = np.random.default_rng(0)
    adata = AnnData((rng.normal(size=(600, 5)) + 5 * rng.integers(2, size=(600, 1))).astype("f4"))
    adata.var_names = ["115-CD45", "139-CD45RA", "CD3", "CD4", "CD8"]
    return adata


@pytest.fixture
def searches(monkeypatch):
    """The k of each neighbour search."""
    calls, search = [], graphs.nearest_neighbors
    monkeypatch.setattr(graphs, "nearest_neighbors", lambda x, k, **rest: calls.append(k) or search(x, k, **rest))
    return calls


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan"])
def test_distances_equal_scikit_learns(adata, metric):
    ch.pp.neighbors(adata, k=12, metric=metric)
    expected = kneighbors_graph(adata.X.astype("f8"), 12, mode="distance", metric=metric)
    np.testing.assert_allclose(adata.obsp["distances"].toarray(), expected.toarray(), rtol=1e-4)
    assert adata.uns["neighbors"]["params"]["n_neighbors"] == 13


def test_connectivities_equal_scanpys(adata):
    expected = sc.pp.neighbors(adata, n_neighbors=31, use="X", out=True).connectivities
    ch.pp.neighbors(adata)
    found = adata.obsp["connectivities"]
    np.testing.assert_allclose(found.toarray(), expected.toarray(), atol=1e-3)
    assert not (found != found.T).nnz


def test_tools_use_a_stored_graph_and_its_markers(adata, searches):
    ch.pp.neighbors(adata, k=20, markers=["CD45", "CD3"])
    ch.tl.rhlc(adata)
    ch.tl.phenograph(adata, markers=["CD45", "CD3"], k=20)
    assert searches == [20]
    assert adata.uns["rhlc"]["params"]["markers"] == ["115-CD45", "CD3"]


@pytest.mark.parametrize("tool", TOOLS[1:])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_labels_are_the_same_from_a_stored_graph(adata, tool, metric):
    ch.pp.neighbors(adata, metric=metric)
    stored = tool(adata, copy=True).obs[tool.__name__]
    adata.uns["neighbors"]["params"]["stale"] = True
    assert stored.equals(tool(adata, copy=True).obs[tool.__name__])


@pytest.mark.parametrize("options", [{"k": 10}, {"markers": ["CD3", "CD4"]}, {"layer": "other"}, {"use_rep": "X_pca"}])
def test_a_disagreeing_graph_is_neither_used_nor_overwritten(adata, searches, options):
    adata.layers["other"], adata.obsm["X_pca"] = adata.X * 2, adata.X[:, :2]
    ch.pp.neighbors(adata)
    before = adata.obsp["distances"]
    ch.tl.phenograph(adata, **options)
    assert len(searches) == 2
    assert adata.obsp["distances"] is before


def test_a_tools_own_graph_is_replaced(adata):
    ch.tl.phenograph(adata, k=10)
    ch.tl.phenograph(adata, k=15)
    assert adata.obsp["distances"].nnz == 15 * adata.n_obs


@pytest.mark.parametrize("builder", [ch.pp.neighbors, sc.pp.neighbors])
@pytest.mark.parametrize("change", ["transform", "subset"])
def test_an_outdated_graph_is_not_used(adata, searches, builder, change):
    builder(adata)
    if change == "transform":
        ch.pp.arcsinh(adata)
    else:
        adata = adata[::2].copy()
    searches.clear()
    ch.tl.rhlc(adata)
    assert len(searches) == 1


def test_markers_that_are_gone(adata):
    ch.tl.rhlc(adata)
    fewer = adata[:, 2:].copy()
    ch.tl.rhlc(fewer)
    assert fewer.uns["rhlc"]["params"]["markers"] == ["CD3", "CD4", "CD8"]
    ch.pp.neighbors(adata, markers=["CD45", "CD3"])
    with pytest.raises(KeyError, match=r"115-CD45.*no longer has"):
        ch.tl.rhlc(adata[:, 2:].copy())


@pytest.mark.filterwarnings("ignore:Variable names are not unique")
def test_repeated_channel_names(adata, searches):
    adata.var_names = ["CD3", "CD3", "CD4", "CD8", "CD19"]
    ch.pp.neighbors(adata)
    ch.tl.rhlc(adata)
    assert searches == [30]


def test_scanpys_graph_is_read(adata, searches):
    sc.pp.neighbors(adata, n_neighbors=21, out="obsp.theirs")
    from_theirs = ch.tl.phenograph(adata, neighbors_key="theirs", copy=True)
    assert not searches
    ch.tl.phenograph(adata, k=20)
    assert not (from_theirs.obsp["phenograph_connectivities"] != adata.obsp["phenograph_connectivities"]).nnz


def test_scanpys_graph_on_a_layer_lends_that_layer(adata, searches):
    adata.layers["other"] = adata.X[::-1].copy()
    sc.pp.neighbors(adata, use="layers.other")
    ch.tl.phenograph(adata)
    assert adata.uns["phenograph"]["params"]["layer"] == "other"
    assert not searches


def test_scanpys_graph_on_technical_channels_is_not_used_unasked(adata):
    adata.var["is_marker"] = [True, True, True, True, False]
    sc.pp.neighbors(adata)
    ch.tl.rhlc(adata)
    assert "CD8" not in adata.uns["rhlc"]["params"]["markers"]


@pytest.mark.parametrize("convert", [sparse.csr_matrix, np.asfortranarray, lambda x: x.astype("f8")])
def test_other_matrix_types(adata, convert):
    other = ch.pp.neighbors(AnnData(convert(adata.X)), copy=True)
    ch.pp.neighbors(adata)
    np.testing.assert_allclose(other.obsp["distances"].toarray(), adata.obsp["distances"].toarray(), rtol=1e-5)


@pytest.mark.parametrize("tool", TOOLS)
@pytest.mark.parametrize(
    ("value", "options", "error", "message"),
    [
        (np.nan, {}, ValueError, "NaN or infinite values, in CD3; the first is row 7"),
        (np.inf, {}, ValueError, "NaN or infinite"),
        (3e38, {}, ValueError, "Row 7 has the value 3e.38 in CD3"),
        (0, {"k": 600}, ValueError, "there are 600"),
        (0, {"k": 2.5}, ValueError, "k must be a whole number"),
        (0, {"layer": "nope"}, KeyError, "nope"),
        (0, {"use_rep": "nope"}, KeyError, "nope"),
        (0, {"markers": ["CD99"]}, KeyError, "CD99"),
        (0, {"key_added": "a/b"}, ValueError, "'/'"),
        (0, {"n_jobs": 0}, ValueError, "n_jobs"),
        (0, {"random_state": -1}, ValueError, "random_state"),
    ],
)
def test_bad_input_leaves_the_object_unchanged(adata, tool, value, options, error, message):
    adata.X[7, 2] = value
    with pytest.raises(error, match=message):
        tool(adata, **options)
    assert not (adata.uns or adata.obsp or len(adata.obs.columns))


@pytest.mark.parametrize("tool", TOOLS)
def test_no_cells(adata, tool):
    with pytest.raises(ValueError, match="no cells"):
        tool(adata[:0].copy())
