import json
from pathlib import Path

import numpy as np
import pytest

import cytohebb as ch


@pytest.fixture
def named(sizes):
    ch.workflow.run("fcs", out="out")
    return ch.workflow.name("out", {0: "T", 1: "T", 2: "B", 3: "Monocytes"})


def test_new_files_get_the_same_populations_and_absent_ones_count_zero(named, write_sample, flow):
    other_names = ["170Er_CD3", "cd4", "CD19", "CD14", "DNA1", "label"]
    for name, sizes in {"a": [10, 20, 400, 0, 30], "b": [100, 0, 50, 0, 0]}.items():
        write_sample(f"later/{name}.fcs", sizes, markers=other_names, fil=name, btim=name)
    more = ch.workflow.apply("out", "later", out="more", **flow)
    assert list(more.tables["counts"].columns[:3]) == ["T", "B", "Monocytes"]
    np.testing.assert_allclose(more.tables["counts"].iloc[:, :3], [[30, 400, 0], [100, 50, 0]], atol=3)
    assert more.tables["fit"]["fits"].all()
    assert list(more.tables["clusters"]["description"][:4]) == list(named.tables["clusters"]["description"])
    assert more.cells.uns["population_colors"][:3] == named.cells.uns["population_colors"]
    assert ch.workflow.name("more", {2: "B"}).tables["counts"]["B"].equals(more.tables["counts"]["B"])


def test_a_sample_that_does_not_fit_is_named_with_its_marker(named, write_sample):
    write_sample("later/usual.fcs", [100, 100, 100, 100, 0], btim="1")
    write_sample("later/dim.fcs", [100, 100, 100, 100, 0], gains=[0.4, 1, 1, 1, 1], btim="2")
    more = ch.workflow.apply(named.model, "later", out="more")
    assert more.tables["fit"]["fits"].to_dict() == {"dim": False, "usual": True}
    assert more.tables["fit"].loc["dim", "marker"] == "CD3"
    assert more.record.choices["Fit"].startswith("poor in 1 of 2 sample(s): dim")


def test_files_that_cannot_take_the_model_are_refused(named, write_sample):
    write_sample("renamed/a.fcs", [99] * 5, markers=["CD3", "CD4", "CD20", "CD14", "DNA1", "label"])
    with pytest.raises(KeyError, match=r"model's CD19.*--rename"):
        ch.workflow.apply("out", "renamed", out="more")
    events = ch.io.read_fcs("fcs/s0.fcs")
    ch.pp.arcsinh(events)
    ch.io.write_fcs(type(events)(events.X, var=events.var[["channel", "marker"]]), "transformed")
    with pytest.raises(ValueError, match="look transformed, and the run's were linear"):
        ch.workflow.apply("out", "transformed", out="more")
    with pytest.raises(ValueError, match="no setting 'cofactor'"):
        ch.workflow.apply("out", "fcs", out="more", cofactor=5)
    assert not Path("more").exists()
    assert ch.workflow.apply("out", "renamed", out="more", rename={"CD20": "CD19"}).tables["fit"]["fits"].all()


def test_a_loaded_model_predicts_and_leaves_the_events_alone(named, sizes):
    events = ch.io.read_fcs("fcs/s0.fcs")
    before = events.X.copy()
    found = ch.workflow.Model.load("out").predict(events)
    assert found.value_counts().to_dict() == {"T": 320, "Monocytes": 50, "B": 40, "unassigned": 0}
    assert found.isna().sum() == 20
    np.testing.assert_array_equal(events.X, before)


def test_a_later_a_damaged_and_a_pickled_model_are_refused(named):
    path = Path("out/model/model.json")
    stored = json.loads(path.read_text())
    for text, message in {
        json.dumps(stored | {"format_version": 99}): "Upgrade cytohebb",
        json.dumps(stored | {"clusters": {}}): "damaged",
        "{": "damaged",
    }.items():
        path.write_text(text)
        with pytest.raises(ValueError, match=message):
            ch.workflow.Model.load("out")
    path.write_text(json.dumps(stored))
    np.savez(
        "out/model/cells.npz", **named.model.cells._asdict() | {"weights": named.model.cells.weights.astype(object)}
    )
    with pytest.raises(ValueError, match="damaged"):
        ch.workflow.Model.load("out")


@pytest.mark.parametrize("study", ["aurora_tcells", "activation"])
def test_a_real_study_gets_its_own_frequencies_back(data_dir, tmp_path, study):
    folder = data_dir / "studies" / study
    first = ch.workflow.run(folder, out=tmp_path / "out").tables["frequencies"]
    again = ch.workflow.apply(tmp_path / "out", folder, out=tmp_path / "more").tables
    assert (again["frequencies"][first.columns] - first).abs().max(axis=None) < 0.02
    assert again["fit"]["fits"].all()
    assert not [path for path in tmp_path.rglob("*.*") if str(folder).encode() in path.read_bytes()]
