import flowio
import numpy as np
import pandas as pd
import pytest

import cytohebb as ch

DYES = ["FITC-A", "PE-A", "APC-A"]
SPILL = np.array([[1, 0.25, 0], [0.05, 1, 0.125], [0, 0, 1]])
NUMBERS = [f"{value:g}" for value in SPILL.ravel()]
KEYWORD = {"$SPILLOVER": ",".join(["3", *DYES, *NUMBERS])}


@pytest.fixture
def true():
    rng = np.random.default_rng(0)
    return np.eye(3)[np.arange(600) % 3] * rng.lognormal(9, 0.3, (600, 3)) + rng.normal(0, 50, (600, 3))


def test_a_folder_of_raw_and_compensated_files(fcs_file, true, logged_warnings):
    fcs_file("raw.fcs", true @ SPILL, DYES, keywords=KEYWORD)
    fcs_file("unmarked.fcs", true, DYES, keywords=KEYWORD)
    fcs_file("without_matrix.fcs", true, DYES)
    fcs_file("flowjo9.fcs", true, [f"<{dye}>" for dye in DYES], keywords=KEYWORD)
    adata = ch.io.read_fcs(fcs_file("flowjo10.fcs", true, [f"Comp-{dye}" for dye in DYES], keywords=KEYWORD).parent)
    ch.pp.compensate(adata)
    np.testing.assert_allclose(adata.X, np.tile(true, (5, 1)), atol=0.01)
    assert "unmarked.fcs" in " ".join(logged_warnings)
    assert "raw.fcs" not in " ".join(logged_warnings)


def test_force_overrules_the_values(fcs_file, true):
    adata = ch.io.read_fcs(fcs_file("a.fcs", true, DYES, keywords=KEYWORD))
    ch.pp.compensate(adata, force=True)
    np.testing.assert_allclose(adata.X, true @ np.linalg.inv(SPILL), atol=0.01)


@pytest.mark.parametrize("file", ["gates/flowjo/68983.fcs", "studies/activation"])
def test_real_files_are_compensated_once(data_dir, tmp_path, file):
    adata = ch.io.read_fcs(data_dir / file)
    ch.pp.compensate(adata, keep_raw=False)
    assert not any("not_compensated_because" in record for record in adata.uns["files"].values())
    again = ch.io.read_fcs(data_dir / file)
    again.X = adata.X.copy()
    ch.pp.compensate(again)
    np.testing.assert_array_equal(again.X, adata.X)


@pytest.mark.parametrize(
    "keywords",
    [
        {"SPILL": ",".join(["3", *DYES, *(number.replace(".", ",") for number in NUMBERS)])},
        {"$COMP": ",".join(["3", *NUMBERS])},
    ],
)
def test_other_spellings_of_the_matrix(fcs_file, true, keywords):
    adata = ch.io.read_fcs(fcs_file("a.fcs", true @ SPILL, DYES, keywords=keywords))
    ch.pp.compensate(adata)
    np.testing.assert_allclose(adata.X, true, atol=0.01)


def test_a_stray_delimiter_does_not_swallow_the_matrix(fcs_file, true):
    path = fcs_file("a.fcs", true @ SPILL, DYES, keywords={"$SRC": "CD3@CD28", "TUBE": "1"} | KEYWORD)
    path.write_bytes(path.read_bytes().replace(b"CD3@CD28", b"CD3/CD28"))
    np.testing.assert_array_equal(ch.io.read_fcs(path).uns["meta"]["spill"], SPILL)


def test_a_matrix_that_cannot_be_read_stops_a_run(fcs_file, true, tmp_path):
    path = fcs_file("in/a.fcs", true, DYES, keywords={"SPILL": ",".join(["3", *DYES, *NUMBERS[:-1]])})
    with pytest.raises(ValueError, match=r"matrix of a\.fcs cannot be read"):
        ch.workflow.run(path.parent, out=tmp_path / "out")


def test_exports_name_only_their_own_channels(fcs_file, true, tmp_path):
    described = KEYWORD | {"$P1D": "Logarithmic,4,0.1", "$P1CALIBRATION": "1.5,MESF"}
    adata = ch.io.read_fcs(fcs_file("a.fcs", np.c_[true, true[:, 0]], [*DYES, "V,1"], keywords=described))
    text = flowio.FlowData(str(ch.io.write_fcs(adata[:, [0, 1, 3]], tmp_path / "harmless")[0])).text
    assert text["spillover"].startswith("2,FITC-A,PE-A,1")
    assert [text[key] for key in ("p1d", "p1calibration", "p3n")] == ["Logarithmic,4,0.1", "1.5,MESF", "V 1"]
    assert "spillover" not in flowio.FlowData(str(ch.io.write_fcs(adata[:, 1:], tmp_path / "needed")[0])).text


def test_a_run_leaves_transformed_files_as_they_are(fcs_file, true, tmp_path, monkeypatch):
    monkeypatch.setattr("cytohebb.workflow._writing.WRITERS", [])
    done = np.arcsinh(true / 150)
    path = fcs_file("in/a.fcs", np.c_[done, true[:, 0]], [*DYES, "V655-A"], keywords=KEYWORD)
    results = ch.workflow.run(path.parent, out=tmp_path / "out")
    assert results.model.markers == DYES
    np.testing.assert_allclose(results.cells[:, DYES].X, done, atol=1e-5)
    fcs_file("in/b.fcs", np.c_[true, true[:, 0]], [*DYES, "V655-A"], keywords=KEYWORD)
    with pytest.raises(ValueError, match=r"a\.fcs look transformed"):
        ch.workflow.run(path.parent, out=tmp_path / "mixed", layout="samples")
    assert pd.read_csv(tmp_path / "out/panel.csv")["channel"].tolist() == [*DYES, "V655-A"]


def test_small_linear_values_are_not_taken_for_transformed_ones(data_dir):
    ch.pp.arcsinh(adata := ch.io.read_fcs(data_dir / "fcs/guava_multi.fcs", dataset=0))
    assert adata.var["arcsinh_cofactor"].count() == 6
    with pytest.raises(ValueError, match="already"):
        ch.pp.arcsinh(ch.io.read_fcs(data_dir / "raw/peacoqc/111_Comp_Trans.fcs"))
