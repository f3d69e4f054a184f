import anndata
import numpy as np
import pandas as pd
import pytest

import cytohebb as ch

MARKERS = ["CD3", "CD4", "CD45RA", "CD19", "CD14", "CD11b"]
MEANS = {
    "naive": [4, 4, 3.2, 0, 0, 0],
    "memory": [4, 4, 1.8, 0, 0, 0],  # no valley parts it from the naive cells
    "B": [0, 0, 3, 4, 0, 0],
    "mono -": [0, 0, 0, 0, 4, 0],
    "mono mid": [0, 0, 0, 0, 4, 2],
    "mono +": [0, 0, 0, 0, 4, 4],
}
TABLE = pd.DataFrame(
    [["+", "+", "+", "-", "-", ""], ["+", "+", "-", "-", "-", ""], ["-", "", "", "+", "-", ""]]
    + [["-", "", "", "-", "+", level] for level in ("-", "mid", "+")],
    list(MEANS),
    MARKERS,
)


@pytest.fixture
def cells():
    rng = np.random.default_rng(0)
    truth = rng.choice(list(MEANS), 6_000, p=[0.25, 0.25, 0.2, 0.1, 0.1, 0.1])
    values = np.array([MEANS[name] for name in truth]) + rng.normal(0, [0.3, 0.3, 0.65, 0.3, 0.3, 0.4], (6_000, 6))
    return anndata.AnnData(
        values.astype(np.float32), pd.DataFrame({"truth": truth}).rename(index=str), pd.DataFrame(index=MARKERS)
    )


def test_types_are_found_with_or_without_a_valley(cells):
    ch.tl.classify(cells, TABLE)
    is_right, confidence = cells.obs["cell_type"].astype(str) == cells.obs["truth"], cells.obs["cell_type_confidence"]
    recall = is_right.groupby(cells.obs["truth"]).mean()
    assert recall.drop(["naive", "memory"]).min() > 0.96
    assert recall[["naive", "memory"]].mean() > 0.83  # the best possible is 0.86
    assert is_right[confidence > 0.95].mean() > 0.97 > 0.8 > is_right[confidence < 0.7].mean()


@pytest.mark.parametrize("gone", [["B"], ["naive", "memory"]])
def test_a_population_that_the_table_lacks_is_unassigned(cells, gone):
    unassigned = ch.tl.classify(cells, TABLE.drop(gone), copy=True).obs["cell_type"] == "unassigned"
    assert unassigned[cells.obs["truth"].isin(gone)].mean() > 0.95
    assert unassigned[~cells.obs["truth"].isin(gone)].mean() < 0.02


def test_a_type_that_the_sample_lacks_gets_no_cells(cells):
    found = ch.tl.classify(cells[cells.obs["truth"] != "B"], TABLE, copy=True).obs["cell_type"]
    assert (found == "B").mean() < 0.002


def test_what_the_panel_cannot_do_is_named(cells, logged_warnings):
    adata = ch.tl.classify(cells[:, ["CD3", "CD4", "CD14", "CD11b"]], TABLE, copy=True)
    assert set(adata.obs["cell_type"][adata.obs["truth"] == "naive"]) == {"naive or memory"}
    assert logged_warnings == [
        "The panel lacks CD45RA, CD19.",
        "No marker is left to define B.",
        "The panel cannot tell apart: naive or memory.",
    ]


def test_a_given_threshold_moves_the_border(cells):
    cells.var["threshold"] = [np.nan, np.nan, 3.6, np.nan, np.nan, np.nan]
    counts = ch.tl.classify(cells, TABLE, copy=True).obs["cell_type"].value_counts()
    assert counts["memory"] > 2 * counts["naive"]


@pytest.mark.parametrize(
    "save",
    [
        lambda table: table.to_csv(),
        lambda table: "My types\n\n" + table.rename(columns=str.lower).to_csv(sep=";"),
        lambda table: table.replace({"+": "1", "-": "-1", "": "0", "mid": "0.5"}).to_csv(sep="\t", index_label="type"),
    ],
)
def test_tables_as_they_are_saved_give_the_same(cells, tmp_path, save):
    (tmp_path / "types.csv").write_text(save(TABLE))
    first, second = (
        ch.tl.classify(cells, each, copy=True).obs["cell_type"] for each in (TABLE, tmp_path / "types.csv")
    )
    pd.testing.assert_series_equal(first, second)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (TABLE.replace({"mid": "some"}), "'some' under CD11b"),
        (TABLE.rename(index={"B": "naive"}), "named 'naive'"),
        (TABLE.add_prefix("X"), "No row of the table"),
        (TABLE.rename(columns={"CD4": "cd-3"}), "CD3 twice"),
        ("rat", "no table of cell types"),
    ],
)
def test_a_bad_table_is_refused(cells, table, message):
    with pytest.raises(ValueError, match=message):
        ch.tl.classify(cells, table)
    assert "cell_type" not in cells.obs


@pytest.mark.usefixtures("without_pictures")
def test_a_run_suggests_only_what_the_panel_defines(cells, tmp_path):
    ch.io.write_fcs(cells, tmp_path / "in", obs=[])
    results = ch.workflow.run(tmp_path / "in", out=tmp_path / "out")
    assert set(pd.read_csv(tmp_path / "out/names.csv")["suggestion"]) == {"CD4 T cells", "B cells", "monocytes"}
    assert not results.model.is_named
    TABLE.to_csv(tmp_path / "types.csv")
    (tmp_path / "panel.csv").write_text("channel,threshold\nCD19,1.5\n")
    own = ch.workflow.run(
        tmp_path / "in", out=tmp_path / "own", cell_types=tmp_path / "types.csv", panel=tmp_path / "panel.csv"
    )
    assert {"B", "mono +"} <= set(own.tables["clusters"]["suggestion"])
    assert own.tables["thresholds"].at["CD19", "threshold"] == 1.5


def test_real_quadrants(data_dir):
    data, table = (
        np.load(data_dir / "whole/flowatlas_blood.npz"),
        pd.read_csv(data_dir / "tables/flowatlas.csv", index_col=0),
    )
    adata = anndata.AnnData(data["X"], var=pd.DataFrame(index=data["markers"]))
    found, listed = ch.tl.classify(adata, table, copy=True).obs["cell_type"], np.isin(data["labels"], table.index)
    assert (found == data["labels"])[listed].mean() > 0.85
