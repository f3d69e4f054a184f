import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

pytestmark = pytest.mark.filterwarnings("ignore:FigureCanvasAgg is non-interactive", "ignore:Graph is not fully")


@pytest.fixture
def run(tmp_path, monkeypatch):
    def run_small(name, n_cells):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setenv("CYTOHEBB_TUTORIAL_CELLS", str(n_cells))
        monkeypatch.delenv("CYTOHEBB_MARROW", raising=False)
        results = runpy.run_path(str(Path(__file__).parents[1] / "tutorials" / name))
        plt.close("all")
        assert results["verdicts"]["agrees"].dtype == bool
        assert not list(tmp_path.iterdir())
        return results, results["verdicts"].set_index("claim")["agrees"]

    return run_small


def test_lorimer(run):
    results, agrees = run("lorimer.py", 1200)
    assert [table["k"].max() for table in results["ring_tables"].values()] == [320] * 3
    assert agrees["Rings: PhenoGraph fails at every k"]
    assert agrees.index.str.startswith("Simulated marrow").sum() == 2


def test_avella(run):
    results, agrees = run("avella.py", 300)
    assert results["table_one"].shape == (6, 4)
    assert results["table_one"].notna().all(axis=None)
    assert agrees["Knots: t-SNE at perplexity 20 separates the curves"]
    assert agrees["5 bits: t-SNE does not show three clusters"]
