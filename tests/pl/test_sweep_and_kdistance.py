import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist

import cytohebb as ch


@pytest.fixture
def adata():
    yield ch.datasets.knots(300)
    plt.close("all")


def test_kdistance_shows_the_curve_and_dbscans_choice(adata):
    curve, choice = ch.pl.kdistance(adata, min_samples=8).lines
    np.testing.assert_allclose(curve.get_ydata(), np.sort(np.sort(cdist(adata.X, adata.X))[:, 15]), rtol=1e-5)
    ch.tl.dbscan(adata, min_samples=8)
    assert choice.get_ydata()[0] == adata.uns["dbscan"]["params"]["eps"]


def test_lines_show_both_f_with_dashed_baselines(adata):
    table = ch.tl.sweep(adata, "gate", "phenograph", {"k": [40, 3, 10]}).sort_values("k")
    _, given = plt.subplots()
    assert ch.pl.sweep(adata, ax=given) is given
    lines = {line.get_label(): line for line in given.lines}
    np.testing.assert_array_equal(lines["Unweighted F"].get_xydata(), table[["k", "unweighted_f"]])
    np.testing.assert_array_equal(lines["Weighted F"].get_xydata(), table[["k", "weighted_f"]])
    assert {y for line in given.lines if line.get_linestyle() == "--" for y in line.get_ydata()} == {0.5}


def test_joined_tables_get_a_line_for_each_series(adata):
    first = ch.tl.sweep(adata, "gate", "phenograph", {"k": [10, 20]})
    second = ch.tl.sweep(adata, "gate", "rhlc", {"k": [10, 20], "readout": ["valleys", "components"]})
    ax = ch.pl.sweep(pd.concat([first.assign(method="$a^$"), second]), score="nmi")
    ax.figure.canvas.draw()
    labels = [text.get_text() for text in ax.get_legend().get_texts()]
    assert labels == ["$a^$", "rhlc, readout=valleys", "rhlc, readout=components"]
    np.testing.assert_array_equal(ax.lines[2].get_ydata(), second.loc[second["readout"] == "components", "nmi"])


def test_heat_map_has_the_first_parameter_across(adata):
    table = ch.tl.sweep(adata, "gate", "dbscan", {"eps": [0.2, 0.5, 2.0], "min_samples": [1, 6]})
    ax = ch.pl.sweep(table)
    np.testing.assert_array_equal(ax.images[0].get_array(), table["nmi"].to_numpy().reshape(3, 2).T)
    assert [label.get_text() for label in ax.get_xticklabels()] == ["0.2", "0.5", "2"]
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("eps", "min_samples")


def test_refusals_open_no_figure(adata):
    plt.close("all")
    with pytest.raises(KeyError, match=r"Run ch\.tl\.sweep"):
        ch.pl.sweep(adata)
    table = ch.tl.sweep(adata, "gate", "dbscan", {"eps": [0.5]})
    with pytest.raises(ValueError, match="two parameters"):
        ch.pl.sweep(table, kind="heatmap")
    with pytest.raises(ValueError, match="score must be"):
        ch.pl.sweep(table, score="f")
    with pytest.raises(ValueError, match="first parameter"):
        ch.pl.sweep(pd.concat([table, table.rename(columns={"eps": "k"})]))
    assert not plt.get_fignums()
