"""Other packages' objects in our tools, and ours in theirs."""

import anndata as ad
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import scanpy as sc

import cytohebb as ch

MARKERS = ["CD3", "NK1/1", "CD19"]
SPILL = np.array([[1, 0.2, 0], [0.1, 1, 0.3], [0, 0.05, 1]])
KINDS = np.arange(600) % 3
SIGNAL = np.random.default_rng(0).normal(0, 100, (600, 3)) + 20_000 * np.eye(3)[KINDS]


@pytest.fixture
def path(fcs_file):
    """Three populations, beside a clock and scatter that would drown them."""
    scatter = np.random.default_rng(1).uniform(1e4, 2e5, (600, 2))
    channels = ["Time", "FSC-A", "SSC-A", *(f"FL{n}-A|{marker}" for n, marker in enumerate(MARKERS, start=1))]
    spill = ",".join(map(str, [3, "FL1-A", "FL2-A", "FL3-A", *SPILL.ravel()]))
    rows = np.column_stack([1_000 * np.arange(600), scatter, SIGNAL @ SPILL])
    return fcs_file("a.fcs", rows, channels, keywords={"SPILL": spill})


@pytest.fixture(params=["readfcs", "pytometry"])
def foreign(request, path):
    package = pytest.importorskip(request.param)
    return package.read(path) if request.param == "readfcs" else package.io.read_fcs(str(path))


def assert_finds_the_populations(adata):
    ch.tl.rhlc(adata)
    assert list(adata.uns["rhlc"]["params"]["markers"]) == MARKERS
    assert np.count_nonzero(pd.crosstab(adata.obs["rhlc"].to_numpy(), np.resize(KINDS, adata.n_obs))) == 3
    assert adata.obs["rhlc"].nunique() == 3


def test_their_objects_from_compensation_to_export(foreign, path, tmp_path, logged_warnings):
    ch.pp.clean(foreign)
    ch.pp.compensate(foreign)
    np.testing.assert_allclose(foreign.X[:, 3:], SIGNAL, atol=0.01)
    ch.pp.logicle(foreign)
    ch.io.read_gates(foreign, pd.Series(np.array(["T", "NK", "B"])[KINDS]))
    assert_finds_the_populations(foreign)
    assert not logged_warnings
    foreign.write_h5ad(tmp_path / "saved.h5ad")
    again = ch.io.read_fcs(ch.io.write_fcs(ad.read_h5ad(tmp_path / "saved.h5ad"), tmp_path / "out"))
    np.testing.assert_array_equal(again.X[:, :6], ch.io.read_fcs(path).X)
    np.testing.assert_array_equal(again[:, "rhlc"].X.ravel(), foreign.obs["rhlc"].astype(int))
    np.testing.assert_allclose(ch.pp.compensate(again, copy=True).X[:, 3:6], SIGNAL, atol=0.01)


def test_their_untransformed_values_are_refused(foreign):
    with pytest.raises(ValueError, match=r"CD3, NK1/1, CD19 .*untransformed"):
        ch.tl.rhlc(foreign)


def test_a_concatenation_that_drops_our_record_still_leaves_out_time_and_scatter(path):
    ours = ch.io.read_fcs(path)
    joined = ad.concat([ours, ad.AnnData(ours.to_df() * 1.001)], index_unique="-")
    with pytest.raises(ValueError, match="untransformed"):
        ch.pp.neighbors(joined)
    ch.pp.arcsinh(joined, cofactor=300)
    ch.pp.neighbors(joined)
    assert list(joined.uns["neighbors"]["params"]["markers"]) == MARKERS


def test_a_workspace_gates_an_object_from_readfcs(data_dir):
    folder = data_dir / "gates/flowjo"
    theirs, ours = pytest.importorskip("readfcs").read(folder / "68983.fcs"), ch.io.read_fcs(folder / "68983.fcs")
    for adata in (theirs, ours):
        ch.io.read_gates(adata, folder / "gating.wsp")
    np.testing.assert_array_equal(theirs.obsm["gate_membership"], ours.obsm["gate_membership"])


@pytest.mark.parametrize("transform", ["normalize_arcsinh", "normalize_logicle", "normalize_autologicle"])
def test_pytometry_transforms_our_objects(path, transform):
    pytometry = pytest.importorskip("pytometry")
    adata = ch.pp.compensate(ch.io.read_fcs(path), copy=True)
    pytometry.pp.split_signal(adata, var_key="channel")
    options = {"normalize_arcsinh": {"cofactor": 300}, "normalize_logicle": {"w": 1}}.get(transform, {})
    getattr(pytometry.tl, transform)(adata, **options)
    assert_finds_the_populations(adata)
    with pytest.raises(ValueError, match="already changed elsewhere"):
        ch.pp.arcsinh(adata)


@pytest.mark.parametrize("reader", ["ours", "theirs"])
def test_what_pytometry_compensated_is_not_compensated_again(path, reader, tmp_path, monkeypatch):
    pytometry = pytest.importorskip("pytometry")
    # pytometry 0.1.6 calls a function that NumPy 2.4 has removed.
    monkeypatch.setattr(np, "in1d", np.isin, raising=False)
    adata = ch.io.read_fcs(path) if reader == "ours" else pytometry.io.read_fcs(str(path))
    adata.var_names = adata.var_names.str.replace("/", "_")
    pytometry.pp.compensate(adata)
    np.testing.assert_allclose(adata.X[:, 3:], SIGNAL, atol=0.01)
    with pytest.raises(ValueError, match="already"):
        ch.pp.compensate(adata)
    again = ch.io.read_fcs(ch.io.write_fcs(adata, tmp_path / "out"))
    np.testing.assert_allclose(ch.pp.compensate(again, copy=True).X[:, 3:], SIGNAL, atol=0.01)


@pytest.fixture(scope="module")
def clustered():
    marrow = ch.datasets.marrow_simulated(600)
    ch.pp.arcsinh(marrow)
    ch.tl.phenograph(marrow)
    ch.tl.tsne(marrow)
    # UMAP itself takes long to compile, and tests/test_gated_marrow.py gives it our graph.
    marrow.obsm["X_umap"] = marrow.obsm["X_tsne"]
    sc.tl.paga(marrow, groups="phenograph")
    sc.tl.dendrogram(marrow, "phenograph", use="X")
    return marrow


SHOWN = {"var_names": ["CD3", "CD19"], "groupby": "phenograph", "dendrogram": True}
PLOTS = {
    "umap": {"color": ["phenograph", "gate", "CD3"]},
    "tsne": {"color": "phenograph"},
    "heatmap": SHOWN,
    "dotplot": SHOWN,
    "matrixplot": SHOWN,
    "stacked_violin": SHOWN,
    "violin": {"keys": "CD3", "groupby": "phenograph"},
    "paga": {},
    "dendrogram": {"groupby": "phenograph"},
    "scatter": {"x": "CD3", "y": "CD19", "color": "phenograph"},
}


@pytest.mark.parametrize("plot", PLOTS)
def test_scanpy_plots_name_every_cluster(clustered, plot):
    getattr(sc.pl, plot)(clustered, **PLOTS[plot], show=False)
    figure = plt.gcf()
    figure.canvas.draw()
    texts = {text.get_text() for text in figure.findobj(plt.Text)}
    plt.close("all")
    assert set(clustered.obs["phenograph"]) <= texts
