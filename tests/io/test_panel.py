import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import cytohebb as ch
from cytohebb.cli import app

CHANNELS = ["FSC-A", "FITC-A|CD3", "PE-A|CD4", "APC-A|CD8", "V1-A|pS6", "V2-A|Hoechst", "V3-A|CD19"]


@pytest.fixture
def file(fcs_file):
    return fcs_file("fcs/a.fcs", np.random.default_rng(0).lognormal(6, 1, (20, 7)), CHANNELS)


def test_catalysts_table_is_the_whole_panel(file):
    panel = pd.DataFrame(
        {
            "fcs_colname": ["FITC-A", "PE-A", "V1-A", "APC-A", "V2-A"],
            "antigen": ["CD3e", "CD4", "pS6", "CD8", "Hoechst"],
            "marker_class": ["type", "type", "type", "state", "viability"],
            "cofactor": [100, None, 7, 7, None],
        }
    )
    adata = ch.io.read_fcs(file, panel=panel)
    assert list(adata.var["marker_class"]) == ["none", "type", "type", "state", "type", "none", "none"]
    assert list(adata.var["kind"].iloc[[0, 5, 6]]) == ["scatter", "viability", "unused"]
    ch.pp.arcsinh(adata)
    np.testing.assert_allclose(adata[:, "CD3e"].X, np.arcsinh(adata[:, "CD3e"].layers["raw"] / 100), 1e-6)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_a_short_table_corrects_some_channels(file, tmp_path, encoding):
    (tmp_path / "p.csv").write_text("Our panel\n\nChannel;Marker;Class\npe-a;Vé 2;State\n", encoding=encoding)
    var = ch.io.read_fcs(file, panel=tmp_path / "p.csv").var
    assert var["marker_class"][var["is_marker"]].to_dict() == {
        **dict.fromkeys(["CD3", "CD8", "CD19"], "type"),
        **dict.fromkeys(["Vé 2", "pS6"], "state"),
    }


def test_the_table_of_info_changes_nothing(file, tmp_path):
    arguments = ["info", str(file), "--out", str(tmp_path / "panel.csv")]
    assert CliRunner().invoke(app, arguments).exit_code == 0
    pd.testing.assert_frame_equal(ch.io.read_fcs(file, panel=tmp_path / "panel.csv").var, ch.io.read_fcs(file).var)
    assert "exists already" in CliRunner().invoke(app, arguments).output


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("PE-B,type,", "PE-B.*no file has"),
        ("PE-A,lineage,", "row 2.*class"),
        ("PE-A,type,0", "cofactor"),
        ("APC-A,type,\nPE-A,type,#REF!", "row 3.*cofactor"),
        ("PE-A,type,\npe-a,state,", "row 3.*again"),
    ],
)
def test_bad_rows(file, tmp_path, rows, message):
    (tmp_path / "p.csv").write_text(f"channel,class,cofactor\n{rows}\n")
    with pytest.raises((KeyError, ValueError), match=message):
        ch.io.read_fcs(file, panel=tmp_path / "p.csv")


@pytest.mark.parametrize("jitter", [0, 30])
def test_a_concatenated_file_is_split_by_its_sample_channel(fcs_file, jitter):
    rng = np.random.default_rng(0)
    numbers = rng.integers(1, 4, 600)
    channel = numbers * 1000 + rng.uniform(-jitter, jitter, 600) if jitter else numbers
    file = fcs_file("all.fcs", np.c_[numbers * 50, channel], ["PE-A|CD4", "SampleID"])
    assert list(ch.io.read_fcs(file).obs["sample"]) == [f"all_{number}" for number in numbers]
    obs = ch.io.read_fcs(file, samples=pd.DataFrame({"id": [3, 2, 1], "donor": list("cba")})).obs
    assert list(obs["donor"]) == ["abc"[number - 1] for number in numbers]
    assert list(obs["event"]) == list(range(600))
