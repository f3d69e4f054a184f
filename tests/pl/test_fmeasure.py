from itertools import pairwise

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from anndata import AnnData

import cytohebb as ch


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def annotated(**columns):
    obs = pd.DataFrame(columns)
    return AnnData(obs=obs.set_axis(obs.index.astype(str)))


@pytest.fixture
def adata():
    return annotated(gate=list("BTTT"), exact=[0, 1, 1, 1], split=[0, 0, 1, 1])


def texts(artists):
    return [artist.get_text() for artist in artists]


def test_shows_scores_by_falling_gate_size(adata):
    ax = ch.pl.fmeasure(adata, "gate", ["exact", "split"])
    assert texts(ax.get_yticklabels()) == ["T", "B"]
    assert texts(ax.child_axes[0].get_yticklabels()) == ["3", "1"]
    exact, split = ax.lines
    assert exact.get_xdata().tolist() == [1, 1]
    assert split.get_xdata() == pytest.approx([4 / 5, 2 / 3])
    assert np.rint(split.get_ydata()).tolist() == [0, 1]
    assert np.reshape(texts(ax.get_legend().get_texts()), (5, -1)).T.tolist() == [
        ["Clustering", "Clusters", "Unweighted F", "Weighted F", "Matched F"],
        ["exact", "2", "1.000", "1.000", "1.000"],
        ["split", "2", "0.733", "0.767", "0.733"],
        ["All in one cluster", "1", "0.629", "0.743", "0.429"],
    ]


def test_is_never_stale(adata):
    ch.pl.fmeasure(adata, "gate", "split")
    adata.obs["split"] = adata.obs["exact"]
    assert ch.pl.fmeasure(adata, "gate", "split").lines[0].get_xdata().tolist() == [1, 1]


def test_draws_into_the_axes_given(adata):
    figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3))
    assert ch.pl.fmeasure(adata, "gate", "split", ax=left) is left
    assert (len(left.lines), len(right.lines)) == (1, 0)
    assert figure.get_size_inches().tolist() == [9, 3]
    assert plt.get_fignums() == [figure.number]


def test_an_unknown_key_opens_no_figure(adata):
    with pytest.raises(KeyError, match="rhlc"):
        ch.pl.fmeasure(adata, "gate", "rhlc")
    assert not plt.get_fignums()


def test_names_stay_text(tmp_path):
    gate, clustering = r"CD4$^\hi$ T", r"_k$\low$"
    ax = ch.pl.fmeasure(annotated(gate=[gate], **{clustering: [0]}), "gate", clustering)
    with plt.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(tmp_path / "f.svg")
    drawn = (tmp_path / "f.svg").read_text(encoding="utf-8")
    assert f">{gate}</text>" in drawn
    assert f">{clustering}</text>" in drawn


@pytest.mark.parametrize(("n_gates", "n_clusterings", "repeats"), [(1, 1, 0), (30, 1, 1), (30, 5, 5)])
def test_text_neither_overlaps_nor_leaves_the_figure(n_gates, n_clusterings, repeats):
    rng = np.random.default_rng(0)
    names = [f"{'CD45RA+ CCR7- memory ' * repeats}T {number}" for number in range(n_gates)]
    clusterings = {f"{'resolution ' * repeats}{number}": rng.integers(9, size=900) for number in range(n_clusterings)}
    ax = ch.pl.fmeasure(annotated(gate=rng.choice(names, 900), **clusterings), "gate", list(clusterings))
    ax.figure.draw_without_rendering()

    boxes = [label.get_window_extent() for label in ax.get_yticklabels()]
    assert len(boxes) == n_gates
    assert all(upper.y0 >= lower.y1 for upper, lower in pairwise(boxes))
    assert all(ax.figure.bbox.contains(*corner) for corner in ax.get_tightbbox().corners())
    assert ax.bbox.width / ax.figure.dpi > 3
