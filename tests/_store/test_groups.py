"""Cells in no group, cells that stand for several, and discarded ones."""

import numpy as np
import pytest

import cytohebb as ch

pytestmark = pytest.mark.filterwarnings("ignore:.*(names are not unique|not fully connected)")


@pytest.fixture
def adata(three_populations):
    return three_populations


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


@pytest.mark.parametrize("word", ["discard", "unassigned", " Discarded"])
def test_discarded_cells_leave_the_totals_and_the_plots(adata, word):
    adata.obs["condition"] = ["x", "y"] * 100
    adata.obs.loc[adata.obs_names[:8], "gate"] = None  # these are in no cluster, and still count
    ch.tl.annotate(adata, "gate", names={0: "T", 1: word, 2: "B"})
    rest = adata[adata.obs["gate"] != "1"].copy()
    del rest.obs["population_discarded"]
    table = ch.get.frequencies(adata, "population").set_index("condition")
    np.testing.assert_allclose(table[["T", "B", "unassigned"]], [[23 / 35, 10 / 35, 2 / 35]] * 4)
    for read in (
        lambda a: ch.get.medians(a, "population"),
        lambda a: ch.get.differential_abundance(a, "population", "condition")["fraction"],
        lambda a: ch.pl.heatmap(a, "population").images[0].get_array(),
        lambda a: ch.pl.confusion(a, "sample", "population").images[0].get_array(),
        lambda a: ch.pl.biaxial(a, "CD3", "CD4", color="population").images[0].get_array().filled(0),
        lambda a: ch.pl.frequencies(a, "population", condition="condition").collections[0].get_offsets(),
    ):
        np.testing.assert_array_equal(read(adata), read(rest))
    ch.tl.annotate(adata, "gate")
    assert ch.get.frequencies(adata, "population", counts=True, sheet=False).to_numpy().sum() == 200
