import anndata as ad
import numpy as np
import pandas as pd
import pytest

import cytohebb as ch


@pytest.fixture
def adata():
    obs = {
        "gate": pd.Categorical(["B/plasma"] * 4 + ["T"] * 2 + [None, ""], categories=["B/plasma", "unused", "T", ""]),
        "coarse": ["x"] * 3 + ["unassigned"] + ["x"] * 4,
        "fine": [7, 7, 7, 7, 3, 3, 3, 5],
    }
    return ad.AnnData(np.zeros((8, 1)), obs=pd.DataFrame(obs, index=list("abcdefgh")))


def test_scores_of_several_clusterings(adata):
    assert ch.tl.fmeasure(adata, "gate", ["coarse", "fine"]) is None
    result = adata.uns["fmeasure"]

    assert result["gates"].to_dict("list") == {
        "clustering": ["coarse", "coarse", "fine", "fine"],
        "gate": ["B/plasma", "T", "B/plasma", "T"],
        "n_cells": [4, 2, 4, 2],
        "best_cluster": ["x", "x", "7", "3"],
        "precision": pytest.approx([3 / 5, 2 / 5, 1, 1]),
        "recall": pytest.approx([3 / 4, 1, 1, 1]),
        "f": pytest.approx([2 / 3, 4 / 7, 1, 1]),
    }
    assert result["summary"]["n_clusters"].to_dict() == {"coarse": 1, "fine": 3}
    assert result["summary"]["n_unassigned"].to_dict() == {"coarse": 1, "fine": 0}
    assert result["summary"]["matched_f"].tolist() == pytest.approx([1 / 3, 1])
    assert result["baseline"]["unweighted_f"] == pytest.approx((8 / 10 + 4 / 8) / 2)
    assert result["params"] == {"truth": "gate", "clusters": ["coarse", "fine"]}


@pytest.mark.parametrize("label", ["unassigned", "", None])
def test_cells_in_no_cluster_form_no_cluster(adata, label):
    adata.obs["none"] = label
    ch.tl.fmeasure(adata, "gate", "none")
    assert adata.uns["fmeasure"]["gates"]["f"].tolist() == [0, 0]
    assert adata.uns["fmeasure"]["gates"]["best_cluster"].tolist() == ["unassigned"] * 2


def test_a_repeated_clustering_is_scored_once(adata):
    ch.tl.fmeasure(adata, "gate", ["fine", "fine"])
    assert adata.uns["fmeasure"]["summary"].index.tolist() == ["fine"]


def test_copy_and_key_added(adata):
    scored = ch.tl.fmeasure(adata, "gate", "fine", key_added="scores", copy=True)
    assert list(scored.uns) == ["scores"]
    assert not adata.uns


@pytest.mark.filterwarnings("ignore:.*zarr")
@pytest.mark.parametrize("form", ["h5ad", "zarr"])
def test_survives_saving(adata, tmp_path, form):
    ch.tl.fmeasure(adata, "gate", ["coarse", "fine"])
    path = tmp_path / f"scored.{form}"
    getattr(adata, f"write_{form}")(path)
    before, after = adata.uns["fmeasure"], getattr(ad, f"read_{form}")(path).uns["fmeasure"]
    assert after["gates"].to_dict() == before["gates"].to_dict()
    assert after["summary"].to_dict() == before["summary"].to_dict()
    assert after["baseline"] == before["baseline"]


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"truth": "gates", "clusters": "fine"}, KeyError, "'gates' is not a column"),
        ({"truth": "gate", "clusters": ["fine", "rhlc"]}, KeyError, "'rhlc' is not a column"),
        ({"truth": "gate", "clusters": []}, ValueError, "clusters is empty"),
        ({"truth": "gate", "clusters": "fine", "key_added": "a/b"}, ValueError, "key_added"),
    ],
)
def test_bad_arguments_leave_the_object_unchanged(adata, arguments, error, message):
    with pytest.raises(error, match=message):
        ch.tl.fmeasure(adata, **arguments)
    assert not adata.uns


@pytest.mark.parametrize(("cells", "message"), [(slice(0), "no cells"), (slice(6, 8), "No cell has a label")])
def test_needs_gated_cells(adata, cells, message):
    with pytest.raises(ValueError, match=message):
        ch.tl.fmeasure(adata[cells].copy(), "gate", "fine")
