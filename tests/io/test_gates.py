import shutil

import anndata as ad
import numpy as np
import pandas as pd
import pytest

import cytohebb as ch
from cytohebb._panel.channels import select_channels


def labels(adata):
    return list(adata.obs["gate"].astype(object).fillna(""))


@pytest.mark.parametrize("scale", [True, False])
def test_gating_ml_gives_the_reference_membership(data_dir, scale):
    folder = data_dir / "gates/gatingml"
    adata = ch.io.read_fcs(folder / "data1.fcs", scale=scale)
    ch.io.read_gates(adata, folder / "gml_all_gates.xml")
    assert adata.obsm["gate_membership"].shape[1] > 40
    for gate, inside in adata.obsm["gate_membership"].items():
        np.testing.assert_array_equal(inside, np.loadtxt(folder / f"truth/Results_{gate}.txt"), err_msg=gate)


def test_workspace_before_and_after_preprocessing(data_dir, tmp_path):
    folder = data_dir / "gates/flowjo"
    adata = ch.io.read_fcs(shutil.copy(folder / "68983.fcs", tmp_path / "renamed.fcs"))
    whole = ch.io.read_gates(adata, folder / "gating.wsp", copy=True)
    counts = whole.obsm["gate_membership"].sum()
    for path, count in pd.read_csv(folder / "expected_counts.csv").to_numpy()[1:]:
        assert abs(counts[path.rpartition("/")[2]] - count) <= 13
    # The authors' own labels from this workspace, which do not name its two smallest populations
    theirs = pd.read_csv(folder / "gatingResult.csv", header=None)[0].replace("Unlabeled", "")
    terminal = ch.io.read_gates(adata, folder / "gating.wsp", terminal_only=True, copy=True)
    assert whole.obs["gate"].notna().sum() == whole.obsm["gate_membership"].any(axis=1).sum()
    assert (theirs == pd.Series(labels(terminal)).replace(["DN T cells", "DP T cells"], "")).mean() > 0.999
    assert (whole.obs["gate"] == "CD8 T cells").sum() == counts["CD8 T cells"]

    ch.pp.compensate(adata)
    ch.pp.logicle(adata)
    ch.pp.subsample(adata, n=2000)
    adata.write_h5ad(tmp_path / "saved.h5ad")
    adata = ad.read_h5ad(tmp_path / "saved.h5ad")
    ch.io.read_gates(adata, folder / "gating.wsp")
    assert labels(adata) == labels(whole[adata.obs_names])
    ch.io.read_gates(adata, folder / "gating.wsp", gates=["NK1_1-/T cells", "B cells"])
    assert set(labels(adata)) == {"T cells", "B cells", ""}


def test_a_file_that_the_workspace_lacks(data_dir, fcs_file):
    adata = ch.io.read_fcs(fcs_file("other.fcs", [[1]], "A"))
    with pytest.raises(ValueError, match=r"other\.fcs fits none.*template="):
        ch.io.read_gates(adata, data_dir / "gates/flowjo/gating.wsp")
    with pytest.raises(ValueError, match="Cannot apply"):
        ch.io.read_gates(adata, data_dir / "gates/flowjo/gating.wsp", template="68983.fcs")
    assert "gate" not in adata.obs


@pytest.fixture
def adata(fcs_file):
    return ch.io.read_fcs(fcs_file("a.fcs", [[5, 2], [6, np.nan], [7, 1], [8, 2]], ["CD3", "manual"]))


def test_label_channel(adata):
    ch.pp.arcsinh(adata)
    with pytest.raises(ValueError, match="no name for the label 2"):
        ch.io.read_gates(adata, "manual", names={1: "B"})
    ch.io.read_gates(adata, "manual", names={1: "B", 2: "T/NK"})
    assert labels(adata) == ["T/NK", "", "B", "T/NK"]
    assert list(select_channels(adata, None)) == [0]


@pytest.mark.parametrize(
    "text",
    [
        "T\n\nB\nT\n",
        "gate\nT\nungated\nB\nT\n",
        "B,T\n0,1\n0,0\n1,0\n0,1\n",
        "event,gate\n3,T\n2,B\n1,\n0,T\n",
        "T\n\nB\nT\n\n",
        "gate\nT\n\nB\nT\n\n\n",
        "B,T\n0,1\n0,0\n\n1,0\n0,1\n,\n",
        "My gates\n\nFile,Event,Gate\na.fcs,3.0,T\na.fcs,2,B\n\na.fcs,1,\na.fcs,0E+00,T\n",
    ],
)
def test_a_table_follows_the_events_into_a_subset(adata, tmp_path, text):
    (tmp_path / "gates.csv").write_text(text)
    subset = adata[[2, 1, 0]].copy()
    ch.io.read_gates(subset, tmp_path / "gates.csv")
    assert labels(subset) == ["B", "", "T"]


def test_bad_tables_and_gate_names(adata):
    with pytest.raises(ValueError, match=r"2 rows.*4 cells"):
        ch.io.read_gates(adata, pd.Series(["T", "B"]))
    with pytest.raises(KeyError, match="no gate 'NK'"):
        ch.io.read_gates(adata, pd.Series(["T", "B", "T", "B"]), gates="NK")
    assert "gate" not in adata.obs


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("gate\nT\nB\nT\n", "3 rows"),
        ("event,gate\n0,T\nabout 1,B\n", "Row 3 .* 'about 1'"),
        ("B,T\n0,1\n0,x\n1,0\n0,1\n", r"\['T'\] hold"),
    ],
)
def test_a_damaged_table_is_refused(adata, tmp_path, text, message):
    (tmp_path / "gates.csv").write_text(text)
    with pytest.raises(ValueError, match=message):
        ch.io.read_gates(adata, tmp_path / "gates.csv")


def test_gates_and_cleaning_replace_no_other_column(adata):
    with pytest.raises(ValueError, match="'sample' is taken"):
        ch.io.read_gates(adata, pd.Series(["T", "B", "T", "B"]), key_added="sample")
    with pytest.raises(ValueError, match="'event' is taken"):
        ch.pp.clean(adata, key_added="event")
