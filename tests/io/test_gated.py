import pytest

import cytohebb as ch


def test_marrow(data_dir, logged_warnings):
    adata = ch.io.read_gated_fcs(data_dir / "gated/marrow_fcs")
    assert adata.shape == (103_757 - 385, 41)
    assert "385" in logged_warnings[0]
    assert {"Mature CD4+ T", "CD11b- Monocyte", "NK"} < set(adata.obs["gate"])
    assert list(adata.obs["sample"].cat.categories) == ["Marrow1_01_Basal1"]


@pytest.mark.parametrize(
    "gates",
    [
        {"x_Mature CD4+ T": ("d", "Mature CD4+ T"), "x_Mature CD8+ T": ("d", "Mature CD8+ T")},
        {"donor-NK": (None, "NK"), "donor-B": (None, "B")},
        {"export_d_CD38-_live": ("d", "CD38-"), "export_d_NK_live": ("d", "NK")},
        {"NK": ("NK", "NK"), "B": ("B", "B")},
        {"p_1_T_CD4": ("a", "T_CD4"), "p_1_T_CD8": ("a", "T_CD8"), "q_T_CD4": ("b", "T_CD4"), "q_B": ("b", "B")},
        {"a_run1_NK": ("a", "NK"), "a_run1_B": ("a", "B"), "b_run2_NK": ("b", "NK")},
    ],
)
def test_gate_names(fcs_file, gates):
    paths = [
        fcs_file(f"{stem}.fcs", [[n, n]], ["Time", "A"], keywords={"$FIL": source and f"{source}.fcs"})
        for n, (stem, (source, _)) in enumerate(gates.items())
    ]
    assert list(ch.io.read_gated_fcs(paths).obs["gate"]) == [gate for _, gate in gates.values()]


def test_an_event_in_several_gates_stays_in_the_smallest(fcs_file, tmp_path):
    for name, rows in {"a_T": [[1, 5], [1, 5], [2, 5], [3, 6]], "a_CD4": [[1, 5]], "b_T": [[1, 5]]}.items():
        fcs_file(f"{name}.fcs", rows, ["Time", "A"], keywords={"$FIL": f"C:\\data\\{name[0]}.fcs"})
    obs = ch.io.read_gated_fcs(tmp_path).obs
    expected = [["a", "CD4", 0], ["a", "T", 1], ["a", "T", 2], ["a", "T", 3], ["b", "T", 0]]
    assert obs[["sample", "gate", "event"]].to_numpy().tolist() == expected


def test_equal_values_alone_do_not_make_one_event(fcs_file, tmp_path):
    for gate in ("T", "B"):
        fcs_file(f"a_{gate}.fcs", [[0, 0]], "AB", keywords={"$FIL": "a.fcs"})
    assert ch.io.read_gated_fcs(tmp_path).n_obs == 2
