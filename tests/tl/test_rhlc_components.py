"""The paper's read-out on the paper's two experiments."""

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData

import cytohebb as ch


def f_by_shape(adata, **options):
    ch.tl.rhlc(adata, readout="components", **options)
    clusters = adata.obs["rhlc"]
    counts = pd.crosstab(adata.obs["gate"], clusters)
    f = 2 * counts / np.add.outer(counts.sum(axis=1).to_numpy(), counts.sum(axis=0).to_numpy())
    return f.drop(columns="unassigned", errors="ignore").max(axis=1)


@pytest.mark.parametrize("k", [30, 63, 100])
def test_it_separates_the_rings_but_only_by_learning(k):
    rings = ch.datasets.rings(random_state=k)
    assert f_by_shape(rings, k=k).min() >= 0.95
    assert f_by_shape(rings, k=k, n_epochs=0).mean() < 0.7


@pytest.mark.parametrize("k", [30, 63, 100])
def test_it_finds_all_shapes_but_the_sparsest(k):
    f = f_by_shape(ch.datasets.shapes(n_dims=8, random_state=k), k=k)
    assert f.index[f < 0.95].tolist() == ["sparse patch"]


@pytest.mark.parametrize(("name", "sparsest"), [("rings", []), ("shapes_8d", ["6"])])
def test_shapes_from_another_generator(data_dir, name, sparsest):
    data = np.load(data_dir / "shapes" / f"{name}.npz")
    f = f_by_shape(AnnData(data["X"], obs={"gate": np.where(data["labels"] == "", None, data["labels"])}), k=63)
    assert f.drop(sparsest).min() >= 0.95


@pytest.mark.parametrize("n_markers", [2, 13, 40])
def test_a_gaussian_stays_whole(n_markers):
    adata = AnnData(np.random.default_rng(0).normal(size=(3000, n_markers)).astype("f4"))
    ch.tl.rhlc(adata, readout="components")
    assert (adata.obs["rhlc"] == "0").mean() > 0.9


@pytest.mark.parametrize(("n_cells", "k"), [(2, 1), (200, 1), (200, 2), (31, 30)])
def test_tiny_graphs_keep_finite_weights(n_cells, k):
    adata = AnnData(np.random.default_rng(0).normal(size=(n_cells, 3)).astype("f4"))
    ch.tl.rhlc(adata, k=k, readout="components")
    weights = adata.obsp["rhlc_connectivities"].data
    assert ((weights > 0) & (weights < 2.001)).all()


def test_same_weights_at_any_thread_count():
    one, three = (ch.tl.rhlc(ch.datasets.rings(10_000), readout="components", n_jobs=n, copy=True) for n in (1, 3))
    assert one.obs["rhlc"].equals(three.obs["rhlc"])
    assert (one.obsp["rhlc_connectivities"] != three.obsp["rhlc_connectivities"]).nnz == 0


@pytest.mark.parametrize(("readout", "n_epochs"), [("valleys", 1), ("components", 4)])
def test_each_readout_records_its_own_number_of_epochs(readout, n_epochs):
    ch.tl.rhlc(adata := ch.datasets.rings(500), readout=readout)
    assert adata.uns["rhlc"]["params"]["n_epochs"] == n_epochs
