"""What a result may replace, which values it is made from, and when it no longer holds."""

import anndata
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from anndata import AnnData

import cytohebb as ch

pytestmark = pytest.mark.filterwarnings("ignore:.*(names are not unique|not fully connected)")

WRITERS = {
    "neighbors": ch.pp.neighbors,
    "rhlc": ch.tl.rhlc,
    "recut": lambda a, **rest: ch.tl.recut(a, n_clusters=2, **rest),
    "phenograph": ch.tl.phenograph,
    "spectral": lambda a, **rest: ch.tl.spectral(a, n_clusters=3, **rest),
    "kmeans": lambda a, **rest: ch.tl.kmeans(a, n_clusters=3, n_init=1, **rest),
    "agglomerative": lambda a, **rest: ch.tl.agglomerative(a, n_clusters=3, **rest),
    "dbscan": ch.tl.dbscan,
    "tsne": lambda a, **rest: ch.tl.tsne(a, n_iter=3, **rest),
    "silhouette": lambda a, **rest: ch.tl.silhouette(a, clusters="gate", **rest),
    "fmeasure": lambda a, **rest: ch.tl.fmeasure(a, "gate", "rhlc", **rest),
    "separation": lambda a, **rest: ch.tl.separation(a, "gate", **rest),
    "sweep": lambda a, **rest: ch.tl.sweep(a, "gate", "dbscan", {"eps": [1, 2]}, **rest),
    "annotate": lambda a, **rest: ch.tl.annotate(a, "rhlc", **rest),
    "transfer": lambda a, **rest: ch.tl.transfer(a, a, "rhlc", **rest),
}


@pytest.fixture
def adata():
    rng = np.random.default_rng(0)
    kind = np.repeat([0, 1, 2], [100, 60, 40])
    adata = AnnData((rng.normal(size=(200, 4)) + 12 * np.eye(4)[kind]).astype("f4"))
    adata.var_names = ["CD3", "CD4", "CD19", "CD45"]
    adata.obs["gate"], adata.obs["sample"] = pd.Categorical(kind.astype(str)), ["a", "b", "c", "d"] * 50
    yield adata
    plt.close("all")


def fields(adata):
    return {(slot, name) for slot in ("obs", "obsm", "obsp", "uns") for name in getattr(adata, slot)}


def test_every_tool_is_among_the_writers():
    assert set(WRITERS) == {*ch.tl.__all__, "neighbors"}


@pytest.mark.parametrize("name", WRITERS)
def test_a_result_replaces_only_its_like(adata, name):
    ch.tl.rhlc(adata)
    adata.uns["notes"] = {"params": {"stain": "Monday"}}
    before = fields(adata)
    taken = ["gate", "sample", "notes", "files", "meta", "sketch_weight", "rhlc_leaf", "a/b", "a\\b", "..", "_index"]
    for key in taken + ["neighbors"] * (name != "neighbors"):
        with pytest.raises(ValueError, match="key_added"):
            WRITERS[name](adata, key_added=key)
    assert fields(adata) == before

    for _ in range(2):
        WRITERS[name](adata, key_added="né")
    assert adata.uns["né"]["format_version"] == 2
    # Each field that it writes is protected, when it is the user's.
    for slot, field in fields(adata) - before:
        mine = adata.copy()
        for other_slot, other in fields(adata) - before - {(slot, field)}:
            del getattr(mine, other_slot)[other]
        if slot != "uns":
            with pytest.raises(ValueError, match=f"taken by adata.{slot}"):
                WRITERS[name](mine, key_added="né")


@pytest.mark.parametrize("name", [name for name in WRITERS if name != "sweep"])
def test_a_copy_of_a_backed_view_takes_the_result(adata, name, tmp_path):
    ch.tl.rhlc(adata)
    adata.write_h5ad(tmp_path / "cells.h5ad")
    view = anndata.read_h5ad(tmp_path / "cells.h5ad", backed="r")[10:]
    result = WRITERS[name](view, key_added="new", copy=True)
    assert result.uns["new"]["n_cells"] == 190
    assert fields(view) == fields(adata)


def test_a_clustering_takes_all_fields_of_the_one_it_replaces(adata):
    ch.pp.neighbors(adata)
    before = fields(adata)
    ch.tl.rhlc(adata, key_added="found")
    ch.pl.heatmap(adata, "found")
    ch.tl.dbscan(adata, key_added="found")
    assert fields(adata) - before == {("obs", "found"), ("obs", "found_core"), ("uns", "found")}


def test_a_tool_replaces_what_has_its_own_name(adata):
    ch.tl.rhlc(adata)
    joined = anndata.concat([adata[:100], adata[100:]])  # this drops uns
    ch.tl.rhlc(joined)
    assert list(joined.obs["rhlc"]) == list(adata.obs["gate"])
    adata.obs["population"] = "mine"
    with pytest.raises(ValueError, match=r"obs\['population'\]"):
        ch.tl.annotate(adata, "rhlc")


def test_an_automatic_graph_does_not_take_a_users_key(adata):
    adata.uns["neighbors"] = "the lab next door"
    ch.tl.rhlc(adata)
    assert adata.uns["neighbors"] == "the lab next door"


@pytest.mark.parametrize("name", ["kmeans", "agglomerative", "dbscan", "tsne", "silhouette", "sweep", "separation"])
def test_tools_follow_the_markers_of_the_graph(adata, name):
    adata.layers["other"] = adata.X * 2
    ch.tl.rhlc(adata, markers=["CD19", "CD3"], layer="other")
    WRITERS[name](adata)
    assert (adata.uns[name]["params"]["markers"], adata.uns[name]["params"]["layer"]) == (["CD19", "CD3"], "other")
    WRITERS[name](adata, markers=["CD4", "CD3"])
    assert adata.uns[name]["params"]["markers"] == ["CD4", "CD3"]


def test_the_k_distance_plot_follows_the_graph_as_dbscan_does(adata):
    ch.pp.neighbors(adata, markers=["CD19", "CD3"])
    ch.tl.dbscan(adata)
    assert ch.pl.kdistance(adata).lines[1].get_ydata()[0] == adata.uns["dbscan"]["params"]["eps"]


def test_tsne_does_not_map_its_own_map(adata):
    ch.tl.tsne(adata, n_iter=3)
    ch.tl.rhlc(adata, use_rep="X_tsne")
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


@pytest.mark.parametrize("kind", [int, float, str])
def test_minus_one_is_no_cluster(adata, kind):
    adata.obs["found"] = np.repeat([-1, 0, 1], [100, 60, 40]).astype(kind)
    ch.tl.fmeasure(adata, "gate", "found")
    assert adata.uns["fmeasure"]["summary"].loc["found", ["n_clusters", "n_unassigned"]].tolist() == [2, 100]
    assert adata.uns["fmeasure"]["gates"]["f"].tolist() == [0, 1, 1]


def test_minus_one_can_be_a_day_or_a_sample(adata):
    adata.obs["sample"], adata.obs["day"] = [-1, 0, 1, 2] * 50, [-1, -1, 7, 7] * 50
    assert list(ch.get.frequencies(adata, "gate").index) == ["-1", "0", "1", "2"]
    assert set(ch.get.differential_abundance(adata, "gate", "day")["reference"]) == {-1}
    legend = ch.pl.frequencies(adata, "gate", condition="day").get_legend()
    assert [text.get_text() for text in legend.get_texts()] == ["-1", "7"]


def shown(ax):
    return [text.get_text() for text in (*ax.texts, *ax.get_yticklabels())]


SHARES = {
    "medians": lambda a: ch.get.medians(a, "sample", by="gate").to_numpy(),
    "annotate": lambda a: (
        ch.tl.annotate(a, "sample", gates="gate", copy=True)
        .uns["population"]["clusters"][["n_cells", "gate_share"]]
        .to_numpy()
    ),
    "fmeasure": lambda a: ch.tl.fmeasure(a, "gate", ["sample", "some", "none"], copy=True).uns["fmeasure"]["summary"],
    "sweep": lambda a: ch.tl.sweep(a, "gate", "dbscan", {"eps": [4, 50]}).select_dtypes("number"),
    "order of labels": lambda a: np.unique(
        ch.tl.dbscan(a, eps=4, copy=True).obs.eval("dbscan == '0'")[a.obs["gate"] == "2"]
    ),
    "frequencies": lambda a: [
        p.vertices for each in ch.pl.frequencies(a, "gate").collections for p in each.get_paths()
    ],
    "conditions": lambda a: ch.pl.frequencies(a, "gate", condition="sample").collections[0].get_offsets(),
    "confusion": lambda a: ch.pl.confusion(a, "sample", "gate").images[0].get_array(),
    "heatmap": lambda a: shown(ch.pl.heatmap(a, "gate")),
    "distributions": lambda a: ch.pl.distributions(a, "sample", markers="CD19").axes[0].lines[0].get_ydata(),
    "biaxial": lambda a: ch.pl.biaxial(a, "CD3", "CD19").images[0].get_array().filled(0),
}


@pytest.mark.parametrize("name", SHARES)
def test_a_sketch_shows_the_cells_that_it_stands_for(adata, name):
    adata.X = np.clip(adata.X, -1, 13)  # so that both have the same range
    weights = np.where(adata.obs["gate"] == "2", 6, 1) + np.arange(adata.n_obs) % 3
    adata.obs["some"], adata.obs["none"] = np.arange(adata.n_obs) // 30 - 1, -1
    whole = adata[np.repeat(np.arange(adata.n_obs), weights)].copy()
    whole.obs_names_make_unique()
    adata.obs["sketch_weight"] = weights.astype("f4")
    found, expected = np.array(SHARES[name](adata)), np.array(SHARES[name](whole))
    assert found.tolist() == expected.tolist() if found.dtype.kind in "Ub" else np.allclose(found, expected)


def test_the_hierarchy_of_a_sketch_gives_the_sizes_that_it_stands_for(adata):
    adata.obs["sketch_weight"] = np.where(adata.obs["gate"] == "2", 10.0, 1.0)
    ch.tl.rhlc(adata)
    assert sorted(shown(ch.pl.hierarchy(adata))) == ["0 (400)", "1 (100)", "2 (60)"]


def test_a_hierarchy_is_not_drawn_beside_other_labels(adata):
    ch.tl.rhlc(adata)
    adata.obs["rhlc"] = adata.obs["sample"]
    with pytest.raises(ValueError, match="no longer follows"):
        ch.pl.hierarchy(adata)


def test_sweeps_are_kept_side_by_side(adata):
    for key, radii in (("narrow", [1, 2]), ("wide", [1, 2, 30])):
        ch.tl.sweep(adata, "gate", "dbscan", {"eps": radii}, key_added=key)
    assert [list(ch.pl.sweep(adata, key=key).lines[0].get_xdata()) for key in ("narrow", "wide")] == [
        [1, 2],
        [1, 2, 30],
    ]
