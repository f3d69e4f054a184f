import shutil
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest

import cytohebb as ch


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_names_merge_and_discard_in_tables_tests_and_files(sizes, flow):
    first = ch.workflow.run("fcs", out="out", samples="sheet.csv", **flow).tables["counts"]
    shutil.move("fcs", "elsewhere")
    table = pd.read_csv("out/names.csv")
    assert table["name"].isna().all()
    table.assign(name=["T", "T", None, "discard"], note="mine").to_csv("out/names.csv", index=False)
    ch.workflow.name("out", "out/names.csv")
    assert "note" in pd.read_csv("out/names.csv")

    counts, shares = (pd.read_csv(f"out/{name}.csv", index_col="sample") for name in ("counts", "frequencies"))
    assert list(counts.columns[:4]) == ["condition", "age", "T", "2"]
    assert counts["T"].tolist() == (first["0"] + first["1"]).tolist()
    np.testing.assert_allclose(shares["2"], sizes[2] / (320 + sizes[2]), atol=0.005)
    tested = pd.read_csv("out/differential_abundance.csv", index_col="cluster")
    assert (set(tested.index), tested["reference"].iloc[0]) == ({"T", "2"}, "well")
    assert tested.loc["2", "fraction"] == pytest.approx(shares["2"][2:].mean())

    events = ch.io.read_fcs("out/fcs/s0.fcs").to_df()
    names = pd.read_csv("out/fcs/labels.csv").set_index(["channel", "number"])["name"]
    assert names["rhlc"][[0, 1, 2, 3]].tolist() == ["T", "T", "2", "discarded"]
    expected = events["rhlc"].map({0: "T", 1: "T", 2: "2", 3: "unassigned", -1: "unassigned"})
    assert names["population"][events["population"]].tolist() == expected.tolist()
    median = pd.read_csv("out/medians_by_sample.csv", index_col=[0, 1]).loc[("T", "s0"), "CD4"]
    assert median == pytest.approx(np.arcsinh(events["CD4"][expected == "T"] / 5).median(), rel=1e-5)
    cells = anndata.read_h5ad("out/cells.h5ad")
    assert cells.obs["population_discarded"].equals(cells.obs["rhlc"] == "3")


def test_each_naming_starts_from_the_clusters(sizes, flow):
    ch.workflow.run("fcs", out="out", samples="sheet.csv", gates="label", **flow)
    before = contents("out")
    ch.workflow.name("out", {0: "discard", 2: "=B"})
    shutil.copy("out/names.csv", "again.csv")
    named = contents("out")
    ch.workflow.name("out", "again.csv")
    assert contents("out")[Path("counts.csv")] == named[Path("counts.csv")]
    ch.workflow.name("out", {})
    after = contents("out")
    assert set(after) == set(before)
    assert not [path for path in before if path.suffix in (".csv", ".fcs", ".toml") and after[path] != before[path]]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffMy names\r\n\r\nCluster;Name\r\n0;T\r\n;\r\n1,0; T \r\n3;Discard\r\n",
        "name\tn_cells\tcluster\nT\t5\t0.0\nT\t5\t1\n\t\t2\nunassigned\t5\t3\n",
        "original_cluster,new_cluster\n0,T\n1,T\n1,T\n3,discard",
    ],
)
def test_a_table_as_people_save_it(sizes, text):
    ch.workflow.run("fcs", out="out")
    Path("names.csv").write_bytes(text.encode())
    assert ch.workflow.name("out", "names.csv").model.populations == {"T": ["0", "1"], "2": ["2"]}


def test_mistakes_are_named_and_change_nothing(sizes):
    ch.workflow.run("fcs", out="out")
    before = contents("out")
    for text, message in {
        "0,T\n1,B": "no columns 'cluster' and 'name'",
        "cluster,name\n9,T": "no cluster '9'. The run has 0 to 3",
        "cluster,name\n0,T\n0,B": "both 'T' and 'B'",
        "cluster,name\n0,T cells\n1,T Cells": "spell 'T cells' and 'T Cells' alike",
        "cluster,name\n0,T, naive\n1,B\n2,NK": "row 2 has more cells",
        "cluster,name\n0,-1": "name it 'discard'",
        "cluster,name\n" + "".join(f"{n},discard\n" for n in range(4)): "every cluster is discarded",
    }.items():
        Path("names.csv").write_text(text)
        with pytest.raises((KeyError, ValueError), match=message):
            ch.workflow.name("out", "names.csv")
    assert contents("out") == before
    shutil.copy("out/fcs/s0.fcs", "out/fcs/s3.fcs")
    with pytest.raises(ValueError, match="changed since the run"):
        ch.workflow.name("out", {0: "T"})
    Path("out/fcs/s3.fcs").unlink()
    with pytest.raises(ValueError, match=r"s3\.fcs is missing"):
        ch.workflow.name("out", {0: "T"})
