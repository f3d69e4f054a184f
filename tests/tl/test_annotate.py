import numpy as np
import pandas as pd
import pytest

import cytohebb as ch


@pytest.fixture
def marrow():
    adata = ch.datasets.marrow_simulated(6_000, noise=0)
    ch.pp.arcsinh(adata)
    adata.obs["cluster"] = adata.obs["gate"].cat.codes
    return adata


def test_descriptions_follow_the_simulated_levels(marrow):
    ch.tl.annotate(marrow, "gate")
    described = (
        marrow.uns["population"]["clusters"]["description"].str.replace(r"\(.*", "", regex=True).str.split().map(set)
    )
    assert described["Memory CD4+ T"] >= {"CD3+", "CD4+", "CD45RA-"}
    assert described["Naive CD8+ T"] >= {"CD3+", "CD8+", "CD45RA+"}
    assert described["HSC"] >= {"CD34+", "CD90+"}
    assert "CD45-" not in set().union(*described)
    assert described.map(len).max() <= 5


def test_a_stray_cluster_makes_no_negative_dim_and_no_two_are_described_alike(marrow):
    labels = marrow.obs["gate"].astype(str).to_numpy(object)
    labels[:5], marrow.X[:5, marrow.var_names.get_loc("CD4")] = "stray", -12
    is_naive = labels == "Naive CD8+ T"
    labels[is_naive] = np.where(
        marrow[is_naive, "CD45"].X[:, 0] > np.median(marrow[is_naive, "CD45"].X), "bright", "dim"
    )
    marrow.obs["cluster"] = labels
    ch.tl.annotate(marrow, "cluster")
    described = marrow.uns["population"]["clusters"]["description"]
    assert described.is_unique
    assert described["bright"].endswith("(more CD45)")
    assert not described[["bright", "dim", "Memory CD8+ T"]].str.contains("CD4lo").any()
    assert ch.pl.heatmap(marrow, "cluster").images[0].get_clim()[0] > -1


def test_a_mapping_merges_and_the_rest_are_described(marrow):
    named = ch.tl.annotate(marrow, "cluster", names={0: "CD4 T", "1": "CD4 T", 11: "unassigned"}, copy=True)
    population = named.obs["population"]
    np.testing.assert_array_equal(population == "CD4 T", marrow.obs["cluster"] < 2)
    assert population.cat.categories[[0, -1]].tolist() == ["CD4 T", "unassigned"]
    assert population[marrow.obs["cluster"] == 5].str.match(r"5: .*CD20\+").all()
    assert "population" not in marrow.obs


def test_gates_name_clusters_unless_those_are_mostly_ungated(marrow):
    truth = marrow.obs["gate"].astype(object)
    marrow.obs["cluster"] = np.where((truth == "NK") & (np.arange(6_000) % 2), 99, marrow.obs["cluster"])
    marrow.obs["gate"] = marrow.obs["gate"].mask((truth == "Mature B") & (np.arange(6_000) % 10 > 0))
    ch.tl.annotate(marrow, "cluster", gates="gate", names={0: "Mine"})
    names = pd.Series(marrow.obs["population"].astype(object)).groupby(truth).unique().map(list)
    assert names[["NK", "Pre-B", "Memory CD4+ T"]].tolist() == [["NK"], ["Pre-B"], ["Mine"]]
    assert names["Mature B"][0].startswith("5: ")


@pytest.mark.parametrize(
    ("arguments", "error"),
    [({"names": {77: "T"}}, KeyError), ({"names": {0: 3}}, ValueError), ({"key_added": "cluster"}, ValueError)],
)
def test_bad_arguments_change_nothing(marrow, arguments, error):
    before = marrow.obs.copy()
    with pytest.raises(error, match=next(iter(arguments))):
        ch.tl.annotate(marrow, "cluster", **arguments)
    pd.testing.assert_frame_equal(marrow.obs, before)
