import json
import tracemalloc

import anndata as ad
import flowio
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cytohebb as ch

ROWS = [[1, 20], [300, 4], [5, 600]]
quick = settings(max_examples=60, deadline=None, derandomize=True, database=None)


def test_instrument_files_match_their_known_means_and_survive_h5ad(data_dir, tmp_path):
    for name, expected in json.loads((data_dir / "fcs/expected.json").read_text()).items():
        adata = ch.io.read_fcs(data_dir / "fcs" / name, scale=False, dataset=0)
        assert list(adata.shape) == expected["shape"], name
        np.testing.assert_allclose(adata.X.mean(0, dtype=float), expected["means"], rtol=1e-5, atol=1e-6, err_msg=name)
        adata.write_h5ad(tmp_path / "saved.h5ad")
        assert set(ad.read_h5ad(tmp_path / "saved.h5ad").uns["meta"]) == set(adata.uns["meta"])


@pytest.mark.parametrize("name", ["bd_fortessa.fcs", "beckman_system2_extra_bits.lmd", "flowio_B01_KC.fcs"])
def test_scaling_agrees_with_flowio(data_dir, name):
    path = data_dir / "fcs" / name
    np.testing.assert_allclose(ch.io.read_fcs(path).X, flowio.FlowData(path).as_array(), rtol=1e-6)


def test_meta_is_laid_out_as_by_readfcs(data_dir):
    path = data_dir / "gates/flowjo/68983.fcs"
    theirs, ours = pytest.importorskip("readfcs").read(path), ch.io.read_fcs(path)
    assert list(ours.var_names) == list(theirs.var_names)
    assert ours.uns["meta"].pop("spill").equals(theirs.uns["meta"].pop("spill"))
    assert ours.uns["meta"] == theirs.uns["meta"]


def test_scaling_by_hand(fcs_file):
    keywords = {"$TIMESTEP": 0.01, "$P1G": 0.01, "$P2E": "4,0", "$P2R": "1024.0", "$P2G": 2, "$P3G": 8}
    path = fcs_file(
        "a.fcs", [[200, 512 + 4096, 40]], ["Time", "Log", "Lin"], formats=[("I", 16)] * 3, keywords=keywords
    )
    assert ch.io.read_fcs(path).X.tolist() == [[2, 100, 5]]
    assert ch.io.read_fcs(path, scale=False).X.tolist() == [[200, 512, 40]]
    assert ch.io.read_fcs(fcs_file("b.fcs", [[512]], ["A"], keywords={"$P1E": "4,1"})).X.tolist() == [[512]]


FORMATS = [("I", 8), ("I", 10), ("I", 16), ("I", 24), ("I", 32), ("I", 64), ("F", 32), ("D", 64), ("A", 8)]


@st.composite
def files(draw):
    formats = draw(st.lists(st.sampled_from(FORMATS), min_size=1, max_size=5))
    row = st.tuples(*(st.integers(0, 2 ** min(24 if letter == "A" else bits, 24) - 1) for letter, bits in formats))
    options = {"order": draw(st.sampled_from(["little", "big"])), "delimiter": draw(st.sampled_from("/|\\\f*"))}
    channels = [f"FL{n}" for n in range(len(formats))]
    return draw(st.lists(row, min_size=1, max_size=6)), channels, {"formats": formats, **options}


@quick
@given(file=files(), note=st.text("ab$/|\\*µ", max_size=6), end=st.integers(0, 1))
def test_any_mix_of_formats_and_any_keyword_value_is_read(fcs_bytes, tmp_path_factory, file, note, end):
    rows, channels, options = file
    path = tmp_path_factory.getbasetemp() / "mixed.fcs"
    keywords = {"NOTE": note, "AFTER": "kept", "$MODE": None}
    path.write_bytes(fcs_bytes(rows, channels, keywords=keywords, header=(0, end), text=(0, end), **options))
    adata = ch.io.read_fcs(path)
    np.testing.assert_array_equal(adata.X, rows)
    assert (adata.uns["meta"]["note"], adata.uns["meta"]["after"]) == (note, "kept")


@quick
@given(file=files(), data=st.data())
def test_a_damaged_file_gives_all_its_values_or_an_error_with_its_name(fcs_bytes, tmp_path_factory, file, data):
    rows, channels, options = file
    shift = st.tuples(st.integers(-9, 9), st.integers(-9, 9))
    count = st.fixed_dictionaries({"$TOT": st.integers(0, 9)})
    kind, value = data.draw(
        st.one_of(*(st.tuples(st.just(k), v) for k, v in [("header", shift), ("text", shift), ("keywords", count)]))
    )
    content = fcs_bytes(rows, channels, **{kind: value}, **options)
    path = tmp_path_factory.getbasetemp() / "damaged.fcs"
    path.write_bytes(content)
    try:
        np.testing.assert_array_equal(ch.io.read_fcs(path).X, rows)
    except ValueError as error:
        assert "damaged.fcs" in str(error)
    path.write_bytes(content[: data.draw(st.integers(0, len(content) - 1))])
    with pytest.raises(ValueError, match=r"damaged\.fcs"):
        ch.io.read_fcs(path)


@pytest.mark.parametrize("shift", [{"header": (-8, 0)}, {"text": (0, 40)}, {"text": (46, 46)}])
def test_the_range_that_fits_wins(fcs_file, shift):
    assert ch.io.read_fcs(fcs_file("a.fcs", ROWS, "AB", **shift)).X.tolist() == ROWS


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        ({"keywords": {"$TOT": 5}}, "claims 5 events.*holds 3"),
        ({"header": (0, -24), "text": (0, -24)}, "claims 3 events.*holds 0"),
        ({"header": (4, 4), "text": (8, 8)}, "disagree"),
        ({"keywords": {"$MODE": "C"}}, "histograms"),
        ({"keywords": {"$PAR": 10**12}}, "PAR"),
        ({"keywords": {"$P2B": None}}, "P2B is missing"),
        ({"keywords": {"$P1G": "high"}}, "P1G.*scale=False"),
        ({"keywords": {"$BYTEORD": "3,4,1,2"}}, "BYTEORD"),
    ],
)
def test_an_inconsistent_file_is_refused(fcs_file, damage, message):
    with pytest.raises(ValueError, match=rf"bad\.fcs.*{message}"):
        ch.io.read_fcs(fcs_file("bad.fcs", ROWS, "AB", **damage))


def test_a_huge_claim_is_refused_before_allocation(fcs_file):
    path = fcs_file("a.fcs", ROWS, "AB", keywords={"$TOT": 10**8}, text=(0, 8 * (10**8 - 3)))
    tracemalloc.start()
    with pytest.raises(ValueError, match="truncated"):
        ch.io.read_fcs(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10**6


def test_other_files_are_refused(tmp_path):
    (tmp_path / "a.fcs").write_text("CD3,CD4\n1,2\n")
    with pytest.raises(ValueError, match="not an FCS file"):
        ch.io.read_fcs(tmp_path)
    with pytest.raises(FileNotFoundError, match=r"b\.fcs"):
        ch.io.read_fcs(tmp_path / "b.fcs")


def test_a_delimiter_that_was_not_doubled_shifts_no_keyword(fcs_bytes, tmp_path):
    (tmp_path / "a.fcs").write_bytes(fcs_bytes(ROWS, ["A|LIVE_DEAD", "B"]).replace(b"LIVE_DEAD", b"LIVE/DEAD"))
    assert list(ch.io.read_fcs(tmp_path).var_names) == ["LIVE/DEAD", "B"]


def test_several_data_sets(fcs_bytes, tmp_path, logged_warnings):
    size = len(fcs_bytes(ROWS, "AB", keywords={"$NEXTDATA": "00000"}))
    (tmp_path / "a.lmd").write_bytes(
        fcs_bytes(ROWS, "AB", keywords={"$NEXTDATA": f"{size:05}"}) + fcs_bytes([[7]], "C")
    )
    assert ch.io.read_fcs(tmp_path, dataset=1).X.tolist() == [[7]]
    assert not logged_warnings
    assert ch.io.read_fcs(tmp_path).X.tolist() == ROWS
    assert "2 data sets" in logged_warnings[0]
    with pytest.raises(ValueError, match="no dataset=2"):
        ch.io.read_fcs(tmp_path, dataset=2)


def test_files_longer_than_a_block(fcs_file, monkeypatch):
    monkeypatch.setattr("cytohebb.io._events._BLOCK_BYTES", 1000)
    rows = np.random.default_rng(0).integers(0, 1024, (1234, 2))
    paths = [fcs_file("a.fcs", rows, "AB"), fcs_file("b.fcs", rows[:, ::-1], "BA", formats=[("I", 16)] * 2)]
    adata = ch.io.read_fcs(paths)
    np.testing.assert_array_equal(adata.X, np.vstack([rows, rows]))
    assert list(adata.obs["event"]) == [*range(1234)] * 2
    assert [int(name) for name in adata.obs_names] == [*range(2468)]


def test_folders_globs_and_lists(fcs_file, tmp_path):
    paths = [fcs_file(name, ROWS, "AB") for name in ("s10.fcs", "s2.FCS", "s1.lmd")]
    fcs_file("s3.fcs", [], "AB")
    (tmp_path / "._s2.fcs").write_bytes(b"\0\5")
    assert list(ch.io.read_fcs(tmp_path).obs["sample"].unique()) == ["s1", "s2", "s10"]
    assert list(ch.io.read_fcs(tmp_path / "s1*").obs["file"].unique()) == ["s1.lmd", "s10.fcs"]
    assert list(ch.io.read_fcs(paths).obs["sample"].unique()) == ["s10", "s2", "s1"]
    twins = [fcs_file(f"{day}/tube.fcs", ROWS, "AB") for day in ("mon", "tue")]
    assert list(ch.io.read_fcs(twins).obs["sample"].unique()) == ["mon/tube", "tue/tube"]
    with pytest.raises(ValueError, match="twice"):
        ch.io.read_fcs([paths[0], tmp_path])


def test_missing_and_repeated_marker_names(fcs_file):
    adata = ch.io.read_fcs(fcs_file("a.fcs", [[1, 2, 3, 4]], ["FL1-A|GFP", "FL1-H|GFP", "FJComp-PE-A", "FL2|CD3"]))
    assert list(adata.var_names) == ["GFP", "FL1-H", "FJComp-PE-A", "CD3"]
    assert list(adata.var["kind"]) == ["marker", "same detector", "no antibody named", "marker"]


def test_differing_panels(fcs_file, tmp_path, logged_warnings):
    fcs_file("a.fcs", [[1, 2]], ["FL1|CD3", "FL2|CD4"])
    fcs_file("b.fcs", [[20, 10]], ["FL3|CD4", "FL1|CD-3"])
    with pytest.raises(ValueError, match=r"(?s)a\.fcs +b\.fcs.*CD-3 +- +FL1.*rename=.*common"):
        ch.io.read_fcs(tmp_path)
    assert ch.io.read_fcs(tmp_path, rename={"CD-3": "CD3"}).X.tolist() == [[1, 2], [10, 20]]
    assert "different detectors" in logged_warnings[0]
    assert ch.io.read_fcs(tmp_path, channels="common").X.tolist() == [[2], [20]]
    with pytest.raises(KeyError, match="CD99"):
        ch.io.read_fcs(tmp_path, rename={"CD99": "CD3"})


def test_keywords_are_kept_per_file_and_survive_zarr(fcs_file, tmp_path):
    for name, spill in (("a.fcs", 0.1), ("b.fcs", 0.2)):
        keywords = {"$CYT": "X", "A/B": name, "$SPILLOVER": f"2,A,B,1,{spill},0,1"}
        fcs_file(name, ROWS, ["A|LIVE/DEAD", "B"], keywords=keywords, delimiter="|")
    ch.io.read_fcs(tmp_path).write_zarr(tmp_path / "saved.zarr")
    uns = ad.read_zarr(tmp_path / "saved.zarr").uns
    assert uns["meta"]["cyt"] == "X"
    assert "spill" not in uns["meta"]
    assert uns["files"]["b.fcs"]["keywords"]["a_b"] == "b.fcs"
    assert uns["files"]["b.fcs"]["spill"].loc["LIVE/DEAD", "B"] == 0.2


def test_info_reads_no_events(fcs_file, monkeypatch):
    monkeypatch.delattr("cytohebb.io._fcs.read_events")
    (info,) = ch.io.read_fcs_info(fcs_file("a.fcs", ROWS, ["Time", "B|CD3"], keywords={"$CYT": "X"}))
    assert (info.n_events, list(info.channels["kind"]), info.keywords["cyt"]) == (3, ["time", "marker"], "X")
