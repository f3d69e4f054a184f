import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

pytestmark = pytest.mark.filterwarnings("ignore:FigureCanvasAgg is non-interactive", "ignore:Graph is not fully")


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Run a tutorial at a small size, and return its variables."""

    def run_small(name, n_cells):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setenv("CYTOHEBB_TUTORIAL_CELLS", str(n_cells))
        monkeypatch.delenv("CYTOHEBB_MARROW", raising=False)
        made = runpy.run_path(str(Path(__file__).parents[1] / "tutorials" / name))
        plt.close("all")
        assert not list(tmp_path.iterdir())
        return made

    return run_small


def test_marrow(run):
    adata = run("marrow.py", 2000)["adata"]
    assert adata.obsm["X_umap"].shape == (2000, 2)
    weighted_f = adata.uns["fmeasure"]["summary"]["weighted_f"]
    assert weighted_f.index.tolist() == ["rhlc", "phenograph"]
    assert (weighted_f > 0.7).all()


def test_study(run):
    made = run("study.py", 12000)
    first = made["result"].iloc[0]
    assert first["fdr"] < 0.05
    assert 1 < first["log2_fold_change"] < 1.8
    levels = made["adata"][made["adata"].obs["population"] == first["cluster"]].to_df("raw").median()
    assert set(levels.index[levels > 100]) == {"CD45", "CD45RA", "CD38", "DNA1"}


def test_lorimer(run):
    made = run("lorimer.py", 1200)
    agrees = {claim: bool(verdict) for claim, _, verdict in made["claims"]}
    assert [table["k"].max() for table in made["ring_tables"].values()] == [320] * 3
    assert agrees["Rings: PhenoGraph fails at every k"]
    assert sum(claim.startswith("Simulated marrow") for claim in agrees) == 2


def test_avella(run):
    made = run("avella.py", 300)
    agrees = {claim: bool(verdict) for claim, _, verdict in made["claims"]}
    assert made["table_one"].shape == (6, 4)
    assert agrees["Knots: t-SNE at perplexity 20 separates the curves"]
    assert agrees["5 bits: t-SNE does not show three clusters"]
