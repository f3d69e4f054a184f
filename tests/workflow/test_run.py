import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import flowio
import numpy as np
import pandas as pd
import pytest

import cytohebb as ch


def channels(path):
    data = flowio.FlowData(path)
    return pd.DataFrame(np.reshape(data.events, (-1, data.channel_count)), columns=data.pnn_labels)


def test_every_flow_exports_every_event_with_its_cluster_and_gate(sizes, flow):
    results = ch.workflow.run("fcs", out="out", samples="sheet.csv", gates="label", **flow)
    np.testing.assert_allclose(results.tables["counts"][list("0123")], sizes[[0, 1, 2, 3]], atol=2)
    labels = pd.read_csv("out/fcs/labels.csv").set_index(["channel", "number"])
    assert labels.loc[("rhlc", 2), "description"].startswith("CD19+")
    for sample in sizes.index:
        source, copy = channels(f"fcs/{sample}.fcs"), channels(f"out/fcs/{sample}.fcs")
        assert list(copy.columns[6:]) == ["rhlc", "rhlc_confidence", "clean", "gate"]
        pd.testing.assert_frame_equal(copy.iloc[:, :6], source)
        assert np.mean(copy["rhlc"] == (source["manual"] - 1).replace(4, -1)) > 0.99
        assert (copy["rhlc_confidence"] == -1).tolist() == (source["manual"] == 5).tolist()
        assert labels.loc["gate", "name"][copy["gate"]].astype(float).tolist() == source["manual"].tolist()


def test_cells_that_were_not_sampled_are_exported_as_left_out(sizes):
    ch.workflow.run("fcs", out="out", cells_per_sample=100)
    assert (channels("out/fcs/s1.fcs")["rhlc"] == -1).sum() == sizes.loc["s1"].sum() - 100


def test_a_sample_of_several_files_is_counted_once_and_exported_by_file(sizes, flow):
    pd.DataFrame({"file": sizes.index, "sample": ["a", "b", "a", "c"]}).to_csv("two.csv", index=False)
    tables = ch.workflow.run("fcs", out="out", samples="two.csv", **flow).tables
    assert {path.stem for path in Path("out/fcs").glob("*.fcs")} == {"s0", "b", "s2", "c"}
    assert tables["counts"].sum(axis=1).to_dict() == {"a": 860, "b": 430, "c": 420}
    both = pd.concat([channels(f"out/fcs/{name}.fcs") for name in ("s0", "s2")])
    expected = np.arcsinh(both["Er170Di"][both["rhlc"] == 1] / 5).median()
    assert tables["medians_by_sample"].loc[("1", "a"), "CD3"] == pytest.approx(expected, rel=1e-5)
    assert ch.workflow.name("out", {0: "T", 1: "T"}).tables["counts"].loc["a", "T"] == pytest.approx(640, abs=3)


def leaks(folder, *words):
    files = [path for path in Path(folder).rglob("*") if path.is_file()]
    return {path.name for path in files if any(word.encode() in path.read_bytes() for word in words)}


def test_nothing_names_a_patient_or_a_folder_unless_asked(sizes, flow, tmp_path):
    absolute = {"out": tmp_path / "out", "samples": tmp_path / "sheet.csv"}
    ch.workflow.run(tmp_path / "fcs", **absolute, **flow)
    ch.workflow.apply(tmp_path / "out", tmp_path / "fcs", **absolute | {"out": tmp_path / "more"}, **flow)
    assert not leaks("out", "ID-7731", str(tmp_path)) | leaks("more", "ID-7731", str(tmp_path))
    assert ch.io.read_fcs_info("out/fcs/s1.fcs")[0].keywords["btim"] == "10:00:01"

    ch.workflow.run("fcs", out="kept", keep_keywords=True, **flow)
    ch.workflow.name("kept", {0: "T"}, keep_keywords=True)
    assert leaks("kept", "ID-7731") == {"cells.h5ad", "gates.wsp", "s0.fcs", "s1.fcs", "s2.fcs", "s3.fcs"}
    ch.workflow.name("kept", {0: "T"})
    assert not leaks("kept", "ID-7731", str(tmp_path))


def test_a_second_run_into_a_folder_is_refused_while_the_first_writes(sizes):
    refusals = []

    def intrude(message):
        if message.startswith("Labelling"):
            with ThreadPoolExecutor(1) as other:
                refusals.append(other.submit(ch.workflow.run, "fcs", out="out", overwrite=True).exception())

    ch.workflow.run("fcs", out="out", say=intrude)
    assert "Another run is writing" in str(refusals[0])
    assert pd.read_csv("out/counts.csv")["0"].tolist() == [200] * 4


def test_what_a_killed_run_left_does_not_reach_the_next(sizes):
    shutil.copytree("fcs", "out/unfinished/fcs")
    for name in ("cytohebb.lock", "differential_abundance.csv", "fcs/gone.fcs"):
        Path("out/unfinished", name).touch()
    ch.workflow.run("fcs", out="out")
    assert not [*Path("out").rglob("differential*"), *Path("out").rglob("gone*"), *Path("out").glob("unfinished")]


def test_a_users_folder_called_unfinished_is_left_alone(sizes):
    shutil.copytree("fcs", "out/unfinished")
    with pytest.raises(ValueError, match="not an empty folder"):
        ch.workflow.run("fcs", out="out")
    assert len(list(Path("out/unfinished").iterdir())) == 4


ONE_TUBE = {"fil": "plate.fcs", "btim": "10:00:00"}


def layout_of(folder, **settings):
    class Found(Exception):
        pass

    def stop(message):
        raise Found(message)

    with pytest.raises(Found) as found:
        ch.workflow.run(folder, out="out", say=stop, **settings)
    return str(found.value).split()[4].rstrip(",")


def test_debarcoded_samples_are_samples_though_each_is_shifted(write_sample):
    for n in range(6):
        gains = np.random.default_rng(n).lognormal(0, 0.5, 5)
        write_sample(f"donors/s{n}.fcs", [80, 60, 40, 40, 0], gains=gains, **ONE_TUBE)
    assert layout_of("donors") == "sample"


def test_unclear_files_need_a_layout_or_a_sheet(write_sample):
    for name, sizes in {"blood": [200, 0, 0, 0, 0], "spleen": [0, 0, 200, 0, 0]}.items():
        write_sample(f"plate/{name}.fcs", sizes)
    with pytest.raises(ValueError, match="--layout samples"):
        layout_of("plate")
    Path("sheet.csv").write_text("file\nblood\nspleen\n")
    assert layout_of("plate", samples="sheet.csv") == "sample"
    assert layout_of("plate", layout="gates") == "gate"


def test_per_gate_exports_are_found_exported_as_one_file_and_named(write_sample):
    for kind, name in enumerate(["T4", "T8", "B"]):
        write_sample(f"gated/plate_{name}.fcs", np.eye(5, dtype=int)[kind] * (200 - 50 * kind), **ONE_TUBE)
    Path("sheet.csv").write_text("sample,donor\nplate,d1\n")
    assert ch.workflow.run("gated", out="out", samples="sheet.csv").tables["clusters"]["name"].tolist() == [
        "T4",
        "T8",
        "B",
    ]
    before = channels("out/fcs/plate.fcs")
    named = ch.workflow.name("out", {0: "T", 1: "T"})
    assert named.tables["counts"].to_dict("records") == [{"donor": "d1", "T": 350, "2": 100}]
    pd.testing.assert_frame_equal(channels("out/fcs/plate.fcs").drop(columns="population"), before)


def test_a_large_study_is_surveyed_as_a_held_one_but_read_only_twice(sizes, monkeypatch):
    from cytohebb.io import _fcs
    from cytohebb.workflow._study import Study

    n_read, surveys, read_events, survey = [], [], _fcs.read_events, Study.survey
    monkeypatch.setattr(Study, "n_surveyed", 60)
    monkeypatch.setattr(Study, "survey", lambda study: surveys.append(survey(study)) or surveys[-1].copy())
    monkeypatch.setattr(_fcs, "read_events", lambda *given: n_read.append(len(given[4])) or read_events(*given))
    ch.workflow.run("fcs", out="sketched", sketch=True)
    assert sum(n_read) == 2 * sizes.to_numpy().sum() + 4 * 60
    ch.workflow.run("fcs", out="held")
    assert surveys[0].obs.equals(surveys[1].obs)
    assert (surveys[0].X == surveys[1].X).all()
