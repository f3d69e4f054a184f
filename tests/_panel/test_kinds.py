import numpy as np
import pytest

import cytohebb as ch
from cytohebb._panel.channels import antigen_names, find_channel, type_markers
from cytohebb._panel.kinds import describe_channels

LINEAGE = ["FITC-A|CD3", "PE-A|CD4", "APC-A|CD8", "BV421-A|CD19"]


def described(channels, types=()):
    parts = [channel.partition("|") for channel in channels]
    return describe_channels([part[0] for part in parts], [part[2] for part in parts], types)


@pytest.mark.parametrize(
    ("role", "names"),
    [
        ("state", "pS6 pSTAT5 p-ERK pErk1/2 phospho-p38 pp38 pNFkB IFN\u03b3 IFN-g TNFa TNF-\u03b1 IL-2 IL17A Ki-67"),
        ("state", "150Nd_pStat5 GranzymeB IkBa GM-CSF pPlcg2 pZap70"),
        ("type", "PD-1 PD1 PDL1 pDC IL-7Ra CD25 IL2Ra PSGL-1 CD123 Podoplanin Ly6G TCRgd IgM HLA-DR TIM-3 DNAM-1"),
    ],
)
def test_classes(role, names):
    classes = {name: described([*LINEAGE, f"V500-A|{name}"])["marker_class"].iloc[-1] for name in names.split()}
    assert classes == dict.fromkeys(classes, role)


@pytest.mark.parametrize(
    ("kind", "channels"),
    [
        ("scatter", ["FSC.A", "FS INT", "SSC-B-A", "VSSC-A", "BSC-A", "Forward Scatter", "LightLoss (Imaging)-A"]),
        ("image feature", ["Eccentricity (FSC)", "Size (LightLoss (Imaging))", "Max Intensity (SSC (Imaging))"]),
        ("viability", ["V1-A|Zombie NIR", "V1-A|LIVE/DEAD Aqua", "V1-A|FVS780", "V1-A|7-AAD", "Pt195Di|Cisplatin"]),
        ("label", ["SampleID", "File", "FlowSOM_metacluster", "UMAP_1", "tSNE1", "cluster_id"]),
        ("event", ["Original_ID", "Event #", "rownames"]),
        ("bead", ["Ce140Di|140Ce_EQ", "Ce140Di|EQ4 beads"]),
        ("instrument", ["BCKG190Di|190BCKG", "Saturated", "Sorted"]),
        ("same detector", ["PE-H|CD4", "PE.W", "PE-Height|CD4"]),
    ],
)
def test_what_is_no_marker(kind, channels):
    kinds = {channel: described([*LINEAGE, channel])["kind"].iloc[-1] for channel in channels}
    assert kinds == dict.fromkeys(channels, kind)


def test_raw_detectors_yield_to_their_compensated_or_unmixed_copies():
    assert list(described(["PE-A|CD4", "Comp-PE-A|CD4", "FITC-A", "Comp-FITC-A"])["is_marker"]) == [False, True] * 2
    var = described(["B1-A", "CD4-A"], ["Raw_Fluorescence", "Unmixed_Fluorescence"])
    assert list(var["kind"]) == ["raw detector", "marker"]


def test_state_markers_are_transformed_but_enter_no_distance_unless_they_are_nearly_all(fcs_file):
    values = np.random.default_rng(0).lognormal(5, 1, (60, 6))
    adata = ch.io.read_fcs(fcs_file("a.fcs", values, [*LINEAGE, "V1-A|pS6", "V2-A|CD3"]))
    ch.pp.arcsinh(adata, cofactor=5)
    np.testing.assert_allclose(adata.X, np.arcsinh(values / 5), 1e-5)
    ch.pp.neighbors(adata)
    assert list(adata.uns["neighbors"]["params"]["markers"]) == ["CD3", "CD4", "CD8", "CD19"]
    few = ch.io.read_fcs(fcs_file("b.fcs", values[:, :3], ["FITC-A|CD3", "PE-A|pS6", "APC-A|IL-2"]))
    assert type_markers(few).all()


def test_names(fcs_file):
    adata = ch.io.read_fcs(fcs_file("a.fcs", [[1] * 3], ["PE-H|CD19", "PE-A|CD19", "APC-A|IFN\u03b3"]))
    assert [find_channel(adata, name) for name in ("CD19", "IFNg", "ifn-gamma")] == [1, 2, 2]
    dyes = ch.io.read_fcs(fcs_file("b.fcs", [[1] * 3], ["FJComp-PE-Cy7-A", "FJComp-APC-Cy7-A", "FJComp-FITC-A"]))
    assert antigen_names(dyes) == ["PE-Cy7", "APC-Cy7", "FITC"]
    assert list(described([f"{name}|Column {name} of the table" for name in ("CD3", "CD4")]).index) == ["CD3", "CD4"]


def test_flow_data_without_scatter_get_flow_cofactors(fcs_file):
    rng = np.random.default_rng(0)
    values = rng.normal(0, 300, (600, 2)) + 20_000 * rng.integers(2, size=(600, 2))
    adata = ch.io.read_fcs(fcs_file("a.fcs", values, ["CD3", "CD4"]))
    ch.pp.arcsinh(adata)
    assert ch.get.technology(adata) == "flow"
    assert adata.var["arcsinh_cofactor"].between(400, 900).all()
