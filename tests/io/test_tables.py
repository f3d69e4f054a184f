import anndata as ad
import numpy as np
import pandas as pd
import pytest

import cytohebb as ch


@pytest.fixture
def study(fcs_file, tmp_path):
    for name in ("d1.fcs", "d2.fcs"):
        fcs_file(f"study/{name}", [[1], [2]], "A")
    return tmp_path / "study"


@pytest.fixture
def text_file(tmp_path):
    def write(text):
        (tmp_path / "table.csv").write_bytes(text.encode())
        return tmp_path / "table.csv"

    return write


@pytest.mark.parametrize(
    "text",
    [
        "file,id,mg/kg\nd2.fcs,008,2.5\nd1.fcs,007,1\n",
        "\ufeffMy study;;\r\n\r\nFile name;id;mg/kg\r\n D1 ;007;1\r\nC:\\data\\d2.FCS;008;2,5\r\n;;\r\n",
        "id\ttube\tmg/kg\n007\td1\t1\n008\td2\t2.5",
    ],
)
def test_sample_sheets_as_people_save_them(study, text_file, text, tmp_path):
    ch.io.read_fcs(study, samples=text_file(text)).write_h5ad(tmp_path / "saved.h5ad")
    obs = ad.read_h5ad(tmp_path / "saved.h5ad").obs
    assert list(obs["id"]) == ["007", "007", "008", "008"]
    assert list(obs["mg_kg"]) == [1, 1, 2.5, 2.5]


@pytest.mark.parametrize("doses", [("1,250.5", "2.5"), ("1.250,5", "2,5"), ("1 250,5", "2,5")])
def test_thousands_marks_in_a_sample_sheet(study, text_file, doses):
    obs = ch.io.read_fcs(study, samples=text_file("file;dose\nd1;{}\nd2;{}\n".format(*doses))).obs
    assert list(obs["dose"].unique()) == [1250.5, 2.5]


def test_sample_sheet_as_frame_and_workbook(study, tmp_path):
    sheet = pd.DataFrame({"file": ["d2.fcs", "d1.fcs"], "sample": ["two", "one"], "group": ["x", None]})
    sheet["age"] = pd.array([None, 30], dtype="Int64")
    sheet.to_excel(tmp_path / "sheet.xlsx", index=False)
    for samples in (sheet, sheet.set_index("file"), tmp_path / "sheet.xlsx"):
        obs = ch.io.read_fcs(study, samples=samples).obs
        assert list(obs["sample"]) == ["one", "one", "two", "two"]
        np.testing.assert_array_equal(obs["age"], [30, 30, np.nan, np.nan])
        assert list(obs["group"].isna()) == [True, True, False, False]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("file,x\nd1.fcs,1\ndd2.fcs,2\n", r"d2\.fcs has no row\. Is it row 3, 'dd2\.fcs'"),
        ("file,x\nd1,1\nd2,2\nd3,3\n", "row 4, 'd3'"),
        ("file,x\nd1,1\nd2,2\nd2,3\n", r"d2\.fcs is listed in rows \[3, 4\]"),
        ("file,event\nd1,1\nd2,2\n", "would replace"),
        ("d1,1\nd2,2\n", "header"),
    ],
)
def test_sample_sheet_mismatches(study, text_file, text, message):
    with pytest.raises(ValueError, match=message):
        ch.io.read_fcs(study, samples=text_file(text))


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ('"FSC-A","Comp-PE-A :: CD3"\n1.5,2\n-3,4e3\n', ["FSC-A", "CD3"]),
        ("$TOT,2\n$CYT,LSR\n\nA,B\n1.5,2\n-3,4000\n", ["A", "B"]),
        ("tube 1.fcs\nEvent #\tCD3\n1.5\t2\n-3\t4000\n", ["Event #", "CD3"]),
        ("\ufeffA;B;\r\n1,5;2;\r\n\r\n-3;4.000,0;\r\n;;\r\n", ["A", "B"]),
        ('"","A","B"\n"1",1.5,2\n"2",-3,"4,000"\n', ["A", "B"]),
        ("  1.5   2\n -3  4000\n", ["0", "1"]),
        ("# A B\n1.5 2\n-3 4000\n", ["A", "B"]),
        ("1.5,2\n-3,4000", ["0", "1"]),
    ],
)
def test_event_tables(text_file, text, names):
    adata = ch.io.read_table(text_file(text))
    assert adata.X.dtype == np.float32
    assert adata.X.tolist() == [[1.5, 2], [-3, 4000]]
    assert list(adata.var_names) == names


def test_text_columns_go_to_obs_and_technical_channels_are_flagged(text_file):
    adata = ch.io.read_table(text_file("Time,CD3,population\n1,2,T\n3,4,\n5,6,B\n"))
    assert list(adata.var["is_marker"]) == [False, True]
    assert list(adata.obs["population"].astype(object).fillna("")) == ["T", "", "B"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("A,B\n1,2\n3,x\n5,6\n", "line 3 has 'x' for 'B'"),
        ("A,B\n1,2\n3\n5,6\n", "line 3 has no value for 'B'"),
        ("A,B\n1,\n3,4\n5,6\n", "line 2 has no value for 'B'"),
        ("A,B\n1,2\n3,4,5\n5,6\n", "line 3"),
        ("A;B\n1,234;2\n", "decimal="),
        ("A,B,C\nau,au,s\n1,2,3\n", "lines 1 and 2 could each be the header"),
        ("A,B\n", "no rows of numbers"),
    ],
)
def test_bad_event_tables(text_file, text, message):
    with pytest.raises(ValueError, match=rf"table\.csv.*{message}"):
        ch.io.read_table(text_file(text))


def test_options_settle_what_a_table_leaves_open(text_file):
    adata = ch.io.read_table(text_file("488;561\n1,234;2\n"), header=True, decimal=",")
    assert list(adata.var_names) == ["488", "561"]
    np.testing.assert_allclose(adata.X, [[1.234, 2]])


@pytest.mark.parametrize("second", ["Ctrl", "ctrl."])
def test_a_sheet_that_spells_a_condition_two_ways_is_refused(fcs_file, tmp_path, second):
    paths = [fcs_file(name, [[1]], "A") for name in ("a.fcs", "b.fcs")]
    (tmp_path / "sheet.csv").write_text(f"file,condition\na.fcs,ctrl\nb.fcs,{second}\n")
    with pytest.raises(ValueError, match=f"'condition' .* both 'ctrl' and '{second}'"):
        ch.io.read_fcs(paths, samples=tmp_path / "sheet.csv")
