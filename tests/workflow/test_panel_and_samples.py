import numpy as np
import pandas as pd
import pytest

import cytohebb as ch


@pytest.mark.parametrize("sketch", [False, True])
def test_a_concatenated_file_through_run_name_and_a_cohort(fcs_file, tmp_path, sketch):
    rng, sizes = np.random.default_rng(0), np.array([[150, 50], [100, 120], [30, 200]])
    samples, kinds = rng.permutation(np.repeat(np.argwhere(sizes), sizes.ravel(), axis=0)).T
    values = rng.lognormal(np.log([[300, 2], [2, 300]])[kinds], 0.3)
    folder = fcs_file("in/all.fcs", np.c_[values, samples + 1], ["Er170Di|CD3", "Nd142Di|CD19", "SampleID"]).parent
    (tmp_path / "sheet.csv").write_text("SampleID,sample,donor\n1,x,p\n2,y,q\n3,z,r\n")
    results = ch.workflow.run(folder, out=tmp_path / "out", samples=tmp_path / "sheet.csv", sketch=sketch)
    named = ch.workflow.name(tmp_path / "out", {0: "B", 1: "T"})
    tally = ch.cohort.Cohort(folder, tmp_path / "cohort", prepare=ch.pp.arcsinh).label(results.cells, "rhlc")
    for counts in (results.tables["counts"], named.tables["counts"]):
        assert counts["donor"].to_dict() == {"x": "p", "y": "q", "z": "r"}
    for counts in (results.tables["counts"], named.tables["counts"], ch.get.frequencies(tally, "rhlc", counts=True)):
        numbers = counts.select_dtypes("number").to_numpy()
        assert numbers.sum(axis=1).tolist() == sizes.sum(axis=1).tolist()
        np.testing.assert_allclose(numbers[:, :2], sizes[:, ::-1], atol=3)  # a vote leaves outliers unassigned


def test_the_panel_holds_for_naming_and_for_later_files(sizes, tmp_path):
    (tmp_path / "panel.csv").write_text("channel,marker,class,cofactor\nNd145Di,Leu3,state,20\n")
    results = ch.workflow.run("fcs", out="out", panel="panel.csv")
    assert results.model.markers == ["CD3", "CD19", "CD14"]
    assert results.model.fitted.recipe.transform.cofactors == {"CD3": 5, "Leu3": 20, "CD19": 5, "CD14": 5}
    assert "found no viability channel" in results.record.choices["Viability"]
    (tmp_path / "panel.csv").unlink()
    for later in (ch.workflow.apply("out", "fcs", out="more"), ch.workflow.name("out", {})):
        medians = results.tables["medians_by_sample"].drop(columns="n_cells")
        pd.testing.assert_frame_equal(
            later.tables["medians_by_sample"].loc[list(medians.index), medians.columns],
            medians,
            check_index_type=False,
            check_categorical=False,
            atol=0.1,
        )
