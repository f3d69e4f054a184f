"""Hand-made workspaces, whose gates can be worked out on paper."""

from xml.etree import ElementTree

import numpy as np
import pytest

import cytohebb as ch

LINEAR = '<linear minRange="{}" maxRange="{}" gain="{}"><parameter name="{}"/></linear>'.format
BIEX = '<biex length="256" maxRange="262144" neg="0" width="{}" pos="4.42"><parameter name="{}"/></biex>'.format
MATRIX = """<spilloverMatrix prefix="Comp-" suffix="">
<spillover parameter="A"><coefficient parameter="A" value="1"/><coefficient parameter="B" value="0.5"/></spillover>
<spillover parameter="B"><coefficient parameter="A" value="0"/><coefficient parameter="B" value="1"/></spillover>
</spilloverMatrix>"""


def dimension(name, limits=""):
    return f'<dimension {limits}><fcs-dimension name="{name}"/></dimension>'


def vertices(*points):
    return "".join(f'<vertex><coordinate value="{x}"/><coordinate value="{y}"/></vertex>' for x, y in points)


@pytest.fixture
def inside(fcs_file, tmp_path):
    def gate(rows, axes, shape, body, count=-1, channels=("A", "B"), **keywords):
        adata = ch.io.read_fcs(fcs_file("a.fcs", rows, channels, keywords=keywords))
        (tmp_path / "w.wsp").write_text(
            f"<Workspace><SampleList><Sample>{MATRIX}<Transformations>{axes}</Transformations>"
            f'<SampleNode name="a.fcs"><Subpopulations><Population name="g" count="{count}">'
            f"<Gate><{shape}Gate>{body}</{shape}Gate></Gate></Population></Subpopulations></SampleNode>"
            "</Sample></SampleList></Workspace>"
        )
        ch.io.read_gates(adata, tmp_path / "w.wsp")
        return adata.obsm["gate_membership"]["g"].astype(int).tolist()

    return gate


@pytest.mark.parametrize("width", [-100, 0])
def test_cells_above_the_top_of_an_axis_stay_in_a_gate_that_reaches_it(inside, width):
    body = dimension("A") + dimension("B") + vertices((1e3, -50), (3e5, -50), (3e5, 500), (1e3, 500))
    assert inside([[10, 5], [5e4, 5], [2e6, 5]], BIEX(width, "A") + BIEX(width, "B"), "Polygon", body) == [0, 1, 1]


def test_an_ellipse_on_axes_that_do_not_start_at_zero(inside):
    foci, edge = vertices((118, 128), (138, 128)), vertices((108, 128), (148, 128), (128, 110.7), (128, 145.3))
    body = f"{dimension('A')}{dimension('B')}<foci>{foci}</foci><edge>{edge}</edge>"
    axes = LINEAR(100, 300, 1, "A") + LINEAR(100, 300, 1, "B")
    assert inside([[200, 200], [214, 200], [200, 215], [100, 100]], axes, "Ellipsoid", body) == [1, 1, 0, 0]


@pytest.mark.parametrize(("name", "expected"), [("B", [1, 1]), ("Comp-B", [0, 1])])
def test_only_a_marked_channel_is_compensated(inside, name, expected):
    body = dimension(name, 'min="300"')
    assert inside([[1000, 500], [0, 500]], LINEAR(0, 2000, 1, name), "Rectangle", body) == expected


def test_time_has_the_workspaces_gain(inside):
    axis, body = LINEAR(0, 100, 0.1, "Time"), dimension("Time", 'min="10" max="30"')
    assert inside([[50], [200], [400]], axis, "Rectangle", body, channels=["Time"], **{"$TIMESTEP": 0.01}) == [0, 1, 0]


def test_a_gate_that_departs_from_flowjos_count_is_refused(inside):
    rows, axis, body = np.c_[np.arange(1000), np.zeros(1000)], LINEAR(0, 1024, 1, "A"), dimension("A", 'min="500"')
    assert sum(inside(rows, axis, "Rectangle", body, count=503)) == 500  # a bin holds four events
    with pytest.raises(ValueError, match=r"'g' in a\.fcs has 500 events, and 520 in FlowJo"):
        inside(rows, axis, "Rectangle", body, count=520)


def test_a_real_spectral_workspace_agrees_with_its_counts(data_dir):
    folder = data_dir / "studies/aurora_tcells"
    adata = ch.io.read_fcs(folder)
    ch.io.read_gates(adata, folder / "FlowJoWSP_OpenedCopy.wsp")
    counts = adata.obsm["gate_membership"].groupby(adata.obs["file"], observed=True).sum()
    samples = ElementTree.parse(folder / "FlowJoWSP_OpenedCopy.wsp").findall("SampleList/Sample/SampleNode")
    stored = [[int(node.get("count")) for node in sample.iter("Population")] for sample in samples]
    np.testing.assert_allclose(counts.loc[[sample.get("name") for sample in samples]], stored, rtol=0.005, atol=8)


@pytest.mark.filterwarnings("ignore")
def test_the_events_agree_with_flowkit_where_it_is_right(data_dir):
    flowkit, folder = pytest.importorskip("flowkit"), data_dir / "gates/flowjo"
    workspace = flowkit.Workspace(str(folder / "gating.wsp"), fcs_samples=str(folder / "68983.fcs"))
    workspace.analyze_samples(use_mp=False)
    (sample,) = workspace.get_sample_ids()
    ch.io.read_gates(adata := ch.io.read_fcs(folder / "68983.fcs"), folder / "gating.wsp")
    assert adata.obsm["gate_membership"].shape[1] == len(workspace.get_gate_ids(sample))
    for name, path in workspace.get_gate_ids(sample):
        theirs = workspace.get_gate_membership(sample, name, path)
        assert (adata.obsm["gate_membership"][name] != theirs).sum() <= 0.001 * adata.n_obs, name


def test_a_quadrant_that_has_a_child_is_not_terminal(fcs_file, tmp_path):
    quadrants = "".join(
        f'<Quadrant id="{name}"><position divider_ref="a" location="{place}"/></Quadrant>'
        for name, place in (("low", 0), ("high", 20))
    )
    divider = '<divider id="a"><fcs-dimension name="A"/><value>10</value></divider>'
    child = dimension("B", 'min="5"')
    (tmp_path / "g.xml").write_text(
        f'<Gating-ML><QuadrantGate id="q">{divider}{quadrants}</QuadrantGate>'
        f'<RectangleGate id="child" parent_id="high">{child}</RectangleGate></Gating-ML>'
    )
    adata = ch.io.read_fcs(fcs_file("a.fcs", [[1, 9], [15, 9], [15, 1]], ["A", "B"]))
    ch.io.read_gates(adata, tmp_path / "g.xml", terminal_only=True)
    assert list(adata.obs["gate"].astype(object).fillna("")) == ["low", "child", ""]
