"""Files as spreadsheets and instruments save them."""

import pandas as pd
import pytest

import cytohebb as ch


@pytest.fixture
def folder(fcs_file):
    fcs_file("fcs/a.fcs", [[1]], ["CD3"])
    return fcs_file("fcs/b.fcs", [[2]], ["CD3"]).parent


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("donor", ["Müller", "José", "5 µg", "37°C"])
def test_sheets_in_excels_encodings(folder, tmp_path, encoding, donor):
    text = f"file_name\tsample_id\tgroup\r\na.csv\tone\tno\xa0{donor}\r\nB.FCS\ttwo\tno {donor} \r\n"
    (tmp_path / "sheet.txt").write_bytes(text.encode(encoding))
    obs = ch.io.read_fcs(folder, samples=tmp_path / "sheet.txt").obs
    assert obs[["sample", "group"]].to_numpy().tolist() == [["one", f"no {donor}"], ["two", f"no {donor}"]]


def test_a_workbook_with_notes_first(folder, tmp_path):
    with pd.ExcelWriter(tmp_path / "sheet.xlsx") as book:
        pd.DataFrame({"notes": list("vwxyz"), "by": list("vwxyz")}).to_excel(book, sheet_name="Notes")
        pd.DataFrame({"file": ["b", "a"], "dose": [2, 1]}).to_excel(book, sheet_name="Samples", index=False)
    assert list(ch.io.read_fcs(folder, samples=tmp_path / "sheet.xlsx").obs["dose"]) == [1, 2]


def test_latin_1_keywords_beside_ones_in_utf_8(fcs_file):
    path = fcs_file("a.fcs", [[1, 2]], ["PE-A|TCR@", "APC-A|IFN\u03b3"], keywords={"$VOL": "5 ~l"})
    path.write_bytes(path.read_bytes().replace(b"TCR@", b"TCR\xdf").replace(b"5 ~l", b"5 \xb5l"))
    adata = ch.io.read_fcs(path)
    assert (*adata.var_names, adata.uns["meta"]["vol"]) == ("TCRß", "IFN\u03b3", "5 µl")


def test_an_offset_inside_text_is_not_the_start_of_data(fcs_file):
    path = fcs_file("a.fcs", [[1, 2], [3, 4]], ["A", "B"], header=(0, 1), text=(-40, -40))
    assert ch.io.read_fcs(path).X.tolist() == [[1, 2], [3, 4]]


@pytest.mark.parametrize("gates", [{"gate": ["T", "B"]}, {"T": [1, 0], "B": [0, 1]}])
def test_an_extra_column_in_a_table_of_gates(folder, gates):
    adata = ch.io.read_fcs(folder)
    ch.io.read_gates(adata, pd.DataFrame({"sample": ["a", "b"]} | gates))
    assert list(adata.obs["gate"]) == ["T", "B"]
