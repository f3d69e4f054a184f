import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

TUTORIALS = Path(__file__).parents[1] / "tutorials"


@pytest.mark.filterwarnings("ignore:FigureCanvasAgg is non-interactive")
def test_marrow(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CYTOHEBB_TUTORIAL_CELLS", "2000")
    adata = runpy.run_path(str(TUTORIALS / "marrow.py"))["adata"]
    plt.close("all")

    assert adata.obsm["X_umap"].shape == (2000, 2)
    weighted_f = adata.uns["fmeasure"]["summary"]["weighted_f"]
    assert weighted_f.index.tolist() == ["rhlc", "phenograph"]
    assert (weighted_f > 0.7).all()
    assert not list(tmp_path.iterdir())


def test_study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CYTOHEBB_TUTORIAL_CELLS", "12000")
    made = runpy.run_path(str(TUTORIALS / "study.py"))
    plt.close("all")

    first = made["result"].iloc[0]
    assert first["fdr"] < 0.05
    assert 1 < first["log2_fold_change"] < 1.8
    levels = made["adata"][made["adata"].obs["population"] == first["cluster"]].to_df("raw").median()
    assert set(levels.index[levels > 100]) == {"CD45", "CD45RA", "CD38", "DNA1"}
    assert not list(tmp_path.iterdir())
