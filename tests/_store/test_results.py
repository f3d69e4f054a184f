"""What a result may replace, and when it no longer holds."""

import anndata
import pandas as pd
import pytest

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
    "classify": lambda a, **rest: ch.tl.classify(a, pd.DataFrame({a.var_names[0]: ["+", "-"]}, ["a", "b"]), **rest),
    "gating": lambda a, **rest: ch.tl.gating(a, "gate", **rest),
    "transfer": lambda a, **rest: ch.tl.transfer(a, a, "rhlc", **rest),
}


@pytest.fixture
def adata(three_populations):
    return three_populations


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
