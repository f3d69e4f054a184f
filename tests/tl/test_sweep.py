import pytest

import cytohebb as ch
from cytohebb._graph import neighbors


@pytest.fixture
def adata():
    return ch.datasets.shapes(900, n_dims=8)


@pytest.fixture
def searches(monkeypatch):
    """The k of each search for neighbours."""
    ks, search = [], neighbors.nearest_neighbors
    monkeypatch.setattr(neighbors, "nearest_neighbors", lambda x, k, **rest: ks.append(k) or search(x, k, **rest))
    return ks


@pytest.mark.parametrize(
    ("method", "grid", "fixed"),
    [
        ("phenograph", {"k": [25, 8], "resolution": [0.5, 1]}, {"random_state": 3}),
        ("phenograph", {"prune": [False, True]}, {"k": 12, "markers": ["xx", "yy"]}),
        ("rhlc", {"k": [10, 20], "readout": ["valleys", "components"]}, {}),
        ("dbscan", {"eps": [0.03, 0.08], "min_samples": [2, 9]}, {"use_rep": "X_plane"}),
        ("kmeans", {"n_clusters": [3, 8]}, {}),
        ("spectral", {"k": [40, 60]}, {"n_clusters": 4}),
    ],
)
def test_each_row_equals_a_run_of_its_own(adata, method, grid, fixed):
    table = ch.tl.sweep(adata, "gate", method, grid, **fixed)
    assert len(table.drop_duplicates(list(grid))) == len(table) == 2 ** len(grid)
    for row in table.to_dict("records"):
        alone = getattr(ch.tl, method)(adata, **{name: row[name] for name in grid}, **fixed, copy=True)
        ch.tl.fmeasure(alone, "gate", method)
        expected = alone.uns["fmeasure"]["summary"].rename(columns={"n_clusters": "n_clusters_found"}).loc[method]
        assert {name: row[name] for name in expected.index} == pytest.approx(expected.to_dict())


def test_baseline_by_hand():
    adata = ch.datasets.knots(90)  # three equal gates: precision 1/3, recall 1
    table = ch.tl.sweep(adata, "gate", "kmeans", {"n_clusters": [1]})
    assert table.loc[0, ["unweighted_f", "baseline_unweighted_f", "baseline_weighted_f"]].tolist() == [0.5] * 3


@pytest.mark.parametrize("method", ["rhlc", "phenograph"])
def test_searches_once_and_stores_only_the_table(adata, searches, method):
    ch.tl.sweep(adata, "gate", method, {"k": [10, 40, 20]})
    assert searches == [40]
    assert (list(adata.obs), list(adata.uns), list(adata.obsp)) == (["gate"], ["sweep"], [])


def test_follows_the_users_graph_and_leaves_it_alone(adata, searches):
    ch.pp.neighbors(adata, k=15, markers=["xx", "yy", "xy"], metric="cosine")
    before = adata.copy()
    table = ch.tl.sweep(adata, "gate", "phenograph", {"k": [15, 30]})
    same_k = ch.tl.sweep(adata, "gate", "phenograph", {"resolution": [1]})
    assert searches == [15, 30]
    assert adata.uns["neighbors"] == before.uns["neighbors"]
    assert (adata.obsp["distances"] != before.obsp["distances"]).nnz == 0
    ch.tl.phenograph(before)
    ch.tl.fmeasure(before, "gate", "phenograph")
    assert table.at[0, "nmi"] == same_k.at[0, "nmi"] == before.uns["fmeasure"]["summary"].at["phenograph", "nmi"]


@pytest.mark.parametrize(
    ("truth", "method", "grid", "fixed", "error", "message"),
    [
        ("nothing", "rhlc", {"k": [5]}, {}, KeyError, "nothing"),
        ("gate", "leiden", {"k": [5]}, {}, ValueError, "method must be"),
        ("gate", "rhlc", {}, {}, ValueError, "one or two"),
        ("gate", "rhlc", {"k": 5}, {}, ValueError, "must be a list"),
        ("gate", "rhlc", {"k": [5, 2.5]}, {}, ValueError, "whole number"),
        ("gate", "rhlc", {"k": [5, 900]}, {}, ValueError, "smaller k"),
        ("gate", "rhlc", {"eps": [1]}, {}, KeyError, "not an option of rhlc"),
        ("gate", "rhlc", {"k": [5]}, {"k": 5}, ValueError, "Give it once"),
        ("gate", "rhlc", {"use_rep": ["X_plane"]}, {}, ValueError, "cannot vary"),
        ("gate", "spectral", {"k": [5]}, {}, ValueError, "needs n_clusters"),
    ],
)
def test_refuses_before_searching(adata, searches, truth, method, grid, fixed, error, message):
    with pytest.raises(error, match=message):
        ch.tl.sweep(adata, truth, method, grid, **fixed)
    assert not searches
    assert not adata.uns
