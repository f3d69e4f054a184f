from itertools import pairwise

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_hex

import cytohebb as ch

PLOTS = {
    "heatmap": lambda adata, **more: ch.pl.heatmap(adata, "cluster", **more),
    "stacked": lambda adata, **more: ch.pl.frequencies(adata, "cluster", **more),
    "conditions": lambda adata, **more: ch.pl.frequencies(adata, "cluster", condition="condition", **more),
    "confusion": lambda adata, **more: ch.pl.confusion(adata, "gate", "cluster", **more),
    "biaxial": lambda adata, **more: ch.pl.biaxial(adata, "CD4", "CD8", color="cluster", **more),
    "distributions": lambda adata, **more: ch.pl.distributions(adata, "cluster", markers="CD4", **more),
}


@pytest.fixture
def adata():
    adata = ch.datasets.marrow_simulated(3_000)
    ch.pp.arcsinh(adata)
    rng = np.random.default_rng(0)
    adata.obs["cluster"] = pd.Categorical(pd.qcut(adata.X.sum(axis=1), 40, labels=[str(n) for n in range(40)]))
    adata.obs["sample"] = rng.choice(list("abcd"), adata.n_obs)
    adata.obs["condition"] = np.where(adata.obs["sample"] < "c", "before", "after")
    yield adata
    plt.close("all")


def names(labels):
    return [label.get_text() for label in labels]


def test_heatmap_shows_medians_sizes_and_colours_in_the_same_order(adata):
    ax = ch.pl.heatmap(adata, "gate", markers=["CD3", "CD19"])
    rows = names(ax.get_yticklabels())
    gates = adata.obs["gate"].astype(object).fillna("unassigned")
    np.testing.assert_allclose(
        ax.images[0].get_array(), adata.to_df()[["CD3", "CD19"]].groupby(gates).median().loc[rows]
    )
    assert [int(text.split()[0].replace(",", "")) for text in names(ax.texts)[:-1]] == gates.value_counts()[
        rows
    ].tolist()
    palette = dict(zip(adata.obs["gate"].cat.categories, adata.uns["gate_colors"], strict=True))
    assert [to_hex(bar.get_facecolor()) for bar in ax.containers[0]] == [palette.get(row, "#d3d3d3") for row in rows]
    assert np.ptp([place for place, row in enumerate(rows) if row.endswith("+ T")]) == 3


@pytest.mark.parametrize(("normalize", "axis"), [("gate", "index"), ("cluster", "columns")])
def test_confusion_equals_crosstab(adata, normalize, axis):
    ax = ch.pl.confusion(adata, "gate", "cluster", normalize=normalize)
    expected = pd.crosstab(adata.obs["gate"].astype(object).fillna("no gate"), adata.obs["cluster"], normalize=axis)
    expected = expected.loc[names(ax.get_yticklabels()), names(ax.get_xticklabels())]
    np.testing.assert_allclose(ax.images[0].get_array(), 100 * expected)


def test_frequencies_equal_crosstab(adata):
    expected = 100 * pd.crosstab(adata.obs["sample"], adata.obs["cluster"], normalize="index")
    bars = PLOTS["stacked"](adata).collections
    np.testing.assert_allclose([[path.get_extents().width for path in each.get_paths()] for each in bars], expected.T)
    ax = PLOTS["conditions"](adata)
    assert names(ax.get_legend().get_texts()) == ["after", "before"]
    np.testing.assert_allclose(ax.collections[0].get_offsets()[:, 0], expected.loc[["c", "d"]].to_numpy().ravel())


def test_biaxial_ticks_are_in_original_units(adata):
    ax = ch.pl.biaxial(adata, "CD4", "CD8")
    ticks = dict(zip(names(ax.get_xticklabels()), ax.get_xticks(), strict=True))
    np.testing.assert_allclose([ticks["0"], ticks["10"], ticks["100"]], np.arcsinh([0, 2, 20]))
    assert ch.pl.biaxial(adata, "CD4", "CD8", layer="raw").get_xticks().max() > 500
    flow = ch.datasets.marrow_simulated(500)
    ch.pp.logicle(flow, t=1000, m=3)
    ax = ch.pl.biaxial(flow, "CD38", "CD8")
    assert ax.get_xticks()[names(ax.get_xticklabels()).index("10³")] == pytest.approx(1)


def test_biaxial_paints_a_group_where_its_cells_are(adata):
    ax = ch.pl.biaxial(adata, "CD4", "CD8", color="gate", groups="Naive CD8+ T")
    painted = ax.images[1].get_array()
    up, across = np.nonzero(painted[..., 3])
    left, right, bottom, top = ax.images[1].get_extent()
    centre = [left + (right - left) * across.mean() / len(painted), bottom + (top - bottom) * up.mean() / len(painted)]
    cells = adata[adata.obs["gate"] == "Naive CD8+ T", ["CD4", "CD8"]].X
    np.testing.assert_allclose(centre, cells.mean(axis=0), atol=0.25)
    with pytest.raises(KeyError, match="Choose among"):
        ch.pl.biaxial(adata, "CD4", "CD8", color="gate", groups="Nothing")


@pytest.mark.parametrize("key", ["gate", "cluster", "sample"])
def test_colours_agree_with_scanpy_whoever_plots_first(adata, key):
    import scanpy as sc

    adata.obsm["X_umap"] = adata.X[:, :2]
    theirs = adata.copy()
    sc.pl.umap(theirs, color=key, show=False)
    ch.pl.biaxial(adata, "CD4", "CD8", color=key)
    assert adata.uns[f"{key}_colors"] == [to_hex(color) for color in theirs.uns[f"{key}_colors"]]
    adata.uns[f"{key}_colors"] = chosen = adata.uns[f"{key}_colors"][::-1]
    handles = ch.pl.biaxial(adata, "CD4", "CD8", color=key).get_legend().legend_handles
    assert [to_hex(handle.get_facecolor()) for handle in handles] == chosen


@pytest.mark.parametrize("name", PLOTS)
def test_forty_odd_names_stay_text_and_apart(adata, name):
    adata.obs["cluster"] = adata.obs["cluster"].cat.rename_categories(lambda number: rf"_$\no{number}$")
    figure = PLOTS[name](adata).figure
    figure.canvas.draw()
    texts = [text for text in figure.findobj(plt.Text) if text.get_text().startswith("_$") and text.get_visible()]
    boxes = sorted((text.get_window_extent() for text in set(texts)), key=lambda box: (round(box.x0), box.y0))
    assert len(boxes) == 40
    assert not any(a.overlaps(b) for a, b in pairwise(boxes))
    assert all(figure.bbox.contains(*corner) for box in boxes for corner in box.corners())


@pytest.mark.parametrize("name", PLOTS)
def test_one_cluster_in_given_axes_and_too_many(adata, name):
    adata.obs["cluster"] = "only"
    figure, ax = plt.subplots()
    assert PLOTS[name](adata, ax=ax).figure is figure
    assert plt.get_fignums() == [figure.number]
    adata.obs["cluster"] = np.arange(adata.n_obs)
    with pytest.raises(ValueError, match="3,000 values"):
        PLOTS[name](adata)
