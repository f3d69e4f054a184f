"""From a folder of per-gate FCS files to scores, scanpy and disk."""

import anndata
import pytest
import scanpy as sc

import cytohebb as ch


def test_real_marrow(data_dir):
    adata = ch.io.read_gated_fcs(data_dir / "gated" / "marrow_fcs")
    with pytest.raises(ValueError, match="untransformed"):
        ch.tl.rhlc(adata)
    ch.pp.arcsinh(adata, cofactor=5)
    ch.pp.neighbors(adata, markers=(data_dir / "gated" / "marrow_markers.txt").read_text().split())
    ch.tl.rhlc(adata)
    ch.tl.phenograph(adata)
    ch.pl.fmeasure(adata, truth="gate", clusters=["rhlc", "phenograph"])
    summary = adata.uns["fmeasure"]["summary"]
    assert summary.loc["rhlc", "unweighted_f"] >= 0.60
    assert summary.loc["rhlc", "weighted_f"] >= 0.88
    assert summary.loc["phenograph", "unweighted_f"] >= 0.55


@pytest.mark.parametrize("form", ["h5ad", "zarr"])
def test_results_survive_storage_and_scanpy_runs_on_them(tmp_path, form):
    adata = ch.datasets.marrow_simulated(n_cells=1500)
    ch.pp.arcsinh(adata)
    ch.tl.rhlc(adata)
    ch.tl.phenograph(adata)
    getattr(adata, f"write_{form}")(tmp_path / f"run.{form}")
    loaded = getattr(anndata, f"read_{form}")(tmp_path / f"run.{form}")
    assert list(ch.tl.rhlc(loaded, copy=True).obs["rhlc"]) == list(loaded.obs["rhlc"]) == list(adata.obs["rhlc"])
    sc.tl.umap(loaded, maxiter=10)
    sc.tl.leiden(loaded, flavor="igraph", n_iterations=2)
    sc.tl.paga(loaded, groups="rhlc")
    assert loaded.obsm["X_umap"].shape == (1500, 2)
    assert loaded.obs["leiden"].nunique() > 3
    assert loaded.uns["paga"]["connectivities"].shape[0] == loaded.obs["rhlc"].nunique()
