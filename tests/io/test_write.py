import anndata as ad
import flowio
import numpy as np
import pandas as pd
import pytest

import cytohebb as ch


@pytest.fixture
def adata(fcs_file, tmp_path):
    rows = np.random.default_rng(0).integers(1, 1024, (4, 3))
    keywords = {"$TIMESTEP": 0.5, "$P2E": "4,1", "$P2R": 1024, "$P3G": 2, "DIR": "/data/", "EMPTY": None}
    keywords["$SPILLOVER"] = "2,A,B,1,0.1,0,1"
    fcs_file("a.fcs", rows, ["Time", "A|CD3/CD28", "B|CD4"], formats=[("I", 16)] * 3, keywords=keywords)
    fcs_file("b.fcs", rows, ["C|CD4", "Time", "A|CD3/CD28"])
    adata = ch.io.read_fcs(tmp_path)
    adata.obs["rhlc"] = pd.Categorical(["1", "0", "unassigned", "0"] * 2)
    adata.uns["rhlc"] = {"params": {}}
    adata.obs["gate"] = ["=T", "B", None, "B"] * 2
    adata.obsm["X_umap"] = np.arange(16.0).reshape(8, 2)
    return adata


def test_flowio_reads_the_original_events_and_the_labels(adata, tmp_path):
    ch.pp.arcsinh(adata)
    first, second = map(flowio.FlowData, ch.io.write_fcs(adata[::-1], tmp_path / "out"))
    assert first.pnn_labels == ["Time", "A", "B", "rhlc", "gate", "umap1", "umap2"]
    assert second.pnn_labels[:3] == ["C", "Time", "A"]
    assert (first.text["spillover"], first.text["dir"].strip()) == ("2,A,B,1.0,0.1,0.0,1.0", "/data/")
    for written, source in ((first, "a.fcs"), (second, "b.fcs")):
        original = ch.io.read_fcs(tmp_path / source).X
        np.testing.assert_allclose(written.as_array()[:, :3], original, rtol=1e-6)
    assert first.as_array()[:, 3:].tolist() == [[1, 1, 0, 1], [0, 2, 2, 3], [-1, -1, 4, 5], [0, 2, 6, 7]]
    table = pd.read_csv(tmp_path / "out/labels.csv", keep_default_na=False)
    assert table.query("channel == 'gate'")[["number", "name"]].to_numpy().tolist() == [[1, "'=T"], [2, "B"], [-1, ""]]
    assert list(ch.io.read_fcs(tmp_path / "out/a.fcs").var.query("is_marker").index) == ["CD3/CD28", "CD4"]


@pytest.mark.parametrize("scale", [True, False])
def test_flowkit_reads_the_same_values_back(data_dir, tmp_path, scale):
    flowkit = pytest.importorskip("flowkit")
    source = data_dir / "gates/gatingml/data1.fcs"
    (path,) = ch.io.write_fcs(ch.io.read_fcs(source, scale=scale), tmp_path)
    np.testing.assert_allclose(flowkit.Sample(path).get_events("raw"), flowkit.Sample(source).get_events("raw"), 1e-6)


def test_sources_are_never_overwritten_and_exports_only_on_request(adata, tmp_path):
    before = (tmp_path / "a.fcs").read_bytes()
    for each in (adata, ad.concat([adata])):
        with pytest.raises(ValueError, match="source"):
            ch.io.write_fcs(each, tmp_path, overwrite=True)
    assert (tmp_path / "a.fcs").read_bytes() == before
    ch.io.write_fcs(adata, tmp_path / "out")
    with pytest.raises(ValueError, match="overwrite=True"):
        ch.io.write_fcs(adata, tmp_path / "out")
    assert len(ch.io.write_fcs(adata, tmp_path / "out", overwrite=True)) == 2


def test_an_interrupted_write_leaves_nothing(adata, tmp_path, monkeypatch):
    def interrupt(stream, *_):
        stream.write(b"FCS3.1")
        raise KeyboardInterrupt

    monkeypatch.setattr(flowio, "create_fcs", interrupt)
    with pytest.raises(KeyboardInterrupt):
        ch.io.write_fcs(adata, tmp_path / "out")
    assert not list((tmp_path / "out").iterdir())


def test_sample_names_cannot_leave_the_folder_or_collide(adata, tmp_path):
    adata.obs["sample"] = ["../x"] * 4 + ["../X"] * 4
    paths = ch.io.write_fcs(adata, tmp_path / "out")
    assert {path.parent for path in paths} == {tmp_path / "out"}
    assert len({path.name.lower() for path in paths}) == 2


def test_per_gate_files_are_joined_again(fcs_file, tmp_path):
    fcs_file("d_B.fcs", [[1, 2]], ["Time", "A"], keywords={"$FIL": "d.fcs"})
    fcs_file("d_T.fcs", [[4, 3]], ["A", "Time"], keywords={"$FIL": "d.fcs"})
    (path,) = ch.io.write_fcs(ch.io.read_gated_fcs(tmp_path), tmp_path / "out")
    assert flowio.FlowData(path).as_array().tolist() == [[1, 2, 1], [3, 4, 2]]


def test_lost_raw_values_and_unknown_keys_are_refused(adata, tmp_path):
    with pytest.raises(KeyError, match="leiden"):
        ch.io.write_fcs(adata, tmp_path / "out", obs="leiden")
    ch.pp.arcsinh(adata, keep_raw=False)
    with pytest.raises(ValueError, match="keep_raw"):
        ch.io.write_fcs(adata, tmp_path / "out")
    assert not (tmp_path / "out").exists()
