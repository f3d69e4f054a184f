"""From a folder of per-gate FCS files to scores, scanpy and disk; and what a new process pays to start."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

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


SEARCH = """
import cytohebb as ch
adata = ch.pp.neighbors(ch.datasets.rings(), copy=True)
print(adata.obsp["distances"].nnz // adata.n_obs)
"""


def run_search(prelude="", **environment):
    program = prelude + SEARCH
    done = subprocess.run([sys.executable, "-c", program], env=os.environ | environment, capture_output=True, text=True)
    assert done.stdout.strip() == "30", done.stderr
    return done.stderr


def test_kernels_are_compiled_once_and_say_so(tmp_path):
    assert "Compiling" in run_search(NUMBA_CACHE_DIR=str(tmp_path))
    assert "Compiling" not in run_search(NUMBA_CACHE_DIR=str(tmp_path))


def test_a_cached_kernel_follows_a_change_in_another_file(tmp_path):
    core = tmp_path / "copy_of_core"
    shutil.copytree(Path(ch.__file__).parent / "core", core, ignore=shutil.ignore_patterns("__pycache__"))
    (core / "caller.py").write_text(
        "from .parallel import kernel\nfrom .callee import answer\n@kernel\ndef ask(): return answer()"
    )
    program = "from copy_of_core.caller import ask; print(ask(), sum(ask.stats.cache_hits.values()))"
    for answer, expected in [(1, "1 0"), (1, "1 1"), (22, "22 0")]:
        (core / "callee.py").write_text(f"from .parallel import inline\n@inline\ndef answer(): return {answer}")
        done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True)
        assert done.stdout.strip() == expected, done.stderr


def test_works_with_nowhere_to_cache():
    # Permissions do not stop root, so numba's own check for a writable folder is made to fail.
    read_only = (
        "from numba.core import caching\n"
        "def refuse(self): raise PermissionError\n"
        "caching._CacheLocator.ensure_cache_path = refuse"
    )
    assert "Compiling" in run_search(read_only)
