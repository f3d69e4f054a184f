"""RHLC's tree above and below the default clusters, its splits in words, and subclusters."""

import anndata
import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from sklearn.metrics import adjusted_rand_score

import cytohebb as ch

MARKERS = ["CD3", "CD4", "CD8", "CD19", "CD20", "CD14", "CD33", "CD45RA", "CD69"]
POSITIVE = {
    "CD4 naive": ("CD3", "CD4", "CD45RA"),
    "CD4 memory": ("CD3", "CD4"),
    "CD8": ("CD3", "CD8", "CD45RA"),
    "B": ("CD19", "CD20", "CD45RA"),
    "monocyte": ("CD14", "CD33"),
}


@pytest.fixture(scope="module")
def clustered():
    """Simulated blood. CD69 is a wide continuum among the monocytes."""
    rng = np.random.default_rng(0)
    gates = rng.choice(list(POSITIVE), 20_000, p=[0.25, 0.2, 0.2, 0.15, 0.2])
    values = rng.normal([[4 * (marker in POSITIVE[gate]) for marker in MARKERS] for gate in gates], 0.4)
    values[gates == "monocyte", -1] = rng.normal(1, 1.2, (gates == "monocyte").sum())
    adata = AnnData(values.astype("f4"), obs={"gate": pd.Categorical(gates)})
    adata.var_names = MARKERS
    adata.obs["lineage"] = adata.obs["gate"].astype(str).str.replace("CD.*", "T", regex=True).astype("category")
    ch.tl.rhlc(adata)
    return adata


@pytest.fixture
def blood(clustered):
    return clustered.copy()


def cut(adata, n_clusters):
    ch.tl.recut(adata, n_clusters=n_clusters, key_added="cut")
    return adata.obs["cut"]


def test_the_top_is_the_lineages_and_the_default_takes_the_valleys_alone(blood):
    assert adjusted_rand_score(blood.obs["lineage"], cut(blood, 3)) == 1
    assert adjusted_rand_score(blood.obs["gate"], blood.obs["rhlc"]) == 1
    assert list(ch.get.splits(blood)["valley"][:6]) == [True] * 4 + [False] * 2


def test_the_top_of_a_real_tree_is_its_lineages(data_dir):
    data = np.load(data_dir / "gated" / "marrow.npz")
    ch.tl.rhlc(adata := AnnData(data["X"]))
    lineages = pd.Series(data["labels"]).str.extract(r"(T$|Mature .* B|NK|Monocyte)")[0].str[-1]
    table = pd.crosstab(lineages, cut(adata, 7).to_numpy())
    assert table.idxmax().nunique() == 4
    assert table.max().sum() > 0.97 * table.sum().sum()


def test_any_number_up_to_hundreds_gives_nested_clusters(blood):
    coarser = blood.obs["rhlc"]
    for n_clusters in (6, 23, 150, 300):
        labels = cut(blood, n_clusters)
        assert labels.nunique() == n_clusters
        assert (coarser.groupby(labels, observed=True).nunique() == 1).all()
        coarser = labels


def test_the_first_division_without_a_valley_is_along_the_continuum(blood):
    split = ch.get.splits(blood).loc[6]
    assert (split["description"], split["valley"], split["resolution"]) == ("CD69 high against low", False, np.inf)
    assert split["threshold"] == pytest.approx(1, abs=0.3)
    assert split["n_high"] + split["n_low"] == (blood.obs["gate"] == "monocyte").sum()


def test_each_stored_plane_gives_its_split(blood):
    table, values = ch.get.splits(blood), blood.to_df()
    assert {"CD4 against CD8", "CD8 against CD4"} & set(table["description"][:4])
    assert "CD45RA high against low" in set(table["description"][:4])
    for n_clusters, split in table.head(12).iterrows():
        before, after = cut(blood, n_clusters - 1), cut(blood, n_clusters)
        parent = before == after.groupby(before, observed=True).nunique().idxmax()
        weights = pd.Series(split["direction"])
        high = values.loc[parent, weights.index] @ weights > split["threshold"]
        assert adjusted_rand_score(high, after[parent]) > 0.99
        assert high.sum() == pytest.approx(split["n_high"], rel=0.005)


def test_restrict_to_clusters_one_population_as_if_alone_and_keeps_the_rest(blood):
    ch.tl.rhlc(blood, restrict_to=("lineage", ["T"]))
    is_t, labels = (blood.obs["lineage"] == "T").to_numpy(), blood.obs["rhlc_R"]
    ch.tl.rhlc(alone := AnnData(blood.X[is_t]))
    assert list(labels[is_t]) == [f"T,{name}" for name in alone.obs["rhlc"]]
    assert list(labels[~is_t]) == list(blood.obs["lineage"][~is_t])
    assert list(labels.cat.categories) == list(labels.value_counts().index)
    assert (blood.obsp["rhlc_R_connectivities"][is_t][:, is_t] != alone.obsp["rhlc_connectivities"]).nnz == 0
    assert blood.obsp["rhlc_R_connectivities"][~is_t].nnz == 0


def test_subclusters_recut_and_plot_after_saving(blood, tmp_path):
    ch.tl.rhlc(blood, restrict_to=("lineage", ["T", "B"]), key_added="lymphoid")
    blood.write_h5ad(tmp_path / "cells.h5ad")
    loaded = anndata.read_h5ad(tmp_path / "cells.h5ad")
    ch.tl.recut(loaded, n_clusters=2, key="lymphoid")
    expected = loaded.obs["lineage"].map({"T": "T-B,0", "B": "T-B,1", "monocyte": "monocyte"})
    assert list(loaded.obs["lymphoid"]) == list(expected)
    assert len(ch.pl.hierarchy(loaded, key="lymphoid").get_yticks()) == 2
    assert ch.get.splits(loaded, key="lymphoid").loc[2, ["n_high", "n_low"]].sum() == (expected != "monocyte").sum()


@pytest.mark.parametrize(
    ("restrict_to", "error", "message"),
    [
        ("lineage", ValueError, "a column of obs and its groups"),
        (("nope", ["T"]), KeyError, "not a column"),
        (("lineage", ["NK"]), KeyError, "no group 'NK'"),
        (("lineage", []), ValueError, "leaves 0 cell"),
    ],
)
def test_a_bad_restriction_is_refused(blood, restrict_to, error, message):
    with pytest.raises(error, match=message):
        ch.tl.rhlc(blood, restrict_to=restrict_to)
    assert "rhlc_R" not in blood.obs
