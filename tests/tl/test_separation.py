import anndata
import numpy as np
import pytest
from anndata import AnnData
from scipy.stats import norm

import cytohebb as ch


def measured(values, labels, **options):
    adata = AnnData(values, obs={"group": labels})
    ch.tl.separation(adata, "group", **options)
    return adata.uns["separation"]["pairs"]


def two_gaussians(distance, n_markers):
    values = np.random.default_rng(0).normal(size=(8000, n_markers))
    values[:4000, 0] += distance
    offsets = values[:, 0] - distance / 2
    return values, np.where(offsets > 0.4, "a", np.where(offsets < -0.4, "b", ""))


@pytest.mark.parametrize("n_markers", [2, 20])
@pytest.mark.parametrize(
    ("distance", "verdict"), [(0, "continuum"), (2, "continuum"), (3, "valley"), (4, "valley"), (7, "separate")]
)
def test_depth_between_two_gaussians(distance, verdict, n_markers):
    line = np.linspace(0, distance, 101)
    density = norm.pdf(line) + norm.pdf(line, distance)
    pair = measured(*two_gaussians(distance, n_markers)).iloc[0]
    assert pair["verdict"] == verdict
    assert pair["depth"] == pytest.approx(1 - density[50] / density.max(), abs=0.09)
    assert pair["depth_low"] <= pair["depth"] <= pair["depth_high"]


def test_gating_alone_carves_a_valley():
    values, labels = two_gaussians(0, 5)
    assert measured(values[labels != ""], labels[labels != ""]).iloc[0]["depth_low"] > 0.5


def test_rings_have_a_valley_and_the_halves_of_one_do_not():
    rings = ch.datasets.rings()
    pair = measured(rings.X, rings.obs["gate"].to_numpy()).iloc[0]
    assert pair["curved"]
    assert pair["verdict"] == "valley"
    outer = rings.X[(rings.obs["gate"] == rings.obs["gate"].mode()[0]).to_numpy()]
    assert measured(outer, np.where(outer[:, 0] > 0, "a", "b")).iloc[0]["depth_low"] < 0.1


def test_few_cells_leave_it_unclear():
    values, labels = two_gaussians(2.5, 5)
    assert measured(values[::100], labels[::100]).iloc[0]["verdict"] == "unclear"


def test_only_touching_pairs_are_listed_unless_asked_for():
    values = np.random.default_rng(0).random((3000, 2)) * [6, 1]
    labels = np.array(["a", "b", "c"])[(values[:, 0] // 2).astype(int)]
    assert measured(values, labels)[["a", "b"]].to_numpy().tolist() == [["a", "b"], ["b", "c"]]
    assert measured(values, labels, pairs=[("a", "c")]).iloc[0]["verdict"] == "separate"
    with pytest.raises(KeyError, match="no group 'x'"):
        measured(values, labels, pairs=[("a", "x")])
    with pytest.raises(ValueError, match="has 1 groups"):
        measured(values, np.repeat("a", 3000))


def test_plots_and_storage(tmp_path):
    values, labels = two_gaussians(4, 3)
    adata = AnnData(values, obs={"group": np.where(labels == "a", "$CD4/8$", labels)})
    assert {text.get_text() for text in ch.pl.separation(adata, "group").texts} == {"$CD4/8$", "b"}
    assert ch.pl.separation(adata, "group", pair=("b", "$CD4/8$")).get_title("left").startswith("Valley: depth 0.")
    adata.write_h5ad(tmp_path / "a.h5ad")
    stored = anndata.read_h5ad(tmp_path / "a.h5ad").uns["separation"]["pairs"]
    assert stored["depth"].tolist() == adata.uns["separation"]["pairs"]["depth"].tolist()
