from xml.etree import ElementTree

import anndata
import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from matplotlib.path import Path
from scipy.spatial import ConvexHull

import cytohebb as ch


@pytest.fixture(scope="module")
def marrow():
    adata = ch.datasets.marrow_simulated(8_000)
    ch.pp.arcsinh(adata, cofactor=5)
    ch.tl.gating(adata, "gate")
    return adata


def test_the_stored_polygons_are_convex_and_give_the_membership_and_scores(marrow):
    entry, values = marrow.uns["gating"], marrow.to_df()
    inside = []
    for number, gate in entry["gates"].iterrows():
        corners = entry["corners"].query(f"gate == {number}")[["x", "y"]].to_numpy()
        assert len(ConvexHull(corners).vertices) == len(corners) <= 8
        inside.append(
            Path(corners).contains_points(values[[gate["x"], gate["y"]]])
            & (gate["parent"] < 0 or inside[gate["parent"]])
        )
    for name, row in entry["summary"].iterrows():
        assert (inside[row["gate"]] != marrow.obsm["gating_membership"][name]).sum() <= 1
        truth = marrow.obs["gate"] == name
        assert row["n_cells"] == truth.sum()
        if row["n_cells"] > 300:
            assert row["purity"] == pytest.approx(truth[inside[row["gate"]]].mean(), abs=0.1)
            assert row["f"] > 0.7  # some are stretches of a continuum, scored on about 130 cells
    steps = entry["summary"]["chain"].str.count(";") + 1
    assert steps.max() <= 4
    assert len(entry["gates"]) < steps.sum()  # some are shared


def test_scores_are_of_cells_that_were_not_fitted():
    rng = np.random.default_rng(0)
    adata = anndata.AnnData(
        rng.normal(size=(900, 12)), pd.DataFrame({"noise": rng.integers(15, size=900)}).rename(index=str)
    )
    assert ch.tl.gating(adata, "noise", copy=True).uns["gating"]["summary"]["f"].mean() < 0.1


def test_options_trade_purity_for_yield_and_limit_the_markers():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(9_000, 3))
    adata = anndata.AnnData(
        values, pd.DataFrame({"side": values[:, 0] + values[:, 1] + 0.7 * values[:, 2] > 1}).rename(index=str)
    )

    def scores(**options):
        return (
            ch.tl.gating(adata, "side", markers=["0", "1"], max_gates=1, copy=True, **options)
            .uns["gating"]["summary"]
            .loc["True"]
        )

    pure, balanced, whole = (scores(favor=favor) for favor in ("purity", "balance", "yield"))
    assert pure["purity"] > balanced["purity"] > whole["purity"]
    assert pure["yield"] < balanced["yield"] < whole["yield"]
    assert balanced["chain"] == "0 / 1"
    assert balanced["f"] > 0.73  # which takes a slanted side
    pd.testing.assert_series_equal(scores(n_jobs=1), scores(n_jobs=2))


def test_the_plot_has_each_gate(marrow):
    row = marrow.uns["gating"]["summary"].loc["Naive CD8+ T"]
    panels = ch.pl.gating(marrow, "Naive CD8+ T").axes
    assert "; ".join(f"{panel.get_xlabel()} / {panel.get_ylabel()}" for panel in panels) == row["chain"]
    assert f"purity {row['purity']:.0%}" in panels[-1].get_title()
    assert "100" in [label.get_text() for label in panels[0].get_xticklabels()]
    with pytest.raises(KeyError, match="Choose among"):
        ch.pl.gating(marrow, "T")


def test_the_workspace_of_a_large_study_has_the_largest_files(marrow, tmp_path):
    adata = marrow.copy()
    adata.obs["file"] = [f"{number}.fcs" for number in np.minimum(np.arange(adata.n_obs) // 50, 120)]
    (path,) = ch.io.write_gates(adata, tmp_path / "many.wsp")
    names = [node.get("name") for node in ElementTree.parse(path).iter("SampleNode")]
    assert len(names) == 100
    assert "120.fcs" in names


NAMES = ['<T & "co">', "B/plasma", "7 other"]


def raw_study(fcs_file, transform, matrix, batches):
    """Simulated flow files with spillover, debris, doublets, dead cells and a clog, taken through to gates."""
    spill, files, truth = np.array([[1, 0.15, 0], [0.05, 1, 0.1], [0, 0.02, 1]]), [], []
    for seed, gain in enumerate([1, 1.6 if batches else 1]):
        rng, n = np.random.default_rng(seed), 4_000
        kinds, junk = rng.integers(3, size=n), rng.choice(4, n, p=[0.7, 0.1, 0.1, 0.1])
        signal = np.array([[4e3, 100, 2e3], [100, 4e3, 100], [1e3, 1e3, 2e3]])[kinds] * rng.lognormal(0, 0.5, (n, 3))
        signal = gain * signal * (junk != 1)[:, None] + rng.normal(0, 40, (n, 3))
        signal[1_000:1_300] *= 3
        truth.append(kinds)
        height = np.where(junk == 1, 5e3, 6e4) * rng.lognormal(0, 0.15, n)
        area = height * np.where(junk == 2, 1.7, 1) * rng.lognormal(0, 0.02, n)
        stain = rng.normal(0, 50, n) + (junk == 3) * rng.lognormal(9, 0.3, n)
        channels = ["Time", "FSC-A", "FSC-H", "V1-A|Live/Dead", "B530/30-A|CD3", "B2-A|CD19", "B3-A|CD4"]
        keywords = {"$TIMESTEP": "0.01"}
        if matrix == "own":
            keywords["$SPILLOVER"] = "3,B530/30-A,B2-A,B3-A," + ",".join(map(str, spill.ravel()))
        files.append(
            fcs_file(
                f"s{seed}.fcs",
                np.column_stack([np.arange(n), area, height, stain, signal @ spill]),
                channels,
                keywords=keywords,
            )
        )
    adata = ch.io.read_fcs(files)
    ch.pp.compensate(adata, matrix=None if matrix == "own" else pd.DataFrame(spill, columns=["CD3", "CD19", "CD4"]))
    ch.pp.clean(adata)
    transform(adata)
    if batches:
        ch.pp.correct_batches(adata, "sample")
    adata.obs["type"] = np.array(NAMES)[np.concatenate(truth)]
    ch.tl.gating(adata, "type")
    return adata, files


def members_by_us(file, document, name):
    return (
        ch.io.read_gates(ch.io.read_fcs(file), document, gates=name.replace("/", "_"), copy=True)
        .obs["gate"]
        .notna()
        .to_numpy()
    )


def members_by_flowkit(file, document, name):
    import flowkit

    if document.suffix == ".wsp":
        workspace = flowkit.Workspace(
            str(document), fcs_samples=[flowkit.Sample(str(file), filename_as_id=True, use_flowjo_labels=True)]
        )
        workspace.analyze_samples(use_mp=False)
        return workspace.get_gate_membership(file.name, name.replace("/", "_"))
    # FlowKit takes a document for Gating-ML only if it passes the schema.
    gate = next(
        each for each in ElementTree.parse(document).getroot() if each.findtext("*/name") == name.replace("/", "_")
    )
    (label,) = (value for key, value in gate.attrib.items() if key.endswith("}id"))
    return flowkit.parse_gating_xml(str(document)).gate_sample(flowkit.Sample(str(file))).get_gate_membership(label)


@pytest.fixture(params=["cytohebb", "flowkit"])
def members(request):
    pytest.importorskip(request.param)
    return members_by_flowkit if request.param == "flowkit" else members_by_us


@pytest.mark.parametrize(
    ("transform", "matrix", "batches"),
    [(ch.pp.arcsinh, "own", False), (ch.pp.logicle, "given", False), (ch.pp.arcsinh, "own", True)],
)
def test_written_gates_pick_the_same_events_from_the_original_files(
    fcs_file, tmp_path, transform, matrix, batches, members
):
    adata, files = raw_study(fcs_file, transform, matrix, batches)
    assert set(adata.obs["clean_reason"].dropna()) == {"time", "debris", "doublet", "dead"}
    workspace, *documents = ch.io.write_gates(adata[adata.obs["clean"]], tmp_path / "gates")
    assert [each.name for each in documents] == (["gates_s0.xml", "gates_s1.xml"] if batches else ["gates.xml"])
    for file, document in zip(files, documents * 2, strict=False):
        own = adata[adata.obs["file"] == file.name]
        is_steady = (own.obs["clean_reason"] != "time").to_numpy() | batches  # one document suits no two files' clocks
        for name, expected in zip(
            own.uns["gating"]["summary"].index, own.obsm["gating_membership"].to_numpy().T, strict=True
        ):
            assert (members(file, workspace, name) == expected).mean() > 0.995
            assert (members(file, document, name) == expected)[is_steady].mean() > 0.995
    with pytest.raises(ValueError, match="exists already"):
        ch.io.write_gates(adata, workspace)


@pytest.mark.parametrize(
    "name", ["raw/omip021_raw/Donor1.fcs", "gates/flowjo/68983.fcs", "raw/cytof_raw_qc/raw_cytof.fcs"]
)
@pytest.mark.usefixtures("without_pictures")
def test_the_gates_of_a_run_apply_to_real_files(data_dir, tmp_path, name, members):
    results = ch.workflow.run(data_dir / name, out=tmp_path / "out")
    cells, n_events = (
        ch.tl.gating(results.cells, "rhlc", markers=results.model.markers, copy=True),
        ch.io.read_fcs_info(data_dir / name)[0].n_events,
    )
    for cluster in "012":
        expected = np.isin(np.arange(n_events), cells.obs["event"][cells.obsm["gating_membership"][cluster]])
        for document in ("gates.wsp", "gates.xml"):
            assert (members(data_dir / name, tmp_path / "out" / document, cluster) == expected).mean() > 0.995


def test_a_rare_population_that_no_two_markers_set_apart_still_gets_its_gates():
    rng = np.random.default_rng(0)
    is_high = rng.random((60_000, 8)) < 0.5
    adata = AnnData((6 * is_high + rng.normal(size=is_high.shape)).astype("f4"))
    adata.obs["kind"] = np.where(is_high.all(axis=1), "rare", "other")
    ch.tl.gating(adata, "kind")
    assert adata.uns["gating"]["summary"].loc["rare", "f"] > 0.9
